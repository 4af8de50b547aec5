"""MessagePack, as far as a saved argument needs it: maps, lists, text, bytes and whole numbers."""

import io
import struct
from typing import Any

# By a value's first byte: its type, and the bytes of the number that follows.
_SIZED: dict[int, tuple[type, int]] = {
    **{0xC4 + n: (bytes, 2**n) for n in range(3)},
    **{first + n: (int, 2**n) for first in (0xCC, 0xD0) for n in range(4)},
    **{0xD9 + n: (str, 2**n) for n in range(3)},
    **{0xDC + n: (list, 2 << n) for n in range(2)},
    **{0xDE + n: (dict, 2 << n) for n in range(2)},
}
# The number is in the first byte itself.
_SHORT: dict[int, tuple[type, int]] = {
    first + number: (kind, number)
    for kind, first, count in ((int, 0, 128), (dict, 0x80, 16), (list, 0x90, 16), (str, 0xA0, 32))
    for number in range(count)
}


def pack(value: Any) -> bytes:
    if isinstance(value, int):
        return struct.pack(">BQ", 0xCF, value)
    if isinstance(value, str):
        return struct.pack(">BI", 0xDB, len(value.encode())) + value.encode()
    if isinstance(value, bytes):
        return struct.pack(">BI", 0xC6, len(value)) + value
    if isinstance(value, dict):
        return struct.pack(">BI", 0xDF, len(value)) + b"".join(pack(k) + pack(v) for k, v in value.items())
    return struct.pack(">BI", 0xDD, len(value)) + b"".join(map(pack, value))


def unpack(content: bytes) -> Any:
    stream = io.BytesIO(content)

    def take(count: int) -> bytes:
        if len(data := stream.read(count)) != count:
            raise ValueError("it ends early")
        return data

    def value() -> Any:
        first = take(1)[0]
        if first == 0xC0:
            return None
        if first in _SHORT:
            kind, number = _SHORT[first]
        elif first in _SIZED:
            kind, number = _SIZED[first][0], int.from_bytes(take(_SIZED[first][1]), "big")
        else:
            raise ValueError(f"no value of one begins with {first:#x}")
        if kind is list:
            return [value() for _ in range(number)]
        if kind is dict:
            return {value(): value() for _ in range(number)}
        return number if kind is int else take(number) if kind is bytes else take(number).decode()

    return value()
