"""Motifs around contractions and windows."""

import math

import numpy as np

from tests.random_graphs.draft import BOOL, require
from tests.random_graphs.motifs import (
    as_float,
    broadcasts_to,
    either_way,
    mostly,
    motif,
    pad,
    partner,
    reshape,
)


def epilogue(d, y, channel_axis):
    """What follows a layer, and may be folded into it."""
    channels = [size if axis == channel_axis % y.rank else 1 for axis, size in enumerate(y.shape)]
    for _ in range(d.between(0, 3)):
        operand = d.pick(d.weights(channels, y.dtype), d.weights(channels, y.dtype), partner(d, y))
        op = d.pick("Add", "Add", "Sub", "Mul", "Div", "Relu")
        if op == "Relu":
            y = d.op("Relu", y)
        elif op == "Div":
            y = d.op("Div", y, d.constant(d.noise.uniform(0.5, 2, channels), y.dtype))
        else:
            y = either_way(d, op, y, operand)
    return y


def linear(d, x, width):
    depth = x.shape[-1]
    return d.op("MatMul", x, d.weights([depth, width], x.dtype, 1 / math.sqrt(depth + 1)))


@motif(3)
def dense(d, x):
    x = as_float(d, x)
    require(x.rank > 0)
    if x.rank == 2 and d.chance(0.3):
        shape, transposed = [x.shape[1], d.size()], d.pick(0, 1)
        w = d.weights(shape[:: 1 - 2 * transposed], x.dtype, 0.5)
        c = d.weights(broadcasts_to(d, [x.shape[0], shape[1]]), x.dtype)
        return d.op("Gemm", x, w, c, alpha=d.pick(1.0, 0.5), beta=d.pick(1.0, 0.0, -2.0), transB=transposed)
    width = d.size()
    return [
        epilogue(d, linear(d, x, d.pick(width, width, 8, 16, 130)), -1) for _ in range(d.pick(1, 1, 2, 3))
    ]


@motif(2)
def product(d, x):
    """Of batches, vectors and transposed matrices."""
    x = as_float(d, x)
    require(x.rank > 0)
    if x.rank > 1 and d.chance(0.3):
        return either_way(
            d, "MatMul", x, d.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
        )
    batch = broadcasts_to(d, x.shape[:-2])
    if d.chance(0.5):
        return d.op(
            "MatMul", x, d.weights(d.pick([x.shape[-1]], [*batch, x.shape[-1], d.size()]), x.dtype, 0.5)
        )
    depth = x.shape[-min(x.rank, 2)]
    return d.op("MatMul", d.weights(d.pick([depth], [*batch, d.size(), depth]), x.dtype, 0.5), x)


def image(d, x):
    if 3 <= x.rank <= 5 and 0 not in x.shape[1:]:
        return as_float(d, x)
    return d.input(
        [d.pick(1, 1, 2, d.size(0.3)), d.size(0), d.between(1, 12), d.between(1, 12)], d.float_type()
    )


def window(d, x):
    """A kernel's shape, and attributes with which it fits."""
    rank, size, stride = x.rank - 2, d.pick(1, 3, 3), d.pick(1, 1, 2)
    kernel = [mostly(d, size, d.between(1, 5)) for _ in range(rank)]
    strides = [mostly(d, stride, d.between(1, 3)) for _ in range(rank)]
    pads = [d.pick(size // 2, d.between(0, size - 1)) for size in kernel * 2]
    return kernel, {"strides": strides, "dilations": [mostly(d, 1, 2) for _ in range(rank)], "pads": pads}


def convolution(d, x, op="Conv", filters=None):
    kernel, attributes = window(d, x)
    channels = x.shape[1]
    group = 1 if filters else d.pick(1, 1, channels, *[n for n in (2, 3) if channels % n == 0])
    filters = filters or group * d.pick(1, 2, d.size(0) if group < 4 else 1)
    shape = [filters, channels // group] if op == "Conv" else [channels, filters // group]
    w = d.weights([*shape, *kernel], x.dtype, 1 / math.sqrt(math.prod(kernel) * channels / group))
    if op == "ConvTranspose":
        attributes["output_padding"] = [d.between(0, stride - 1) for stride in attributes["strides"]]
    y = d.op(op, x, w, d.pick(None, d.weights([filters], x.dtype)), group=group, **attributes)
    require(0 not in y.shape[1:])
    return y


@motif(5)
def conv(d, x):
    x = image(d, x)
    if d.chance(0.25):
        x = pad(d, x, first_axis=mostly(d, 2, 0))
        require(0 not in x.shape[1:])
    y = convolution(d, x, mostly(d, "Conv", "ConvTranspose"))
    if d.chance(0.3):
        vectors = [d.weights([y.shape[1]], y.dtype) for _ in range(3)]
        y = d.op("BatchNormalization", y, *vectors, d.constant(d.noise.uniform(0.5, 2, y.shape[1]), y.dtype))
    return epilogue(d, y, 1)


@motif(2)
def pool(d, x, op=None, **attributes):
    x = image(d, x)
    kernel, slide = window(d, x)
    attributes = {"kernel_shape": kernel, **slide, "ceil_mode": d.pick(0, 1), **attributes}
    d.op("MaxPool", x, **attributes | {"ceil_mode": 0})  # The window must fit without rounding up.
    d.made.pop()
    if (op or d.pick("MaxPool", "AveragePool")) == "MaxPool":
        return d.op("MaxPool", x, **attributes)
    return d.op("AveragePool", x, count_include_pad=d.pick(0, 1), **attributes)


def pointwise(d, x):
    w = d.weights([d.pick(1, 2, 16), x.shape[1], *[1] * (x.rank - 2)], x.dtype, 1 / math.sqrt(x.shape[1]))
    ones = [1] * (x.rank - 2)
    strides = [mostly(d, 1, 2) for _ in ones]
    return d.op("Conv", x, w, strides=strides, dilations=ones, pads=[0] * 2 * len(ones), group=1)


@motif()
def pool_beside_pointwise(d, x):
    x = image(d, x)
    if d.chance(0.5):
        return pool(d, pointwise(d, x), mostly(d, "AveragePool", "MaxPool"))
    return pointwise(d, pool(d, x, mostly(d, "AveragePool", "MaxPool")))


@motif()
def group_norm(d, x):
    """As PyTorch exports it, but for the operator that normalises."""
    x = convolution(d, image(d, x), filters=d.pick(4, 6))
    rows = reshape(d, x, [x.shape[0], 2, math.prod(x.shape[1:]) // 2])
    ones, zeros = (d.constant(np.full(rows.shape[2:], number), x.dtype) for number in (1, 0))
    return reshape(d, d.op("LayerNormalization", rows, ones, zeros, axis=2, epsilon=0.125), x.shape)


@motif()
def resize(d, x):
    x = image(d, x)
    scales = d.constant([1, 1, *(d.pick(0.5, 1, 2, 2, 4) for _ in x.shape[2:])], np.float32)
    y = d.op(
        "Resize", x, None, scales,
        coordinate_transformation_mode=d.pick("half_pixel", "asymmetric"),
        nearest_mode=d.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
    )  # fmt: skip
    require(0 not in y.shape[1:])
    return y


def masked(d, scores):
    """Padding masks and causal ones, by adding or by filling."""
    queries, keys = scores.shape[-2:]
    fill = d.pick(-np.inf, -np.inf, -1e4, -5, np.finfo(scores.dtype).min)
    diagonal = mostly(d, keys - queries, d.between(-1, 1))
    if d.chance(0.3):
        shown = d.input(broadcasts_to(d, scores.shape), BOOL)
    elif d.chance(0.5):
        shown = d.constant(np.tri(queries, keys, diagonal), BOOL)
    else:
        rows, columns = (d.op("Range", d.constant(0), d.constant(n), d.constant(1)) for n in (queries, keys))
        shown = d.op("LessOrEqual", columns, d.op("Add", d.op("Unsqueeze", rows, [1]), diagonal))
    if d.chance(0.5):
        return either_way(d, "Add", scores, d.op("Where", shown, d.constant(0, scores.dtype), fill))
    if d.chance(0.5):
        return d.op("Where", shown, scores, fill)
    return d.op("Where", d.op("Not", shown), fill, scores)


@motif(3)
def attention(d, x):
    batch, key_heads, shared = d.pick(1, 2, d.size(0.3) % 4), d.between(1, 3), d.pick(1, 1, 2)
    queries, size = d.size(), d.pick(1, 3, 4, 8, 16)
    if x.rank == 3 and x.is_float:
        (batch, queries, _), dtype = x.shape, x.dtype
    else:
        x = d.input([batch, queries, d.size(0)], dtype := d.float_type())
    source = d.pick(x, x, d.input([batch, d.size(0), 4], dtype))
    keys = source.shape[1]

    def heads(tokens, count, repeats):
        y = reshape(d, linear(d, tokens, count * size), [*tokens.shape[:2], count, size])
        y = d.op("Transpose", y, perm=[0, 2, 1, 3])
        if repeats > 1:
            axis = mostly(d, 2, 1)
            y = d.op("Expand", d.op("Unsqueeze", y, [axis]), [repeats if i == axis else 1 for i in range(5)])
        return reshape(d, y, [*batches, tokens.shape[1], size])

    batches = mostly(d, [batch, key_heads * shared], [batch * key_heads * shared])
    q, k, v = (
        heads(x, key_heads * shared, 1),
        heads(source, key_heads, shared),
        heads(source, key_heads, shared),
    )
    k = d.op("Transpose", k, perm=[*range(k.rank - 2), k.rank - 1, k.rank - 2])
    q, k = (d.op("Mul", y, mostly(d, 0.5, -0.5)) if d.chance(0.3) else y for y in (q, k))
    scores = d.op("MatMul", q, k)
    for _ in range(d.between(0, 3)):
        if d.chance(0.5):
            scores = masked(d, scores)
        elif d.chance(0.7):
            scores = d.op("Div", scores, d.pick(2, 3))
        else:
            scores = d.op("Add", scores, d.weights(broadcasts_to(d, scores.shape), dtype))
    p = d.op("Softmax", scores, axis=mostly(d, -1, -2))
    require(keys > 0)
    return d.op("MatMul", d.op("Where", d.op("IsNaN", p), 0, p) if d.chance(0.4) else p, v)
