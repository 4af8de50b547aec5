"""MIGraphX's Python interface on Ferrule: `import ferrule.migraphx as migraphx`."""

from ferrule import __version__
from ferrule.migraphx._argument import (
    argument,
    argument_from_pointer,
    create_argument,
    fill_argument,
    generate_argument,
)
from ferrule.migraphx._device import allocate_gpu, from_gpu, get_target, gpu_sync, target, to_gpu
from ferrule.migraphx._files import (
    get_onnx_operators,
    load,
    load_buffer,
    parse_onnx,
    parse_onnx_buffer,
    parse_tf,
    save,
    save_buffer,
)
from ferrule.migraphx._macros import macro
from ferrule.migraphx._module import instruction_ref, module
from ferrule.migraphx._op import op
from ferrule.migraphx._program import program
from ferrule.migraphx._quantize import autocast_fp8, quantize_bf16, quantize_fp8, quantize_fp16, quantize_int8
from ferrule.migraphx._shape import shape

__all__ = [
    "__version__",
    "allocate_gpu",
    "argument",
    "argument_from_pointer",
    "autocast_fp8",
    "create_argument",
    "fill_argument",
    "from_gpu",
    "generate_argument",
    "get_onnx_operators",
    "get_target",
    "gpu_sync",
    "instruction_ref",
    "load",
    "load_buffer",
    "macro",
    "module",
    "op",
    "parse_onnx",
    "parse_onnx_buffer",
    "parse_tf",
    "program",
    "quantize_bf16",
    "quantize_fp8",
    "quantize_fp16",
    "quantize_int8",
    "save",
    "save_buffer",
    "shape",
    "target",
    "to_gpu",
]
