"""Tensors as the protocol carries them: as JSON arrays, or as bytes."""

import itertools
import json
import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
import orjson

from ferrule._errors import InputError
from ferrule._rows import Array

DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"INT{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "BF16": np.dtype(ml_dtypes.bfloat16),
}
DATATYPES: dict[object, str] = {dtype: name for name, dtype in DTYPES.items()}


def from_bytes(data: memoryview, datatype: str, shape: Sequence[int]) -> Array:
    dtype = DTYPES[datatype]
    if len(data) != (size := math.prod(shape) * dtype.itemsize):
        raise InputError(f"{datatype} of shape {list(shape)} is {size} bytes, not {len(data)}")
    if datatype == "BOOL":
        return _shaped(np.frombuffer(data, np.uint8) != 0, shape)
    # The bytes follow JSON of any length.
    return _shaped(np.require(np.frombuffer(data, dtype), requirements=["ALIGNED"]), shape)


def from_json(data: list[Any], datatype: str, shape: Sequence[int]) -> Array:
    """The data is flat, or nested as the shape is."""
    if len(shape) > 1 and data and isinstance(data[0], list):
        data = [data]
        for size in shape:
            if not all(isinstance(part, list) and len(part) == size for part in data):
                raise InputError(f"its data is not nested as the shape {list(shape)} is")
            data = list(itertools.chain.from_iterable(data))
    if len(data) != (count := math.prod(shape)):
        raise InputError(f"the shape {list(shape)} has {count} elements, but its data has {len(data)}")

    dtype = DTYPES[datatype]
    kinds = {bool} if datatype == "BOOL" else {int} if dtype.kind in "iu" else {int, float}
    if not kinds.issuperset(map(type, data)):
        stranger = next(value for value in data if type(value) not in kinds)
        raise InputError(f"{datatype} cannot hold {json.dumps(stranger):.40}")
    try:
        with np.errstate(over="raise"):
            return _shaped(np.array(data, dtype if dtype.kind in "biu" else float).astype(dtype), shape)
    except (OverflowError, FloatingPointError):
        raise InputError(f"its data is outside the range of {datatype}") from None


def to_bytes(array: Array) -> memoryview:
    return array.ravel().view(np.uint8).data


def to_json(array: Array) -> Array | orjson.Fragment:
    """Flat, for `orjson.dumps`."""
    values = array.ravel() if array.dtype != DTYPES["BF16"] else array.ravel().astype(np.float32)
    if np.isfinite(values).all():
        return values
    # orjson would write null for them all. Clients of Triton read NaN and Infinity.
    return orjson.Fragment(json.dumps(values.tolist()))


def _shaped(values: Array, shape: Sequence[int]) -> Array:
    try:
        return values.reshape(shape)
    except ValueError:  # A 0 beside huge sizes.
        raise InputError(f"the shape {list(shape)} is too large") from None
