"""Composites, by MIGraphX's names. Each is one instruction here, since ONNX has it whole."""

from collections.abc import Sequence
from typing import Any

from ferrule._errors import unknown
from ferrule._onnx import Graph
from ferrule.migraphx import _op, _pointwise, _reductions
from ferrule.migraphx._lowering import Lowering, Value, number, plain


def gemm(
    g: Graph,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> str:
    operands = [a.name, b.name, c.name if c else ""]
    return g.node("Gemm", *operands, alpha=float(alpha), beta=float(beta), transA=transA, transB=transB)


def convolution(
    g: Graph,
    x: Value,
    *weights_and_bias: Value,
    auto_pad: str = "NOTSET",
    paddings: Sequence[int] = (),
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    group: int = 1,
) -> str:
    window = _reductions.window(x, paddings, strides, dilations, 0) | {"auto_pad": auto_pad}
    return g.node("Conv", x.name, *(operand.name for operand in weights_and_bias), group=group, **window)


def gelu_quick(g: Graph, x: Value, *, alpha: float = 1.0) -> str:
    return g.node("Mul", x.name, g.node("Sigmoid", g.node("Mul", x.name, number(g, alpha, x))))


# These broadcast their operands.
BROADCASTING = ("add", "sub", "mul", "div", "pow", "prelu", "min", "max", "clip", "where")
MACROS: dict[str, Lowering] = {
    **{name: _pointwise.OPERATORS[name] for name in BROADCASTING},
    "batchnorm": lambda g, *operands, epsilon=1e-5: g.node(
        "BatchNormalization", *(x.name for x in operands), epsilon=float(epsilon)
    ),
    "celu": lambda g, x, *, alpha=1.0: g.node("Celu", x.name, alpha=float(alpha)),
    "convolution": convolution,
    "dot": plain("MatMul"),
    "einsum": lambda g, *operands, equation="": g.node(
        "Einsum", *(x.name for x in operands), equation=equation
    ),
    "gelu_erf": plain("Gelu"),
    "gelu_quick": gelu_quick,
    "gelu_tanh": plain("Gelu", approximate="tanh"),
    "gemm": gemm,
    "mean_variance_normalization": lambda g, x, *, axes=(0, 2, 3): g.node(
        "MeanVarianceNormalization", x.name, axes=axes
    ),
    "tile": lambda g, x, *, repeats=(): g.node("Tile", x.name, g.constant(repeats)),
}


class macro:
    def __init__(self, name: str, **options: Any) -> None:
        if name not in MACROS:
            raise unknown("macro in ferrule.migraphx named", name, sorted(MACROS))
        values = _op.settled(name, _op.defaults_of(MACROS[name]), options)
        self._options, self._op = options, _op.internal_op(name, MACROS[name], **values)

    def name(self) -> str:
        return self._op.name()

    def options(self) -> dict[str, Any]:
        return dict(self._options)
