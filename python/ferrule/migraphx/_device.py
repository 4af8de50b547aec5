"""Targets, and memory on the GPU."""

from dataclasses import dataclass
from typing import Any

from ferrule import _core, _nvidia, _options, _tensor
from ferrule._errors import unknown
from ferrule.migraphx._argument import allocated, argument
from ferrule.migraphx._shape import shape


@dataclass(frozen=True)
class target:
    name: str


def get_target(name: str) -> target:
    if name not in _options.TARGETS:
        raise unknown("target", name, _options.TARGETS)
    return target(name)


def allocate_gpu(s: shape, host: bool = False) -> argument:
    """With `host`, the memory is the host's, but the GPU can address it."""
    _nvidia.load_libraries()
    return allocated(s, _tensor.PINNED if host else _tensor.GPU)


def to_gpu(arg: Any, host: bool = False) -> argument:
    source = argument(arg)
    result = allocate_gpu(_without_gaps(source.get_shape()), host)
    _core.copy(result, source)
    return result


def from_gpu(arg: argument) -> argument:
    result = allocated(_without_gaps(arg.get_shape()), _tensor.HOST)
    _core.copy(result, arg)
    return result


def gpu_sync() -> None:
    _nvidia.load_libraries()
    _core.synchronize()


def _without_gaps(s: shape) -> shape:
    return s if s.packed() and min(s.strides()) >= 0 else shape(type=s.type(), lens=s.lens())
