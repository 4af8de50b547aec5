"""The operations, bytes and floor that `perf` reports, against counts made by hand."""

import json

import numpy as np
import pytest
from cli_support import F32, I64, node, save_model
from onnx import helper

RANDOM = np.random.default_rng(0)


def weights(*shape):
    return RANDOM.normal(size=shape).astype("f4")


def ints(*values):
    return np.array(values, dtype="i8")


@pytest.fixture
def report(ferrule, tmp_path):
    def measure(nodes, inputs, *flags, target="--cpu", **constants):
        model = save_model(tmp_path / "model.onnx", nodes, inputs, {"y": F32}, **constants)
        ferrule("perf", model, target, "-n", 1, "--report", tmp_path / "report.json", *flags)
        return json.loads((tmp_path / "report.json").read_text())

    return measure


def work(figures):
    return figures["operations"], figures["bytes"]


@pytest.mark.parametrize("flags", [[], ["--default-dyn-dim", "{min:1,max:64}"]])
def test_product_with_its_bias(report, flags):
    nodes = [node("MatMul", "x w", "p"), node("Add", "p b", "y")]
    figures = report(nodes, {"x": (F32, ["n", 32])}, "--batch", 5, *flags, w=weights(32, 48), b=weights(48))
    assert work(figures) == (2 * 5 * 32 * 48, 4 * (5 * 32 + 32 * 48 + 48 + 5 * 48))
    peak = figures["peak"]
    floor = max(
        figures["operations"] / peak["tflops_fast_f32"] / 1e9, figures["bytes"] / peak["gb_per_s"] / 1e6
    )
    assert figures["floor_ms"] == pytest.approx(floor) and figures["kernels"] == 1


def test_shared_weights_of_a_batched_product_count_once(report):
    figures = report([node("MatMul", "w x", "y")], {"x": (F32, [6, 8, 16])}, w=weights(4, 8))
    assert work(figures) == (2 * 6 * 4 * 8 * 16, 4 * (4 * 8 + 6 * 8 * 16 + 6 * 4 * 16))


@pytest.mark.parametrize("target", ["--cpu", "--ref"])
def test_gather_reads_only_its_rows(report, target):
    figures = report([node("Gather", "t i", "y")], {"i": (I64, [7])}, target=target, t=weights(1000, 16))
    assert work(figures) == (0, 7 * 8 + 2 * 7 * 16 * 4)
    assert (figures["floor_ms"] is None) == (figures["peak"] is None) == (target == "--ref")


def test_each_gather_of_a_concat_reads_only_its_own_part(report):
    nodes = [
        *(node("Gather", f"{t} i", f"{t}_rows") for t in "abc"),
        node("Concat", "a_rows b_rows c_rows", "y", axis=1),
    ]
    figures = report(nodes, {"i": (I64, [7, 1])}, **{t: weights(1000, 16) for t in "abc"})
    assert figures["kernels"] == 1
    assert figures["bytes"] == 7 * 8 + 2 * 3 * 7 * 16 * 4


def test_gather_reads_at_most_its_table(report):
    figures = report([node("Gather", "t i", "y")], {"i": (I64, [500])}, t=weights(2, 16))
    assert figures["bytes"] == 500 * 8 + 2 * 16 * 4 + 500 * 16 * 4


@pytest.mark.parametrize(("size", "stride", "pixels_read"), [(1, 2, 16), (3, 1, 64), (3, 2, 64)])
def test_convolution(report, size, stride, pixels_read):
    conv = node("Conv", "x w", "y", strides=[stride] * 2, pads=[size // 2] * 4)
    figures = report([conv], {"x": (F32, [1, 32, 8, 8])}, w=weights(16, 32, size, size))
    (step,) = (step for step in figures["steps"] if step["group"].startswith("conv"))
    filters, pixels = 16 * 32 * size * size, 64 // stride**2
    assert work(step) == (2 * pixels * filters, 4 * (32 * pixels_read + filters + 16 * pixels))


def test_broadcast_and_reduction(report):
    nodes = [node("Mul", "x s", "p"), node("ReduceMax", "p", "y", axes=[1])]
    figures = report(nodes, {"x": (F32, [10, 64]), "s": (F32, [64])})
    assert work(figures) == (2 * 640, 4 * (640 + 64 + 10))


def test_windows_that_overlap_count_their_input_once(report):
    figures = report([node("MaxPool", "x", "y", kernel_shape=[3])], {"x": (F32, [1, 1, 50])})
    assert work(figures) == (3 * 48, 4 * (50 + 48))


def columns(name, start, end):
    return node("Slice", f"x at{start} at{end} at1", name)


BOUNDS = {f"at{position}": ints(position) for position in (0, 1, 8, 16, 32)}


def test_disjoint_slices_add_up(report):
    nodes = [columns("a", 0, 16), columns("b", 16, 32), node("Mul", "a b", "y")]
    assert work(report(nodes, {"x": (F32, [10, 96])}, **BOUNDS)) == (160, 4 * 3 * 160)


def test_slices_within_another_add_nothing(report):
    halves = [columns("low", 0, 8), columns("high", 8, 16), node("Concat", "high low", "turned", axis=1)]
    nodes = [columns("a", 0, 16), *halves, node("Mul", "a turned", "y")]
    assert report(nodes, {"x": (F32, [10, 96])}, **BOUNDS)["bytes"] == 4 * 2 * 160


@pytest.mark.parametrize(("causal", "pairs"), [(False, 12 * 12), (True, 12 * 13 // 2)])
def test_attention(report, causal, pairs):
    nodes = [
        node("Transpose", "k", "kt", perm=[0, 1, 3, 2]),
        node("MatMul", "q kt", "scores"),
        *[node("Add", "scores mask", "masked")] * causal,
        node("Softmax", "masked" if causal else "scores", "p"),
        node("MatMul", "p v", "y"),
    ]
    mask = np.triu(np.full((12, 12), -np.inf, "f4"), 1)
    figures = report(nodes, dict.fromkeys("qkv", (F32, [2, 3, 12, 16])), mask=mask)
    (step,) = (step for step in figures["steps"] if step["group"] == "attention")
    assert work(step) == (2 * 6 * pairs * 2 * 16, 4 * 4 * 6 * 12 * 16)


def test_empty_step_does_nothing(report):
    figures = report([node("Relu", "x", "y")], {"x": (F32, ["n", 4])}, "--input-dim", "@x", 0, 4)
    assert work(figures) == (0, 0) and figures["kernels"] == figures["floor_ms"] == 0


def test_bodies_are_said_to_be_left_out(report):
    def body(op):
        return helper.make_graph([node(op, "x", op)], op, [], [helper.make_tensor_value_info(op, F32, None)])

    branch = node("If", "c", "y", then_branch=body("Relu"), else_branch=body("Neg"))
    inputs = {"x": (F32, [4]), "c": (helper.TensorProto.BOOL, [])}
    assert report([branch], inputs)["has_uncounted_bodies"]
    assert not report([node("Relu", "x", "y")], inputs)["has_uncounted_bodies"]
