"""Neighbours of the models in tests/onnx/cases: each function varies the case of its name."""

import numpy as np

from tests.random_graphs import layers, motifs
from tests.random_graphs.draft import BOOL, F16, F32, F64, I32, I64, Value, require
from tests.random_graphs.motifs import cast, either_way


def image(d):
    return d.input(
        [d.between(1, 2), d.between(1, 5), *(d.between(2, 8) for _ in range(d.between(1, 3)))], F32
    )


def tensor(d, dtype=F32):
    return d.input(d.shape(d.between(1, 4), empty=0), dtype)


def spatially_padded(d, x, *amounts):
    pads = [d.pick(*amounts) * (axis >= 2) for _ in range(2) for axis in range(x.rank)]
    require(any(pads))
    y = d.op("Pad", x, pads)
    require(y.array.size > 0)
    return y


def attention_with_fully_masked_row(d):
    batch, heads, queries, keys, size = d.between(1, 2), d.between(1, 2), d.size(0), d.size(0), d.size(0)
    q, k, v = (
        d.input([batch, *shape, size], F32)
        for shape in ((heads * d.pick(1, 2), queries), *[(heads, keys)] * 2)
    )
    shown = d.noise.random(d.pick((queries, keys), (batch, 1, queries, keys))) < 0.7
    shown[..., d.between(0, queries - 1), :] = False
    mask = d.pick(shown, np.where(shown, 0, -np.inf).astype(F32))
    return d.op("Attention", q, k, v, Value(mask, is_constant=d.chance(0.5)))


def avgpool_ceil_mode_counting_pad(d):
    x = image(d)
    return layers.pool(d, x, "AveragePool", ceil_mode=1, strides=[d.between(2, 3) for _ in x.shape[2:]])


def bidirectional_lstm_with_sequence_lens(d):
    steps, batch, width, hidden = (d.between(1, 5) for _ in range(4))
    direction = d.pick("bidirectional", "bidirectional", "reverse", "forward")
    ways = 2 if direction == "bidirectional" else 1
    parameters = [
        d.weights([ways, *shape], F32, 0.5)
        for shape in ((4 * hidden, width), (4 * hidden, hidden), [8 * hidden])
    ]
    lengths = Value(d.noise.integers(1, steps + 1, batch, I32), is_constant=d.chance(0.3))
    x = d.input([steps, batch, width], F32)
    return d.op("LSTM", x, *parameters, lengths, direction=direction, hidden_size=hidden)


def cast_round_trip_through_half(d):
    x = tensor(d, d.pick(F32, F64))
    x = Value(
        (x.array * 10.0 ** d.noise.integers(-9, 7, x.shape)).astype(F32).astype(x.dtype),
        is_constant=d.chance(0.2),
    )
    narrow = cast(d, x, F16)
    return cast(d, d.pick(motifs.regroup, motifs.cut, lambda d, x: x)(d, narrow), d.pick(F32, F64))


def conv_transpose_output_padding(d):
    y = layers.convolution(d, image(d), "ConvTranspose")
    require(any(y.node.attributes["output_padding"]))
    return y


def gather_with_negative_runtime_indices(d):
    x = tensor(d, d.pick(F32, I64, BOOL))
    x.is_constant, axis = d.chance(0.5), d.axis(x)
    indices = d.noise.integers(-x.shape[axis], 1, d.shape(d.between(0, 2), empty=0), d.pick(I32, I64))
    return d.op("Gather", x, Value(np.asarray(indices)), axis=axis)


def identity_times_constant_reciprocal(d):
    x = tensor(d)
    divisor = d.constant(d.noise.uniform(0.5, 2, motifs.broadcasts_to(d, x.shape)), F32)
    reciprocal = (
        d.op("Div", d.op("Identity", d.constant(1, F32)), divisor)
        if d.chance(0.5)
        else d.op("Reciprocal", divisor)
    )
    y = either_way(d, "Mul", d.op("Identity", x), reciprocal)
    return d.pick(y, [y, reciprocal], d.op("Identity", y))


def if_branches_capture_outer_values(d):
    x = tensor(d)
    captured = [x, d.op("Relu", x), d.weights(x.shape, F32), d.constant(2, F32)]
    then, other = (either_way(d, op, d.pick(*captured[:3]), d.pick(*captured)) for op in ("Add", "Mul"))
    return d.op(
        "If", Value(np.asarray(d.chance(0.5)), is_constant=d.chance(0.3)), then_branch=then, else_branch=other
    )


def input_returned_directly_as_output(d):
    x, y = tensor(d), tensor(d, d.pick(F32, I64, BOOL))
    outputs = [x, y, d.op("Neg", x), d.op("Identity", y), motifs.regroup(d, x), d.constant([1, 2])]
    return d.dice.sample(outputs, d.between(3, 6))


def integer_div_truncates_toward_zero(d):
    x = tensor(d, np.dtype(d.pick("i1", "i2", "i4", "i8")))
    x.is_constant = d.chance(0.2)
    divisor = d.noise.choice([-4, -3, -2, -1, 1, 2, 3, 4], d.pick((), x.shape))
    return d.op("Div", x, Value(np.asarray(divisor, x.dtype), is_constant=d.chance(0.5)))


def layer_norm(d, dtype, mean, spread):
    shape = [d.size(0), d.pick(1, 3), d.pick(16, 33, 100, 257)]
    x = Value((mean + spread * d.elements(shape, F64)).astype(dtype))
    axis = d.pick(-1, 1)
    scale, bias = (d.weights(shape[axis:], dtype, 0.5) for _ in range(2))
    return d.op("LayerNormalization", x, scale, bias, axis=axis, epsilon=1e-5)


def layernorm_half_with_large_activations(d):
    return layer_norm(d, F16, 0, d.pick(300, 2000, 10_000))


def layernorm_with_large_mean(d):
    return layer_norm(d, F32, d.pick(-1000, 500, 3000), 1)


def matmul_of_empty_matrix_and_vector(d):
    sizes = [d.size(0) for _ in range(4)]
    sizes[d.between(0, 3)] = 0
    batch, rows, depth, columns = sizes
    left, right = (
        d.pick([depth], [rows, depth], [batch, rows, depth]),
        d.pick([depth], [depth, columns], [batch, depth, columns]),
    )
    require(0 in left + right)
    return d.op("MatMul", d.input(left, F32), d.weights(right, F32))


def negative_pad_before_conv(d):
    return layers.convolution(d, spatially_padded(d, image(d), -1, -1, 0, 1))


def relu_then_clip_float64(d):
    return d.op(
        "Clip", d.op("Relu", tensor(d, d.pick(F64, F64, F16, I32))), d.pick(None, -1, 1), d.pick(None, -2, 2)
    )


def residual_add_after_conv_relu(d):
    y = layers.convolution(d, image(d))
    return either_way(d, "Add", d.op("Relu", y), d.pick(y, d.input(y.shape, F32), motifs.partner(d, y)))


def resize_nearest_half_pixel_floor(d):
    return layers.resize(d, image(d))


def slice_with_negative_steps(d):
    y = motifs.cut(d, d.pick(motifs.cut, motifs.transpose, motifs.concat, lambda d, x: x)(d, tensor(d)))
    require((y.node.operands[4].array < 0).any())
    return y


def softmax_opset11_flattens_trailing_axes(d):
    d.opset, x = d.pick(11, 12), tensor(d)
    return d.op(d.pick("Softmax", "LogSoftmax"), x, axis=d.axis(x))


def sum_of_convs_with_different_input_sizes(d):
    channels, size, stride = d.between(1, 5), d.between(1, 4), d.between(2, 3)
    w = d.weights([d.size(0), channels, 3, 3], F32, 0.2)

    def conv(length, stride):
        x = d.input([1, channels, length, length], F32)
        return d.op("Conv", x, w, strides=[stride] * 2, dilations=[1, 1], pads=[1] * 4, group=1)

    return either_way(d, "Add", conv(d.pick(size, 1), 1), conv(size * stride - d.pick(0, 1), stride))


def zero_pad_before_maxpool(d):
    negative = d.op("Neg", d.op("Abs", image(d)))
    return layers.pool(d, spatially_padded(d, negative, 0, 1, 2), "MaxPool")
