"""Writes a tensor as MIGraphX saves an argument, in MessagePack."""

import struct

TYPES = {"float32": "float", "float64": "double", "float16": "half"}


def packed(value):
    match value:
        case str():
            return bytes([0xA0 + len(value)]) + value.encode()
        case bytes():
            return struct.pack(">BI", 0xC6, len(value)) + value
        case int():
            return struct.pack(">BQ" if value >= 0 else ">Bq", 0xCF if value >= 0 else 0xD3, value)
        case list():
            return bytes([0x90 + len(value)]) + b"".join(map(packed, value))
    return bytes([0x80 + len(value)]) + b"".join(packed(key) + packed(item) for key, item in value.items())


def saved_argument(array, data=None, **shape):
    """`data` and `shape` replace what the array gives."""
    name = TYPES.get(array.dtype.name, array.dtype.name)
    strides = [stride // array.itemsize for stride in array.strides]
    usual = {"type": f"{name}_type", "lens": list(array.shape), "strides": strides, "dynamic_dimensions": []}
    return packed({"shape": usual | shape, "data": [array.tobytes("A")] if data is None else data})
