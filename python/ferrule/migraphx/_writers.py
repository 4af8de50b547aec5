"""A built program as an ONNX model, and as Python source."""

import enum
import itertools
from typing import Any

from ferrule._errors import InputError
from ferrule._onnx import Graph
from ferrule.migraphx import _op
from ferrule.migraphx._argument import raw_bytes
from ferrule.migraphx._lowering import BOOL, Value, cast
from ferrule.migraphx._macros import MACROS
from ferrule.migraphx._module import PICKS, instruction_ref, module, picked, results_of
from ferrule.migraphx._movement import reshaped
from ferrule.migraphx._shape import CODES, shape


def output_name(index: int) -> str:
    return f"main:#output_{index}"


def onnx_model(main: module) -> bytes:
    if not results_of(main):
        raise InputError("the program has no instructions")
    g = Graph()
    for index, name in enumerate(_write(g, main, {})):
        g.add_output(output_name(index), name)
    return g.model()


def _write(g: Graph, source: module, around: dict[instruction_ref, list[str]]) -> list[str]:
    """Adds a module's instructions, and returns the names of its results."""
    names = dict(around)
    for number, ins in enumerate(source._instructions):
        if not all(operand in names for operand in ins.inputs()):
            raise InputError(f"{ins.op()} in {source._name} uses a value that it cannot see")
        g.label = f"{source._name}:@{number} {ins.name()}"
        names[ins] = _results(g, ins, names)
    return [names[result][0] for result in results_of(source)]


def _results(g: Graph, ins: instruction_ref, names: dict[instruction_ref, list[str]]) -> list[str]:
    operands = [Value(names[x][0], x._results[0]) if names[x] else Value("", shape()) for x in ins.inputs()]
    if ins.name() == "undefined":
        return []
    if ins.name() == "@param":
        return [_op.declare(g, ins.op().values()["parameter"], ins.shape()).name]
    if ins.name() == "@literal":
        return [g.add_tensor(CODES[ins.shape().type()], ins.shape().lens(), raw_bytes(ins.get_literal()))]
    if ins.name() in PICKS:
        return [names[ins.inputs()[0]][picked(ins.op())]]
    if ins.name() == "if":
        branches = [Graph(g), Graph(g)]
        for branch, source in zip(branches, ins._modules, strict=True):
            for name in _write(branch, source, names):
                branch.add_output(None, name)
        condition = cast(g, operands[0].name, BOOL)
        return g.nodes(len(ins._results), "If", condition, then_branch=branches[0], else_branch=branches[1])
    results = zip(_op.lower(g, ins.op(), operands), ins._results, strict=True)
    # What ONNX gives no axes has one in MIGraphX.
    return [reshaped(g, name, [1]) if of.scalar() else name for name, of in results]


def python_source(modules: list[module]) -> str:
    lines = ["p = migraphx.program()"]
    handles = {source: f"m{n}" for n, source in enumerate(modules)}
    for source, handle in handles.items():
        opening = "get_main_module()" if source is modules[0] else f"create_module({source._name!r})"
        lines.append(f"{handle} = p.{opening}")
    names: dict[instruction_ref, str] = {}
    numbers = itertools.count()

    def write(source: module) -> None:
        for ins in itertools.filterfalse(names.__contains__, source):
            for inner in ins._modules:
                write(inner)
            names[ins] = f"x{next(numbers)}"
            operands = f"[{', '.join(names[operand] for operand in ins.inputs())}]"
            inners = f", [{', '.join(handles[inner] for inner in ins._modules)}]" if ins._modules else ""
            lines.append(f"{names[ins]} = {handles[source]}.{_call(ins, operands + inners)}")

    for source in modules:
        write(source)
    return "\n".join(lines) + "\n"


def _call(ins: instruction_ref, operands: str) -> str:
    if ins.name() == "@param":
        return f"add_parameter({ins.op().values()['parameter']!r}, {_source(ins.shape())})"
    if ins.name() == "@literal":
        values = _source(ins.get_literal().tolist())
        return f"add_literal(migraphx.create_argument({_source(ins.shape())}, {values}))"
    if ins.name() == "@return":
        return f"add_return({operands})"
    if ins.op()._lowering is MACROS.get(ins.name(), NotImplemented):
        return f"add_macro({_source(ins.op(), 'macro')}, {operands})[0]"
    return f"add_instruction({_source(ins.op())}, {operands})"


def _source(value: Any, kind: str = "op") -> str:
    if isinstance(value, _op.op):
        values = "".join(f", {key}={_source(item)}" for key, item in value.values().items())
        return f"migraphx.{kind}({value.name()!r}{values})"
    if isinstance(value, shape):
        ranges = ", ".join(f"migraphx.shape.{axis!r}" for axis in value.dyn_dims())
        axes = f"dyn_dims=[{ranges}]" if ranges else f"lens={value.lens()}, strides={value.strides()}"
        return f"migraphx.shape(type={value.type_string()!r}, {axes})"
    if isinstance(value, list):
        return f"[{', '.join(map(_source, value))}]"
    if isinstance(value, float) and value - value != 0:
        return f"float('{value}')"
    return repr(int(value) if isinstance(value, enum.IntEnum) else value)
