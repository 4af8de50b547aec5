"""Operators by MIGraphX's names. Each is written as ONNX, and the library's importer infers its shape."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ferrule import _core, _options
from ferrule._errors import InputError, unknown
from ferrule._onnx import Graph
from ferrule.migraphx import _movement, _pointwise, _reductions
from ferrule.migraphx._lowering import FLOAT, Lowering, Value, cast
from ferrule.migraphx._shape import CODES, FP8_CODES, dims_of, shape, shape_of_port

LOWERINGS = _pointwise.OPERATORS | _movement.OPERATORS | _reductions.OPERATORS
# Those that a module carries out itself, with their attributes.
STRUCTURAL: dict[str, dict[str, Any]] = {
    "get_tuple_elem": {"index": 0},
    "if": {},
    "rnn_last_cell_output": {},
    "rnn_last_hs_output": {},
    "undefined": {},
}
TAKE_FP8 = {"convert", "dequantizelinear", "quantizelinear"}


class op:
    pooling_mode = _reductions.pooling_mode
    rnn_direction = _reductions.rnn_direction

    def __init__(self, name: str, **attrs: Any) -> None:
        if name not in LOWERINGS and name not in STRUCTURAL:
            raise unknown("operator in ferrule.migraphx named", name, sorted([*LOWERINGS, *STRUCTURAL]))
        self._name, self._lowering = name, LOWERINGS.get(name)
        self._values = settled(
            name, defaults_of(self._lowering) if self._lowering else STRUCTURAL[name], attrs
        )

    def name(self) -> str:
        return self._name

    def values(self) -> dict[str, Any]:
        return dict(self._values)

    def __repr__(self) -> str:
        values = ",".join(f"{key}={value}" for key, value in self._values.items())
        return f"{self._name}[{values}]" if values else self._name


def internal_op(name: str, lowering: Lowering | None = None, /, **values: Any) -> op:
    result = op.__new__(op)
    result._name, result._lowering, result._values = name, lowering, values
    return result


@functools.cache
def defaults_of(lowering: Lowering) -> dict[str, Any]:
    parameters = inspect.signature(lowering).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}


def settled(owner: str, defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple | range):
            return [plain(item) for item in value]
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else value

    for key in given.keys() - defaults.keys():
        raise unknown(f"attribute of {owner} named", key, defaults)
    return {key: plain(given.get(key, default)) for key, default in defaults.items()}


def lower(g: Graph, operator: op, operands: Sequence[Value]) -> list[str]:
    assert operator._lowering is not None
    # The library stores fp8 but does not compute in it.
    narrow = [] if operator.name() in TAKE_FP8 else [x.code for x in operands if x.code in FP8_CODES]
    if narrow:
        operands = [_widened(g, x) if x.code in FP8_CODES else x for x in operands]
    results = operator._lowering(g, *operands, **operator._values)
    results = [results] if isinstance(results, str) else results
    if narrow and not operator.name().startswith(("arg", "is")):
        results[0] = cast(g, results[0], narrow[0])
    return results


def _widened(g: Graph, x: Value) -> Value:
    if x.shape.dynamic():
        return Value(cast(g, x.name, FLOAT), shape(dyn_dims=x.shape.dyn_dims()))
    return Value(cast(g, x.name, FLOAT), shape(lens=x.shape.lens(), strides=x.shape.strides()))


def declare(g: Graph, name: str, of: shape) -> Value:
    return Value(g.add_input(name, CODES[of.type()], [a if a == b else None for a, b, _ in dims_of(of)]), of)


def infer(operator: op, operands: Sequence[shape | None]) -> list[shape]:
    """Imports a model of this one instruction. None is an operand that is left out."""
    g, options = Graph(), _core.Options()
    g.label = operator.name()
    options.set_target(_options.TARGETS["ref"])
    values = [
        Value("", shape()) if of is None else declare(g, f"operand {n}", of) for n, of in enumerate(operands)
    ]
    for x in values:
        if x.shape.dynamic():
            options.set_input_shape(x.name, dims_of(x.shape))
    try:
        for result in lower(g, operator, values):
            g.add_output(None, result)
        return [
            shape_of_port(code, dims) for _, code, dims in _core.compile_bytes(g.model(), options).outputs()
        ]
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{operator} cannot take {list(operands)}: {error}") from None
