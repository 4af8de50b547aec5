"""Custom operators written in Python."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ferrule import _arguments, _core, _dtypes, _tensor
from ferrule._errors import InputError
from ferrule._tensor import Tensor


def register_operator(
    domain: str,
    name: str,
    *,
    shape: Callable[..., Sequence[tuple[Any, Sequence[Any]]]],
    host: Callable[..., Any] | None = None,
    gpu: Callable[..., None] | None = None,
) -> None:
    """Gives a meaning to the ONNX nodes of this domain and name, in models that are compiled from now on.

    Each function gets the node's attributes as keywords. An input that the node leaves out is None.

    Args:
        shape: `shape(*inputs)` returns a list with each output's dtype and shape. An input has only
            `.dtype` and `.shape`. Open sizes in it can be copied, or combined with + - * and //.
        host: `host(*inputs)` gets NumPy arrays, and returns the output or a tuple of outputs.
        gpu: `gpu(inputs, outputs, stream)` gets lists of `Tensor`s, which last until it returns, and fills
            the outputs by work in the stream. Without it, a GPU program copies to the host and back.
    """
    if not callable(shape) or not all(map(callable, filter(None, (host, gpu)))):
        raise InputError("shape, host and gpu must be functions")
    functions = (
        functools.partial(_infer, shape),
        functools.partial(_run_on_host, host) if host else None,
        functools.partial(_run_on_gpu, gpu) if gpu else None,
    )
    _core.register_operator(domain, name, functions)


def unregister_operator(domain: str, name: str) -> None:
    """Programs that use the operator keep it."""
    _core.unregister_operator(domain, name)


def _size_method(op: int, is_reflected: bool = False) -> Callable[[OpenSize, Any], OpenSize | int]:
    def method(self: OpenSize, other: Any) -> OpenSize | int:
        a, b = (_token(other), self.token) if is_reflected else (self.token, _token(other))
        return _size(self.node, self.node.combine_sizes(op, a, b))

    return method


@dataclass(frozen=True)
class OpenSize:
    """A size that each run decides."""

    node: _core.Node
    token: int

    __add__ = __radd__ = _size_method(0)
    __sub__, __rsub__ = _size_method(1), _size_method(1, is_reflected=True)
    __mul__ = __rmul__ = _size_method(2)
    __floordiv__, __rfloordiv__ = _size_method(3), _size_method(3, is_reflected=True)

    def __repr__(self) -> str:
        return "<open size>"


@dataclass(frozen=True)
class Operand:
    dtype: Any
    shape: tuple[OpenSize | int, ...]


def _size(node: _core.Node, token: int) -> OpenSize | int:
    return OpenSize(node, token) if token < _core.OPEN_SIZE_LIMIT else token


def _token(size: Any) -> int:
    return size.token if isinstance(size, OpenSize) else operator.index(size)


def _own_array(view: _core.View) -> Any:
    """A copy, since the function or a traceback may keep it for longer than the library keeps its memory."""
    own = _tensor.copied(view, _tensor.HOST)
    return Tensor(own) if _dtypes.numpy_dtype(own.code) is None else _tensor.as_numpy(own)


def _attributes(node: _core.Node) -> dict[str, Any]:
    def plain(view: _core.View) -> Any:
        is_list = len(view.sizes) <= 1 and _dtypes.NAMES[view.code] in ("int64", "float32")
        return _tensor.as_numpy(view).tolist() if is_list else _own_array(view)

    return {name: plain(v) if isinstance(v, _core.View) else v for name, v in node.attributes().items()}


def _check_count(results: Sequence[Any], node: _core.Node) -> None:
    if len(results) != node.output_count():
        raise InputError(f"the node has {node.output_count()} outputs, but the function gave {len(results)}")


def _infer(function: Callable[..., Any], node: _core.Node) -> None:
    def operand(view: _core.View) -> Operand:
        return Operand(_dtypes.public_dtype(view.code), tuple(_size(node, size) for size in view.sizes))

    results = function(*(view and operand(view) for view in node.inputs()), **_attributes(node))
    if not isinstance(results, list | tuple) or not all(isinstance(r, list | tuple) for r in results):
        raise InputError(f"the shape function must return a list of (dtype, shape), not {results!r}")
    _check_count(results, node)
    for index, (dtype, shape) in enumerate(results):
        node.set_output(index, _dtypes.code_of(dtype), [_token(size) for size in shape])


def _run_on_host(function: Callable[..., Any], node: _core.Node) -> None:
    results = function(*(view and _own_array(view) for view in node.inputs()), **_attributes(node))
    results = results if isinstance(results, list | tuple) else [results]
    _check_count(results, node)
    for output, result in zip(node.outputs(), results, strict=True):
        view = _arguments.input_view(result, output.code)
        if view.sizes != output.sizes:
            raise InputError(f"the shape function said {output.sizes}, but the result is {view.sizes}")
        _core.copy(output, view)


def _run_on_gpu(function: Callable[..., None], node: _core.Node) -> None:
    stream = node.stream()
    inputs = [view and Tensor(view, stream) for view in node.inputs()]
    function(inputs, [Tensor(view, stream) for view in node.outputs()], stream, **_attributes(node))
