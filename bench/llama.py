"""Language models with seeded weights, and the fused operators that ONNX Runtime's model builder writes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

GROUP, POSITIONS = 32, 2048


@dataclass(frozen=True)
class Shape:
    width: int
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    vocabulary: int

    @property
    def head_size(self) -> int:
        return self.width // self.heads


SHAPES = {
    "135M": Shape(576, 1536, 30, 9, 3, 49_152),
    "1.1B": Shape(2048, 5632, 22, 32, 4, 32_000),
    "7B": Shape(4096, 11_008, 32, 32, 32, 32_000),
}
# MatMulNBits' bits and accuracy_level.
WEIGHTS = {"int4": (4, 4), "int4-exact": (4, 0), "int8": (8, 4), "fp32": None}


class Llama:
    """From tokens and a past to the last one's logits and a present."""

    def __init__(self, shape: Shape, weights: str) -> None:
        self.shape, self.coding, self.random = shape, WEIGHTS[weights], np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        angles = np.arange(POSITIONS)[:, None] * 1e4 ** -np.linspace(
            0, 1, shape.head_size // 2, endpoint=False
        )
        self.rotation = [self.constant(turn(angles).astype(np.float32)) for turn in (np.cos, np.sin)]
        self.lengths = self.lengths_in_mask()
        table = self.random.standard_normal((shape.vocabulary, shape.width), np.float32)
        x = self.node("Gather", self.constant(table), "input_ids")
        for layer in range(shape.layers):
            x = self.node("Add", x, self.attention(self.norm(x), layer))
            x = self.node("Add", x, self.gated_unit(self.norm(x)))
        last = self.node("Gather", x, self.constant(np.array([-1])), axis=1)
        self.project(self.norm(last), shape.width, shape.vocabulary)
        self.nodes[-1].output[0] = "logits"

    def constant(self, array: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def lengths_in_mask(self) -> list[str]:
        """Each sequence's last position, and the length of all."""
        one = self.constant(np.array([1]))
        last = self.node("Sub", self.node("ReduceSum", "attention_mask", one, keepdims=0), one)
        total = self.node("Gather", self.node("Shape", "attention_mask"), self.constant(np.array(1)))
        return [self.node("Cast", length, to=TensorProto.INT32) for length in (last, total)]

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
        return self.node(
            "MatMulNBits", x, self.constant(codes), self.constant(scales), domain="com.microsoft", **sizes
        )

    def attention(self, x: str, layer: int) -> str:
        shape = self.shape
        packed = self.project(x, shape.width, (shape.heads + 2 * shape.kv_heads) * shape.head_size)
        inputs = [packed, "", "", f"past{2 * layer}", f"past{2 * layer + 1}", *self.lengths, *self.rotation]
        heads = {"num_heads": shape.heads, "kv_num_heads": shape.kv_heads}
        attended = self.node("GroupQueryAttention", *inputs, domain="com.microsoft", do_rotary=1, **heads)
        self.nodes[-1].output.extend([f"present{2 * layer}", f"present{2 * layer + 1}"])
        return self.project(attended, shape.heads * shape.head_size, shape.width)

    def gated_unit(self, x: str) -> str:
        gate, up = (self.project(x, self.shape.width, self.shape.hidden) for _ in range(2))
        gated = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
        return self.project(gated, self.shape.hidden, self.shape.width)

    def save(self, path: Path) -> None:
        shape, declare = self.shape, helper.make_tensor_value_info

        def caches(name: str) -> list[onnx.ValueInfoProto]:
            axes: list[int | str] = [1, shape.kv_heads, name, shape.head_size]
            return [declare(f"{name}{n}", TensorProto.FLOAT, axes) for n in range(2 * shape.layers)]

        inputs = [
            declare("input_ids", TensorProto.INT64, [1, "new"]),
            declare("attention_mask", TensorProto.INT64, [1, "total"]),
            *caches("past"),
        ]
        outputs = [declare("logits", TensorProto.FLOAT, [1, 1, shape.vocabulary]), *caches("present")]
        graph = helper.make_graph(self.nodes, "llama", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        onnx.save(model, path, save_as_external_data=True, location="weights")
