"""Seeded mixes of attributes, and the early opsets, which ONNX's own cases leave out."""

import random as chance

import numpy as np
import pytest
from onnx_models import CPU, REF, failures, model, peer_outputs, random, write_case

DRAWS = 60


def node_model(op, x, attributes, operands="", opset=19, **constants):
    listed = ", ".join(f"{name} = {value!r}".replace("'", '"') for name, value in attributes.items())
    node = f"{op}{f'<{listed}>' if listed else ''}(x{operands})"
    return model(f"g (float{list(x.shape)} x) => (y) {{ y = {node} }}", opset, **constants)


def against_peer(op, x, *args, **constants):
    proto = node_model(op, x, *args, **constants)
    return proto, {"x": x}, peer_outputs(proto, {"x": x})


def draw_window(rng, rank):
    kernel = [rng.randint(1, 3) for _ in range(rank)]
    window = {"kernel_shape": kernel, "strides": [rng.randint(1, 3) for _ in kernel]}
    if rng.random() < 0.3:
        # ONNX Runtime does not clamp at zero the automatic padding of a stride longer than the window.
        window["strides"] = [min(pair) for pair in zip(window["strides"], kernel, strict=True)]
        return window | {"auto_pad": rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    return window | {"pads": [rng.randrange(k) for k in kernel * 2], "dilations": rng.choices([1, 2], k=rank)}


def draw_image(rng, rank, channels=2):
    return random(2, channels, *(rng.randint(5, 9) for _ in range(rank)))


def draw_pool(rng):
    rank, op = rng.randint(1, 3), rng.choice(["MaxPool", "AveragePool", "LpPool"])
    attributes = draw_window(rng, rank) | {"ceil_mode": rng.randint(0, 1)}
    if op == "AveragePool":
        # In a dilated window, ONNX Runtime departs from the standard's count of what overhangs the pads.
        departs = attributes["ceil_mode"] and 2 in attributes.get("dilations", [])
        attributes["count_include_pad"] = int(rng.randint(0, 1) and not departs)
    return against_peer(op, draw_image(rng, rank), attributes)


def draw_conv(rng):
    rank, groups, transposed = rng.randint(1, 3), rng.randint(1, 2), rng.random() < 0.5
    attributes = draw_window(rng, rank) | {"group": groups}
    if transposed and "pads" in attributes:
        attributes["output_padding"] = [rng.randrange(stride) for stride in attributes["strides"]]
    w = random(*((2 * groups, 3) if transposed else (3 * groups, 2)), *attributes["kernel_shape"])
    op, x = "ConvTranspose" if transposed else "Conv", draw_image(rng, rank, 2 * groups)
    return against_peer(op, x, attributes, ", w, b", w=w, b=random(3 * groups))


def draw_slice(rng):
    def bounds():
        return rng.choices([*range(-7, 8), -(2**63)], k=2)

    lists = {"s": bounds(), "e": bounds(), "a": rng.choice([[0, 1], [-1, 0]])}
    return against_peer(
        "Slice", random(4, 5), {}, ", s, e, a, t", t=rng.choices([-9, -2, -1, 1, 3], k=2), **lists
    )


def draw_pad(rng):
    mode, x = rng.choice(["constant", "reflect", "edge", "wrap"]), random(3, 5)
    before, after = (np.array([rng.randint(-1, 7), rng.randint(-2, 7)]) for _ in range(2))
    ends = np.array(x.shape) + np.minimum(after, 0)
    cropped = x[max(-before[0], 0) : ends[0], max(-before[1], 0) : ends[1]]
    expected = np.pad(cropped, np.maximum([before, after], 0).T, mode)
    return node_model("Pad", x, {"mode": mode}, ", p", p=[*before, *after]), {"x": x}, [expected]


def draw_resize(rng):
    modes = ["half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners"]
    attributes = {
        "mode": rng.choice(["nearest", "linear", "cubic"]),
        "coordinate_transformation_mode": rng.choice(modes),
        "nearest_mode": rng.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    }
    # With these numbers, ties between neighbours are exact in ONNX Runtime's floats too.
    if attributes["coordinate_transformation_mode"] == "align_corners":
        sizes = [1, 2, *rng.choices([2, 3, 5, 9], k=2)]
        return against_peer("Resize", random(1, 2, 4, 6), attributes, ", , , s", s=sizes)
    scales = np.float32([1, 1, *rng.choices([0.5, 1, 2, 4], k=2)])
    return against_peer("Resize", random(1, 2, 5, 6), attributes, ", , s", s=scales)


def draw_einsum(rng):
    sizes = {"a": 2, "b": 3, "c": 4, "D": 3}
    terms = ["".join(rng.choices(list(sizes), k=rng.randint(1, 3))) for _ in range(rng.randint(1, 3))]
    dots = rng.choice(["", "..."])
    batches = [rng.choice([[2, 3], [1, 3], [3], []]) if dots else [] for _ in terms]
    arrays = [random(*batch, *map(sizes.get, term)) for batch, term in zip(batches, terms, strict=True)]
    equation = ", ".join(dots + term for term in terms)
    if rng.random() < 0.7:
        labels = sorted(set("".join(terms)))
        equation += " -> " + "".join(rng.sample(labels, rng.randint(0, len(labels)))) + dots
    others = {f"w{i}": array for i, array in enumerate(arrays[1:])}
    proto = node_model(
        "Einsum", arrays[0], {"equation": equation}, "".join(f", {w}" for w in others), **others
    )
    return proto, {"x": arrays[0]}, [np.einsum(equation, *arrays, dtype=np.float64).astype(np.float32)]


def assert_cases_pass(ferrule, root, cases, target):
    folders = [
        write_case(root / f"{proto.graph.node[0].op_type}-{i}", proto, [(inputs.values(), outputs)])
        for i, (proto, inputs, outputs) in enumerate(cases)
    ]
    assert failures(ferrule, folders, target) == {}


@pytest.mark.parametrize("target", [REF, CPU])
@pytest.mark.parametrize("draw", [draw_pool, draw_conv, draw_slice, draw_pad, draw_resize, draw_einsum])
def test_drawn_attributes(ferrule, tmp_path, draw, target):
    assert_cases_pass(ferrule, tmp_path, [draw(chance.Random(seed)) for seed in range(DRAWS)], target)


@pytest.mark.parametrize("target", [REF, CPU])
def test_early_opsets(ferrule, tmp_path, target):
    x = random(2, 4, 3, 5)
    scales = np.float32([1, 1, 2, 1.5])
    statistics = {name: np.abs(random(4, 3, 5)) + i for i, name in enumerate("sbmv")}
    cases = [
        against_peer("Clip", x, {"min": -0.5}, opset=7),
        against_peer("Slice", x, {"starts": [1, -2], "ends": [9, -1]}, opset=9),
        against_peer("Pad", x, {"pads": [0, 1, 0, -1, 0, 0, 2, 1], "value": 1.5}, opset=10),
        against_peer("Split", x, {"axis": 1, "split": [4]}, opset=11),
        against_peer("Unsqueeze", x, {"axes": [-1, 0]}, opset=11),
        against_peer("Squeeze", x[:1, :1], {"axes": [1]}, opset=11),
        against_peer("ReduceSum", x, {"axes": [-1, 1], "keepdims": 0}, opset=11),
        against_peer("ReduceL2", x, {"axes": [2]}, opset=17),
        *(against_peer(op, x, {}, opset=11) for op in ("Softmax", "LogSoftmax", "Hardmax")),
        against_peer("Upsample", x, {"scales": scales.tolist()}, opset=7),
        against_peer("Upsample", x, {"mode": "linear"}, ", s", opset=9, s=scales),
        against_peer("Resize", x, {"mode": "linear"}, ", s", opset=10, s=scales),
        against_peer("Resize", x, {}, ", s", opset=10, s=np.float32([1, 1, 0.7, 0.7])),
        against_peer("Resize", x, {}, ", e, e, s", opset=11, e=np.float32([]), s=[2, 4, 7, 2]),
        against_peer("BatchNormalization", x, {"spatial": 0}, ", s, b, m, v", opset=7, **statistics),
        against_peer("GroupNormalization", x, {"num_groups": 2}, ", s, s", opset=18, s=random(2)),
        against_peer("GlobalLpPool", x, {"p": 3}, opset=7),
        against_peer("DepthToSpace", x, {"blocksize": 2}, opset=7),
    ]
    assert_cases_pass(ferrule, tmp_path, cases, target)
