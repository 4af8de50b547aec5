"""Protobuf's wire format, as far as ONNX needs it. The package depends on NumPy alone."""

import struct
from collections.abc import Iterator

from ferrule._errors import InputError

VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5


def _varint(value: int) -> bytes:
    value &= 2**64 - 1
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def field(number: int, *values: int | float | str | bytes) -> bytes:
    """The field, once for each value. A float has 32 bits."""
    parts = []
    for value in values:
        if isinstance(value, int):
            parts += [_varint(number << 3 | VARINT), _varint(value)]
        elif isinstance(value, float):
            parts += [_varint(number << 3 | FIXED32), struct.pack("<f", value)]
        else:
            content = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | BYTES), _varint(len(content)), content]
    return b"".join(parts)


def fields(message: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each field's number, content and whole encoding."""
    position = 0

    def varint() -> int:
        nonlocal position
        value = 0
        for index, byte in enumerate(message[position : position + 10]):
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                position += index + 1
                return value
        raise InputError("the model is damaged")

    while position < len(message):
        first, tag = position, varint()
        size = varint() if tag & 7 == BYTES else {FIXED64: 8, FIXED32: 4}.get(tag & 7, 0)
        start = position
        if tag & 7 == VARINT:
            varint()
        position += size
        yield tag >> 3, message[start:position], message[first:position]
