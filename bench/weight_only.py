"""Times language models with 4- and 8-bit weights on the CPU, beside ONNX Runtime on the same files.

The files have seeded weights, and the fused operators that ONNX Runtime's own model builder writes.

Usage: PYTHONPATH=build/python python -m bench.weight_only
"""

import argparse
import os
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

import ferrule
from ferrule_bench.metric import rms_error

GROUP, HEAD_SIZE, PROMPT = 32, 64, 128
Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Shape:
    width: int
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    vocabulary: int


SHAPES = {"135M": Shape(576, 1536, 30, 9, 3, 49_152), "1.1B": Shape(2048, 5632, 22, 32, 4, 32_000)}
# MatMulNBits' bits and accuracy_level.
WEIGHTS = {"int4": (4, 4), "int4-exact": (4, 0), "int8": (8, 4), "fp32": None}
ROWS = [*(f"135M:{weights}" for weights in WEIGHTS), "1.1B:int4", "1.1B:int4-exact"]


class Llama:
    """From embeddings and a past to logits and a present."""

    def __init__(self, shape: Shape, weights: str) -> None:
        self.shape, self.coding, self.random = shape, WEIGHTS[weights], np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        angles = np.arange(2 * PROMPT)[:, None] * 1e4 ** -np.linspace(0, 1, HEAD_SIZE // 2, endpoint=False)
        self.rotation = [self.constant(turn(angles).astype(np.float32)) for turn in (np.cos, np.sin)]
        x = "embeddings"
        for layer in range(shape.layers):
            x = self.node("Add", x, self.attention(self.norm(x), layer))
            x = self.node("Add", x, self.gated_unit(self.norm(x)))
        self.project(self.norm(x), shape.width, shape.vocabulary)
        self.nodes[-1].output[0] = "logits"

    def constant(self, array: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [f"value{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def norm(self, x: str) -> str:
        gains = self.random.uniform(0.9, 1.1, self.shape.width).astype(np.float32)
        return self.node("SimplifiedLayerNormalization", x, self.constant(gains), axis=-1, epsilon=1e-5)

    def project(self, x: str, depth: int, columns: int) -> str:
        if self.coding is None:
            weights = (2 * self.random.random((depth, columns), np.float32) - 1) / depth**0.5
            return self.node("MatMul", x, self.constant(weights))
        (bits, level), groups = self.coding, depth // GROUP
        codes = self.random.integers(0, 256, (columns, groups, GROUP * bits // 8), np.uint8)
        scales = self.random.uniform(-3, 3, (columns, groups)).astype(np.float32) / (2**bits * depth**0.5)
        sizes = {"K": depth, "N": columns, "bits": bits, "block_size": GROUP, "accuracy_level": level}
        return self.node("MatMulNBits", x, self.constant(codes), self.constant(scales), domain="com.microsoft", **sizes)

    def attention(self, x: str, layer: int) -> str:
        shape = self.shape
        packed = self.project(x, shape.width, (shape.heads + 2 * shape.kv_heads) * HEAD_SIZE)
        inputs = [packed, "", "", f"past{2 * layer}", f"past{2 * layer + 1}", "last", "total", *self.rotation]
        heads = {"num_heads": shape.heads, "kv_num_heads": shape.kv_heads}
        attended = self.node("GroupQueryAttention", *inputs, domain="com.microsoft", do_rotary=1, **heads)
        self.nodes[-1].output.extend([f"present{2 * layer}", f"present{2 * layer + 1}"])
        return self.project(attended, shape.heads * HEAD_SIZE, shape.width)

    def gated_unit(self, x: str) -> str:
        gate, up = (self.project(x, self.shape.width, self.shape.hidden) for _ in range(2))
        gated = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
        return self.project(gated, self.shape.hidden, self.shape.width)

    def save(self, path: Path) -> None:
        shape, declare = self.shape, helper.make_tensor_value_info

        def caches(name: str) -> list[onnx.ValueInfoProto]:
            axes: list[int | str] = [1, shape.kv_heads, name, HEAD_SIZE]
            return [declare(f"{name}{n}", TensorProto.FLOAT, axes) for n in range(2 * shape.layers)]

        inputs = [
            declare("embeddings", TensorProto.FLOAT, [1, "new", shape.width]),
            declare("last", TensorProto.INT32, [1]),
            declare("total", TensorProto.INT32, []),
            *caches("past"),
        ]
        outputs = [declare("logits", TensorProto.FLOAT, [1, "new", shape.vocabulary]), *caches("present")]
        graph = helper.make_graph(self.nodes, "llama", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        onnx.save(model, path, save_as_external_data=True, location="weights")


def inputs_of(shape: Shape, past: int, new: int) -> Arrays:
    random = np.random.default_rng(1)
    cache = (1, shape.kv_heads, past, HEAD_SIZE)
    return {
        "embeddings": random.standard_normal((1, new, shape.width), np.float32),
        "last": np.array([past + new - 1], np.int32),
        "total": np.array(past + new, np.int32),
    } | {f"past{n}": random.standard_normal(cache, np.float32) for n in range(2 * shape.layers)}


def in_turns(sides: list[Callable[[], Any]], runs: int, rounds: int) -> list[float]:
    """The median milliseconds of each."""
    samples: list[list[float]] = [[] for _ in sides]
    for _ in range(rounds):
        for run, times in zip(sides, samples, strict=True):
            time.sleep(0.3)  # The other side's threads stop spinning.
            times += timeit.repeat(run, number=1, repeat=runs)
    return [1e3 * statistics.median(times) for times in samples]


def measure(path: Path, inputs: Arrays, session: onnxruntime.InferenceSession, threads: int, runs: int, rounds: int) -> str:
    shapes = {name: list(array.shape) for name, array in inputs.items()}
    program = ferrule.compile(path, target="cpu", threads=threads, shapes=shapes)
    error = rms_error(np.asarray(program.run(inputs)["logits"]), session.run(["logits"], inputs)[0])
    own, peer = in_turns([lambda: program.run(inputs), lambda: session.run(None, inputs)], runs, rounds)
    return f"{own:.1f} | {peer:.1f} | {peer / own:.2f}x | {error:.1e}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="SHAPE:WEIGHTS", default=ROWS, help=f"default: {' '.join(ROWS)}")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="how often the two sides take turns")
    options = parser.parse_args()
    rows = [row.partition(":")[::2] for row in options.rows]
    if any(name not in SHAPES or weights not in WEIGHTS for name, weights in rows):
        parser.error(f"a row is one of {', '.join(SHAPES)}, a colon, and one of {', '.join(WEIGHTS)}")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads

    print("| Shape | Weights | Work | Ferrule, ms | ONNX Runtime, ms | Speed | Difference |\n" + "|---" * 7 + "|")
    for name, weights in rows:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.onnx"
            Llama(SHAPES[name], weights).save(path)
            session = onnxruntime.InferenceSession(path, settings)
            for work, past, new, runs in [("Token", PROMPT, 1, 10), ("Prompt", 0, PROMPT, 1)]:
                cells = measure(path, inputs_of(SHAPES[name], past, new), session, options.threads, runs, options.rounds)
                print(f"| {name} | {weights} | {work} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
