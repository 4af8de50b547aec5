"""Edits an ONNX model so that its fp8 inputs and outputs are float."""

from collections.abc import Callable, Mapping

from ferrule import _onnx
from ferrule._protobuf import field, fields
from ferrule.migraphx._lowering import FLOAT

Edit = Callable[[bytes], bytes]


def _edited(message: bytes, edits: Mapping[int, Edit]) -> bytes:
    return b"".join(
        field(n, edits[n](content)) if n in edits else whole for n, content, whole in fields(message)
    )


def _field(message: bytes, number: int) -> bytes:
    return b"".join(content for n, content, _ in fields(message) if n == number)


def widened(model: bytes, narrow: Mapping[str, int]) -> bytes:
    """`narrow` gives the type of each such input and output. Within the graph they get new names."""

    def inner(name: bytes) -> bytes:
        return name + b" as fp8" if name.decode(errors="replace") in narrow else name

    def node(content: bytes) -> bytes:
        return _edited(content, {1: inner, 2: inner, 5: lambda attribute: _edited(attribute, {6: body})})

    def value(content: bytes) -> bytes:
        return _edited(content, {1: inner})

    def body(content: bytes) -> bytes:
        return _edited(content, {1: node, 12: value, 13: value})

    def port(content: bytes) -> bytes:
        is_narrow = _field(content, 1).decode(errors="replace") in narrow
        return _edited(content, {2: float_type}) if is_narrow else content

    def float_type(content: bytes) -> bytes:
        return field(1, field(1, FLOAT) + field(2, _field(_field(content, 1), 2)))

    def graph(content: bytes) -> bytes:
        inputs = {_field(port, 1).decode(errors="replace") for n, port, _ in fields(content) if n == 11}
        before = [_onnx.node("Cast", [x], [f"{x} as fp8"], x, to=narrow[x]) for x in narrow if x in inputs]
        after = [_onnx.node("Cast", [f"{y} as fp8"], [y], y, to=FLOAT) for y in narrow if y not in inputs]
        edits = {1: node, 5: lambda tensor: _edited(tensor, {8: inner}), 11: port, 12: port, 13: value}
        return field(1, *before) + _edited(content, edits) + field(1, *after)

    return _edited(model, {7: graph})
