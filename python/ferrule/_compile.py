from typing import Any, Literal, Protocol, TypeAlias

from ferrule import _calibration, _core, _options
from ferrule._options import Path, Shapes
from ferrule._program import Program

Target: TypeAlias = Literal["gpu", "cpu", "ref"]


class Message(Protocol):
    """Such as an `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


def compile(
    model: Path | bytes | Message,
    *,
    target: Target | None = None,
    precision: Literal["fp32", "fp16", "bf16"] | None = None,
    shapes: Shapes | None = None,
    threads: int | None = None,
    fast_math: bool | None = None,
    exhaustive_tune: bool | None = None,
    quantize: Literal["int8", "fp8"] | None = None,
    weights: Literal["int4", "int8"] | None = None,
    group_size: int | None = None,
    calibration: _calibration.Samples | None = None,
    calibration_method: Literal["max", "percentile", "mse"] | None = None,
) -> Program:
    """Compiles an ONNX model or a frozen TensorFlow graph. Ctrl-C stops it.

    Args:
        model: A path, the file's bytes, or an `onnx.ModelProto`.
        target: By default the GPU if there is one, and else the CPU.
        precision: The type to which float work is narrowed. Inputs and outputs keep theirs.
        shapes: By an input's name, its axes; by a dimension's name, a size or a `range`. An axis is a
            size, a `range`, a name or None. What the model leaves open stays open unless it is settled here.
        threads: For compiling, and for each run on the CPU. By default all cores.
        fast_math: Allows TF32 contractions and quicker approximations. It is on by default.
        exhaustive_tune: Times every configuration of each contraction that has not been tuned yet.
        quantize: The type of both operands of the products and convolutions that have weights.
        weights: The type in which the weights of the other matrix products are kept.
        group_size: How many of those weights share a scale. By default 32.
        calibration: Typical inputs: dicts as for `run`, or a folder with a subfolder of NAME.npy files
            for each. They give `quantize` its ranges, and show `precision` which nodes must stay in 32 bits.
        calibration_method: How a range is chosen.
    """
    options = _core.Options()
    _options.set_precision(options, precision)
    _options.set_shapes(options, {} if shapes is None else shapes)
    _options.set_threads(options, threads)
    _options.set_target(options, target)
    # A saved program keeps its own settings but for those that are given.
    if fast_math is not None:
        options.set_fast_math(int(fast_math))
    if exhaustive_tune is not None:
        options.set_exhaustive_tune(int(exhaustive_tune))
    _options.set_quantization(options, quantize, calibration_method)
    _options.set_weights(options, weights, group_size)
    if calibration is not None:
        _calibration.add_samples(options, calibration)
    return Program(open_model(model, options))


def load(file: Path | bytes, *, target: Target | None = None, threads: int | None = None) -> Program:
    """Loads what `Program.save` or `ferrule compile -o` wrote. Such a file contains executable code."""
    options = _core.Options()
    options.set_format(_options.FORMATS["saved"])
    _options.set_threads(options, threads)
    _options.set_target(options, target)
    return Program(open_model(file, options))


def open_model(model: Any, options: _core.Options) -> _core.Program:
    if hasattr(model, "SerializeToString"):
        model = model.SerializeToString()
    if isinstance(model, bytes | bytearray | memoryview):
        return _core.compile_bytes(bytes(model), options)
    return _core.compile_file(_options.encoded_path(model), options)
