"""`params`, `read`, `compile` and `run`: shapes, inputs and outputs."""

import re

import numpy as np
import onnx
import pytest
from cli_support import (
    F32,
    I64,
    TABLE,
    given,
    identity_model,
    layers_model,
    lookup_model,
    node,
    outputs_of,
    refusal,
    save_model,
)

IDS = np.array([[3, 49, 0], [7, 7, 1]])


def test_params_shows_declared_shapes(ferrule, tmp_path):
    model = lookup_model(tmp_path)
    assert ferrule("params", model).stdout == "ids: i64[batch, seq]\nmask: i64[batch, seq]\n"
    assert "mask: i64[batch, 8]" in ferrule("params", model, "--dim-param", "@seq", 8).stdout
    assert ferrule("params", "--test").stdout == "a: f32[4, 5]\nb: f32[5, 3]\n"


def test_read(ferrule, tmp_path):
    model, _ = layers_model(tmp_path)
    text = ferrule("read", model, "--batch", 3).stdout
    assert "%x: f32[3, 16]" in text and text.count("matmul(") == 3 and '"fc3"' in text
    assert ferrule("read", model, "--batch", 3, "--text", "-o", tmp_path / "graph.txt").stdout == ""
    assert (tmp_path / "graph.txt").read_text() == text
    assert "f32[batch, 16]" in ferrule("read", model, "--default-dyn-dim", "{min:1,max:4}").stdout
    assert '"fc3"' not in ferrule("read", model, "--trim", 1).stdout
    last = ferrule("read", model, "--trim-size", 1).stdout
    assert last.count("matmul(") == 1 and "input %x0: f32[1, 16]" in last


@pytest.mark.parametrize("flags", [["-O"], ["-p", "simplify"]])
def test_read_runs_passes(ferrule, tmp_path, flags):
    nodes = [node("Transpose", "x", "t"), node("Transpose", "t", "u"), node("Relu", "u", "y")]
    model = save_model(tmp_path / "model.onnx", nodes, {"x": (F32, [2, 3])}, {"y": F32})
    assert "transpose" in ferrule("read", model).stdout
    assert "transpose" not in ferrule("read", *flags, model).stdout


def test_compile_shows_the_plan_and_its_cost(ferrule, tmp_path):
    model, _ = layers_model(tmp_path)
    result = ferrule("compile", model, "--cpu")
    assert result.stdout.startswith("Target: cpu (")
    assert len(re.findall(r'^@\d+ = .*matmul.* \[.+\] # .*"fc\d"', result.stdout, re.M)) == 3
    total = float(re.search(r"Compilation time: ([\d.]+)ms\n", result.stderr)[1])
    parts = re.findall(r"(?:import|start device|compile|bind|weights) ([\d.]+)ms", result.stderr)
    assert len(parts) == 5 and sum(map(float, parts)) == pytest.approx(total, abs=0.31)
    assert int(re.search(r"(\d+) bytes of weights", result.stderr)[1]) >= 3 * 16 * 16 * 4


@pytest.mark.parametrize("flags", [["--ref"], ["--cpu"], ["--cpu", "--threads", 1]])
def test_run_shows_outputs(ferrule, flags):
    lines = ferrule("run", "--test", "--fill1", "a", "b", *flags).stdout.splitlines()
    assert lines[0].startswith(f"Target: {flags[0][2:]} (")
    assert lines[1:] == ["product: f32[4, 3] = {" + "5, " * 10 + "...}"]


def test_files_in_and_out_under_awkward_paths(ferrule, tmp_path):
    folder = tmp_path / "modèles [v2] à l'essai=1"
    model, mask = lookup_model(folder), np.array([[1, 1, 0], [1, 0, 1]])
    y, ids, same_mask = outputs_of(ferrule, model, *given(folder, mask=mask, ids=IDS))
    np.testing.assert_array_equal(y, TABLE[IDS] * mask[..., None])
    assert (ids.tolist(), same_mask.tolist()) == (IDS.tolist(), mask.tolist())


def test_model_may_follow_a_list_flag(ferrule, tmp_path):
    result = ferrule("run", "--fill0", "ids", "mask", lookup_model(tmp_path), "--ref")
    assert "y: f32[1, 1, 3] = {0, 0, 0}" in result.stdout


@pytest.mark.parametrize(
    ("flags", "shape", "logged"),
    [
        ("", (1, 1), '"seq" is 1, from --batch'),
        ("--batch 4 --dim-param @seq 6", (4, 6), '"seq" is 6, from a shape flag'),
        ("--batch 4 --input-dim @ids 2 5 @mask 2 5", (2, 5), '"batch" is 2, from a shape flag'),
        ("--input-dim @mask 2 5", (2, 5), '"seq" is 5'),
        ("--dim-param @seq 6 --dim-param @batch {min:1,max:8} --batch 3", (3, 6), '"batch" stays symbolic'),
        ("--dyn-input-dim @ids [{min:2,max:8,optimals:[2,4]},7]", (2, 7), "it runs as 2, from its range"),
        ('--default-dyn-dim {"min":1,"max":8} --batch 5', (5, 5), '"seq" stays symbolic'),
    ],
)
def test_shape_flags(ferrule, tmp_path, flags, shape, logged):
    result = ferrule("run", lookup_model(tmp_path), "--cpu", *flags.split())
    assert f"y: f32{[*shape, 3]} = " in result.stdout and logged in result.stderr


@pytest.mark.parametrize("flags", ["--batch 9", "--dim-param @seq 9", "--default-dyn-dim {min:1,max:8}"])
def test_files_decide_open_dimensions_first(ferrule, tmp_path, flags):
    result = ferrule("run", lookup_model(tmp_path), "--cpu", *given(tmp_path, ids=IDS), *flags.split())
    assert "same_mask: i64[2, 3]" in result.stdout and "3, from --input" in result.stderr
    assert 'warning: input "mask" has no file' in result.stderr


def test_shape_flag_overrides_the_file(ferrule, tmp_path):
    assert outputs_of(ferrule, identity_model(tmp_path, [1, 3]), "--input-dim", "@x", 4, 3)[0].shape == (4, 3)


def test_input_declared_without_a_shape(ferrule, tmp_path):
    model = identity_model(tmp_path, None, I64)
    assert ferrule("params", model).stdout == "x: i64[...]\n"
    assert "needs --input or --input-dim" in refusal(ferrule, "run", model)
    assert outputs_of(ferrule, model, "--input-dim", "@x", 4, 3)[0].shape == (4, 3)
    assert outputs_of(ferrule, model, *given(tmp_path, x=IDS))[0].tolist() == IDS.tolist()


def test_input_that_decides_a_shape(ferrule, tmp_path):
    inputs = {"x": (I64, [2, 3]), "to": (I64, [2])}
    model = save_model(tmp_path / "model.onnx", [node("Reshape", "x to", "y")], inputs, {"y": I64})
    (y,) = outputs_of(ferrule, model, *given(tmp_path, x=IDS, to=np.array([3, -1])))
    assert y.tolist() == IDS.reshape(3, 2).tolist()


def test_generated_indices_and_masks(ferrule, tmp_path):
    _, ids, mask = outputs_of(ferrule, lookup_model(tmp_path), "--batch", 40)
    assert set(ids.flat) == set(range(len(TABLE))) and set(mask.flat) == {0, 1}


def test_generated_indices_survive_arithmetic(ferrule, tmp_path):
    nodes = [node("Add", "ids offset", "moved"), node("Gather", "t moved", "y"), node("Gather", "t ids", "z")]
    model = tmp_path / "model.onnx"
    save_model(model, nodes, {"ids": (I64, [500])}, {"y": F32, "z": F32}, t=TABLE, offset=np.array(2))
    y, z = outputs_of(ferrule, model)
    np.testing.assert_array_equal(y, z + 6)


def test_generated_floats_depend_on_the_name_alone(ferrule, tmp_path):
    (alone,) = outputs_of(ferrule, identity_model(tmp_path / "one", [5000]))
    nodes, inputs = (
        [node("Identity", "w", "v"), node("Identity", "x", "y")],
        dict.fromkeys("wx", (F32, [5000])),
    )
    w, x = outputs_of(ferrule, save_model(tmp_path / "two.onnx", nodes, inputs, dict.fromkeys("vy", F32)))
    assert (x == alone).all() and (w != x).any()
    assert -1 <= x.min() < -0.99 and 0.99 < x.max() < 1


@pytest.mark.parametrize(
    ("flags", "stored", "result"),
    [("--fp16", "f4", "f4"), ("--fp16 --narrow-io", "f4", "f2"), ("--fp16 --narrow-io", "f2", "f2")],
)
def test_narrowing(ferrule, tmp_path, flags, stored, result):
    model, function = layers_model(tmp_path)
    x = np.random.default_rng(3).normal(size=(2, 16)).astype(stored)
    (y,) = outputs_of(ferrule, model, *given(tmp_path, x=x), *flags.split())
    assert y.dtype == result and np.abs(y - function(x)).max() > 1e-5
    np.testing.assert_allclose(y, function(x), atol=0.01)


@pytest.mark.parametrize(
    ("arrays", "flags", "cause"),
    [
        ({"idz": IDS}, "", '"idz", which is not an input of the model; did you mean ids?'),
        ({"ids": IDS.astype("i4")}, "", 'holds i32[2, 3]: save it with .astype("int64")'),
        ({"ids": IDS[0]}, "", 'input "ids" is [batch, seq] but was given [3]'),
        ({"ids": IDS, "mask": IDS[:1]}, "", "was given [1, 3], and batch is already 2"),
        ({"ids": IDS}, "--dim-param @seq {min:1,max:2}", "seq"),
        ({}, "--fill1 masc", "did you mean mask?"),
        ({}, "--input-dim @x 1 2", '"x", which is not an input'),
        ({}, "--input-dim @ids 1", "its shape flag has rank 1"),
        ({}, "--dim-param @sequ 4", "did you mean seq?"),
        ({}, "--input x.npy", "needs NAME=FILE.npy"),
    ],
)
def test_wrong_input(ferrule, tmp_path, arrays, flags, cause):
    model = lookup_model(tmp_path / "my models")
    message = refusal(ferrule, "run", model, *given(tmp_path, **arrays), *flags.split())
    assert cause in message and f"`ferrule params '{model}'`" in message


def test_wrong_static_size(ferrule, tmp_path):
    model, flags = identity_model(tmp_path, [1, 3]), given(tmp_path, x=np.zeros((2, 3), "f4"))
    assert "is [1, 3] but was given [2, 3]; `ferrule params" in refusal(ferrule, "run", model, *flags)
    assert "ferrule params" in refusal(ferrule, "run", model, *flags, "--input-dim", "@x", 4, 3)


@pytest.mark.parametrize("target", ["--ref", "--cpu", pytest.param("--gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("command", ["run", "time", "perf", "verify"])
def test_index_out_of_range(ferrule, tmp_path, command, target):
    flags = given(tmp_path, ids=IDS + 1, mask=IDS)
    message = refusal(ferrule, command, lookup_model(tmp_path), target, *flags, status=1)
    assert '"embed"' in message and "50" in message


@pytest.mark.parametrize("command", ["params", "read", "compile", "run", "time", "perf", "verify"])
def test_unreadable_model(ferrule, tmp_path, command):
    whole = layers_model(tmp_path)[0].read_bytes()
    files = {
        "empty": b"",
        "truncated": whole[: len(whole) // 2],
        "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n",
        "HTML": b"<!DOCTYPE html><html></html>",
        "PyTorch": b"PK\3\4" + bytes(26) + b"archive/data.pkl",
    }
    path = tmp_path / "bad.onnx"
    assert f"{path}: no such file" in refusal(ferrule, command, path)
    for cause, contents in files.items():
        path.write_bytes(contents)
        message = refusal(ferrule, command, path)
        assert message.startswith(f"error: {path}: ") and cause in message


def test_missing_weights_file(ferrule, tmp_path):
    model, _ = layers_model(tmp_path)
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="poids é.bin", size_threshold=0)
    assert "y: f32[1, 16]" in ferrule("run", model, "--ref").stdout
    (tmp_path / "poids é.bin").unlink()
    assert "poids é.bin" in refusal(ferrule, "run", model)


def test_unsupported_operators_are_listed_at_once(ferrule, tmp_path):
    nodes = [node("Frobnicate", "x", "a"), node("Twiddle", "a", "y")]
    message = refusal(
        ferrule, "run", save_model(tmp_path / "model.onnx", nodes, {"x": (F32, [1])}, {"y": F32})
    )
    assert "Frobnicate" in message and "Twiddle" in message


def test_output_folder_is_a_file(ferrule, tmp_path):
    (tmp_path / "taken").write_text("kept")
    assert "cannot be made a folder" in refusal(
        ferrule, "run", "--test", "--save-outputs", tmp_path / "taken"
    )
    assert (tmp_path / "taken").read_text() == "kept"
