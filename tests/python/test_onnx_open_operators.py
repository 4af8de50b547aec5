"""Operators beyond ONNX's own cases, at several sizes: compiled for each, and once for all."""

import itertools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_models import model, peer_outputs, random, write_case

from tests.python.verdicts import CPU, EMULATED, GPU, REF, failures

SIZES = [(1, 4, 5), (2, 7, 4), (3, 9, 11)]
TYPE_NAMES = {"float32": "float", "float64": "double"}


def reference_outputs(proto, inputs):
    """For what ONNX Runtime lacks."""
    return ReferenceEvaluator(proto).run(None, inputs)


def case(nodes, inputs, opset=22, outputs="y", oracle=peer_outputs, **constants):
    """`inputs` maps a text such as "x: n, 2, h, w" to a function from the shape to the array."""
    data_sets = []
    for sizes in SIZES:
        arrays, declared = {}, []
        for text, make in inputs.items():
            name, dims = text.split(":")
            known = dict(zip("nhw", sizes, strict=True))
            array = arrays[name] = make(
                *(known.get(dim) or int(dim) for dim in dims.replace(",", " ").split())
            )
            declared.append(f"{TYPE_NAMES.get(array.dtype.name, array.dtype.name)}[{dims}] {name}")
        proto = model(f"g ({', '.join(declared)}) => ({outputs}) {{ {nodes} }}", opset, **constants)
        data_sets.append((arrays.values(), oracle(proto, arrays)))
    return proto, data_sets


def whole(low, high, dtype=np.int64):
    return lambda *shape: np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def uniform(low, high):
    return lambda *shape: np.random.default_rng(shape).uniform(low, high, shape).astype(np.float32)


IMAGE = {"x: n, 2, h, w": random}
TIED_IMAGE = {"x: n, 2, h, w": whole(-3, 0, np.float32)}


def indexing():
    for reduction in ("add", "mul", "max", "min", "mean"):
        options = {"opset": 29, "oracle": reference_outputs}
        elements = {"x: n, h, w": random, "i: n, 6, w": whole(-4, 4), "u: n, 6, w": random}
        yield case(f'y = ScatterElements<axis=1, reduction="{reduction}">(x, i, u)', elements, **options)
        tuples = {
            "x: h, w, n": whole(-9, 9),
            "i: w, 3, 2": whole(-4, 4, np.int32),
            "u: w, 3, n": whole(-9, 9),
        }
        yield case(f'y = ScatterND<reduction="{reduction}">(x, i, u)', tuples, **options)
    huge = {"x: h": whole(2**62, 2**63 - 1), "i: w": whole(0, 2), "u: w": whole(-(2**63), 2**63 - 1)}
    yield case('y = ScatterElements<reduction="mean">(x, i, u)', huge, **options)
    yield case(
        'y = ScatterND<reduction="add">(x, i, u)',
        {"x: h": random, "i: 2, 0": whole(0, 1), "u: 2, h": random},
        **options,
    )
    cache = {"x: n, 2, h, w": random, "u: n, 2, 3, w": random, "i: n": whole(0, 20)}
    yield case('y = TensorScatter<mode="circular">(x, u, i)', cache, 24, oracle=reference_outputs)
    yield case("l = Slice(x, last, end, axis) y = Div(x, l)", IMAGE, last=[-1], end=[2**62], axis=[2])
    yield case("y, i = TopK<axis=2, k=3>(x)", TIED_IMAGE, 9, "y, i")
    half = "s = Shape<start=2, end=3>(x) k = Div(s, two) y, i = TopK<axis=2, largest=0>(x, k)"
    yield case(half, TIED_IMAGE, 22, "y, i", two=[2])
    yield case("y = CumProd<exclusive=1, reverse=1>(x, axis)", IMAGE, 26, oracle=reference_outputs, axis=2)


def pooling():
    for order, ceil in itertools.product([0, 1], [0, 1]):
        window = f"kernel_shape=[2,3], strides=[2,2], pads=[1,1,0,2], dilations=[2,1], ceil_mode={ceil}"
        yield case(f"y, i = MaxPool<{window}, storage_order={order}>(x)", TIED_IMAGE, outputs="y, i")
    window = "kernel_shape=[2,2], strides=[2,2]"
    yield case(
        f"p, i = MaxPool<{window}>(x) s = Shape(x) y = MaxUnpool<{window}>(p, i, s)",
        IMAGE,
        oracle=reference_outputs,
    )
    columns = """s = Shape<start=2>(x) size = Add(s, grown) c = Reshape(x, flat)
        y = Col2Im<dilations=[2,1], pads=[1,0,0,1]>(c, size, block)"""
    yield case(columns, {"x: n, 12, h, w": random}, grown=[1, 1], flat=[0, 0, -1], block=[2, 3])
    regions = IMAGE | {"r: w, 4": lambda *shape: np.sort(uniform(-6, 24)(*shape)), "i: w": whole(0, 1)}
    for mode, samples, opset in itertools.product(["avg", "max"], [0, 2], [10, 16]):
        attributes = (
            f'mode="{mode}", sampling_ratio={samples}, output_height=2, output_width=3, spatial_scale=0.5'
        )
        yield case(f"y = RoiAlign<{attributes}>(x, r, i)", regions, opset)
    boxes = IMAGE | {"r: w, 5": lambda *shape: uniform(-6, 24)(*shape) * np.float32([0, 1, 1, 1, 1])}
    yield case("y = MaxRoiPool<pooled_shape=[2,3], spatial_scale=0.5>(x, r)", boxes, 21)


def sampling():
    grid = IMAGE | {"g: n, w, 3, 2": uniform(-2.5, 2.5)}
    for mode, padding, aligned in itertools.product(
        ["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1]
    ):
        yield case(
            f'y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={aligned}>(x, g)', grid
        )
    for aligned in (0, 1):
        yield case(
            f"s = Shape(x) y = AffineGrid<align_corners={aligned}>(t, s)", IMAGE | {"t: n, 2, 3": random}
        )
    deformed = {"x: n, 6, h, w": random, "o: n, 36, h, w": random, "m: n, 18, h, w": random}
    node = "y = DeformConv<group=2, offset_group=3, pads=[1,1,1,1], dilations=[2,1]>(x, k, o, b, m)"
    yield case(node, deformed, k=random(4, 3, 2, 3), b=random(4))


def resizing():
    for mode in ("linear", "cubic"):
        yield case(
            f'y = Resize<mode="{mode}", antialias=1, axes=[2,3]>(x, , , s)',
            IMAGE,
            oracle=reference_outputs,
            s=[3, 6],
        )
    for policy in ("not_larger", "not_smaller"):
        node = f'y = Resize<mode="linear", keep_aspect_ratio_policy="{policy}", axes=[2,3]>(x, , , s)'
        yield case(node, IMAGE, oracle=reference_outputs, s=[6, 7])
    yield case('y = Resize<mode="linear">(x, , s)', IMAGE, s=np.float32([1, 1, 0.7, 1.3]))
    crop = """y = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize",
        axes=[2,3]>(x, r, , s)"""
    yield case(crop, IMAGE | {"r: 4": uniform(-0.2, 1.2)}, oracle=reference_outputs, s=[1, 5])


def signals():
    for inverse, onesided, length in itertools.product([0, 1], [0, 1], ["", "length"]):
        signal = {f"x: n, h, w, {1 if onesided and not inverse else 2}": random}
        node = f"y = DFT<inverse={inverse}, onesided={onesided}>(x, {length}, axis)"
        yield case(node, signal, oracle=reference_outputs, length=7, axis=1)
    frames = "f = Reshape(x, flat) y = STFT(f, step, window)"
    yield case(frames, IMAGE, flat=[0, -1, 1], step=3, window=random(10))
    for window in ("Hann", "Hamming", "Blackman"):
        yield case(f"s = Size(x) y = {window}Window<periodic=0>(s)", IMAGE, oracle=reference_outputs)
    yield case(
        "s = Size(x) y = MelWeightMatrix(bands, s, rate, low, high)",
        IMAGE,
        bands=9,
        rate=16000,
        low=np.float32(30),
        high=np.float32(7600),
    )


def algebra():
    yield case("y = Det(x)", {"x: n, h, h": random})
    yield case("y = Det(x)", {"x: w, n, 4, 4": whole(-1, 2, np.float32)})
    signed = {"x: n, h": whole(-2, 3, np.float32), "d: h": lambda h: np.resize(np.float32([2, -2]), h)}
    yield case("r = Mod(x, d) y = Reciprocal(r)", signed, 28, oracle=reference_outputs)
    labelled = {"x: n, 5, h": random, "t: n, h": whole(0, 5), "k: 5": uniform(0, 1)}
    yield case("y, p = SoftmaxCrossEntropyLoss<ignore_index=2>(x, t, k)", labelled, outputs="y, p")
    options = {"opset": 29, "oracle": reference_outputs}
    for groups in (2, 4096):
        tokens = {"x: h, 3": random, "i: h, 2": whole(0, groups)}
        yield case(
            "y = GroupedMatMul(x, k, i, b)", tokens, k=random(groups, 3, 4), b=random(groups, 4), **options
        )
    tokens = {
        f"{name}: n, h, {width}": uniform(-1, 0)
        for name, width in zip("qkvgb", [12, 6, 4, 2, 1], strict=True)
    }
    node = "y, s, all = LinearAttention<q_num_heads=4, kv_num_heads=2>(q, k, v, , g, b)"
    yield case(node, tokens, outputs="y, s, all", **options)
    node = "y, s = CausalConvWithState<dilation=3>(x, k)"
    yield case(node, {"x: n, 2, h": random}, outputs="y, s", k=random(2, 1, 3), **options)
    digits = "axis=0, radix=3, group_size=13"
    node = (
        f"p = Pack<{digits}, output_type=12>(x) s = Shape<end=1>(x) c = Squeeze(s) y = Unpack<{digits}>(p, c)"
    )
    yield case(node, {"x: w, n": whole(0, 3, np.uint8)}, outputs="p, y", **options)


FAMILIES = [indexing, pooling, sampling, resizing, signals, algebra]


@pytest.fixture(scope="module", params=FAMILIES)
def folders(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("open")
    return [
        write_case(root / f"{proto.graph.node[-1].op_type}-{i}", proto, data_sets, rtol=1e-4, atol=2e-5)
        for i, (proto, data_sets) in enumerate(request.param())
    ]


@pytest.mark.parametrize("target", [REF, CPU, GPU])
@pytest.mark.parametrize("flags", [(), ("--compile-once",)], ids=["static", "open"])
def test_sizes(ferrule, folders, target, flags):
    assert failures(ferrule, folders, target, *flags) == {}


@pytest.mark.parametrize("target", [EMULATED])
def test_the_last_of_each_operator(ferrule, folders, target):
    lasts = {folder.name.partition("-")[0]: folder for folder in folders}
    assert failures(ferrule, list(lasts.values()), target, "--compile-once") == {}


@pytest.mark.parametrize("target", [REF, CPU, EMULATED, GPU])
def test_a_scatter_out_of_range_names_its_node(ferrule, tmp_path, target):
    proto = model("g (float[3,4] x, int64[1,2] i, float[1] u) => (y) { y = ScatterND(x, i, u) }")
    folder = write_case(tmp_path, proto, [([random(3, 4), [[0, 4]], random(1)], [random(3, 4)])])
    [message] = failures(ferrule, [folder], target).values()
    assert '"y"' in message and "index 4 is out of range for an axis of size 4" in message
