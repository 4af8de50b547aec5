"""The quantisation flags, the folder of samples, and the ranges that come of them."""

import numpy as np
import pytest
from cli_support import F32, I64, given, identity_model, layers_model, node, refusal, save_model

from tests.python.onnx_models import model, random, save
from tests.python.saved_quantization import saved_quantization

W = random(4, 4)


def write_samples(folder, *samples):
    for number, sample in enumerate(samples):
        for name, array in sample.items():
            path = folder / "samples" / f"{number:03}" / f"{name}.npy"
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, array)
    return ["--calibration", folder / "samples"]


def compiled(ferrule, path, *flags):
    log = ferrule("compile", path, "--cpu", *flags, "-o", saved := path.with_name("saved.ferrule")).stderr
    result = saved_quantization(saved.read_bytes())
    result.log, result.path = log, saved
    return result


def extremes(*arrays):
    return pytest.approx((min(0, *map(np.min, arrays)), max(0, *map(np.max, arrays))), rel=1e-5)


def product(folder, name="x"):
    nodes = [node("MatMul", f"{name} w", "y")]
    return save_model(folder / "model.onnx", nodes, {name: (F32, ["n", 4])}, {"y": F32}, w=W)


def test_ranges_span_samples_of_any_shape_and_float_type(ferrule, tmp_path):
    text = """g (float[n, 4] x, float[4, 4] other) => (float[n, 4] y, float[n, 4] z) {
        a = MatMul(x, w)  b = Relu(a)  c = MatMul(b, w)  y = MatMul(c, other)  z = MatMul(b, v) }"""
    path = save(model(text, w=W, v=-W), tmp_path / "model.onnx")
    xs = [random(3, 4), random(7, 4, dtype=np.float64), random(0, 4), 3 * random(3, 4, dtype=np.float16)]
    flags = write_samples(tmp_path, *({"x": x, "other": W, "label": np.array([None])} for x in xs))
    saved = compiled(ferrule, path, "--int8", "--batch", 64, "--calibration-method", "max", *flags)
    hidden = extremes(np.maximum(np.concatenate(xs) @ W, 0))
    assert saved.ranges == {"a": extremes(np.concatenate(xs)), "c": hidden, "z": hidden}
    assert "warning" not in saved.log and "3 products and convolutions on 4 samples" in saved.log


def test_the_earlier_of_two_added_convolutions_gets_a_range_for_its_result(ferrule, tmp_path):
    text = """g (float[1, 4, 5, 5] x) => (float[1, 4, 5, 5] y) {
        a = Conv(x, w)  b = Relu(a)  c = Conv(b, w)  shortcut = Conv(x, v)  y = Add(shortcut, c) }"""
    path = save(model(text, w=W[..., None, None], v=W.T[..., None, None]), tmp_path / "model.onnx")
    x = random(1, 4, 5, 5)
    flags = ["--int8", "--calibration-method", "max", *write_samples(tmp_path, {"x": x})]
    ranges = compiled(ferrule, path, *flags).ranges
    assert set(ranges) == {"a", "c", "shortcut", "shortcut#result"}
    assert ranges["shortcut#result"] == extremes(np.einsum("ck,nchw->nkhw", W, x))


def int8_error(x, low, high):
    step = (high - low) / 255
    return np.mean((np.clip(np.round(x / step) * step, low, high) - x) ** 2)


@pytest.mark.parametrize("shape", ["two tails", "one tail"])
def test_each_method_gives_what_it_says(ferrule, tmp_path, shape):
    x = np.random.default_rng(0).laplace(size=(250_000, 4)).astype(np.float32)
    x = x * np.where(x < 0, np.float32(0.3 if shape == "two tails" else 0), np.float32(1))
    flags = [product(tmp_path), "--int8", *write_samples(tmp_path, {"x": x[:1000]}, {"x": x[1000:]})]
    found = {
        method: compiled(ferrule, *flags, "--calibration-method", method).ranges["y"]
        for method in ("max", "percentile", "mse")
    }
    assert found["max"] == extremes(x)
    assert found["percentile"] == pytest.approx(np.quantile(x, [1e-5, 1 - 1e-5]), rel=0.02)
    cuts = np.linspace(0.5, 1, 6)
    least = min(int8_error(x, x.min() * a, x.max() * b) for a in cuts for b in cuts)
    assert int8_error(x, *found["mse"]) < min(1.02 * least, 0.9 * int8_error(x, *found["max"]))
    assert compiled(ferrule, *flags).ranges["y"] == found["mse"]
    assert compiled(ferrule, flags[0], "--fp8", *flags[2:]).ranges["y"] == found["max"]


@pytest.mark.parametrize("method", ["max", "percentile", "mse"])
def test_a_tensor_of_nearly_all_zeros_keeps_a_range(ferrule, tmp_path, method):
    x = np.zeros((100_000, 4), np.float32)
    flags = [product(tmp_path), "--int8", "--calibration-method", method]
    assert compiled(ferrule, *flags, *write_samples(tmp_path, {"x": x})).ranges["y"] == (0, 0)
    x[5, 1] = 3
    assert compiled(ferrule, *flags, *write_samples(tmp_path, {"x": x})).ranges["y"] == (0, 3)


def test_a_branch_that_an_input_decides_is_calibrated(ferrule, tmp_path):
    text = """g (float[n, 4] x, bool first) => (float[n, 4] y) {
        y = If(first) <then_branch = t () => (float[n, 4] a) { a = MatMul(x, w) },
                       else_branch = e () => (float[n, 4] b) { m = Neg(x) b = MatMul(m, w) }> }"""
    path, x = save(model(text, w=W), tmp_path / "model.onnx"), random(2, 4)
    flags = write_samples(tmp_path, {"x": x, "first": True}, {"x": 2 * x, "first": False})
    ranges = compiled(ferrule, path, "--fp8", *flags).ranges
    assert [ranges[name] for name in sorted(ranges)] == [extremes(x), extremes(-2 * x)]


@pytest.mark.parametrize("file", ["one/gpu_0/data:0", "one/gpu_0_data_0", "one/anything", "anything"])
def test_the_ways_to_name_a_file(ferrule, tmp_path, file):
    path = tmp_path / "samples" / f"{file}.npy"
    path.parent.mkdir(parents=True)
    np.save(path, x := random(2, 4))
    (tmp_path / "samples/.ipynb_checkpoints").mkdir()
    path.with_name("._resource.npy").write_text("no array")
    flags = ["--fp8", "--calibration", f"{tmp_path}/samples/"]
    assert compiled(ferrule, product(tmp_path, "gpu_0/data:0"), *flags).ranges == {"y": extremes(x)}


def test_generated_data_comes_with_a_warning(ferrule, tmp_path):
    saved = compiled(ferrule, product(tmp_path), "--int8", "--batch", 500)
    assert saved.ranges["y"] == pytest.approx((-1, 1), abs=0.05)
    assert "warning: there are no calibration samples" in saved.log
    assert "warning: nothing is quantised" in compiled(ferrule, identity_model(tmp_path, [2]), "--int8").log


def test_a_saved_program_keeps_all_and_needs_no_samples(ferrule, tmp_path):
    path, _ = layers_model(tmp_path)
    flags = ["--int8", "--fp16", "--int4-weights", "--group-size", 16]
    first = compiled(ferrule, path, *flags, *write_samples(tmp_path, {"x": 5 * random(9, 16)}))
    assert (first.contractions, first.weights, first.group_size, len(first.ranges)) == (1, 1, 16, 3)
    again = compiled(ferrule, first.path, "--batch", 2)
    assert {**vars(again), "log": ""} == {**vars(first), "log": ""} and "Calibrated" not in again.log
    assert "calibrated already" in refusal(ferrule, "run", first.path, "--calibration-method", "max")
    x = random(2, 16)
    other = compiled(ferrule, first.path, "--fp8", "--int8-weights", *write_samples(tmp_path, {"x": x}))
    assert (other.contractions, other.weights, other.group_size) == (2, 2, 16)
    assert other.ranges["fc1"] == extremes(x)


def test_a_plain_program_has_no_field_that_an_earlier_release_would_refuse(ferrule, tmp_path):
    saved = compiled(ferrule, product(tmp_path), "--fp16")
    assert (saved.contractions, saved.weights, saved.group_size, saved.is_calibrated) == (0, 0, 0, False)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--int8 --fp8", "only one of --int8 and --fp8"),
        ("--int4-weights --int8-weights", "only one of --int4-weights and --int8-weights"),
        ("--int4-weights --group-size 48", "--group-size: a group holds 16, 32, 64 or 128 weights"),
        ("--int8 --group-size 32", "--group-size needs --int4-weights or --int8-weights"),
        ("--int8 --calibration-method entropy", '"entropy" is not max, percentile or mse'),
        ("--fp16 --calibration-method max", "method is for int8 and fp8"),
        ("--int4-weights --calibration samples", "samples are for int8, fp8, fp16 and bf16"),
        ("--int8 --calibration nowhere", "nowhere: calibration samples cannot be read from it: No such"),
        ("--int8 --calibration model.onnx", "model.onnx: calibration samples cannot be read from it: Not a"),
        ("--int8 --calibration empty", "empty: it holds no calibration samples"),
    ],
)
def test_wrong_flags(ferrule, tmp_path, flags, cause):
    write_samples(tmp_path, {"x": random(1, 4)})
    (tmp_path / "empty").mkdir()
    assert cause in refusal(ferrule, "run", product(tmp_path), "--cpu", *flags.split(), cwd=tmp_path)


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        ({"id": [1], "scale": 1.0}, 'input "ids" is missing; there is only "id", "scale"'),
        ({"ids": [[1]], "scale": 1.0}, 'input "ids" is i64[n] but was given i64[1, 1]'),
        ({"ids": [1.5], "scale": 1.0}, 'input "ids" is i64, which cannot hold 1.5'),
        ({"ids": [9], "scale": 1.0}, "index 9 is out of range"),
        ({"ids": [1], "scale": np.nan}, 'node "y" reads an infinity or a NaN'),
        ({"ids": [1], "scale": -np.inf}, 'node "y" reads an infinity or a NaN'),
    ],
)
def test_a_wrong_sample_is_named(ferrule, tmp_path, sample, cause):
    nodes = [node("Gather", "w ids", "rows"), node("Mul", "rows scale", "x"), node("MatMul", "x w", "y")]
    inputs = {"ids": (I64, ["n"]), "scale": (F32, [])}
    path = save_model(tmp_path / "model.onnx", nodes, inputs, {"y": F32}, w=W)
    flags = write_samples(tmp_path, {"ids": np.int32([0, 3]), "scale": 2}, sample)
    message = refusal(ferrule, "compile", path, "--cpu", "--int8", *flags, "-o", tmp_path / "saved")
    assert message.startswith(f"error: {tmp_path}/samples/001: ") and cause in message
    assert not (tmp_path / "saved").exists()


def test_the_inputs_of_the_run_are_no_samples(ferrule, tmp_path):
    flags = given(tmp_path, x=100 * random(500, 4))
    assert compiled(ferrule, product(tmp_path), "--fp8", *flags).ranges["y"] == pytest.approx((-1, 1), 0.05)
