"""Compiling, saving and describing programs."""

import pickle

import numpy as np
import onnx
import pytest

import ferrule
from tests.python.conftest import ROOT, run_ferrule
from tests.python.onnx_models import model, random, save

WEIGHTS = random(4, 3)
DENSE = model("g (float[batch, 4] x) => (float[batch, 3] y) { y = MatMul(x, w) }", w=WEIGHTS)
X = random(5, 4)


def assert_is_dense(program):
    np.testing.assert_allclose(program.run({"x": X})[0], X @ WEIGHTS, rtol=1e-5, atol=1e-6)


def test_a_model_is_a_path_bytes_or_a_message(tmp_path):
    path = save(DENSE, tmp_path / "modèle 1.onnx")
    for source in (path, str(path), path.read_bytes(), bytearray(path.read_bytes()), DENSE):
        assert_is_dense(ferrule.compile(source, fast_math=False))


def test_ports():
    text = "g (float[n, 4] x, int64 k) => (float[?] y, int64 j) { y = Reshape(x, flat) j = Neg(k) }"
    program = ferrule.compile(model(text, flat=[-1]), target="cpu")
    assert program.inputs == (ferrule.Port("x", np.float32, ("n", 4)), ferrule.Port("k", np.int64, ()))
    assert program.outputs[0] == ferrule.Port("y", np.float32, ("4*n",))
    assert program.target == "cpu"
    assert "x: float32[n, 4]" in repr(program)


@pytest.mark.parametrize("shapes", [{"x": (5, 4)}, {"x": [np.int64(5), 4]}, {"batch": 5}])
def test_shapes_fix_a_dimension(shapes):
    program = ferrule.compile(DENSE, target="cpu", shapes=shapes)
    assert program.outputs[0].shape == (5, 3)
    assert_is_dense(program)


@pytest.mark.parametrize("shapes", [{"x": (range(2, 6), 4)}, {"batch": range(2, 6)}])
def test_a_range_excludes_its_end(shapes):
    program = ferrule.compile(DENSE, target="cpu", shapes=shapes)
    assert_is_dense(program)
    for rows in (1, 6):
        with pytest.raises(ferrule.InputError):
            program.run({"x": random(rows, 4)})


def test_precision_narrows_the_work_but_not_the_outputs():
    (y,) = ferrule.compile(DENSE, target="cpu", precision="bf16").run({"x": X})
    assert y.dtype == np.float32
    assert 1e-4 < np.abs(y - X @ WEIGHTS).max() < 0.1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "cuda"}, "'gpu'"),
        ({"precision": np.float16}, "'fp16'"),
        ({"threads": -1}, "threads"),
        ({"threads": 2**40}, "threads"),
        ({"shapes": (5, 4)}, "dict"),
        ({"shapes": {"z": (5, 4)}}, '"z"'),
        ({"shapes": {"bacth": 5}}, "bacth"),
        ({"shapes": {"x": (-1, 4)}}, "whole number"),
        ({"shapes": {"x": (2.5, 4)}}, "whole number"),
        ({"shapes": {"batch": range(1, 9, 2)}}, "gaps"),
    ],
)
def test_wrong_options(options, cause):
    with pytest.raises(ferrule.InputError, match=cause):
        ferrule.compile(DENSE, **options)


@pytest.mark.parametrize(
    ("source", "cause"),
    [("missing.onnx", "missing.onnx"), ("a\0b", "null"), (3, "int"), (b"\x07not a model", ".")],
)
def test_wrong_models(source, cause):
    with pytest.raises(ferrule.InputError, match=cause):
        ferrule.compile(source)


@pytest.mark.no_gpu
def test_without_a_gpu():
    assert ferrule.compile(DENSE).target == "cpu"
    with pytest.raises(ferrule.InputError, match=r"driver|CPU-only|GPU"):
        ferrule.compile(DENSE, target="gpu")


def test_a_saved_program_needs_neither_the_model_nor_its_weights(tmp_path):
    copy = model("g (float[batch, 4] x) => (float[batch, 3] y) { y = MatMul(x, w) }", w=WEIGHTS)
    onnx.save(copy, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    ferrule.compile(tmp_path / "m.onnx", target="cpu").save(tmp_path / "m.ferrule")
    (tmp_path / "m.onnx").unlink()
    (tmp_path / "m.data").unlink()
    assert_is_dense(ferrule.load(tmp_path / "m.ferrule"))
    assert ferrule.load(tmp_path / "m.ferrule", target="ref").target == "ref"
    run_ferrule("run", tmp_path / "m.ferrule")


def test_load_refuses_a_model():
    with pytest.raises(ferrule.InputError, match="saved"):
        ferrule.load(ROOT / "examples/digits/digits.onnx")


def test_programs_and_errors_can_be_pickled():
    assert_is_dense(pickle.loads(pickle.dumps(ferrule.compile(DENSE, target="cpu"))))
    assert type(pickle.loads(pickle.dumps(ferrule.RunError("cause")))) is ferrule.RunError


def test_perf_reports_the_steps():
    report = ferrule.compile(DENSE, target="cpu").perf({"x": X}, iterations=3)
    assert 0 < report["min_ms"] <= report["median_ms"]
    assert [len(step["samples_ms"]) for step in report["steps"]] == [3]


def test_the_version_is_the_commands():
    assert ferrule.__version__ in run_ferrule("--version").stdout


@pytest.mark.parametrize("rows", [64, 2100])  # The copy is in memory, or in a file.
@pytest.mark.parametrize("is_external", [False, True])
def test_a_model_may_be_exported_again_to_its_path(tmp_path, rows, is_external):
    def export(table):
        (tmp_path / "weights").write_bytes(b"")
        proto = model("g (int64[n] i) => (float[n, 1024] y) { y = Gather(t, i) }", t=table)
        onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=is_external, location="weights")

    table, at = random(rows, 1024), {"i": [0, rows - 1]}
    export(table)
    program = ferrule.compile(tmp_path / "m.onnx", target="cpu")
    export(-table[:2])
    program.save(tmp_path / "m.ferrule")
    for either in (program, ferrule.load(tmp_path / "m.ferrule")):
        np.testing.assert_array_equal(either.run(at)[0], table[at["i"]])


def test_a_saved_program_can_be_tuned(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("FERRULE_TRACE_BENCHMARKING", "1")
    ferrule.compile(DENSE, target="cpu", shapes={"batch": 5}).save(tmp_path / "plain")
    ferrule.compile(tmp_path / "plain", exhaustive_tune=True).save(tmp_path / "tuned")
    assert "Winning" in capfd.readouterr().err
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "no database"))
    assert_is_dense(ferrule.load(tmp_path / "tuned"))
    assert "Winning" not in capfd.readouterr().err
