"""The steps from which graphs grow: single operators, and the patterns that src/passes looks for.

Each takes a draft and one of its values, and returns a new value or several. A pattern often has a flaw, with
which it must not be rewritten.
"""

import math

import numpy as np
from onnx import helper

from tests.random_graphs.draft import BOOL, F16, F32, F64, I32, I64, Value, require

MOTIFS = []


def motif(weight=1):
    def register(function):
        MOTIFS.extend([function] * weight)
        return function

    return register


def cast(d, x, dtype):
    return d.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))


def as_float(d, x):
    return x if x.is_float else cast(d, x, F32)


def as_number(d, x):
    return cast(d, x, I32) if x.dtype == BOOL else x


def reshape(d, x, shape):
    return d.op("Reshape", x, list(shape), allowzero=int(0 in shape))


def either_way(d, op, a, b):
    return d.op(op, *d.pick((a, b), (b, a)))


def broadcasts_to(d, shape):
    return [d.pick(size, size, 1) for size in shape][d.pick(0, 0, d.between(0, len(shape))) :]


def partner(d, x):
    """Something to combine with `x`: an earlier value, a weight, or a number that rewrites look for."""
    earlier = [y for y in d.pool if y.dtype == x.dtype and y.shape in (x.shape, x.shape[-1:], ())]
    if earlier and d.chance(0.5):
        return d.pick(*earlier)
    shape = broadcasts_to(d, x.shape)
    if d.chance(0.6):
        return d.weights([d.pick(1, 2, 3)] * d.chance(0.1) + [1] * (x.rank - len(shape)) + shape, x.dtype)
    return d.constant(np.full(d.pick(shape, []), d.pick(0, 1, 1, -1, 2, 0.5, 3)), x.dtype)


def some_axes(d, x):
    require(x.rank > 0)
    return [axis - d.pick(0, x.rank) for axis in d.dice.sample(range(x.rank), d.between(1, min(x.rank, 3)))]


# Arithmetic.


@motif(4)
def unary(d, x):
    if not x.is_float:
        return d.op("Not" if x.dtype == BOOL else d.pick("Abs", "Neg", "Sign", "Identity"), x)
    smooth = ("Cos", "Erf", "Exp", "HardSwish", "LeakyRelu", "Sigmoid", "Sin", "Softplus", "Tanh")
    return d.op(
        d.pick(*smooth, "Abs", "Ceil", "Floor", "Identity", "Neg", "Neg", "Relu", "Relu", "Round", "Sign"), x
    )


@motif(7)
def binary(d, x):
    names = ("And", "Or", "Xor") if x.dtype == BOOL else ("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min")
    return either_way(d, d.pick(*names), x, partner(d, x))


@motif(2)
def quotient(d, x):
    x = as_number(d, x)
    divisor = partner(d, x)
    require((divisor.array != 0).all())
    if d.chance(0.7):
        return d.op("Div", x, divisor)
    require(x.error is None and divisor.error is None)
    return d.op("Mod", x, divisor, fmod=int(x.is_float or d.chance(0.5)))


@motif()
def power(d, x):
    x = as_float(d, x)
    positive = d.op("Add", d.op("Abs", x), 0.5)
    return d.pick(
        lambda: d.op("Pow", x, d.pick(1, 2, 3, 4)),
        lambda: d.op("Pow", positive, d.pick(0.5, -0.5, -1, 1.5, 0)),
        lambda: d.op("Div", d.pick(1, 1, 2), d.op("Sqrt", positive)),
        lambda: either_way(d, "Mul", x, d.op("Reciprocal", d.op("Identity", positive))),
        lambda: d.op("Log", positive),
    )()


@motif()
def clip(d, x):
    x = as_number(d, x)
    return d.op(
        "Clip", d.op("Relu", x) if d.chance(0.5) else x, d.pick(None, -1, 0, 2), d.pick(None, -2, 1, 6)
    )


def comparison(d, a, b):
    return either_way(d, d.pick("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"), a, b)


@motif(2)
def choice(d, x):
    x = as_number(d, x)
    known = d.constant(np.full(broadcasts_to(d, x.shape), d.chance(0.5)), BOOL)
    condition = d.pick(known, d.weights(broadcasts_to(d, x.shape), BOOL), None) or comparison(
        d, x, partner(d, x)
    )
    for _ in range(d.pick(0, 0, 1, 2)):
        condition = d.op("Not", condition)
    other = partner(d, x)
    return d.op("Where", condition, *d.pick((x, other), (other, x)))


@motif(2)
def casts(d, x):
    for _ in range(d.between(1, 3)):
        x = cast(d, x, d.pick(F16, F32, F32, F64, I32, I64, BOOL, x.dtype))
    return x


@motif()
def positions(d, x):
    """Comparisons of ranges, which are decided at compile time if they can be."""
    require(x.rank >= 2)
    x = as_number(d, x)
    rows, columns = (d.op("Range", d.constant(0), d.constant(size), d.constant(1)) for size in x.shape[-2:])
    rows = d.op(d.pick("Add", "Sub", "Mul"), d.op("Unsqueeze", rows, [1]), d.between(-3, 3))
    if d.chance(0.3):
        columns = d.op(
            "CumSum",
            d.op("Expand", d.constant(d.between(-1, 2)), [x.shape[-1]]),
            d.constant(0),
            exclusive=0,
            reverse=0,
        )
    bound = d.pick(columns, d.constant(d.between(-3, x.shape[-2] + 3)))
    return d.op("Where", comparison(d, rows, bound), x, 0)


# Movement.


@motif(4)
def transpose(d, x):
    require(x.rank > 1)
    return d.op("Transpose", x, perm=d.dice.sample(range(x.rank), x.rank))


def regrouped(d, shape):
    factors = []
    for size in shape:
        part = d.pick(*[n for n in range(1, size + 1) if size % n == 0] or [1])
        factors += [part, size // part] if d.chance(0.4) else [size]
    if d.chance(0.2):
        d.dice.shuffle(factors)
    while len(factors) > 5 or (len(factors) > 1 and d.chance(0.5)):
        at = d.between(0, len(factors) - 2)
        factors[at : at + 2] = [factors[at] * factors[at + 1]]
    return factors


@motif(4)
def regroup(d, x):
    shape = regrouped(d, x.shape)
    if shape and 0 not in shape and d.chance(0.4):
        shape[d.between(0, len(shape) - 1)] = -1
    return reshape(d, x, shape)


@motif()
def regroup_by_shape(d, x):
    require(x.array.size > 0)
    size = d.op("Gather", d.op("Shape", x), d.constant(d.axis(x)), axis=0)
    return d.op(
        "Reshape",
        x,
        d.op("Concat", *d.dice.sample([d.op("Unsqueeze", size, [0]), d.constant([-1])], 2), axis=0),
    )


@motif()
def unit_axis(d, x):
    if 1 in x.shape and d.chance(0.5):
        return d.op("Squeeze", x, [x.shape.index(1)])
    require(x.rank < 5)
    return d.op("Unsqueeze", x, [d.between(-x.rank - 1, x.rank)])


@motif(3)
def repeat(d, x):
    if x.rank > 0 and d.chance(0.25):
        return d.op("Tile", x, [d.pick(1, 1, 1, 2, 2, 3, d.size(0.3)) for _ in x.shape])
    if x.rank < 5 and d.chance(0.7):
        x = d.op("Unsqueeze", x, [d.between(0, x.rank)])
    return d.op("Expand", x, [d.size() if size == 1 else d.pick(1, size) for size in x.shape])


@motif(4)
def cut(d, x):
    axes = some_axes(d, x)
    bounds = []
    for axis in axes:
        size, step = x.shape[axis], d.pick(1, 1, 1, 2, 3, -1, -1, -2)
        ends = sorted(d.between(0, size) for _ in range(2))[:: np.sign(step)]
        far = [d.pick(0, -(2**63), -size - 2), d.pick(size, 2**63 - 1)][:: np.sign(step)]
        bounds.append(
            [*(d.pick(end, end - size, edge, edge) for end, edge in zip(ends, far, strict=True)), step]
        )
    starts, ends, steps = map(list, zip(*bounds, strict=True))
    return d.op("Slice", x, starts, ends, axes, steps)


@motif(2)
def split(d, x):
    axis = d.axis(x)
    cuts = sorted(d.between(0, x.shape[axis]) for _ in range(d.between(1, 3)))
    parts = d.op("Split", x, np.diff([0, *cuts, x.shape[axis]]).tolist(), axis=axis)
    if d.chance(0.3):
        return parts
    return d.op("Concat", *d.pick(parts, parts[1:], parts[::-1], [*parts, parts[0]]), axis=axis)


@motif(3)
def concat(d, x):
    axis = d.axis(x) % x.rank

    def part():
        shape = [d.size(0.15) if i == axis else size for i, size in enumerate(x.shape)]
        fitting = [y for y in d.pool if y.dtype == x.dtype and y.shape == x.shape]
        return d.pick(*fitting) if fitting and d.chance(0.5) else d.weights(shape, x.dtype)

    parts = [x, *(part() for _ in range(d.between(0, 3)))]
    return d.op("Concat", *d.dice.sample(parts, len(parts)), axis=axis)


@motif(2)
def pad(d, x, first_axis=0, least=-1):
    require(x.rank > first_axis)
    mode = d.pick("constant", "constant", "constant", "reflect", "edge", "wrap")
    least = least if mode == "constant" else 0
    pads = [d.pick(0, d.between(least, 2)) * (axis >= first_axis) for _ in range(2) for axis in range(x.rank)]
    for axis, size in enumerate(x.shape):
        margins = pads[axis :: x.rank]
        require(size + sum(min(n, 0) for n in margins) >= 0 and (mode == "constant" or max(margins) < size))
    return d.op("Pad", x, pads, d.pick(0, 0, 1, -2), mode=mode)


@motif(3)
def gather(d, x):
    axis = d.axis(x)
    size, shape = x.shape[axis], [d.pick(1, 2, 3, d.size(0.2)) for _ in range(d.between(0, 2))]
    require(size > 0 and x.rank + len(shape) <= 6)
    if d.chance(0.5):  # Evenly spaced, as a slice's are.
        steps = [d.pick(0, 1, 1, 2, -1, 3) * index for index in np.indices(shape)]
        indices = np.asarray(d.between(-size, size - 1) + sum(steps)).clip(-size, size - 1)
    else:
        indices = d.noise.integers(-size, size, shape)
    indices = Value(np.asarray(indices, d.pick(I32, I64)), is_constant=d.chance(0.7))
    if d.chance(0.15):
        indices = d.op("Expand", indices, [2, *shape])
    return d.op("Gather", x, indices, axis=axis)


@motif()
def gather_elements(d, x):
    axis = d.axis(x)
    require(x.array.size > 0)
    shape = [d.pick(size, d.between(1, size)) for size in x.shape]
    indices = Value(d.noise.integers(-x.shape[axis], x.shape[axis], shape), is_constant=d.chance(0.5))
    return d.op("GatherElements", x, indices, axis=axis)


@motif()
def triangle(d, x):
    require(x.rank >= 2)
    return d.op("Trilu", x, d.constant(d.between(-2, 2)), upper=d.pick(0, 1))


# Reductions, and the functions that exporters spell out with them.


@motif(4)
def reduce(d, x):
    x = as_number(d, x)
    op = d.pick(
        "ReduceSum", "ReduceMax", "ReduceMin", *(["ReduceMean", "ReduceMean", "ReduceProd"] * x.is_float)
    )
    axes = some_axes(d, x)
    if op == "ReduceProd":  # In no order may a partial product leave the type's range.
        exponents = np.abs(np.log2(np.abs(np.where(x.array == 0, 1, x.array)), dtype=float))
        require((exponents.sum(tuple(axes)) < np.finfo(x.dtype).maxexp - 2).all())
    y = d.op(op, x, axes, keepdims=d.pick(0, 1, 1))
    return either_way(d, d.pick("Sub", "Mul"), x, y) if y.rank == x.rank and d.chance(0.4) else y


@motif()
def along_axis(d, x):
    x = as_number(d, x)
    if d.chance(0.5):
        return d.op("ArgMax", x, axis=d.axis(x), keepdims=d.pick(0, 1), select_last_index=d.pick(0, 1))
    return d.op("CumSum", x, d.constant(d.axis(x)), exclusive=d.pick(0, 1), reverse=d.pick(0, 1))


def mostly(d, right, wrong):
    return right if d.chance(0.85) else wrong


@motif(2)
def softmax(d, x):
    x = as_float(d, x)
    axis = d.axis(x)
    if d.chance(0.4):
        return d.op(d.pick("Softmax", "LogSoftmax"), x, axis=axis)
    require(x.array.size > 0 and np.abs(x.array).max() < 4)
    shifted = d.op("Sub", x, d.op(mostly(d, "ReduceMax", "ReduceMin"), x, [mostly(d, axis, d.axis(x))]))
    exp = d.op("Exp", shifted)
    total = d.op("ReduceSum", exp, mostly(d, [axis], some_axes(d, x)))
    return d.op("Div", exp, total) if d.chance(0.6) else d.op("Sub", shifted, d.op("Log", total))


@motif(2)
def norm(d, x):
    x = as_float(d, x)
    axis, epsilon = d.axis(x), d.pick(2**-10, 0.125)
    require(x.array.size > 0)
    if d.chance(0.3):
        parameters = (d.weights(x.shape[axis:], x.dtype) for _ in range(2))
        return d.op("LayerNormalization", x, *parameters, axis=axis, epsilon=epsilon)
    axes = some_axes(d, x)
    if d.chance(0.6):
        x = d.op("Sub", x, d.op("ReduceMean", x, mostly(d, axes, some_axes(d, x))))
    square = d.op("Pow", x, 2) if d.chance(0.5) else d.op("Mul", x, x)
    root = d.op(
        "Sqrt", either_way(d, "Add", d.op(mostly(d, "ReduceMean", "ReduceSum"), square, axes), epsilon)
    )
    return d.op("Div", x, root) if d.chance(0.5) else either_way(d, "Mul", x, d.op("Reciprocal", root))


@motif()
def gated(d, x):
    """SiLU and the two forms of GELU."""
    x = as_float(d, x)
    if d.chance(0.25):
        return either_way(d, "Mul", x, d.op("Sigmoid", mostly(d, x, d.op("Neg", x))))
    if d.chance(0.5):
        curve = d.op("Erf", d.op("Div", x, mostly(d, math.sqrt(2), d.pick(1.5, -math.sqrt(2)))))
    else:
        cubic = d.op("Add", x, d.op("Mul", d.op("Pow", x, 3), mostly(d, 0.044715, 0.06)))
        curve = d.op("Tanh", either_way(d, "Mul", cubic, math.sqrt(2 / math.pi)))
    factors = d.dice.sample([x, either_way(d, "Add", curve, mostly(d, 1, 2)), mostly(d, 0.5, 0.25)], 3)
    return d.op("Mul", d.op("Mul", *factors[:2]), factors[2])
