"""How the time and memory of compiling grow with a graph's nodes, and with its image's size.

Each figure is of a whole process: `ferrule compile`, beside a Python that opens an ONNX Runtime session.
Seconds are CPU time. In brackets is a figure over the same at the graph's smallest size. `ferrule compile`
also generates the input, so its bytes are subtracted, and a column has the stages of compiling alone.
"""

import argparse
import math
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.harness import base_parser
from ferrule_bench.errors import RowError
from ferrule_bench.machine import Machine

OPEN_SESSION = "import sys, onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"
WIDTH = 16


class Model:
    def __init__(self, *shape: int) -> None:
        self.shape = shape
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def weights(self, *shape: int) -> str:
        return self.constant(self.random.standard_normal(shape, np.float32) / 8)

    def save(self, path: Path) -> None:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.shape)
        y = helper.make_tensor_value_info(self.nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "scaling", [x], [y], self.constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10), path)


def chain(nodes: int) -> Model:
    """Pointwise operators, half of which read one constant."""
    model, x = Model(4, WIDTH), "x"
    two = model.constant(np.float32(2))
    while len(model.nodes) < nodes:
        x = model.add(
            "Mul", model.add("Div", model.add("Tanh", model.add("Add", x, model.weights(WIDTH))), two), two
        )
    return model


def residual(nodes: int) -> Model:
    """Blocks of a product, a bias, an activation, a sum and a norm."""
    model, x = Model(2, 4, WIDTH), "x"
    while len(model.nodes) < nodes:
        y = model.add("Add", model.add("MatMul", x, model.weights(WIDTH, WIDTH)), model.weights(WIDTH))
        x = model.add("LayerNormalization", model.add("Add", x, model.add("Relu", y)), model.weights(WIDTH))
    return model


def branches(model: Model, nodes: int) -> list[str]:
    x, ends = model.add("Exp", "x"), []
    while len(model.nodes) < nodes:
        ends.append(
            model.add(
                "Softmax",
                model.add("Div", model.add("Add", x, model.weights(WIDTH)), model.constant(np.float32(3))),
            )
        )
    return ends


def fan_out(nodes: int) -> Model:
    """Branches that read one value, and are summed."""
    model = Model(4, WIDTH)
    model.add("Sum", *branches(model, nodes))
    return model


def concat(nodes: int) -> Model:
    """The same branches, joined by one node."""
    model = Model(4, WIDTH)
    model.add("Concat", *branches(model, nodes), axis=0)
    return model


def shuffle(nodes: int) -> Model:
    """Reshapes and transposes that do not cancel."""
    model, x = Model(6, 35), "x"
    shapes = [model.constant(shape) for shape in ([10, 21], [14, 15], [6, 35])]
    while len(model.nodes) < nodes:
        x = model.add("Transpose", model.add("Reshape", x, shapes[len(model.nodes) % 3]))
    return model


def image(side: int) -> Model:
    """Convolutions, with a pool and an enlargement between them."""
    model, x = Model(1, 3, side, side), "x"
    for channels in (3, WIDTH, WIDTH):
        x = model.add("Relu", model.add("Conv", x, model.weights(WIDTH, channels, 3, 3), pads=[1] * 4))
        x = model.add("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        x = model.add("Resize", x, "", model.constant(np.array([1, 1, 2, 2], np.float32)), mode="linear")
    return model


GRAPHS: dict[str, Callable[[int], Model]] = {
    make.__name__: make for make in (chain, residual, fan_out, concat, shuffle, image)
}


def measure(command: list[str | Path], timeout: float) -> dict[str, float]:
    """Empty if the command fails or runs out of time."""
    try:
        done = Machine().run(Path(command[0]).name, list(map(str, command)), {}, timeout)
    except RowError as error:
        print(str(error).splitlines()[0], file=sys.stderr)
        return {}
    stages = re.findall(r"(?:import|compile|bind) ([\d.]+)ms", done.stderr)
    return {"s": done.cpu_s, "mb": done.peak_bytes / 1e6, "stages_ms": sum(map(float, stages))}


def shown(figures: dict[str, float], first: dict[str, float], key: str) -> str:
    if key not in figures:
        return "-"
    growth = f" ({figures[key] / first[key]:.1f}x)" if key in first and figures is not first else ""
    return f"{figures[key]:.{2 if key == 's' else 0}f}{growth}"


def measure_row(name: str, options: argparse.Namespace, path: Path) -> bool:
    """Prints a line for each size, and returns whether Ferrule compiled them all."""
    ours: list[dict[str, float]] = []
    peers: list[dict[str, float]] = []
    for size in options.sides if name == "image" else options.nodes:
        model = GRAPHS[name](size)
        model.save(path)
        flags = [f"--{options.target}", f"--threads={options.threads}"]
        ours.append(measure([options.ferrule, "compile", path, *flags], options.timeout))
        if ours[-1]:
            ours[-1]["mb"] -= 4 * math.prod(model.shape) / 1e6
        peers.append(
            {} if options.no_peer else measure([sys.executable, "-c", OPEN_SESSION, path], options.timeout)
        )
        cells = [shown(ours[-1], ours[0], key) for key in ("s", "mb", "stages_ms")]
        cells += [shown(peers[-1], peers[0], key) for key in ("s", "mb")]
        print(f"| {name} | {size} | {' | '.join(cells)} |", flush=True)
    return all(ours)


def main() -> int:
    parser = base_parser(__doc__)
    parser.set_defaults(target="cpu")
    parser.add_argument("--rows", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--nodes", type=int, nargs="+", default=[5_000, 50_000])
    parser.add_argument("--sides", type=int, nargs="+", default=[256, 4096], help="of the image")
    parser.add_argument("--no-peer", action="store_true", help="leave out ONNX Runtime")
    options = parser.parse_args()
    print("| Graph | Size | s | MB | Import, compile and bind ms | ONNX Runtime s | ONNX Runtime MB |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        compiled = [measure_row(name, options, Path(folder, "model.onnx")) for name in options.rows]
    return 0 if all(compiled) else 1


if __name__ == "__main__":
    sys.exit(main())
