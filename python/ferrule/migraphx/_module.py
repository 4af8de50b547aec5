"""Lists of instructions, as scripts build and walk them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ferrule._errors import InputError
from ferrule.migraphx import _op, _shape
from ferrule.migraphx._argument import argument
from ferrule.migraphx._device import from_gpu
from ferrule.migraphx._macros import macro

# Which of its operand's results each of these takes, unless it has an index.
PICKS = {"get_tuple_elem": 0, "rnn_last_hs_output": 1, "rnn_last_cell_output": 2}


class instruction_ref:
    def __init__(
        self,
        operator: _op.op,
        results: Sequence[_shape.shape],
        inputs: Sequence[instruction_ref] = (),
        modules: Sequence[module] = (),
        literal: argument | None = None,
    ) -> None:
        self._op, self._results, self._literal = operator, list(results), literal
        self._inputs, self._modules = list(inputs), list(modules)
        self._outputs: list[instruction_ref] = []
        for operand in dict.fromkeys(inputs):
            operand._outputs.append(self)

    def shape(self) -> _shape.shape:
        is_tuple = self.name() in ("if", "topk", "@model", "@return", "undefined")
        return _shape.tuple_shape(self._results) if is_tuple else self._results[0]

    def op(self) -> _op.op:
        return self._op

    def name(self) -> str:
        return self._op.name()

    def inputs(self) -> list[instruction_ref]:
        return list(self._inputs)

    def outputs(self) -> list[instruction_ref]:
        return list(self._outputs)

    def get_literal(self) -> argument:
        if self._literal is None:
            raise InputError(f"{self._op} is no literal")
        return self._literal


def picked(operator: _op.op) -> int:
    index: int = operator.values().get("index", PICKS[operator.name()])
    return index


class module:
    def __init__(self, name: str, family: list[module]) -> None:
        self._name = name
        # All the modules of the program.
        self._family = family
        family.append(self)
        self._instructions: list[instruction_ref] = []
        self._return: instruction_ref | None = None
        self._members: set[instruction_ref] = set()
        # Why it cannot be changed, if so.
        self._sealed = ""

    def add_parameter(self, name: str, shape: _shape.shape) -> instruction_ref:
        if name in parameters_of(self):
            raise InputError(f"there is a parameter {name!r} already")
        return self._insert(instruction_ref(_op.internal_op("@param", parameter=name), [shape]))

    def add_literal(self, data: Any) -> instruction_ref:
        literal = from_gpu(argument(data))
        return self._insert(
            instruction_ref(_op.internal_op("@literal"), [literal.get_shape()], literal=literal)
        )

    def add_instruction(
        self, op: _op.op, args: Sequence[instruction_ref], mod_args: Sequence[module] = ()
    ) -> instruction_ref:
        return self._insert(self._instruction(op, args, mod_args))

    def add_macro(
        self, macro: macro, args: Sequence[instruction_ref], mod_args: Sequence[module] = ()
    ) -> list[instruction_ref]:
        return [self.add_instruction(macro._op, args, mod_args)]

    def insert_macro(
        self,
        ins: instruction_ref,
        macro: macro,
        args: Sequence[instruction_ref],
        mod_args: Sequence[module] = (),
    ) -> list[instruction_ref]:
        """Before `ins`."""
        if ins not in self._members:
            raise InputError(f"{ins.op()} is not in the module {self._name}")
        position = list(self).index(ins)
        if not set(args).isdisjoint(self._instructions[position:]):
            raise InputError(f"an operand comes after {ins.op()}")
        return [self._insert(self._instruction(macro._op, args, mod_args), position)]

    def add_return(self, args: Sequence[instruction_ref]) -> instruction_ref:
        self._check(args)
        if self._return is not None:
            self._members.remove(self._return)
            for operand in dict.fromkeys(self._return.inputs()):
                operand._outputs.remove(self._return)
        self._return = instruction_ref(_op.internal_op("@return"), [arg.shape() for arg in args], args)
        self._members.add(self._return)
        return self._return

    replace_return = add_return

    def print(self) -> None:
        print(self)

    def __iter__(self) -> Iterator[instruction_ref]:
        return iter([*self._instructions, *filter(None, [self._return])])

    def __repr__(self) -> str:
        names = {ins: f"@{n}" for n, ins in enumerate(ins for member in self._family for ins in member)}
        names |= {ins: name for member in self._family for name, ins in parameters_of(member).items()}
        return "".join(f"{names[ins]} = {_text(ins, names)}\n" for ins in self)

    def _check(self, args: Sequence[instruction_ref]) -> None:
        if self._sealed:
            raise InputError(self._sealed)
        for arg in args:
            if not isinstance(arg, instruction_ref) or not any(arg in m._members for m in self._family):
                raise InputError(f"{arg!r} is no instruction of this program")

    def _insert(self, ins: instruction_ref, position: int | None = None) -> instruction_ref:
        self._check([])
        self._instructions.insert(len(self._instructions) if position is None else position, ins)
        self._members.add(ins)
        return ins

    def _instruction(
        self, op: _op.op, args: Sequence[instruction_ref], modules: Sequence[module]
    ) -> instruction_ref:
        self._check(args)
        if len(modules) != (2 if op.name() == "if" else 0):
            raise InputError(f"{op} cannot take {len(modules)} modules")
        if op.name() == "undefined":
            results = []
        elif op.name() == "if":
            if len(args) != 1:
                raise InputError("if takes the condition alone; its modules may use any value around them")
            results = [result.shape() for result in results_of(modules[0])]
        elif op.name() in PICKS:
            if len(args) != 1 or picked(op) not in range(len(args[0]._results)):
                raise InputError(f"{op} cannot take {[arg.shape() for arg in args]}")
            results = [args[0]._results[picked(op)]]
        else:
            results = _op.infer(op, [arg._results[0] if arg._results else None for arg in args])
        return instruction_ref(op, results, args, modules)


def parameters_of(of: module) -> dict[str, instruction_ref]:
    return {ins.op().values()["parameter"]: ins for ins in of._instructions if ins.name() == "@param"}


def results_of(of: module) -> list[instruction_ref]:
    """Without a return, the last instruction is the result."""
    return of._return.inputs() if of._return else of._instructions[-1:]


def _text(ins: instruction_ref, names: dict[instruction_ref, str]) -> str:
    if ins.name() == "@param":
        return f"@param:{names[ins]} -> {ins.shape()}"
    if ins.name() == "@literal":
        return (
            f"@literal{{{ins.get_literal() if ins.shape().elements() <= 10 else ' ... '}}} -> {ins.shape()}"
        )
    call = f"{ins.op()}({','.join(names[operand] for operand in ins.inputs())})"
    if ins._modules:
        call += f", [{', '.join(member._name for member in ins._modules)}]"
    return call if ins.name() == "@return" else f"{call} -> {ins.shape()}"
