"""Turns what users pass as tensors and streams into what the library takes."""

import ctypes
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrule import _core, _dtypes, _onnx, _tensor
from ferrule._errors import InputError
from ferrule._options import TARGETS, UNBOUNDED
from ferrule._tensor import Tensor

ANY_TYPE = 0


def stream_handle(stream: Any) -> int:
    """The cudaStream_t of a number, or of a stream of PyTorch, CuPy or cuda.core."""
    if isinstance(stream, ctypes.c_void_p):
        return stream.value or 0
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if isinstance(handle, bool) or not isinstance(handle, int | np.integer) or not 0 <= handle < 2**64:
        raise InputError(f"{stream!r} is not a CUDA stream")
    return int(handle)


def input_view(value: Any, code: int, stream: int | None = None) -> _core.View:
    """Borrows the value if it has the type, and else converts it, unless it is on the GPU."""
    if isinstance(value, Tensor):
        view = value._ready_for(stream or _tensor.DEFAULT_STREAM)
    elif isinstance(value, _core.View):
        view = value
    elif is_foreign(value):
        view = _dlpack_view(value, stream, is_written=False)
    else:
        return _array_view(_as_array(value), code)
    if code in (view.code, ANY_TYPE) or view.memory == _tensor.GPU:
        return view
    return _array_view(numbers_of(view), code)


def output_view(value: Any, stream: int | None) -> _core.View:
    view: _core.View | None
    if isinstance(value, np.ndarray):
        view = _core.from_buffer(value, _dtypes.code_of(value.dtype)) if value.dtype.isnative else None
        if view is None:
            raise InputError("it needs the machine's byte order, and strides of whole elements")
    elif isinstance(value, Tensor):
        view = input_view(value, ANY_TYPE, stream)
        value._stream = stream
    elif is_foreign(value):
        view = _dlpack_view(value, stream, is_written=True)
    else:
        raise InputError(f"a {type(value).__name__} is neither a NumPy array nor a DLPack tensor")
    if view.is_read_only:
        raise InputError("it is read-only")
    return view


def is_foreign(value: object) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)


def numbers_of(view: _core.View) -> NDArray[Any]:
    """The values of a view on the host, in a type of NumPy's own."""
    if view.code in _dtypes.NUMPY_NAMES:
        return _tensor.as_numpy(view)
    is_float = "float" in _dtypes.NAMES[view.code]
    return _tensor.as_numpy(_cast(view, _dtypes.CODES["float32" if is_float else "int8"]))


def _dlpack_view(value: Any, stream: int | None, is_written: bool) -> _core.View:
    if getattr(value, "requires_grad", False):
        if is_written:
            raise InputError("it requires a gradient, and Ferrule computes none")
        value = value.detach()
    if hasattr(value, "resolve_neg") and not is_written:
        value = value.resolve_neg()  # DLPack drops PyTorch's lazy minus sign.
    try:
        kind = value.__dlpack_device__()[0]
        if kind in (_tensor.DLPACK_CUDA, _tensor.DLPACK_CUDA_MANAGED):
            options = {"stream": stream or _tensor.DEFAULT_STREAM}
        elif kind in (_tensor.DLPACK_CPU, _tensor.DLPACK_CUDA_HOST):
            options = {}
        else:
            raise BufferError("it is neither on the host nor on an NVIDIA GPU")
        try:
            capsule = value.__dlpack__(max_version=(1, 1), **options)
        except TypeError:  # A producer from before DLPack 1.0.
            capsule = value.__dlpack__(**options)
        return _core.from_writable_dlpack(capsule) if is_written else _core.from_dlpack(capsule)
    except TypeError as error:
        raise InputError("it is read-only" if is_written else str(error)) from error
    except (BufferError, RuntimeError, ValueError) as error:
        raise InputError(str(error)) from error


def _as_array(value: Any) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from error
    if array.dtype.kind not in "biuf" and array.dtype.name not in _dtypes.CODES:
        found = f"holds {array.dtype}" if array.ndim else f"is a {type(value).__name__}"
        raise InputError(f"it {found}, not real numbers")
    return array


def _array_view(array: NDArray[Any], code: int) -> _core.View:
    own = _dtypes.CODES.get(array.dtype.name)
    if own is not None and code in (own, ANY_TYPE):
        view = _core.from_buffer(array, own) if array.dtype.isnative else None
        return view or _array_view(np.array(array, array.dtype.newbyteorder("="), order="C"), own)
    if own in _dtypes.ML_DTYPES_NAMES:
        array = numbers_of(_array_view(array, own))
    name = _dtypes.NAMES.get(code, "float64")
    if "float" not in name and array.size:
        _check_integers(array, name)
    if name in _dtypes.NUMPY_NAMES.values():
        return _array_view(array.astype(name), ANY_TYPE)
    return _cast(_array_view(array, _dtypes.CODES["float32" if "float" in name else "int8"]), code)


def _check_integers(array: NDArray[Any], name: str) -> None:
    """Rounding a float is expected, but an integer's value must not change."""
    if array.dtype.kind == "f" and not np.array_equal(array, np.trunc(array)):
        raise InputError(f"it must be {name}, but holds fractions or NaN of {array.dtype}")
    bits = 1 if name == "bool" else int(name.lstrip("uint"))
    least = -(2 ** (bits - 1)) if name.startswith("int") else 0
    for value in (array.min().item(), array.max().item()):
        if not least <= value < least + 2**bits:
            raise InputError(f"it must be {name}, which cannot hold {value}")


def _cast(view: _core.View, code: int) -> _core.View:
    """By the library, which has the types that NumPy lacks."""
    outputs: list[Any] = [None]
    _caster(view.code, code, len(view.sizes)).run([view], outputs, None)
    result: _core.View = outputs[0]
    return result


@functools.cache
def _caster(source: int, result: int, rank: int) -> _core.Program:
    graph = _onnx.Graph()
    graph.add_output("y", graph.node("Cast", graph.add_input("x", source, [None] * rank), to=result))
    options = _core.Options()
    options.set_target(TARGETS["cpu"])
    options.set_default_dim(0, UNBOUNDED)
    return _core.compile_bytes(graph.model(), options)
