"""Operators on each element."""

import math
from typing import Any

from ferrule._onnx import Graph
from ferrule.migraphx._lowering import BOOL, FLOAT, Lowering, Value, cast, plain
from ferrule.migraphx._shape import CODES, FP8_CODES, parse_type, type_t

SAME_NAME = (
    "Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Div Erf Exp Floor Identity IsInf IsNaN "
    "Log Max Min Mul Neg Pow PRelu Relu Sigmoid Sign Sin Sinh Sqrt Sub Tan Tanh"
)


def comparison(op_type: str) -> Lowering:
    """The result has the operands' type."""
    return lambda g, a, b: cast(g, g.node(op_type, a.name, b.name), a.code)


def logical(op_type: str) -> Lowering:
    return lambda g, x, *others: cast(
        g, g.node(op_type, *(cast(g, y.name, BOOL) for y in (x, *others))), x.code
    )


def log2(g: Graph, x: Value) -> str:
    """In double, so that a power of two gives a whole number."""
    logarithm = g.node("Log", cast(g, x.name, CODES[type_t.double_type]))
    return cast(g, g.node("Div", logarithm, g.constant(math.log(2), "float64")), x.code)


def mod(g: Graph, a: Value, b: Value) -> str:
    """With the divisor's sign."""
    if "int" in a.shape.type_string():
        return g.node("Mod", a.name, b.name)
    return g.node("Mod", g.node("Add", g.node("Mod", a.name, b.name, fmod=1), b.name), b.name, fmod=1)


def sqdiff(g: Graph, a: Value, b: Value) -> str:
    difference = g.node("Sub", a.name, b.name)
    return g.node("Mul", difference, difference)


def quantizelinear(
    g: Graph, x: Value, scale: Value, zero: Value | None = None, *, out_type: Any = None
) -> str:
    kind = zero.shape.type() if zero else parse_type(type_t.uint8_type if out_type is None else out_type)
    scaled = cast(g, g.node("Div", x.name, scale.name), FLOAT)
    scaled = scaled if CODES[kind] in FP8_CODES else g.node("Round", scaled)
    # Ferrule's casts saturate.
    return cast(g, g.node("Add", scaled, cast(g, zero.name, FLOAT)) if zero else scaled, CODES[kind])


def dequantizelinear(g: Graph, x: Value, scale: Value, zero: Value | None = None) -> str:
    centred = cast(g, x.name, FLOAT)
    centred = g.node("Sub", centred, cast(g, zero.name, FLOAT)) if zero else centred
    return cast(g, g.node("Mul", centred, cast(g, scale.name, FLOAT)), scale.code)


OPERATORS: dict[str, Lowering] = {
    **{op_type.lower(): plain(op_type) for op_type in SAME_NAME.split()},
    **{op_type.lower(): comparison(op_type) for op_type in ("Equal", "Greater", "Less")},
    **{f"logical_{op_type.lower()}": logical(op_type) for op_type in ("And", "Or", "Xor")},
    "not": logical("Not"),
    "bitwise_and": plain("BitwiseAnd"),
    "clip": lambda g, x, least, greatest: g.node("Min", g.node("Max", x.name, least.name), greatest.name),
    "convert": lambda g, x, *, target_type=type_t.half_type: cast(g, x.name, CODES[parse_type(target_type)]),
    "dequantizelinear": dequantizelinear,
    "elu": lambda g, x, *, alpha=1.0: g.node("Elu", x.name, alpha=float(alpha)),
    "fmod": plain("Mod", fmod=1),
    "leaky_relu": lambda g, x, *, alpha=0.01: g.node("LeakyRelu", x.name, alpha=float(alpha)),
    "log2": log2,
    "mod": mod,
    "nearbyint": plain("Round"),
    "quantizelinear": quantizelinear,
    "recip": plain("Reciprocal"),
    "rsqrt": lambda g, x: g.node("Reciprocal", g.node("Sqrt", x.name)),
    "sqdiff": sqdiff,
    "where": lambda g, condition, a, b: g.node("Where", cast(g, condition.name, BOOL), a.name, b.name),
}
