"""ONNX's operators as the standard defines them, in NumPy. They decide when engines disagree.

Each function is named as its operator, takes its inputs and attributes, and gets its floats as doubles.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper

Abs, Neg, Sign, Ceil, Floor, Round = np.abs, np.negative, np.sign, np.ceil, np.floor, np.rint
Exp, Log, Sqrt, Sin, Cos, Tanh = np.exp, np.log, np.sqrt, np.sin, np.cos, np.tanh
Erf, Reciprocal, IsNaN = np.vectorize(math.erf, otypes=[float]), np.reciprocal, np.isnan
Add, Sub, Mul, Pow, Max, Min = np.add, np.subtract, np.multiply, np.power, np.maximum, np.minimum
Equal, Less, LessOrEqual = np.equal, np.less, np.less_equal
Greater, GreaterOrEqual = np.greater, np.greater_equal
Not, And, Or, Xor = np.logical_not, np.logical_and, np.logical_or, np.logical_xor
Identity, MatMul, Range, Tile, Where = np.copy, np.matmul, np.arange, np.tile, np.where


def Relu(x):
    return np.maximum(x, 0)


def LeakyRelu(x):
    return np.where(x < 0, x * np.float32(0.01), x)


def Sigmoid(x):
    return 1 / (1 + np.exp(-x))


def HardSwish(x):
    return x * np.clip(x / 6 + 0.5, 0, 1)


def Softplus(x):
    return np.logaddexp(x, 0)


def Div(a, b):
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def Mod(a, b, fmod=0):
    return np.fmod(a, b) if fmod else np.mod(a, b)


def Clip(x, low=None, high=None):
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def Cast(x, to):
    return x.astype(helper.tensor_dtype_to_np_dtype(to))


def If(condition, then_branch, else_branch):
    return then_branch if condition else else_branch


# Movement.


def Shape(x):
    return np.array(x.shape, np.int64)


def Reshape(x, shape, allowzero=0):
    return x.reshape([x.shape[i] if size == 0 and not allowzero else size for i, size in enumerate(shape)])


def Squeeze(x, axes):
    return np.squeeze(x, tuple(axes))


def Unsqueeze(x, axes):
    return np.expand_dims(x, tuple(axes))


def Transpose(x, perm):
    return x.transpose(perm)


def Expand(x, shape):
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape)))


def Concat(*parts, axis):
    return np.concatenate(parts, axis)


def Split(x, sizes, axis):
    return tuple(np.split(x, np.cumsum(sizes)[:-1], axis))


def Slice(x, starts, ends, axes, steps):
    for start, end, axis, step in zip(starts.tolist(), ends.tolist(), axes, steps, strict=True):
        size = x.shape[axis]
        start, end = (bound + size if bound < 0 else bound for bound in (start, end))
        last = size if step > 0 else size - 1
        start, end = min(max(start, 0), last), min(max(end, 0 if step > 0 else -1), last)
        x = x.take(np.arange(start, end, step), axis)
    return x


def Pad(x, pads, value=0, mode="constant"):
    margins = pads.reshape(2, -1).T
    x = x[tuple(slice(max(-a, 0), size - max(-b, 0)) for (a, b), size in zip(margins, x.shape, strict=True))]
    return np.pad(x, margins.clip(0), mode, **({"constant_values": value} if mode == "constant" else {}))


def Gather(x, indices, axis):
    axis %= x.ndim
    return x[(slice(None),) * axis + (indices,)]


def GatherElements(x, indices, axis):
    coordinates = list(np.indices(indices.shape))
    coordinates[axis] = indices
    return x[tuple(coordinates)]


def Trilu(x, k, upper):
    return (np.triu if upper else np.tril)(x, k)


def Resize(x, roi, scales, coordinate_transformation_mode, nearest_mode):
    rounding = {
        "floor": np.floor,
        "ceil": np.ceil,
        "round_prefer_floor": lambda at: np.ceil(at - 0.5),
        "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    }[nearest_mode]
    offset = {"half_pixel": 0.5, "asymmetric": 0}[coordinate_transformation_mode]
    for axis, (size, scale) in enumerate(zip(x.shape, scales, strict=True)):
        source = (np.arange(int(size * scale)) + offset) / scale - offset
        x = x.take(rounding(source).astype(int).clip(0, size - 1), axis)
    return x


# Reductions.


def reduction(function):
    return lambda x, axes, keepdims=1: function(x, tuple(axes), keepdims=bool(keepdims))


def extreme(function, of_nothing):
    def reduce(x, axes, keepdims):
        return function(
            x, axes, keepdims=keepdims, **({"initial": of_nothing} if x.dtype.kind == "f" else {})
        )

    return reduction(reduce)


def mean(x, axes, keepdims):
    return x.sum(axes, keepdims=keepdims) / np.prod([x.shape[axis] for axis in axes])


ReduceSum, ReduceProd, ReduceMean = reduction(np.sum), reduction(np.prod), reduction(mean)
ReduceMax, ReduceMin = extreme(np.max, -np.inf), extreme(np.min, np.inf)


def ArgMax(x, axis, keepdims, select_last_index):
    found = np.argmax(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
    return x.shape[axis] - 1 - found if select_last_index else found


def CumSum(x, axis, exclusive, reverse):
    x = np.flip(x, axis) if reverse else x
    sums = np.cumsum(x, axis) - (x if exclusive else 0)
    return np.flip(sums, axis) if reverse else sums


def LogSoftmax(x, axis):
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def Softmax(x, axis):
    return np.exp(LogSoftmax(x, axis))


def before_opset_13(function):
    return lambda x, axis: function(x.reshape(math.prod(x.shape[:axis]), -1), 1).reshape(x.shape)


def LayerNormalization(x, scale, bias, axis, epsilon):
    axes = tuple(range(axis % x.ndim, x.ndim))
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon) * scale + bias


def BatchNormalization(x, *parameters):
    scale, bias, mean, variance = (vector.reshape(-1, *[1] * (x.ndim - 2)) for vector in parameters)
    return (x - mean) / np.sqrt(variance + float(np.float32(1e-5))) * scale + bias


# Contractions and windows.


def Gemm(a, b, c, alpha, beta, transB):
    return alpha * a @ (b.T if transB else b) + beta * c


def Attention(q, k, v, mask):
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    bias = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    return np.nan_to_num(Softmax(q @ k.swapaxes(2, 3) / math.sqrt(q.shape[3]) + bias, 3)) @ v


def padded(x, pads, fill):
    return np.pad(x, [(0, 0), (0, 0), *np.reshape(pads, (2, -1)).T], constant_values=fill)


def windows(x, kernel, strides, dilations):
    """[N, C, positions..., taps]."""
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    view = sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    view = view[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]
    return view.reshape(*view.shape[: x.ndim], math.prod(kernel))


def with_bias(y, bias):
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


def Conv(x, w, bias=None, *, strides, dilations, pads, group):
    taps = np.split(windows(padded(x, pads, 0), w.shape[2:], strides, dilations), group, 1)
    filters = np.split(w.reshape(*w.shape[:2], -1), group)
    parts = [np.tensordot(a, b, ([1, -1], [1, 2])) for a, b in zip(taps, filters, strict=True)]
    return with_bias(np.moveaxis(np.concatenate(parts, -1), -1, 1), bias)


def ConvTranspose(x, w, bias=None, *, strides, dilations, pads, group, output_padding):
    reach = (np.array(x.shape[2:]) - 1) * strides + 1
    whole = reach + (np.array(w.shape[2:]) - 1) * dilations + output_padding
    y = np.zeros((len(x), w.shape[1] * group, *whole))
    for tap in np.ndindex(w.shape[2:]):
        pairs = zip(np.split(x, group, 1), np.split(w[(..., *tap)], group), strict=True)
        first = np.multiply(tap, dilations)
        products = [np.einsum("nc...,ck->nk...", a, b) for a, b in pairs]
        y[(..., *map(slice, first, first + reach, strides))] += np.concatenate(products, 1)
    before, after = np.reshape(pads, (2, -1))
    return with_bias(y[(..., *map(slice, before, whole - after))], bias)


def pooled(x, padding, overhang, kernel_shape, strides, dilations, pads, ceil_mode):
    """With `ceil_mode` a window may hang over the padding, unless it would start there."""
    before, after = np.reshape(pads, (2, -1))
    room = x.shape[2:] + before + after - (np.array(kernel_shape) - 1) * dilations - 1
    extra = -room % strides * ceil_mode
    extra[room + extra >= x.shape[2:] + before] = 0
    return windows(
        padded(padded(x, pads, padding), [*0 * extra, *extra], overhang), kernel_shape, strides, dilations
    )


def MaxPool(x, **window):
    return pooled(x, -np.inf, -np.inf, **window).max(-1)


def AveragePool(x, count_include_pad, **window):
    """Without dilations, as PyTorch has it: what hangs over the padding is never counted."""
    overhang = count_include_pad if max(window["dilations"]) > 1 else 0
    counts = pooled(np.ones_like(x), count_include_pad, overhang, **window)
    return pooled(x, 0, 0, **window).sum(-1) / counts.sum(-1)


def LSTM(x, w, r, bias, lengths, direction, hidden_size):
    y = np.zeros((len(x), len(w), len(lengths), hidden_size))
    h, c = np.zeros(y.shape[1:]), np.zeros(y.shape[1:])
    for way, row in np.ndindex(h.shape[:2]):
        for t in range(lengths[row])[:: -1 if way == 1 or direction == "reverse" else 1]:
            gates = w[way] @ x[t, row] + r[way] @ h[way, row] + bias[way].reshape(2, -1).sum(0)
            entering, leaving, kept, candidate = np.split(gates, 4)
            c[way, row] = Sigmoid(kept) * c[way, row] + Sigmoid(entering) * np.tanh(candidate)
            y[t, way, row] = h[way, row] = Sigmoid(leaving) * np.tanh(c[way, row])
    return y, h, c


def along(x, factors, axis, block_size=0):
    if block_size:
        return np.repeat(factors, block_size, axis).take(range(x.shape[axis]), axis)
    return factors.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if factors.ndim else factors


def QuantizeLinear(x, scale, zero, axis=1):
    codes = np.rint(x / along(x, scale, axis)) + along(x, zero, axis)
    return np.clip(codes, np.iinfo(zero.dtype).min, np.iinfo(zero.dtype).max)


def DequantizeLinear(x, scale, zero=None, axis=1, block_size=0):
    offset = 0 if zero is None else along(x, zero, axis, block_size)
    return (x.astype(float) - offset) * along(x, scale, axis, block_size)
