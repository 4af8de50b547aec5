"""Changes of precision, before compiling."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from ferrule import _calibration, _core, _tensor
from ferrule._errors import InputError
from ferrule.migraphx import _fp8_interface, _op
from ferrule.migraphx._device import target
from ferrule.migraphx._module import instruction_ref, module, parameters_of, results_of
from ferrule.migraphx._program import from_source, program
from ferrule.migraphx._shape import CODES, FP8_CODES, shape, type_t
from ferrule.migraphx._source import Source

Calibration = Sequence[Mapping[str, Any]]


def _check_not_compiled(prog: program) -> None:
    if prog.is_compiled():
        raise InputError("the program is compiled already; change its precision before that")


def _narrow(prog: program, precision: str, ins_names: Collection[str]) -> None:
    _check_not_compiled(prog)
    if "all" not in ins_names:
        raise InputError(
            f"Ferrule narrows all operators or none, not {list(ins_names)} alone. Leave out ins_names: "
            "sums, norms and softmax still accumulate in fp32"
        )
    prog._precision = precision


def quantize_fp16(prog: program, ins_names: Collection[str] = ("all",)) -> None:
    _narrow(prog, "fp16", ins_names)


def quantize_bf16(prog: program, ins_names: Collection[str] = ("all",)) -> None:
    _narrow(prog, "bf16", ins_names)


def _quantize(prog: program, kind: str, calibration: Calibration) -> None:
    """The samples are copied now and run when the program is compiled, since scripts reuse their buffers."""
    _check_not_compiled(prog)
    names = prog.get_parameter_names()
    samples = []
    for number, sample in enumerate(calibration):
        if missing := [name for name in names if name not in sample]:
            raise InputError(f"calibration sample {number} lacks the parameters {missing}")
        views = _calibration.views_of({name: sample[name] for name in names})
        samples.append({name: _host_copy(view) for name, view in views.items()})
    prog._quantization, prog._samples = kind, samples


def _host_copy(view: _core.View) -> _core.View:
    copy = _core.allocate(view.code, view.sizes, _tensor.HOST)
    _core.copy(copy, view)
    return copy


def quantize_int8(
    prog: program,
    t: target,
    calibration: Calibration = (),
    ins_names: Collection[str] = ("dot", "convolution"),
) -> None:
    if set(ins_names) != {"dot", "convolution"}:
        raise InputError(f"int8 is for dot and convolution together, not {sorted(ins_names)}")
    _quantize(prog, "int8", calibration)


def quantize_fp8(prog: program, t: target, calibration: Calibration = ()) -> None:
    _quantize(prog, "fp8", calibration)


def autocast_fp8(prog: program) -> None:
    """Gives fp8 parameters and outputs the type float."""
    _check_not_compiled(prog)
    if not any(map(_is_fp8, [*prog.get_parameter_shapes().values(), *prog.get_output_shapes()])):
        return
    if prog._source is None:
        _autocast_module(prog.get_main_module())
        return
    kept = {name: vars(prog)[name] for name in ("_precision", "_quantization", "_samples")}
    vars(prog).update(vars(from_source(_autocast_source(prog._source))), **kept)


def _is_fp8(of: shape) -> bool:
    return CODES.get(of.type()) in FP8_CODES


def _autocast_module(main: module) -> None:
    to_float = _op.op("convert", target_type=type_t.float_type)
    results = results_of(main)
    main.add_return([main.add_instruction(to_float, [x]) if _is_fp8(x.shape()) else x for x in results])
    for ins in parameters_of(main).values():
        if _is_fp8(ins.shape()):
            # The old parameter turns into the conversion, so that its users stay as they are.
            wide = main._insert(instruction_ref(ins.op(), _op.infer(to_float, [ins.shape()])), 0)
            ins._op, ins._inputs = _op.op("convert", target_type=ins.shape().type()), [wide]
            wide._outputs.append(ins)


def _autocast_source(source: Source) -> Source:
    if source.format != "onnx":
        raise InputError("autocast_fp8 needs the ONNX model; call it before saving")
    model = source.model

    def configure(options: _core.Options) -> None:
        source.configure(options)
        if isinstance(model, Path):
            options.set_data_folder(bytes(model.parent))

    ports = [*source.opened.inputs(), *source.opened.outputs()]
    narrow = {name: code for name, code, _ in ports if code in FP8_CODES}
    content = model.read_bytes() if isinstance(model, Path) else model
    return Source(_fp8_interface.widened(content, narrow), "onnx", configure)
