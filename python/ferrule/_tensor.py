"""Results that NumPy cannot hold, and views as NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrule import _core, _dtypes
from ferrule._errors import InputError

HOST, GPU, PINNED = range(3)
DLPACK_CPU, DLPACK_CUDA, DLPACK_CUDA_HOST, DLPACK_CUDA_MANAGED = 1, 2, 3, 13
# DLPack's names for CUDA's default stream, and for a consumer that does its own waiting.
DEFAULT_STREAM, NO_STREAM = 1, -1


def copied(view: _core.View, memory: int) -> _core.View:
    """A dense copy."""
    result = _core.allocate(view.code, view.sizes, memory)
    _core.copy(result, view)
    return result


def as_numpy(view: _core.View) -> NDArray[Any]:
    """Shares the memory of a view on the host."""
    code = view.code
    if code in _dtypes.NUMPY_NAMES:
        return np.asarray(view)
    dtype = _dtypes.numpy_dtype(code)
    if dtype is None:
        raise InputError(f"NumPy has no {_dtypes.NAMES[code]}; install ml_dtypes, or use DLPack")
    return as_bits(view).view(dtype)


def as_bits(view: _core.View) -> NDArray[Any]:
    """The same memory as unsigned integers."""
    code = _dtypes.CODES[f"uint{8 * _dtypes.size_of(view.code)}"]
    return np.asarray(_core.View(view.address, code, view.sizes, view.strides, HOST, view, view.is_read_only))


class Tensor:
    """A result on the GPU, or of a type that NumPy lacks.

    `torch.from_dlpack`, `cupy.from_dlpack` and `jax.numpy.from_dlpack` share its memory.
    `numpy.asarray` copies it to the host.
    """

    __slots__ = ("__weakref__", "_stream", "_view")

    def __init__(self, view: _core.View, stream: int | None = None) -> None:
        self._view = view
        # That in which it may still be being written.
        self._stream = stream

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._view.sizes)

    @property
    def dtype(self) -> np.dtype[Any] | str:
        """NumPy's type, or the name of one that needs ml_dtypes if that is not installed."""
        return _dtypes.public_dtype(self._view.code)

    @property
    def device(self) -> str:
        """Either "gpu" or "cpu"."""
        return "gpu" if self._view.memory == GPU else "cpu"

    def _ready_for(self, stream: int) -> _core.View:
        if self._stream is not None and (self._stream or DEFAULT_STREAM) != (stream or DEFAULT_STREAM):
            _core.order_streams(self._stream, stream)
        return self._view

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if self._view.memory != GPU:
            array = as_numpy(self._view)
            return np.array(array, dtype) if copy else np.asarray(array, dtype)
        if copy is False:
            raise InputError("the tensor is on the GPU, so NumPy needs a copy")
        return np.asarray(as_numpy(copied(self._ready_for(DEFAULT_STREAM), HOST)), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DLPACK_CUDA if self._view.memory == GPU else DLPACK_CPU, 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        wanted = tuple(dl_device or self.__dlpack_device__())
        moves = wanted != self.__dlpack_device__()
        if moves and (copy is False or wanted not in ((DLPACK_CPU, 0), (DLPACK_CUDA, 0))):
            raise BufferError(f"the tensor is on the {self.device}, not on DLPack's device {wanted}")
        if moves or copy:
            view = copied(self._ready_for(DEFAULT_STREAM), GPU if wanted[0] == DLPACK_CUDA else HOST)
        else:
            view = self._view if stream == NO_STREAM else self._ready_for(stream or DEFAULT_STREAM)
        return _core.to_dlpack(view).__dlpack__(max_version=max_version)

    def __repr__(self) -> str:
        return f"<ferrule.Tensor {self.dtype}{list(self.shape)} on the {self.device}>"
