"""Element types: ONNX's numbers, which the library uses, and NumPy's names."""

import functools
import importlib
from typing import Any

import numpy as np

from ferrule._errors import InputError

NUMPY_NAMES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}
ML_DTYPES_NAMES = {
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
    27: "float6_e2m3fn",
    28: "float6_e3m2fn",
}
NAMES = NUMPY_NAMES | ML_DTYPES_NAMES
CODES = {name: code for code, name in NAMES.items()}


@functools.cache
def numpy_dtype(code: int) -> np.dtype[Any] | None:
    """None if only ml_dtypes has the type, and that is not installed."""
    if code in NUMPY_NAMES:
        return np.dtype(NUMPY_NAMES[code])
    try:
        dtype: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), NAMES[code]))
    except (ImportError, AttributeError):
        return None
    return dtype


def size_of(code: int) -> int:
    """In bytes. A type of under 8 bits has a byte to itself."""
    return next((bits // 8 for bits in (16, 32, 64) if NAMES[code].endswith(str(bits))), 1)


def public_dtype(code: int) -> np.dtype[Any] | str:
    dtype = numpy_dtype(code)
    return NAMES[code] if dtype is None else dtype


def code_of(dtype: Any) -> int:
    name = dtype if isinstance(dtype, str) and dtype in CODES else np.dtype(dtype).name
    if name not in CODES:
        raise InputError(f"Ferrule has no element type {name}")
    return CODES[name]
