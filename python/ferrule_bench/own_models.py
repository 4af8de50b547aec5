"""Makes a case of the user's own ONNX file or frozen graph, from the inputs that it declares."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ferrule_bench.cases import Case
from ferrule_bench.command import Ferrule
from ferrule_bench.errors import RowError
from ferrule_bench.generate import Input

KINDS = {"f": "float", "i": "int", "u": "uint"}


@dataclass(frozen=True)
class Choices:
    """What the file leaves open."""

    batch: int
    in_fp16: bool
    dimensions: dict[str, int]
    input_files: dict[str, Path]


def numpy_type(input_name: str, name: str) -> str:
    if match := re.fullmatch(r"([fiu])(8|16|32|64)", name):
        return KINDS[match[1]] + match[2]
    if name != "bool":
        raise RowError(f"the input {input_name} is {name}, which NumPy lacks")
    return name


def declared_input(line: str, choices: Choices) -> Input:
    name, _, declaration = line.rpartition(": ")
    type_name, _, sizes = declaration.removesuffix("]").partition("[")
    dtype = numpy_type(name, type_name)
    if name in choices.input_files:
        shape = np.load(choices.input_files[name], mmap_mode="r").shape
    elif sizes == "...":
        raise RowError(f"the model does not state the shape of {name}; give it with --input {name}=FILE.npy")
    else:
        words = sizes.split(", ") if sizes else []
        shape = tuple(int(n) if n.isdecimal() else choices.dimensions.get(n, choices.batch) for n in words)
    if "mask" in name.lower() and len(shape) == 2:
        return Input(name, shape, dtype, "mask")
    return Input(name, shape, dtype, "normal" if dtype.startswith("float") else "ids")


def check_dimensions(lines: list[str], choices: Choices) -> None:
    """A size that the model ignored would make the rate wrong."""
    sizes = [line.rpartition(": ")[2].removesuffix("]").partition("[")[2].split(", ") for line in lines]
    open_sizes = {size for some in sizes for size in some if size and not size.isdecimal()}
    if unknown := choices.dimensions.keys() - open_sizes:
        raise RowError(f"--dim: the model has no open dimension {min(unknown)}; it has {sorted(open_sizes)}")
    is_fixed_so = any(some[0] == str(choices.batch) for some in sizes)
    if choices.batch > 1 and not open_sizes - choices.dimensions.keys() and not is_fixed_so:
        raise RowError(f"--batch {choices.batch}: the model has no open dimension left for it")


def declared_inputs(model: Path, ferrule: Ferrule, choices: Choices) -> tuple[Input, ...]:
    lines = ferrule.call("params", str(model)).stdout.splitlines()
    check_dimensions(lines, choices)
    inputs = tuple(declared_input(line, choices) for line in lines)
    names = [spec.name for spec in inputs]
    if unknown := choices.input_files.keys() - names:
        raise RowError(f"--input: the model has no input {min(unknown)}; it has {', '.join(names)}")
    return inputs


def own_case(name: str, ferrule: Ferrule, choices: Choices) -> Case:
    model, problem = Path(name).absolute(), ""
    try:
        inputs = declared_inputs(model, ferrule, choices)
    except RowError as error:
        inputs, problem = (), str(error)
    precision = "fp16" if choices.in_fp16 or any(spec.dtype == "float16" for spec in inputs) else "fp32"
    flags = ("--fp16",) if choices.in_fp16 else ()
    files = choices.input_files
    name += "".join(f" {dimension}={size}" for dimension, size in sorted(choices.dimensions.items()))
    return Case(name, model, inputs, choices.batch, precision, flags, input_files=files, problem=problem)
