"""`test`, on folders in ONNX's test-data layout."""

import numpy as np
import pytest
from cli_support import F32, I64, identity_model, node, save_model
from onnx import numpy_helper

X = np.array([1, -2, np.nan, np.inf], np.float32)


def add_data_set(folder, number, inputs, outputs, names=None):
    data_set = folder / f"test_data_set_{number}"
    data_set.mkdir(parents=True)
    for role, arrays in (("input", inputs), ("output", outputs)):
        for i, array in enumerate(arrays):
            tensor = numpy_helper.from_array(array, names[i] if names and role == "input" else None)
            (data_set / f"{role}_{i}.pb").write_bytes(tensor.SerializeToString())


def identity_folder(folder, x, y, dtype=F32):
    identity_model(folder, ["n"], dtype)
    add_data_set(folder, 0, [x], [y])
    return folder


def outcome(ferrule, folder, *flags):
    result = ferrule("test", folder, "--cpu", *flags, check=False)
    line, count = result.stdout.splitlines()
    passed = line == f"PASS {folder}"
    assert (result.returncode, count) == ((0, "1 passed, 0 failed") if passed else (1, "0 passed, 1 failed"))
    return "PASS" if passed else line.removeprefix(f"FAIL {folder}: ")


@pytest.mark.parametrize(
    ("expected", "why"),
    [
        (X, "PASS"),
        (X * np.float32(1.0009), "PASS"),
        (X * np.float32(1.0011), 'output "y" differs in 2 of 4 elements: at [0] expected 1.0011, got 1'),
        (np.array([1, -2, 0, np.inf], "f4"), "at [2] expected 0, got nan"),
        (np.array([1, -2, np.nan, -np.inf], "f4"), "at [3] expected -inf, got inf"),
        (X.astype("f8"), "is f32[4], but f64[4] is expected"),
        (X.reshape(1, 4), "is f32[4], but f32[1, 4] is expected"),
    ],
)
def test_comparison(ferrule, tmp_path, expected, why):
    assert outcome(ferrule, identity_folder(tmp_path, X, expected)).endswith(why)


def test_integers_are_exact(ferrule, tmp_path):
    x = np.array([2**60])
    assert "differs in 1 of 1" in outcome(ferrule, identity_folder(tmp_path, x, x + 1, I64))


def test_tolerances_from_the_folder_and_the_flags(ferrule, tmp_path):
    folder = identity_folder(tmp_path, X, X + np.float32(0.05))
    (folder / "data.json").write_text('\ufeff{"atol": 0.1, "model_name": "m"}\r\n')
    assert outcome(ferrule, folder) == "PASS"
    assert "differs" in outcome(ferrule, folder, "--atol", 0.01)
    for text, why in (('{"atol": "big"}', "atol is not a number"), ("{", "not a JSON object")):
        (folder / "data.json").write_text(text)
        assert why in outcome(ferrule, folder)


def test_precision_flags_apply(ferrule, tmp_path):
    x = np.array([[70000]], "f4")
    save_model(tmp_path / "square.onnx", [node("MatMul", "x x", "y")], {"x": (F32, [1, 1])}, {"y": F32})
    add_data_set(tmp_path, 0, [x], [x @ x])
    assert outcome(ferrule, tmp_path) == "PASS"
    assert "got inf" in outcome(ferrule, tmp_path, "--fp16")


def test_data_sets_go_in_numeric_order(ferrule, tmp_path):
    identity_folder(tmp_path, X, X)
    for number in (10, 2):
        add_data_set(tmp_path, number, [X[:2]], [-X[:2]])
    assert outcome(ferrule, tmp_path).startswith("test_data_set_2: output")


def test_inputs_by_name_that_decide_shapes(ferrule, tmp_path):
    inputs = {"x": (F32, [4]), "to": (I64, [2])}
    save_model(tmp_path / "model.onnx", [node("Reshape", "x to", "y")], inputs, {"y": F32})
    add_data_set(tmp_path, 0, [X, np.array([2, 2])], [X.reshape(2, 2)])
    add_data_set(tmp_path, 1, [np.array([4, 1]), X], [X.reshape(4, 1)], names=["to", "x"])
    assert outcome(ferrule, tmp_path) == "PASS"


def test_bad_folders_do_not_stop_the_rest(ferrule, tmp_path):
    identity_model(tmp_path / "bare", [4])
    identity_model(tmp_path / "unchecked", [4])
    add_data_set(tmp_path / "unchecked", 0, [X], [])
    identity_folder(tmp_path / "mistyped", X.astype("f8"), X)
    (identity_folder(tmp_path / "broken", X, X) / "model.onnx").write_bytes(b"")
    identity_folder(tmp_path / "très bien", X, X)
    names = ["absent", "bare", "unchecked", "mistyped", "broken", "très bien"]
    result = ferrule("test", *names, "--ref", check=False, cwd=tmp_path)
    lines = result.stdout.splitlines()
    assert lines[:4] == [
        "FAIL absent: there is no such folder",
        "FAIL bare: it has no test_data_set_N folder",
        "FAIL unchecked: test_data_set_0: it has 0 output files, but the model has 1",
        'FAIL mistyped: test_data_set_0: input "x" is f32[n] but was given f64[4]',
    ]
    assert lines[4].startswith("FAIL broken: ") and "empty" in lines[4]
    assert lines[5:] == ["PASS très bien", "1 passed, 5 failed"] and result.returncode == 1
