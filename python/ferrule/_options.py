"""Checks the arguments of `compile` and `load`, and turns them into the library's options."""

import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ferrule import _core, _dtypes, _nvidia
from ferrule._errors import InputError

Path: TypeAlias = str | os.PathLike[str]
Axis: TypeAlias = int | range | str | None
Shapes: TypeAlias = Mapping[str, Sequence[Axis] | int | range]

TARGETS = {"cpu": 1, "gpu": 2, "ref": 3}
FORMATS = {"onnx": 1, "tensorflow": 2, "saved": 3}
PRECISIONS = {"fp32": 0, "fp16": _dtypes.CODES["float16"], "bf16": _dtypes.CODES["bfloat16"]}
QUANTIZATIONS = {"int8": _dtypes.CODES["int8"], "fp8": _dtypes.CODES["float8_e4m3fn"]}
WEIGHTS = {"int4": _dtypes.CODES["int4"], "int8": _dtypes.CODES["int8"]}
CALIBRATION_METHODS = {"max": 0, "percentile": 1, "mse": 2}
UNBOUNDED = 2**63 - 1


def encoded_path(path: Any) -> bytes:
    if not isinstance(path, str | bytes | os.PathLike):
        raise InputError(f"a {type(path).__name__} is not a path")
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise InputError("a path cannot hold a null character")
    return encoded


def whole_number(value: Any, what: str, greatest: int = UNBOUNDED) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = -1
    if not 0 <= number <= greatest:
        raise InputError(f"{what} must be a whole number from 0 to {greatest}, not {value!r}")
    return number


def set_target(options: _core.Options, target: str | None) -> None:
    if target is not None:
        options.set_target(_choice("target", target, TARGETS))
    if target in (None, "gpu"):
        _nvidia.load_libraries()


def set_precision(options: _core.Options, precision: str | None) -> None:
    if precision is not None:
        options.set_precision(_choice("precision", precision, PRECISIONS))


def set_quantization(options: _core.Options, quantize: str | None, method: str | None = None) -> None:
    if quantize is not None:
        options.set_quantization(_choice("quantize", quantize, QUANTIZATIONS))
    if method is not None:
        options.set_calibration_method(_choice("calibration_method", method, CALIBRATION_METHODS))


def set_weights(options: _core.Options, weights: str | None, group_size: int | None = None) -> None:
    if weights is not None:
        size = 0 if group_size is None else whole_number(group_size, "group_size")
        options.set_weight_quantization(_choice("weights", weights, WEIGHTS), size)
    elif group_size is not None:
        raise InputError('group_size needs weights="int4" or "int8"')


def set_threads(options: _core.Options, threads: int | None) -> None:
    if threads is not None:
        options.set_threads(whole_number(threads, "threads", 2**31 - 1))


def set_shapes(options: _core.Options, shapes: Shapes) -> None:
    if not isinstance(shapes, Mapping) or not all(isinstance(name, str) for name in shapes):
        raise InputError("shapes must be a dict by the names of inputs and dimensions")
    for name, value in shapes.items():
        if isinstance(value, Sequence) and not isinstance(value, range | str):
            options.set_input_shape(name, [_dim(axis, name) for axis in value])
        elif isinstance(value, str) or value is None:
            raise InputError(f"shapes[{name!r}] must be a tuple of axes, a size or a range, not {value!r}")
        else:
            options.set_dim(name, *_dim(value, name)[:2])


def _dim(axis: Axis, owner: str) -> tuple[int, int, str]:
    what = f"a size in shapes[{owner!r}]"
    if axis is None or isinstance(axis, str):
        return 1, UNBOUNDED, axis or ""
    if isinstance(axis, range):
        if not axis or axis.step != 1:
            raise InputError(f"shapes[{owner!r}] holds {axis}, which is empty or has gaps")
        return whole_number(axis.start, what), whole_number(axis[-1], what), ""
    size = whole_number(axis, what)
    return size, size, ""


def _choice(kind: str, name: object, choices: Mapping[str, int]) -> int:
    if not isinstance(name, str) or name not in choices:
        raise InputError(f"{kind} must be one of {list(choices)}, not {name!r}")
    return choices[name]
