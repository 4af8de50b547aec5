"""Writes the frozen graphs of tests/tf/cases, with what TensorFlow computes for them.

    scripts/setup long && .deps/venv/bin/python -m tests.tf.make_cases [FOLDER]

Each family of operators is one graph with many named outputs. Its inputs have an open batch.
"""

import sys
from pathlib import Path

import numpy as np

from tests.tf.freezing import save_case, tf

ops = tf.raw_ops
FAMILIES = {}


def family(**shapes):
    """The function takes a placeholder for each shape, which lacks the batch. `i` and `j` hold integers."""

    def register(function):
        FAMILIES[function.__name__] = function, shapes
        return function

    return register


def weights(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def make_inputs(shapes, batch):
    rng = np.random.default_rng(batch)
    return {
        name: rng.integers(-4, 5, (batch, *shape), np.int32)
        if name in "ij"
        else rng.standard_normal((batch, *shape), np.float32)
        for name, shape in shapes.items()
    }


@family(x=(3, 4), y=(1, 4), i=(3, 4), j=(3, 4))
def elementwise(x, y, i, j):
    positive, within_one, nonzero = tf.abs(x) + 1, tf.tanh(x) * 0.9, tf.where(tf.equal(j, 0), 3, j)
    unary = (
        "Abs Asinh Atan Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor IsInf IsNan Neg Relu Rint Round Selu"
        " Sigmoid Sign Sin Sinh Softplus Softsign Square Tanh"
    )
    binary = (
        "Add AddV2 Div Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual Maximum Minimum Mul"
        " NotEqual RealDiv SquaredDifference Sub TruncateMod"
    )
    for name in unary.split():
        is_activation = name in ("Elu", "Relu", "Selu", "Softplus", "Softsign")
        yield name, getattr(ops, name)(**{"features" if is_activation else "x": x})
    for name in ("Acosh", "Log", "Log1p", "Reciprocal", "Rsqrt", "Sqrt"):
        yield name, getattr(ops, name)(x=positive)
    for name in ("Acos", "Asin", "Atanh", "Tan"):
        yield name, getattr(ops, name)(x=within_one)
    for name in binary.split():
        yield name, getattr(ops, name)(x=x, y=y)
    for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Div", "FloorDiv", "FloorMod", "TruncateMod"):
        yield f"{name}_integers", getattr(ops, name)(x=i, y=nonzero)
    yield "Invert", ops.Invert(x=i)
    yield "Round_halves", tf.round(tf.cast(i, tf.float32) / 2)
    yield "Pow", ops.Pow(x=positive, y=y)
    yield "AddN", ops.AddN(inputs=[x, positive, x])
    yield "DivNoNan", ops.DivNoNan(x=x, y=tf.cast(j, tf.float32))
    yield "Relu6", ops.Relu6(features=x * 6)
    yield "LeakyRelu", ops.LeakyRelu(features=x)
    yield "ClipByValue", ops.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=0.25)
    yield "logic", ops.LogicalOr(x=ops.LogicalAnd(x=i > 0, y=j > 0), y=ops.LogicalNot(x=x > -1))
    yield "Select_rows", ops.Select(condition=x[:, 0, 0] > 0, x=x, y=positive)
    yield "SelectV2", ops.SelectV2(condition=y > 0, t=x, e=-1.0)
    yield "gelu", tf.nn.gelu(x)
    for dtype in (tf.bool, tf.int8, tf.int64, tf.float16, tf.float64):
        yield f"Cast_{dtype.name}", tf.cast(x * 3, dtype)


@family(x=(3, 4, 5), y=(1, 5, 2))
def reductions(x, y):
    for name in ("Sum", "Mean", "Max", "Min", "Prod"):
        yield name, getattr(ops, name)(input=x, axis=[-1, 1])
    yield "Mean_kept", ops.Mean(input=x, axis=2, keep_dims=True)
    yield "Sum_of_no_axes", ops.Sum(input=x, axis=tf.zeros([0], tf.int32))
    yield "All", ops.All(input=x > -1, axis=[2, 3])
    yield "Any", ops.Any(input=x > 1, axis=-1, keep_dims=True)
    yield "ArgMax", ops.ArgMax(input=x, dimension=-2)
    yield "ArgMin", ops.ArgMin(input=x, dimension=1, output_type=tf.int32)
    yield from zip(("TopKV2_values", "TopKV2_indices"), ops.TopKV2(input=x, k=2), strict=True)
    yield "Cumsum", ops.Cumsum(x=x, axis=2)
    yield "Cumsum_backward", ops.Cumsum(x=x, axis=-1, exclusive=True, reverse=True)
    yield "Softmax", ops.Softmax(logits=x)
    yield "LogSoftmax", ops.LogSoftmax(logits=x)
    rows = tf.reshape(x, [-1, 5])
    yield "MatMul", ops.MatMul(a=rows, b=weights(5, 3))
    yield "MatMul_transposed", ops.MatMul(a=weights(5, 3), b=rows, transpose_a=True, transpose_b=True)
    yield "BatchMatMul", ops.BatchMatMul(x=x, y=x, adj_x=True)
    yield "BatchMatMulV2", ops.BatchMatMulV2(x=x, y=y)
    yield "BatchMatMulV3", ops.BatchMatMulV3(x=x, y=x, Tout=tf.float32, adj_y=True)
    yield "Einsum", ops.Einsum(inputs=[x, weights(4, 5, 2)], equation="...bc,bcd->...d")


@family(x=(4, 6, 3), i=(2, 2))
def movement(x, i):
    batch, index = tf.shape(x)[0], tf.abs(i) % 3
    subscripts = np.s_[
        (0,), (..., -1), (slice(None), None, ..., 1), (..., None), (-1, slice(None, None, -1)),
        (..., slice(4, 0, -3), slice(1, None)), (..., slice(-9, None, -1)), (..., slice(9, -9, -2)),
        (slice(None), slice(1, -1), slice(None, None, 4)), (..., slice(2, 1)), (slice(batch - 1, batch),),
    ]  # fmt: skip
    for number, subscript in enumerate(subscripts):
        yield f"StridedSlice_{number}", x[subscript]
    yield "Slice", ops.Slice(input=x, begin=[0, 1, 2, 0], size=[-1, 2, -1, 1])
    yield "ReverseV2", ops.ReverseV2(tensor=x, axis=[0, -2])
    yield "Split_middle", ops.Split(axis=-2, value=x, num_split=3)[1]
    for number, part in enumerate(ops.SplitV(value=x, size_splits=[1, -1, 2], axis=2, num_split=3)):
        yield f"SplitV_{number}", part
    yield "Unpack", ops.Unpack(value=x, num=3, axis=-1)[2]
    yield "ConcatV2", ops.ConcatV2(values=[x, -x[:, :1], x[:, :0]], axis=-3)
    yield "Pack", ops.Pack(values=[x, -x], axis=-2)
    margins = [[0, 0], [1, 2], [0, 3], [2, 0]]
    yield "Pad", ops.Pad(input=x, paddings=margins)
    yield "PadV2", ops.PadV2(input=x, paddings=margins, constant_values=2.5)
    for mode in ("REFLECT", "SYMMETRIC"):
        yield f"MirrorPad_{mode}", ops.MirrorPad(input=x, paddings=margins, mode=mode)
    yield "Reshape", ops.Reshape(tensor=x, shape=[batch, -1, tf.shape(x)[2] // 2])
    yield "Reshape_to_empty", ops.Reshape(tensor=x[:, :0], shape=[0, 7])
    yield "ExpandDims", ops.ExpandDims(input=x, axis=-2)
    yield "Squeeze", ops.Squeeze(input=x[:, :1, :1], axis=[-2])
    yield "Squeeze_all", ops.Squeeze(input=x[:1, :, :1])
    yield "Transpose", ops.Transpose(x=x, perm=[2, 0, 3, 1])
    yield "Tile", ops.Tile(input=i, multiples=[2, 1, 3])
    yield "BroadcastTo", ops.BroadcastTo(input=i[:, :1], shape=[2, batch, 3, 2])
    yield "Gather", ops.Gather(params=weights(3, 2), indices=index)
    yield "GatherV2", ops.GatherV2(params=x, indices=index, axis=-1)
    for axis, batch_dims in ((1, 1), (2, 1), (3, -2)):
        yield (
            f"GatherV2_batched_{axis}",
            ops.GatherV2(params=x, indices=index, axis=axis, batch_dims=batch_dims),
        )
    yield "GatherNd", ops.GatherNd(params=x[0], indices=index)
    yield "OneHot", ops.OneHot(indices=i, depth=3, on_value=2.0, off_value=-1.0, axis=1)
    yield "Shape", ops.Shape(input=x, out_type=tf.int64)
    yield "Size_and_Rank", tf.stack([ops.Size(input=x), ops.Rank(input=x)])
    yield "Fill", ops.Fill(dims=[batch, 2], value=x[0, 0, 0, 0])
    yield "Range", ops.Range(start=1, limit=3 * batch, delta=2)
    yield "ZerosLike_and_OnesLike", ops.ZerosLike(x=i) - ops.OnesLike(x=i)
    same = ops.StopGradient(input=ops.PreventGradient(input=ops.Snapshot(input=x)))
    same = ops.CheckNumerics(tensor=ops.EnsureShape(input=same, shape=[None, 4, 6, 3]), message="")
    with tf.control_dependencies([ops.Assert(condition=batch > 0, data=["the batch is empty"])]):
        yield "identities", ops.IdentityN(input=[i, same])[1]
    yield "PlaceholderWithDefault", x * ops.PlaceholderWithDefault(input=2.0, shape=[])


@family(x=(5, 3), i=(2,))
def bounds_from_data(x, i):
    first, second = i[0, 0], i[0, 1]
    yield "index", x[:, first] + x[:, -first]
    yield "range", x[:, first:second]
    yield "backward", x[:, 3 * first :: -1]
    yield "Slice", tf.slice(x, [0, tf.abs(first) % 2, 0], [-1, tf.abs(second) % 3 - 1, 2])
    yield "Pad", tf.pad(x, [[0, 0], tf.abs(i[0]), [0, 0]])


@family(x=(7, 6, 4))
def layers(x):
    windows = {
        "same": {"strides": [1, 2, 2, 1], "padding": "SAME"},
        "valid": {"strides": [1, 1, 1, 1], "padding": "VALID"},
    }
    explicit = {"strides": [1] * 4, "padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 2, 0, 1, 0, 0]}
    dilated = {"strides": [1] * 4, "padding": "SAME", "dilations": [1, 2, 3, 1]}
    for name, window in (windows | {"explicit": explicit, "dilated": dilated}).items():
        y = ops.Conv2D(input=x, filter=weights(3, 2, 4, 5), **window)
        yield f"Conv2D_{name}", y
        back = ops.Conv2DBackpropInput(
            input_sizes=tf.shape(x), filter=weights(3, 2, 4, 5), out_backprop=y, **window
        )
        yield f"Conv2DBackpropInput_{name}", back
    for name, window in windows.items():
        yield f"Depthwise_{name}", ops.DepthwiseConv2dNative(input=x, filter=weights(3, 3, 4, 2), **window)
        yield f"MaxPool_{name}", ops.MaxPool(input=x, ksize=[1, 3, 2, 1], **window)
        yield f"AvgPool_{name}", ops.AvgPool(value=x, ksize=[1, 4, 3, 1], **window)
    yield "MaxPool_explicit", ops.MaxPool(input=x, ksize=[1, 3, 2, 1], **explicit)
    yield "Conv2D_grouped", ops.Conv2D(input=x, filter=weights(1, 3, 2, 6), **windows["same"])
    yield "blocks_in_the_batch", tf.nn.atrous_conv2d(x, weights(2, 3, 4, 2), rate=2, padding="SAME")
    yield "SpaceToBatchND", ops.SpaceToBatchND(input=x, block_shape=[2, 3], paddings=[[1, 0], [1, 2]])
    volume, window = x[..., None], {"strides": [1, 2, 1, 2, 1], "padding": "SAME"}
    yield "Conv3D", ops.Conv3D(input=volume, filter=weights(2, 3, 2, 1, 2), **window)
    yield "MaxPool3D", ops.MaxPool3D(input=volume, ksize=[1, 2, 2, 3, 1], **window)
    yield "AvgPool3D", ops.AvgPool3D(input=volume, ksize=[1, 2, 2, 3, 1], **window)
    yield "BiasAdd", ops.BiasAdd(value=x, bias=weights(4))
    scale, offset, mean, spread = weights(4, 4)
    norm = {"x": x, "scale": scale, "offset": offset, "mean": mean, "variance": spread**2}
    for name in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"):
        yield name, getattr(ops, name)(**norm, is_training=False)[0]
    yield "FusedBatchNormV3_training", ops.FusedBatchNormV3(**norm, epsilon=0.01)[0]
    yield "DepthToSpace", ops.DepthToSpace(input=tf.concat([x, -x], -1), block_size=2)
    yield "SpaceToDepth", ops.SpaceToDepth(input=x[:, 1:], block_size=2)
    for name in ("ResizeBilinear", "ResizeNearestNeighbor"):
        for flag in ("", "align_corners", "half_pixel_centers"):
            flags = {flag: True} if flag else {}
            yield f"{name}_{flag}", getattr(ops, name)(images=x[..., :1], size=[13, 4], **flags)


@family(x=(4, 7, 6))
def channels_first(x):
    window = {"strides": [1, 1, 2, 2], "padding": "SAME", "data_format": "NCHW"}
    y = ops.Conv2D(input=x, filter=weights(3, 2, 4, 5), **window)
    yield "Conv2D", y
    yield (
        "Backprop",
        ops.Conv2DBackpropInput(
            input_sizes=tf.shape(x), filter=weights(3, 2, 4, 5), out_backprop=y, **window
        ),
    )
    yield "Depthwise", ops.DepthwiseConv2dNative(input=x, filter=weights(3, 3, 4, 2), **window)
    yield "MaxPool", ops.MaxPool(input=x, ksize=[1, 1, 3, 2], **window)
    yield "AvgPool", ops.AvgPool(value=x, ksize=[1, 1, 4, 3], **window)
    yield "BiasAdd", ops.BiasAdd(value=x, bias=weights(4), data_format="NCHW")
    scale, offset, mean, spread = weights(4, 4)
    norm = {"x": x, "scale": scale, "offset": offset, "mean": mean, "variance": spread**2}
    for training in (False, True):
        yield (
            f"BatchNorm_{training}",
            ops.FusedBatchNormV3(**norm, data_format="NCHW", is_training=training)[0],
        )


@family(i=())
def constants(i):
    def listed(dtype, shape, field, values):
        tensor = tf.make_tensor_proto(np.zeros(shape, dtype.as_numpy_dtype))
        tensor.ClearField("tensor_content")
        getattr(tensor, field).extend(values)
        attributes = {"value": tf.compat.v1.AttrValue(tensor=tensor)}
        attributes["dtype"] = tf.compat.v1.AttrValue(type=tensor.dtype)
        return tf.compat.v1.get_default_graph().create_op("Const", [], [dtype], attrs=attributes).outputs[0]

    integers = (tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64)
    for dtype in (tf.bool, *integers, tf.float16, tf.bfloat16, tf.float32, tf.float64):
        values = np.array([-3, 0, 100]).astype(dtype.as_numpy_dtype)
        shown = (lambda x: tf.cast(x, tf.float32)) if dtype == tf.bfloat16 else tf.identity
        yield f"{dtype.name}_bytes", shown(tf.constant(values))
        yield f"{dtype.name}_repeated", shown(tf.constant(values[0], shape=[2, 2]))
    yield "whole_list", listed(tf.int64, [3], "int64_val", [-(2**40), 0, 7])
    yield "short_list", listed(tf.float32, [2, 3], "float_val", [1, 2, 3, 4])
    yield "no_list", listed(tf.int32, [2], "int_val", [])
    yield "empty", tf.zeros([0, 2])
    yield "input", i


def main(folder):
    for name, (function, shapes) in FAMILIES.items():
        input_sets = [make_inputs(shapes, batch) for batch in (1, 3)]
        with tf.Graph().as_default() as graph:
            placeholders = [
                tf.compat.v1.placeholder(x.dtype, (None, *shapes[key]), key)
                for key, x in input_sets[0].items()
            ]
            outputs = [tf.identity(y, f"out/{label}").op.name for label, y in function(*placeholders)]
        save_case(folder / name, graph.as_graph_def(), input_sets, outputs)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "cases")
