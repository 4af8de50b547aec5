"""A graph in the making, in which each value knows its elements and how far rounding may move them.

The error is measured, not derived: each operator is run again on operands that are moved by their own errors.
So a graph that is ill-conditioned is dropped, and the others get a tolerance as tight as their arithmetic.
"""

import math
import random
from dataclasses import dataclass, field

import numpy as np
from onnx import helper

from tests.random_graphs import standard

F16, F32, F64, I32, I64, BOOL = map(np.dtype, ("f2", "f4", "f8", "i4", "i8", "?"))

# Operators whose results need no rounding, and those among them that jump.
COMPARISONS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
STEPS = COMPARISONS | {"ArgMax", "Ceil", "Floor", "Mod", "Round", "Sign"}
EXACT = STEPS | {
    "Abs", "Cast", "Clip", "Concat", "Expand", "Gather", "GatherElements", "Identity", "If", "Max", "MaxPool",
    "Min", "Neg", "Pad", "ReduceMax", "ReduceMin", "Relu", "Reshape", "Resize", "Slice", "Split", "Squeeze",
    "Tile", "Transpose", "Trilu", "Unsqueeze", "Where",
}  # fmt: skip
RESULT_TYPES = {"ArgMax": I64, "Shape": I64, "IsNaN": BOOL} | dict.fromkeys(COMPARISONS, BOOL)
# The operand whose type the result has, if it is not the first.
TYPED_BY = {"DequantizeLinear": 1, "If": 1, "QuantizeLinear": 2, "Where": 1}
MOST_ELEMENTS = 20_000
SIZES = [1, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33]


class Unfit(Exception):
    """The step does not suit its operands, or its result would depend on rounding."""


def require(condition):
    if not condition:
        raise Unfit


@dataclass(eq=False)
class Node:
    op: str
    operands: list
    attributes: dict
    results: list = field(default_factory=list)

    def sources(self):
        """The values that it reads. A branch is a value, whose own operands are captured."""
        branches = [value.node for value in self.attributes.values() if isinstance(value, Value)]
        return [x for x in self.operands if x] + [x for branch in branches for x in branch.sources()]


@dataclass(eq=False)
class Value:
    array: np.ndarray
    error: np.ndarray | None = None  # None if every engine must give these very elements.
    node: Node | None = None
    is_constant: bool = False

    def __post_init__(self):
        self.shape, self.rank, self.dtype = self.array.shape, self.array.ndim, self.array.dtype
        self.is_float = self.dtype.kind == "f"

    def is_sound(self):
        """Whether it is well-conditioned, and moderate enough to compute with."""
        size = np.abs(self.array, dtype=float)
        budget = 1e-2 if self.dtype == F16 else 2e-4
        return (size <= 1000).all() and (self.error is None or (self.error <= budget * (1 + size)).all())


def precision(dtype):
    return np.finfo(dtype).eps / 2 + 1e-15


class Draft:
    def __init__(self, seed):
        self.dice, self.noise = random.Random(seed), np.random.default_rng(seed)
        self.opset = 23
        self.pool = []  # The values that a motif may read.
        self.made = []  # Those that the current motif has made.

    def chance(self, probability):
        return self.dice.random() < probability

    def pick(self, *options):
        return self.dice.choice(options)

    def between(self, low, high):
        return self.dice.randint(low, high)

    def axis(self, x):
        require(x.rank > 0)
        return self.between(-x.rank, x.rank - 1)

    def size(self, empty=0.03):
        return 0 if self.chance(empty) else self.pick(*SIZES)

    def shape(self, rank, empty=0.03):
        while math.prod(shape := [self.size(empty) for _ in range(rank)]) > MOST_ELEMENTS // 8:
            pass
        return shape

    def float_type(self):
        return self.pick(*[F32] * 8, F16, F64)

    def elements(self, shape, dtype):
        require(math.prod(shape) <= MOST_ELEMENTS)
        if dtype.kind != "f":
            return self.noise.integers(*((0, 2) if dtype == BOOL else (-9, 10)), shape).astype(dtype)
        values = self.noise.standard_normal(shape)
        return np.asarray(np.round(values * 2) / 2 if self.chance(0.1) else values, dtype)  # Ties and zeros.

    def constant(self, elements, dtype=I64):
        return Value(np.asarray(elements).astype(dtype), is_constant=True)

    def input(self, shape, dtype):
        return Value(self.elements(shape, dtype))

    def weights(self, shape, dtype, scale=1):
        """A constant, but now and then an input."""
        return Value(np.asarray(self.elements(shape, dtype) * scale, dtype), is_constant=self.chance(0.85))

    def op(self, op, *operands, **attributes):
        """Adds a node. A list stands for an i64 constant, and a number for one of its neighbours' type."""
        values = [x for x in (*operands, *attributes.values()) if isinstance(x, Value)]
        dtype = values[TYPED_BY.get(op, 0)].dtype
        operands = [
            x
            if x is None or isinstance(x, Value)
            else self.constant(x, I64 if isinstance(x, list) else dtype)
            for x in operands
        ]
        dtype = (
            helper.tensor_dtype_to_np_dtype(attributes["to"]) if op == "Cast" else RESULT_TYPES.get(op, dtype)
        )
        node = Node(op, operands, attributes)
        with np.errstate(all="ignore"):
            arrays = self.evaluate(node, {})
            require(all(y.size <= MOST_ELEMENTS for y in arrays))
            errors = self.errors(node, arrays, dtype)
            node.results = [Value(y.astype(dtype), e, node) for y, e in zip(arrays, errors, strict=True)]
        self.made += node.results
        return node.results if op in ("LSTM", "Split") else node.results[0]

    def evaluate(self, node, shifts):
        def elements(x):
            if not isinstance(x, Value):
                return x
            return np.asarray(x.array.astype(float) + shifts.get(x, 0)) if x.is_float else x.array

        function = getattr(standard, node.op)
        if self.opset < 13 and node.op.endswith("Softmax"):
            function = standard.before_opset_13(function)
        try:
            results = function(
                *map(elements, node.operands), **{k: elements(v) for k, v in node.attributes.items()}
            )
        except (ValueError, IndexError) as invalid:
            raise Unfit from invalid
        return [np.asarray(y) for y in (results if isinstance(results, tuple) else [results])]

    def errors(self, node, arrays, dtype):
        floats = [
            x for x in (*node.operands, *node.attributes.values()) if isinstance(x, Value) and x.is_float
        ]
        rounds = dtype.kind == "f" and node.op not in EXACT
        if not rounds and all(x.error is None for x in floats):
            return [None] * len(arrays)
        jumps = node.op in STEPS or dtype.kind != "f"
        shifts = {}
        for x in floats:
            reach = (
                np.abs(np.nan_to_num(x.array.astype(float), posinf=0, neginf=0)) * precision(x.dtype) * rounds
            )
            if x.error is not None:
                reach = reach + (50 * x.error + 1e-6 if jumps else x.error)
            draw = self.noise.random(x.shape) - 0.5
            shifts[x] = reach * (draw + np.copysign(0.5, draw))
        moved = self.evaluate(node, shifts), self.evaluate(node, {x: -shift for x, shift in shifts.items()})
        errors = []
        for y, *others in zip(arrays, *moved, strict=True):
            if jumps:
                require(all(np.array_equal(y, other) for other in others))
                errors.append(None)
                continue
            y = y.astype(float)
            is_finite = np.isfinite(y.astype(dtype))
            require(all((np.isfinite(other.astype(dtype)) == is_finite).all() for other in others))
            error = np.where(is_finite, np.maximum(*(np.abs(other - y) for other in others)), 0)
            # Random shifts may cancel in one element, but not in all. Functions are not exact near 0 either.
            typical = np.mean(error * (np.abs(y) < 1000)) + precision(dtype) / 4 if rounds and y.size else 0
            errors.append(error + typical + np.where(is_finite, np.abs(y), 0) * precision(dtype))
        return errors
