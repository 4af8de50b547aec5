"""Parsing, saving and loading."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ferrule import _core, _options
from ferrule._errors import InputError
from ferrule.migraphx._program import from_source, program, to_save
from ferrule.migraphx._shape import dims_of, dynamic_dimension, shape
from ferrule.migraphx._source import Configure, Source

Sizes = Mapping[str, Sequence[int]]
Ranges = Mapping[str, Sequence[dynamic_dimension]]


def _path(filename: _options.Path) -> Path:
    return Path(os.fsdecode(_options.encoded_path(filename))).absolute()


def _dimensions(
    size: int,
    open_range: dynamic_dimension | None = None,
    named: Mapping[str, dynamic_dimension] | None = None,
    sizes: Sizes | None = None,
    ranges: Ranges | None = None,
) -> Configure:
    if size and open_range not in (None, dynamic_dimension(1, 1)):
        raise InputError("give default_dim_value or default_dyn_dim_value, not both")
    if sizes and ranges:
        raise InputError("give map_input_dims or map_dyn_input_dims, not both")
    size = _options.whole_number(size, "a default size")
    default = dynamic_dimension(size, size) if size else open_range or dynamic_dimension(1, 1)
    inputs = {name: dims_of(shape(lens=lens)) if len(lens) else [] for name, lens in (sizes or {}).items()}
    inputs |= {name: dims_of(shape(dyn_dims=axes)) for name, axes in (ranges or {}).items()}
    dims = {name: (axis.min, axis.max) for name, axis in (named or {}).items()}

    def configure(options: _core.Options) -> None:
        options.set_default_dim(default.min, default.max)
        for name, axes in inputs.items():
            options.set_input_shape(name, axes)
        for name, bounds in dims.items():
            options.set_dim(name, *bounds)

    return configure


def parse_onnx(
    filename: _options.Path,
    default_dim_value: int = 0,
    default_dyn_dim_value: dynamic_dimension | None = None,
    dim_params: Mapping[str, dynamic_dimension] | None = None,
    map_input_dims: Sizes | None = None,
    map_dyn_input_dims: Ranges | None = None,
    skip_unknown_operators: bool = False,
    print_program_on_error: bool = False,
    max_loop_iterations: int = 10,
    limit_max_iterations: int = 65535,
    use_debug_symbols: bool = False,
) -> program:
    """Open dimensions become 1 unless they are given.

    The last five arguments change nothing: an error lists every unknown operator and names its node,
    nodes always keep their names, and a loop runs until it ends.
    """
    dimensions = _dimensions(
        default_dim_value, default_dyn_dim_value, dim_params, map_input_dims, map_dyn_input_dims
    )
    return from_source(Source(_path(filename), "onnx", dimensions))


def parse_onnx_buffer(
    filename: bytes,
    default_dim_value: int = 0,
    default_dyn_dim_value: dynamic_dimension | None = None,
    map_input_dims: Sizes | None = None,
    map_dyn_input_dims: Ranges | None = None,
    skip_unknown_operators: bool = False,
    print_program_on_error: bool = False,
    external_data_path: _options.Path = "",
    use_debug_symbols: bool = False,
) -> program:
    """As `parse_onnx`, but `filename` holds the model's bytes."""
    dimensions = _dimensions(
        default_dim_value, default_dyn_dim_value, None, map_input_dims, map_dyn_input_dims
    )
    folder = bytes(_path(external_data_path))

    def configure(options: _core.Options) -> None:
        dimensions(options)
        options.set_data_folder(folder)

    return from_source(Source(bytes(filename), "onnx", configure))


def parse_tf(
    filename: _options.Path,
    is_nhwc: bool = True,
    batch_size: int = 1,
    map_input_dims: Sizes | None = None,
    output_names: Sequence[str] = (),
) -> program:
    dimensions, outputs = _dimensions(batch_size, sizes=map_input_dims), list(output_names)

    def configure(options: _core.Options) -> None:
        dimensions(options)
        options.set_tf_channels_first(int(not is_nhwc))
        for name in outputs:
            options.add_tf_output(name)

    return from_source(Source(_path(filename), "tensorflow", configure))


def get_onnx_operators() -> list[str]:
    return list(filter(None, itertools.takewhile(bool, map(_core.onnx_operator, itertools.count()))))


def _check_format(format: str) -> None:
    if format not in ("msgpack", "json"):
        raise InputError(f"format must be 'msgpack' or 'json', not {format!r}")


def save(p: program, filename: _options.Path, format: str = "msgpack") -> None:
    """Writes Ferrule's own format under either name."""
    _check_format(format)
    to_save(p).save(_options.encoded_path(filename))


def load(filename: _options.Path, format: str = "msgpack") -> program:
    _check_format(format)
    return from_source(Source(_path(filename), "saved"))


def save_buffer(p: program) -> bytes:
    return to_save(p).save_bytes()


def load_buffer(b: bytes) -> program:
    return from_source(Source(bytes(b), "saved"))
