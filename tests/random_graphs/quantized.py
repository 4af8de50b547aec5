"""Motifs of quantised layers, in the Q/DQ form."""

import math

import numpy as np

from tests.random_graphs.draft import F32, Value, require
from tests.random_graphs.layers import epilogue, image, pool, window
from tests.random_graphs.motifs import as_float, cast, mostly, motif

I8, U8 = np.dtype("i1"), np.dtype("u1")


def single(d, x):
    x = as_float(d, x)
    require(np.isfinite(x.array).all())
    return x if x.dtype == F32 else cast(d, x, F32)


def zero_points(d, dtype, shape):
    low, middle = np.iinfo(dtype).min, 128 * (dtype == U8)
    return d.constant(
        d.pick(*[np.full(shape, n) for n in (0, low, middle)], d.noise.integers(low, 128, shape)), dtype
    )


def rounded(d, x):
    """Some of its values saturate."""
    axis = mostly(d, None, d.axis(x))
    shape, dtype = () if axis is None else [x.shape[axis]], d.pick(U8, I8)
    require(shape != [0])
    scale = Value(np.float32(d.noise.uniform(0.02, 0.1, shape))[...], is_constant=d.chance(0.9))
    steps, attributes = (scale, zero_points(d, dtype, shape)), {} if axis is None else {"axis": axis}
    codes = d.op("QuantizeLinear", x, *steps, **attributes)
    d.made.pop()  # Other motifs do not compute in 8 bits.
    return d.op("DequantizeLinear", codes, *steps, **attributes)


def coded_weights(d, shape, channel_axis, block_size=0):
    dtype, axis = mostly(d, I8, U8), mostly(d, channel_axis, d.between(0, len(shape) - 1))
    factors = d.pick([], [shape[axis]], [shape[axis]])
    if block_size:
        factors = [-(-size // block_size) if at == axis else size for at, size in enumerate(shape)]
    codes = d.constant(d.noise.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape), dtype)
    scale = d.constant(
        d.noise.uniform(0.005, 0.01, factors) / math.sqrt(math.prod(shape) / shape[channel_axis]), F32
    )
    zero = d.pick(None, zero_points(d, dtype, factors))
    return d.op("DequantizeLinear", codes, scale, zero, axis=axis, block_size=block_size)


def requantized(d, y, channel_axis):
    y = epilogue(d, y, channel_axis)
    if d.chance(0.3):
        y = d.op("Add", y, rounded(d, d.input(y.shape, F32)))
    if channel_axis == 1 and d.chance(0.2):
        y = pool(d, y)
    return rounded(d, y) if d.chance(0.7) else y


@motif(2)
def quantized_conv(d, x):
    x = single(d, image(d, x))
    kernel, attributes = window(d, x)
    group = d.pick(1, 1, 1, x.shape[1], *[n for n in (2, 3) if x.shape[1] % n == 0])
    filters = group * d.pick(1, 2, d.size(0) if group < 4 else 1)
    w = coded_weights(d, [filters, x.shape[1] // group, *kernel], 0)
    y = d.op("Conv", rounded(d, x), w, d.pick(None, d.weights([filters], F32)), group=group, **attributes)
    require(0 not in y.shape[1:])
    return requantized(d, y, 1)


@motif()
def quantized_dense(d, x):
    x = single(d, x)
    require(x.rank > 0 and x.shape[-1] > 0)
    x = rounded(d, x)
    return [
        requantized(d, d.op("MatMul", x, coded_weights(d, [x.shape[-1], d.size(0)], 1)), -1)
        for _ in range(d.pick(1, 1, 2))
    ]


@motif()
def weight_only_dense(d, x):
    """Large enough that the weights stay packed."""
    x = d.input([*d.shape(d.pick(0, 1, 2))[:2], d.pick(48, 64, 71, 130)], F32)
    block_size = d.pick(0, 16, 32, 24)
    shapes = [[x.shape[-1], d.pick(96, 131)] for _ in range(d.pick(1, 1, 2))]
    return [
        epilogue(d, d.op("MatMul", x, coded_weights(d, shape, 0 if block_size else 1, block_size)), -1)
        for shape in shapes
    ]
