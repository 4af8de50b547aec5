"""`verify`, on models that pass and on models that really fail."""

import re

import numpy as np
import pytest
from cli_support import F32, given, layers_model, lookup_model, node, outputs_of, save_model
from onnx import TensorProto

MODES = ["--per-instruction", "--reduce", "--bisect"]


def verify(ferrule, model, *flags, status):
    result = ferrule("verify", model, "--cpu", *flags, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    assert result.stdout.endswith("FAILED.\n" if status else "passed successfully.\n")
    return result.stdout


def branching_model(folder, w):
    """Only the second output depends on `w`, and only through the shorter of two branches."""
    nodes = [
        node("Tanh", "x", "a"),
        node("Sin", "a", "b"),
        node("Cos", "b", "c"),
        node("Sigmoid", "c", "fine"),
        node("Abs", "x", "size"),
        node("Sign", "size", "ones"),
        node("MatMul", "ones w", "product", "weak spot"),
        node("Add", "fine product", "sum"),
        node("MatMul", "sum mean", "y"),
    ]
    path, mean = folder / "model.onnx", np.full((16, 1), 1 / 16, "f4")
    return save_model(path, nodes, {"x": (F32, ["n", 16])}, {"fine": F32, "y": F32}, w=w, mean=mean)


# In f16 the sums of the first overflow, and those of the second cancel to 0 instead of 1.6.
OVERFLOWING = np.full((16, 16), 30000, "f4")
CANCELLING = np.tile(np.array([[1000.2], [-1000]], "f4"), (8, 16))


@pytest.mark.parametrize(("flags", "bound"), [([], "0.001"), (["--fp16"], "0.01"), (["--bf16"], "0.04")])
def test_default_tolerances(ferrule, tmp_path, flags, bound):
    text = verify(ferrule, layers_model(tmp_path)[0], *flags, status=0)
    assert re.search(r"Tolerance: rms ([\d.]+)", text)[1] == bound


def test_model_stored_in_fp16_gets_its_bound(ferrule, tmp_path):
    half = TensorProto.FLOAT16
    model = save_model(tmp_path / "model.onnx", [node("Exp", "x", "y")], {"x": (half, [8])}, {"y": half})
    assert "rms 0.01 (the default is that of f16, since the model uses it)" in verify(
        ferrule, model, status=0
    )


@pytest.mark.gpu
def test_tf32_gets_the_bound_of_fp16(ferrule):
    words = ["verify", "--test", "--gpu", "--input-dim", "@a", 256, 256, "@b", 256, 256]
    assert "rms 0.01 (the default is that of f16, since the run used TF32" in ferrule(*words).stdout
    assert "Tolerance: rms 0.001\n" in ferrule(*words, "--disable-fast-math").stdout


def test_metric_and_its_flags(ferrule, tmp_path):
    model, function = layers_model(tmp_path)
    x = np.random.default_rng(5).normal(size=(8, 16)).astype("f4")
    flags = ["--bf16", "--narrow-io", *given(tmp_path, x=x)]
    (y,) = outputs_of(ferrule, model, *flags)
    error = np.abs(y - function(x))
    rms = np.sqrt(np.mean(error**2)) / max(np.abs(y).max(), np.abs(function(x)).max())
    text = verify(ferrule, model, *flags, "--rms-tol", rms * 1.01, status=0)
    assert float(re.search(r"RMS Error: ([\d.e-]+)", text)[1]) == pytest.approx(rms, rel=1e-3)
    place = [int(i) for i in np.unravel_index(error.argmax(), error.shape)]
    assert f"Largest mismatch at {place}" in verify(ferrule, model, *flags, "--rms-tol", rms * 0.99, status=1)
    verify(ferrule, model, *flags, "--rtol", 0, "--atol", error.max() * 1.01, status=0)
    assert "beyond --atol" in verify(
        ferrule, model, *flags, "--rtol", 0, "--atol", error.max() * 0.99, status=1
    )


def test_every_output_is_checked(ferrule, tmp_path):
    model = branching_model(tmp_path, OVERFLOWING)
    verify(ferrule, model, status=0)
    text = verify(ferrule, model, "--fp16", status=1)
    assert "Passed: fine: " in text and "FAILED: y: " in text and "got inf" in text


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [[], ["--default-dyn-dim", "{min:2,max:4}"]])
def test_search_names_the_node(ferrule, tmp_path, mode, shape):
    model = branching_model(tmp_path, CANCELLING)
    text = verify(ferrule, model, "--fp16", mode, *shape, status=1)
    assert 'That is node "weak spot" (matmul)' in text
    trim = re.search(r"^Failure starts at: (\d+)$", text, re.M)[1]
    assert "FAILED: weak spot: " in verify(ferrule, model, "--fp16", "--trim", trim, *shape, status=1)


@pytest.mark.parametrize("mode", MODES)
def test_search_names_the_source_of_an_overflow(ferrule, tmp_path, mode):
    text = verify(ferrule, branching_model(tmp_path, OVERFLOWING), "--fp16", mode, status=1)
    assert re.search(r'up to 48000\d, too large for f16, from node "(weak spot|sum)"', text)


@pytest.mark.parametrize("mode", MODES)
def test_search_on_a_sound_model(ferrule, tmp_path, mode):
    text = verify(ferrule, lookup_model(tmp_path), mode, "--batch", 3, status=0)
    assert ('node "embed" (gather): passed' in text) == (mode != "--bisect")


def test_mask_beyond_fp16_is_no_failure_of_its_reader(ferrule, tmp_path):
    nodes = [node("Where", "keep zero lowest", "mask"), node("Add", "x mask", "z"), node("Softmax", "z", "y")]
    inputs = {"x": (F32, [32]), "keep": (TensorProto.BOOL, [32])}
    constants = {"zero": np.float32(0), "lowest": np.finfo("f4").min}
    model = save_model(tmp_path / "model.onnx", nodes, inputs, {"y": F32}, **constants)
    assert 'node "z" (add): passed' in verify(ferrule, model, "--fp16", "-i", status=0)


@pytest.mark.emulator
def test_emulated_gpu(ferrule):
    text = ferrule("verify", "--test", "--gpu", env={"FERRULE_GPU_EMULATE": "1"}).stdout
    assert text.startswith("Target: gpu (") and "Passed: product" in text


def test_equal_nans_and_infinities_pass_and_are_reported(ferrule, tmp_path):
    model = save_model(tmp_path / "model.onnx", [node("Log", "x", "y")], {"x": (F32, [3])}, {"y": F32})
    text = verify(ferrule, model, *given(tmp_path, x=np.array([2, 0, -1], "f4")), "--atol", 1e-6, status=0)
    assert "2 of 3 elements are NaN or infinite in the reference too: at [1]" in text
