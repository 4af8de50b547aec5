"""Cases of the vendors' operators, but for attention."""

import itertools
import math

import ml_dtypes
import numpy as np
from one_node import BATCH, LENGTH, PAST, Weight, node


def microsoft(name, *operands, **attributes):
    return node(f"com.microsoft.{name}", *operands, **attributes)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2)).astype(np.float32)) / 2


def first(x):
    return np.moveaxis(x, -1, 1)


def last(x):
    return np.moveaxis(x, 1, -1)


def activations(draw):
    x, skip = draw.reals(2, BATCH, LENGTH, 16)
    bias, w = draw.reals(16), draw.reals(16, 16) / 4
    yield microsoft("Gelu", x)
    yield microsoft("BiasGelu", x, bias)
    yield microsoft("FastGelu", x)
    yield microsoft("FastGelu", x, bias)
    yield microsoft("QuickGelu", x, alpha=1.0)
    yield microsoft("QuickGelu", x)
    yield microsoft("BiasAdd", x, bias, skip).gives(x + bias + skip)
    yield microsoft("BiasSplitGelu", x, bias).gives((x + bias)[..., :8] * gelu(x + bias)[..., 8:])
    yield microsoft("GemmFastGelu", x, w, bias).gives(*microsoft("FastGelu", x @ w, bias).expected())


def products(draw):
    for a, b, batch_a, batch_b in itertools.product([0, 1], repeat=4):
        x = draw.reals(2, BATCH, *[(4, 6), (6, 4)][a])
        w = draw.reals(2, BATCH, *[(6, 8), (8, 6)][b])
        x, w = np.moveaxis(x, 2, 0) if batch_a else x, np.moveaxis(w, 2, 0) if batch_b else w
        yield microsoft(
            "FusedMatMul", x, w, alpha=0.5, transA=a, transB=b, transBatchA=batch_a, transBatchB=batch_b
        )
    yield microsoft("TransposeMatMul", draw.reals(6, 4), draw.reals(BATCH, 6, 8), transA=1)
    gemm = [draw.reals(BATCH, 6), Weight(draw.reals(8, 6)), Weight(draw.reals(8))]
    yield microsoft("FusedGemm", *gemm, transB=1, activation="Tanh")
    yield microsoft("FusedGemm", *gemm, transB=1, alpha=2.0, activation="LeakyRelu", activation_alpha=0.3)

    x, w, bias = draw.reals(BATCH, 4, 6, 6), draw.reals(8, 2, 3, 3), Weight(draw.reals(8))
    window = {"group": 2, "pads": [1, 1, 1, 1], "strides": [1, 2]}
    for name, parameters in [("Clip", [-1.0, 2.0]), ("LeakyRelu", [0.2]), ("HardSigmoid", [0.3, 0.4])]:
        yield microsoft(
            "FusedConv", x, Weight(w), bias, activation=name, activation_params=parameters, **window
        )
    yield microsoft("FusedConv", x, Weight(w), bias, draw.reals(BATCH, 8, 6, 3), activation="Relu", **window)
    plain = node("Conv", x, w, bias, **window).expected()[0]
    yield microsoft("NhwcConv", last(x), Weight(last(w)), bias, **window).gives(last(plain))
    yield microsoft("NhwcMaxPool", draw.codes(np.uint8, BATCH, 6, 6, 4), kernel_shape=[2, 3], strides=[2, 1])


def norms(draw):
    x, skip = draw.reals(2, BATCH, LENGTH, 16)
    gamma, beta, bias = map(Weight, draw.reals(3, 16))
    with_sum = ("y", "", "", "sum")
    yield node("SimplifiedLayerNormalization", x, gamma, epsilon=0.1, outputs=("y", "inverse"))
    yield microsoft("SkipLayerNormalization", x / 1000, skip[0] / 1000, gamma)
    yield microsoft("SkipLayerNormalization", x, skip, gamma, beta, bias, epsilon=0.1, outputs=with_sum)
    yield microsoft("SkipSimplifiedLayerNormalization", x / 1000, skip / 1000, gamma)
    yield microsoft("SkipSimplifiedLayerNormalization", x, skip, gamma, bias, outputs=with_sum)

    image = draw.reals(BATCH, 4, 6, 16)

    def grouped(image):
        return node("GroupNormalization", first(image), gamma, beta, num_groups=4).expected()[0]

    y = grouped(image)
    yield microsoft("GroupNorm", first(image), gamma, beta, groups=4, activation=0, channels_last=0).gives(y)
    yield microsoft("GroupNorm", image, gamma, beta, groups=4, activation=1).gives(last(y / (1 + np.exp(-y))))
    total = image + skip[:, :1, None] + bias.value
    case = microsoft(
        "SkipGroupNorm", image, gamma, beta, skip[:, 0], bias, groups=4, activation=0, outputs=("y", "sum")
    )
    yield case.gives(last(grouped(total)), total)

    words, places = draw.codes(np.int32, 2, BATCH, LENGTH, low=0, high=9)
    mask = (np.arange(LENGTH) < np.int32([[5], [1], [3]])).astype(np.int32)
    tables = [Weight(draw.reals(10, 16)) for _ in range(3)]
    name, outputs = "EmbedLayerNormalization", ("y", "lengths", "sum")
    yield microsoft(name, words, None, *tables[:2], None, gamma, beta, outputs=outputs[:2])
    yield microsoft(name, words, words % 2, *tables, gamma, beta, mask, places, outputs=outputs)
    codes = [Weight(draw.codes(np.uint8, *shape)) for shape in [(10, 16)] * 3 + [(16,)] * 2]
    scalings = [*map(Weight, draw.scales(5)), *map(Weight, draw.codes(np.uint8, 5))]
    yield microsoft(f"Q{name}", words, words % 2, *codes, mask, *scalings, outputs=outputs[:2])


def quantized_activations(draw):
    for dtype in (np.int8, np.uint8):

        def scaling(factor=1, dtype=dtype):
            middle = int(np.iinfo(dtype).min) + 128
            return [
                Weight(draw.scales() * np.float32(factor)),
                Weight(draw.codes(dtype, low=middle - 9, high=middle + 9)),
            ]

        def tensor(*shape, dtype=dtype):
            return [draw.codes(dtype, *shape), *scaling()]

        x, y, image = tensor(BATCH, LENGTH, 8), tensor(8), tensor(BATCH, 4, 6, 8)
        yield microsoft("QLinearAdd", *x, *y, *scaling())
        yield microsoft("QLinearMul", *x, *y, *scaling())
        yield microsoft("QLinearSigmoid", *x, *scaling(0.2))
        yield microsoft("QLinearLeakyRelu", *x, *scaling(), alpha=0.3)
        yield microsoft("QLinearWhere", draw.reals(BATCH, LENGTH, 8) > 0, *x, *y, *scaling())
        yield microsoft("QLinearConcat", *scaling(), *x, *tensor(BATCH, LENGTH, 2), axis=-1)
        whole_range = [Weight(np.float32(1 / 256)), Weight(dtype(np.iinfo(dtype).min))]
        for opset in (11, 13):
            yield microsoft("QLinearSoftmax", *x, *whole_range, axis=1, opset=opset)
        for channels_last in (0, 1):
            yield microsoft("QLinearGlobalAveragePool", *image, *scaling(), channels_last=channels_last)
            window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "count_include_pad": channels_last}
            yield microsoft("QLinearAveragePool", *image, *scaling(), channels_last=channels_last, **window)
        yield microsoft("QuantizeLinear", draw.reals(BATCH, 8), *scaling())
        yield microsoft("DequantizeLinear", *x)


def quantized_products(draw):
    # Without VNNI, ONNX Runtime's sums of two products saturate unless the weights have 7 bits.
    def weights(*shape):
        return Weight(draw.codes(np.int8, *shape, low=-63, high=63))

    a, zero = draw.codes(np.uint8, BATCH, LENGTH, 24), np.uint8(120)
    output = [Weight(np.float32(0.37)), Weight(np.uint8(101))]
    for shape in [(), (8,)]:
        scale, w_zero = Weight(draw.scales(*shape)), Weight(draw.codes(np.int8, *shape, low=-3, high=3))
        bias, whole_bias = Weight(draw.reals(8)), Weight(draw.codes(np.int32, 8, low=-999, high=999))
        yield microsoft("MatMulIntegerToFloat", a, weights(24, 8), draw.scales(), scale, zero, w_zero, bias)
        yield microsoft(
            "DynamicQuantizeMatMul", draw.reals(BATCH, LENGTH, 24), weights(24, 8), scale, w_zero, bias
        )
        gemm = [a[0], draw.scales(), zero, weights(8, 24), scale, w_zero, whole_bias]
        yield microsoft("QGemm", *gemm, transB=1, alpha=0.5)
        yield microsoft("QGemm", *gemm, *output, transB=1)
        conv = [
            draw.codes(np.uint8, BATCH, 6, 6, 4),
            draw.scales(),
            zero,
            weights(8, 4, 3, 3),
            scale,
            Weight(np.int8(0)),
        ]
        yield microsoft("QLinearConv", *conv, *output, whole_bias, channels_last=1, pads=[1, 0, 1, 1])


def quantized_weights(draw):
    rows = 72
    for bits, depth in [(2, 96), (8, 72), (4, 72), (4, 160)]:
        blocks = math.ceil(depth / 32)
        x, w = draw.reals(BATCH, LENGTH, depth), Weight(draw.codes(np.uint8, rows, blocks, 4 * bits))
        scale, sizes = (
            Weight(draw.scales(rows, blocks) / 2**bits),
            {"K": depth, "N": rows, "bits": bits, "block_size": 32},
        )
        zero = Weight(draw.codes(np.uint8, rows, math.ceil(blocks * bits / 8)))
        yield microsoft("MatMulNBits", x, w, scale, **sizes)
        if bits == 4:
            yield microsoft("MatMulNBits", x, w, scale, Weight(draw.reals(rows, blocks) + 8), **sizes)
        if depth == 160:
            groups = Weight(draw.rng.permutation(np.arange(depth, dtype=np.int32) // 32))
            # With packed zero points too, ONNX Runtime changes its result even for groups that are in order.
            yield microsoft("MatMulNBits", x, w, scale, None, groups, **sizes)
            yield microsoft(
                "MatMulNBits", x, Weight(w.value[:0]), scale, None, None, draw.reals(rows), **sizes
            )
        yield microsoft("MatMulNBits", x, w, scale, zero, None, Weight(draw.reals(rows)), **sizes)

    for kind in (0, 1):
        stored = [Weight(draw.codes(np.uint8, 149)), Weight(draw.scales(19) * 30)]
        sizes = {"K": 33, "N": 9, "block_size": 16, "quant_type": kind}
        # ONNX Runtime's CPU kernel transposes whatever transB says.
        transposed = microsoft("MatMulBnb4", np.eye(33, dtype=np.float32), *stored, **sizes).expected()[0]
        x = draw.reals(BATCH, 9)
        yield microsoft("MatMulBnb4", x, *stored, transB=0, **sizes).gives(x @ transposed.T)
        yield microsoft("MatMulBnb4", draw.reals(BATCH, 33), *stored, **sizes)

    ids, name = draw.codes(np.int64, BATCH, LENGTH, low=-90, high=89), "GatherBlockQuantized"
    scale = Weight(draw.scales(90, 3))
    for bits in (2, 4, 8):
        table = Weight(draw.codes(np.uint8, 90, 6 * bits))
        yield microsoft(name, table, ids, scale, bits=bits, block_size=16)
        zero = Weight(draw.codes(np.uint8, 90, math.ceil(3 * bits / 8)))
        yield microsoft(name, table, ids, scale, zero, bits=bits, block_size=16)
    table, zero = (Weight(draw.codes(np.int8, 90, n).astype(ml_dtypes.int4)) for n in (47, 3))
    yield microsoft(name, table, ids // 2, scale, zero, block_size=16, gather_axis=1)
    yield microsoft(name, table, ids * 2, scale, zero, block_size=16)


def microscaling(draw):
    x = draw.reals(BATCH, 40, 2) * np.float32([[[1]], [[1000]], [[0]]])
    largest = np.stack([np.abs(block).max(1) for block in np.split(x, [32], 1)], 1)
    elements = {
        "fp8_e5m2": ml_dtypes.float8_e5m2,
        "fp8_e4m3": ml_dtypes.float8_e4m3fn,
        "fp6_e3m2": ml_dtypes.float6_e3m2fn,
        "fp6_e2m3": ml_dtypes.float6_e2m3fn,
        "fp4_e2m1": ml_dtypes.float4_e2m1fn,
    }
    for (element, dtype), name in itertools.product(
        elements.items(), ["MXFixNeuron", "MXQuantizeDequantize"]
    ):
        limit = float(ml_dtypes.finfo(dtype).max)
        exponent = np.floor(np.log2(np.maximum(largest, 2.0**-149))) - math.floor(math.log2(limit))
        scale = np.exp2(np.maximum(exponent, -127))
        spread = scale.repeat(32, 1)[:, :40]
        y = np.clip(x / spread, -limit, limit).astype(dtype).astype(np.float32) * spread
        yield node(
            f"com.amd.quark.{name}", x, axis=1, block_size=32, element_dtype=element, rounding_mode=2
        ).gives(y)
    selection = {"scale_selection_method": "floor", "output_dtype": 23}
    yield node("DynamicScale", x, group_dim=-2, group_size=32, **selection).gives(scale)


def legacy(draw):
    image = draw.reals(BATCH, 2, 4, 4)
    yield node("ImageScaler", image, scale=0.5, bias=[1.0, 2.0], version=8)
    yield node("ConstantFill", shape=[2, 4], value=1.5).gives(np.full((2, 4), 1.5, np.float32))
    yield node("ConstantFill", image, extra_shape=[2], dtype=7).gives(np.zeros((*image.shape, 2), np.int64))
    yield node("ConstantFill", Weight(np.int64([4])), input_as_shape=1, value=2.0).gives(
        np.full(4, 2, np.float32)
    )
    table, ids = draw.reals(10, 4), draw.codes(np.int64, PAST, low=0, high=9)
    for mode, combine in enumerate([np.sum, np.mean, np.max]):
        bags = np.float32([combine(table[ids[:2]], 0), np.zeros(4), combine(table[ids[2:]], 0)])
        case = node(
            "org.pytorch.aten.ATen", table, ids, np.int64([0, 2, 2]), mode=mode, operator="embedding_bag"
        )
        yield case.gives(bags)
