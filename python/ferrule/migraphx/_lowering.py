"""What the operators' translations to ONNX share.

A lowering takes the graph, then a `Value` for each operand, then its attributes by MIGraphX's names and
with MIGraphX's defaults. It returns the name of its result, or a list of names.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from ferrule import _dtypes
from ferrule._onnx import Graph
from ferrule.migraphx._shape import CODES, shape

Lowering: TypeAlias = Callable[..., str | list[str]]
BOOL, FLOAT = _dtypes.CODES["bool"], _dtypes.CODES["float32"]


class Value(NamedTuple):
    name: str
    shape: shape

    @property
    def code(self) -> int:
        return CODES[self.shape.type()]


def cast(g: Graph, name: str, code: int) -> str:
    return g.node("Cast", name, to=code)


def number(g: Graph, value: float, like: Value) -> str:
    return cast(g, g.constant(value, "float64"), like.code)


def plain(op_type: str, **fixed: Any) -> Lowering:
    """An operator that is one node of ONNX's, and has no attributes."""
    return lambda g, *operands: g.node(op_type, *(x.name for x in operands), **fixed)
