import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ferrule import _arguments, _core, _dtypes, _options, _tensor
from ferrule._errors import InputError, unknown
from ferrule._tensor import Tensor


@dataclass(frozen=True)
class Port:
    """An input or an output. The type and the shape are None where only a run can tell."""

    name: str
    #: NumPy's type, or the name of one that needs ml_dtypes if that is not installed.
    dtype: np.dtype[Any] | str | None
    #: An open size is its formula, such as "batch" or "2*length".
    shape: tuple[int | str, ...] | None


def _port(name: str, code: int, dims: list[tuple[int, int, str]] | None) -> Port:
    dtype = None if code == _arguments.ANY_TYPE else _dtypes.public_dtype(code)
    return Port(name, dtype, None if dims is None else tuple(formula or size for size, _, formula in dims))


class Program:
    """A compiled model, from `ferrule.compile` or `ferrule.load`. Threads may share it."""

    def __init__(self, native: _core.Program) -> None:
        self._native = native
        self._inputs = tuple(_port(*port) for port in native.inputs())
        self._outputs = tuple(_port(*port) for port in native.outputs())
        # Each input's name, type, and the NumPy type of arrays that need no second look.
        self._slots = [(name, code, code and _dtypes.numpy_dtype(code)) for name, code, _ in native.inputs()]
        self._numpy_holds_outputs = all(code in _dtypes.NUMPY_NAMES for _, code, _ in native.outputs())

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._outputs

    @property
    def target(self) -> str:
        """One of "gpu", "cpu" and "ref"."""
        return next(name for name, number in _options.TARGETS.items() if number == self._native.target())

    @property
    def wide_nodes(self) -> tuple[str, ...]:
        """The nodes that calibration keeps in 32 bits, because they would overflow or cost the accuracy."""
        return tuple(self._native.wide_nodes())

    def run(
        self, inputs: Mapping[str, Any], *, out: Sequence[Any] | None = None, stream: Any = None
    ) -> list[Any]:
        """Runs once, and returns the outputs in the model's order.

        They are NumPy arrays, or `Tensor`s on the GPU if an input is there. Later runs leave them alone.

        Args:
            inputs: By name: NumPy arrays, DLPack tensors, lists or numbers.
            out: For each output, an array or tensor of its type and shape to fill and return, or None.
            stream: A CUDA stream. The run is then work in it, and the call does not wait for the GPU.
        """
        if stream is not None:
            stream = _arguments.stream_handle(stream)
        views = self._input_views(inputs, stream)
        results: list[Any] = [None] * len(self._outputs) if out is None else self._output_views(out, stream)
        self._native.run(views, results, stream)
        for index, view in enumerate(results):
            if out is not None and out[index] is not None:
                results[index] = out[index]
            elif view.memory == _tensor.GPU:
                results[index] = Tensor(view, stream)
            elif self._numpy_holds_outputs:
                results[index] = np.asarray(view)
            else:
                results[index] = _host_result(view, inputs)
        return results

    def wait(self) -> None:
        """Waits for the runs that were given a stream, and raises what went wrong in them."""
        self._native.wait()

    def perf(self, inputs: Mapping[str, Any], *, iterations: int = 100) -> dict[str, Any]:
        """Times whole runs and single steps. The result is the JSON of `ferrule perf --report`."""
        count = _options.whole_number(iterations, "iterations")
        report: dict[str, Any] = json.loads(self._native.profile(self._input_views(inputs, None), count))
        return report

    def save(self, path: _options.Path) -> None:
        """Writes a file for `ferrule.load` and the command. It replaces the old one whole, or not at all."""
        self._native.save(_options.encoded_path(path))

    def __reduce__(self) -> tuple[Any, ...]:
        from ferrule._compile import load

        return load, (self._native.save_bytes(),)

    def __repr__(self) -> str:
        def listed(ports: Sequence[Port]) -> str:
            return ", ".join(f"{p.name}: {p.dtype}[{', '.join(map(str, p.shape or ()))}]" for p in ports)

        return (
            f"<ferrule.Program on the {self.target}: ({listed(self._inputs)}) -> ({listed(self._outputs)})>"
        )

    def _input_views(self, inputs: Mapping[str, Any], stream: int | None) -> list[_core.View]:
        if type(inputs) is not dict or len(inputs) != len(self._slots):
            self._check_names(inputs)
        views = []
        for name, code, dtype in self._slots:
            try:
                value = inputs[name]
                view = type(value) is np.ndarray and value.dtype is dtype and _core.from_buffer(value, code)
                views.append(view or _arguments.input_view(value, code, stream))
            except KeyError:
                self._check_names(inputs)
                raise
            except InputError as error:
                raise InputError(f'input "{name}": {error}') from error.__cause__
        return views

    def _check_names(self, inputs: object) -> None:
        names = [port.name for port in self._inputs]
        if not isinstance(inputs, Mapping):
            raise InputError(
                f"the inputs must be a dict with the keys {names}, not a {type(inputs).__name__}"
            )
        missing = [name for name in names if name not in inputs]
        for name in set(inputs).difference(names):
            raise unknown("input", name, missing or names) from None
        if missing:
            raise InputError(f"these inputs are missing: {missing}") from None

    def _output_views(self, out: Sequence[Any], stream: int | None) -> list[Any]:
        if not isinstance(out, list | tuple) or len(out) != len(self._outputs):
            names = [port.name for port in self._outputs]
            raise InputError(f"out must be a list with an array or None for each of {names}")
        views = []
        for port, value in zip(self._outputs, out, strict=True):
            try:
                views.append(None if value is None else _arguments.output_view(value, stream))
            except InputError as error:
                raise InputError(f'output "{port.name}": {error}') from error.__cause__
        return views


def _host_result(view: _core.View, inputs: Mapping[str, Any]) -> Any:
    if view.code in _dtypes.NUMPY_NAMES:
        return np.asarray(view)
    # An array of ml_dtypes could not go back to the framework that the inputs came from.
    if _dtypes.numpy_dtype(view.code) is None or any(map(_arguments.is_foreign, inputs.values())):
        return Tensor(view)
    return _tensor.as_numpy(view)
