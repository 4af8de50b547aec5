from __future__ import annotations

import ctypes
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrule import _arguments, _core, _dtypes, _nvidia, _options, _tensor
from ferrule._errors import InputError
from ferrule.migraphx import _message_pack
from ferrule.migraphx._shape import CODES, shape, type_of, type_t


class argument(_core.View):
    """A tensor that borrows a buffer, and is one: `numpy.array(result)` works."""

    def __init__(self, buffer: Any) -> None:
        if isinstance(buffer, bytes):
            buffer = memoryview(buffer)
        view = _arguments.input_view(buffer, _arguments.ANY_TYPE)
        sizes, strides = view.sizes or [1], view.strides or [0]
        super().__init__(view.address, view.code, sizes, strides, view.memory, view, view.is_read_only)

    def get_shape(self) -> shape:
        return shape(type=type_of(self.code), lens=self.sizes, strides=self.strides)

    def data_ptr(self) -> int:
        return self.address

    def tolist(self) -> list[Any]:
        """All the elements, in one flat list."""
        elements: list[Any] = _arguments.numbers_of(dense_on_host(self)).ravel().tolist()
        return elements

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if _dtypes.numpy_dtype(self.code) is None:
            return np.asarray(_arguments.numbers_of(dense_on_host(self)), dtype)
        return _tensor.Tensor(self).__array__(dtype, copy)

    @staticmethod
    def save(arg: argument, filename: _options.Path) -> None:
        """In MIGraphX's own format, which `ferrule run --load-arg` reads too."""
        dense = shape(type=arg.get_shape().type(), lens=arg.sizes)
        strides = arg.strides if arg.sizes == [1] else dense.strides()
        described = {"type": dense.type_string(), "lens": dense.lens(), "strides": strides}
        described |= {"sub_shapes": [], "dynamic_dimensions": []}
        Path(filename).write_bytes(_message_pack.pack({"shape": described, "data": [raw_bytes(arg)]}))

    @staticmethod
    def load(filename: _options.Path) -> argument:
        content = Path(filename).read_bytes()
        try:
            saved = _message_pack.unpack(content)
            described = shape(**{key: saved["shape"][key] for key in ("type", "lens", "strides")})
            data = saved["data"] if isinstance(saved["data"], bytes) else b"".join(saved["data"])
            if len(data) != described.bytes():
                raise ValueError(f"{described} takes {described.bytes()} bytes, but it holds {len(data)}")
            storage = np.frombuffer(bytearray(data), np.uint8)
            return laid_over(described, storage.ctypes.data, _tensor.HOST, storage)
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise InputError(f"{filename} is not a saved argument: {error}") from error

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, argument):
            return NotImplemented
        return self.get_shape() == other.get_shape() and self.tolist() == other.tolist()

    def __repr__(self) -> str:
        return ", ".join(
            f"{value:g}" if isinstance(value, float) else f"{value:d}" for value in self.tolist()
        )


def dense_on_host(view: _core.View) -> _core.View:
    return _tensor.copied(view, _tensor.HOST)


def raw_bytes(view: _core.View) -> bytes:
    return _tensor.as_bits(dense_on_host(view)).tobytes()


def laid_over(s: shape, address: int, memory: int, owner: object) -> argument:
    if min(s.strides()) < 0:
        raise InputError(f"{s} has a negative stride")
    return argument(_core.View(address, CODES[s.type()], s.lens(), s.strides(), memory, owner, False))


def allocated(s: shape, memory: int) -> argument:
    """A dynamic shape gets its largest sizes."""
    if s.dynamic():
        s = shape(type=s.type(), lens=[axis.max for axis in s.dyn_dims()])
    storage = _core.allocate(CODES[s.type()], [s.bytes() // s.type_size()], memory)
    return laid_over(s, storage.address, memory, storage)


def _holding(s: shape, values: Any) -> argument:
    result = allocated(s, _tensor.HOST)
    _core.copy(result, _arguments.input_view(np.broadcast_to(values, result.sizes), result.code))
    return result


def create_argument(s: shape, values: Iterable[float]) -> argument:
    array = np.array(list(values))
    if array.size != s.elements():
        raise InputError(f"{s} has {s.elements()} elements, but {array.size} values were given")
    return _holding(s, array.reshape(s.lens()))


def fill_argument(s: shape, value: float) -> argument:
    return _holding(s, value)


def generate_argument(s: shape, seed: int = 0) -> argument:
    """Floats lie in [-1, 1). Integers of 32 or 64 bits are 0 or 1, so that they are valid as indices."""
    random, name = np.random.default_rng(seed), _dtypes.NAMES[CODES[s.type()]]
    sizes = [axis.max for axis in s.dyn_dims()] or s.lens()
    if "float" in name:
        # On a grid that the type holds exactly, so that rounding cannot reach 1.
        steps = {1: 8, 2: 256}.get(s.type_size(), 2**24)
        return _holding(s, random.integers(-steps, steps, sizes) / steps)
    if s.type() == type_t.bool_type or s.type_size() >= 4:
        return _holding(s, random.integers(0, 2, sizes))
    return _holding(s, random.integers(np.iinfo(name).min, np.iinfo(name).max, sizes, endpoint=True))


def argument_from_pointer(shape: shape, address: int) -> argument:
    """Borrows memory on the host or the GPU, which must outlast the argument."""
    return laid_over(shape, address, _tensor.GPU if _is_on_gpu(address) else _tensor.HOST, None)


def _is_on_gpu(address: int) -> bool:
    memory_type_attribute, device_memory = 2, 2
    driver, answer = _nvidia.loaded("libcuda.so.1"), ctypes.c_uint()
    if driver is not None:
        driver.cuPointerGetAttribute(ctypes.byref(answer), memory_type_attribute, ctypes.c_uint64(address))
    return answer.value == device_memory
