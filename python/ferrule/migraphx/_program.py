from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ferrule import _arguments, _calibration, _core, _options
from ferrule._errors import InputError
from ferrule._program import Program
from ferrule.migraphx import _op, _writers
from ferrule.migraphx._argument import argument, raw_bytes
from ferrule.migraphx._device import target
from ferrule.migraphx._module import instruction_ref, module, parameters_of, results_of
from ferrule.migraphx._shape import dims_of, shape, shape_of_port
from ferrule.migraphx._source import Source

# The notes in saved programs. They are stored, so they never change.
NOT_COMPILED, DEVICE_BUFFERS = "migraphx: not compiled", "migraphx: offload_copy=False"


class program:
    def __init__(self) -> None:
        self._modules: list[module] = []
        self._main = module("main", self._modules)
        # None if the program is built by its script.
        self._source: Source | None = None
        self._precision: str | None = None
        self._quantization: str | None = None
        self._samples: list[dict[str, _core.View]] = []
        self._compiled: Program | None = None
        self._has_output_parameters = False

    def compile(
        self, t: target, offload_copy: bool = True, fast_math: bool = True, exhaustive_tune: bool = False
    ) -> None:
        """Without `offload_copy`, a GPU program has a parameter `main:#output_N` for each output's buffer."""
        if not isinstance(t, target):
            raise InputError(f"{t!r} is no target; see get_target()")
        options = _core.Options()
        _options.set_target(options, t.name)
        options.set_fast_math(int(fast_math))
        options.set_exhaustive_tune(int(exhaustive_tune))
        self._adopt(self._open(options, DEVICE_BUFFERS if t.name == "gpu" and not offload_copy else ""))

    def is_compiled(self) -> bool:
        return self._compiled is not None

    def run(self, params: Mapping[str, Any]) -> list[argument]:
        return self._run(params, None)

    def run_async(self, params: Mapping[str, Any], stream: Any, stream_name: str) -> list[argument]:
        """The stream is CUDA's, whichever type `stream_name` names."""
        return self._run(params, _arguments.stream_handle(stream))

    def get_parameter_names(self) -> list[str]:
        return list(self.get_parameter_shapes())

    def get_parameter_shapes(self) -> dict[str, shape]:
        shapes = {name: ins.shape() for name, ins in parameters_of(self._main).items()}
        outputs = self.get_output_shapes() if self._has_output_parameters else []
        return shapes | {_writers.output_name(index): of for index, of in enumerate(outputs)}

    def get_output_shapes(self) -> list[shape]:
        return [result.shape() for result in results_of(self._main)]

    def get_main_module(self) -> module:
        return self._main

    def create_module(self, name: str) -> module:
        self._main._check([])
        return module(name, self._modules)

    def to_py(self) -> str:
        """Source that builds the program again, as `p`."""
        if self._source:
            raise InputError(
                "to_py() needs a program that was built; `ferrule read MODEL --text` lists a model"
            )
        return _writers.python_source(self._modules)

    def sort(self) -> program:
        """Instructions always follow their operands here, so the order stays."""
        return self

    def print(self) -> None:
        print(self)

    def __repr__(self) -> str:
        if self._compiled:
            return self._compiled._native.describe()
        if self._source:
            return self._source.opened.describe()
        return "\n".join(f'module: "{member._name}"\n{member}' for member in self._modules)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, program) and self._identity() == other._identity()

    def _identity(self) -> object:
        literals = [raw_bytes(ins._literal) for member in self._modules for ins in member if ins._literal]
        source = to_save(self).save_bytes() if self._source else None
        return repr(self), self._precision, self._quantization, self._has_output_parameters, literals, source

    def _open(self, options: _core.Options, note: str) -> _core.Program:
        _options.set_precision(options, self._precision)
        _options.set_quantization(options, self._quantization)
        if self._samples:
            _calibration.add_samples(options, self._samples)
        options.set_note(note)
        if self._source:
            return self._source.compile(options)
        for name, ins in parameters_of(self._main).items():
            options.set_input_shape(name, dims_of(ins.shape()))
        return _core.compile_bytes(_writers.onnx_model(self._main), options)

    def _adopt(self, native: _core.Program) -> None:
        self._compiled = Program(native)
        self._has_output_parameters = native.note() == DEVICE_BUFFERS
        for member in self._modules:
            member._sealed = "the program is compiled, and cannot be changed"

    def _run(self, params: Mapping[str, Any], stream: int | None) -> list[argument]:
        if self._compiled is None:
            raise InputError("the program is not compiled; call compile(get_target(...)) first")
        inputs = {p.name: _fitted(params[p.name], p.shape) for p in self._compiled.inputs if p.name in params}
        outputs: list[Any] = [None] * len(self._compiled.outputs)
        if self._has_output_parameters:
            for index, port in enumerate(self._compiled.outputs):
                is_static = port.shape is not None and not any(isinstance(size, str) for size in port.shape)
                if is_static and (name := _writers.output_name(index)) in params:
                    outputs[index] = _fitted(argument(params[name]), port.shape)
        self._compiled._native.run(self._compiled._input_views(inputs, stream), outputs, stream)
        return [argument(view) for view in outputs]


def _fitted(value: Any, sizes: tuple[int | str, ...] | None) -> Any:
    """MIGraphX's scalars have one axis, and ONNX's have none."""
    if sizes not in ((), (1,)):
        return value
    view = argument(value)
    if view.sizes != [1]:
        return view
    ones = [1] * len(sizes)
    return _core.View(view.address, view.code, ones, ones, view.memory, view, view.is_read_only)


def from_source(source: Source) -> program:
    """The main module shows the parameters and the results, with the whole model as one instruction."""
    result, native = program(), source.opened
    result._source, main = source, result._main
    parameters = [main.add_parameter(name, shape_of_port(code, dims)) for name, code, dims in native.inputs()]
    outputs = [shape_of_port(code, dims) for _, code, dims in native.outputs()]
    model = main._insert(instruction_ref(_op.internal_op("@model"), outputs, parameters))
    main.add_return(
        [main.add_instruction(_op.op("get_tuple_elem", index=n), [model]) for n in range(len(outputs))]
    )
    main._sealed = "a parsed or loaded program cannot be changed here; edit the model with the onnx package"
    if source.format == "saved" and native.note() != NOT_COMPILED:
        result._adopt(native)
    return result


def to_save(p: program) -> _core.Program:
    if p._compiled:
        return p._compiled._native
    options = _core.Options()
    _options.set_target(options, None)
    return p._open(options, NOT_COMPILED)
