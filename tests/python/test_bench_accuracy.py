"""`ferrule-bench accuracy`: its metric, its bounds, and the faults that it must see."""

import math

import numpy as np
import pytest

from ferrule_bench.accuracy import fixed_bounds, judge
from ferrule_bench.metric import FP16_BOUND, FP32_BOUND, bound_from, rms_error, sample
from tests.python.bench_support import altered_build, bench, measure, save_model


def test_error_is_rms_over_the_largest_magnitude():
    assert rms_error(np.array([1.0, -4.0]), np.array([1.0, -2.0])) == pytest.approx(math.sqrt(2) / 4)
    assert rms_error(np.zeros(3), np.zeros(3)) == rms_error(np.zeros(0), np.zeros(0)) == 0
    assert rms_error(np.zeros(3), np.zeros((3, 1))) == math.inf


def test_only_the_references_own_infinities_are_allowed():
    expected = np.array([-np.inf, 1.0, 2.0])
    assert rms_error(expected, expected) == 0
    assert rms_error(np.array([-np.inf, 1.0, 4.0]), expected) == pytest.approx(2 / math.sqrt(3) / 4)
    for wrong in ([np.inf, 1, 2], [0, 1, 2], [-np.inf, np.nan, 2]):
        assert rms_error(np.array(wrong), expected) == math.inf


def test_the_bound_is_twice_pytorchs_error_unless_that_computed_in_fp32():
    assert (bound_from(3e-4), bound_from(2e-5), bound_from(0), bound_from(1e-7)) == (6e-4, 4e-5, 1e-4, 1e-4)


def test_without_pytorch_the_bound_stays_well_inside_another_answer():
    expected, other = [np.ones(4)] * 3, [np.zeros(4), np.full(4, 0.996), np.ones(4)]
    assert fixed_bounds(False, expected, other) == pytest.approx([FP16_BOUND, 0.001, FP32_BOUND])
    assert fixed_bounds(False, expected, other, is_quantized=True)[:2] == pytest.approx([0.05, 0.002])
    assert fixed_bounds(True, expected, other) == [FP32_BOUND] * 3


def test_a_bound_that_accepts_another_answer_proves_nothing():
    def check(expected, other):
        return judge("inputs", "peer", [np.ones(4)], [np.full(4, expected)], [np.full(4, other)], [0.01])

    assert check(1, 2).passed
    assert not check(1, 1.001).passed and "proves nothing" in str(check(1, 1.001))
    assert not check(1.1, 2).passed and "is over the bound 1.00e-02" in str(check(1.1, 2))
    assert not check(np.nan, 2).passed and "NaN" in str(check(np.nan, 2))


def test_a_sample_meets_every_channel():
    channels = np.broadcast_to(np.arange(64), (2, 4096, 64))
    assert set(sample([channels], has_batch=True)[0]) == set(range(64))


@pytest.mark.parametrize("flags", [[], ["--fp16"]])
def test_a_right_build_passes(tmp_path, flags):
    model = save_model(tmp_path / "model.onnx")
    text, (row,) = measure("accuracy", tmp_path, model, "--batch=4", *flags)
    assert text.startswith(f"✅ {model}: PASSED: Ferrule meets tolerance")
    assert [check.name for check in row.checks] == ["timed inputs", "padded inputs"]
    assert {check.bound for check in row.checks} == {FP16_BOUND if flags else FP32_BOUND}
    assert bench("accuracy", "--from", tmp_path / "results.json").stdout == text


@pytest.mark.parametrize(
    ("fault", "passed"), [({"damage": 0.05}, [False, False]), ({"uses_mask": False}, [True, False])]
)
def test_a_corrupted_weight_or_an_ignored_mask_fails(tmp_path, fault, passed):
    model = save_model(tmp_path / "model.onnx")
    save_model(tmp_path / "wrong.onnx", **fault)
    build = altered_build(tmp_path / "ferrule", 'set -- "${@/%model.onnx/wrong.onnx}"')
    text, (row,) = measure("accuracy", tmp_path, model, "--batch=4", ferrule=build, status=1)
    assert text.startswith(f"🔴 {model}: FAILED: error ") and "over the bound 1.00e-04" in text
    assert [check.passed for check in row.checks] == passed
    assert row.worst_check.output == 1


def test_stored_samples_show_a_corrupted_weight_without_any_peer(tmp_path):
    _, (row,) = measure("run", tmp_path, "agentmodel", "--no-peer")
    assert row.checks[0].passed and row.checks[0].reference == "stored samples"
    np.memmap(tmp_path / "work/policy/weights.bin", np.float32, mode="r+")[:128] *= -1
    _, (row,) = measure("run", tmp_path, "agentmodel", "--no-peer", status=1)
    assert "over the bound" in row.reason
    assert "🔴 agentmodel: FAILED" in bench("accuracy", "--from", tmp_path / "results.json", status=1).stdout


def test_the_users_own_input_and_tolerance_are_used(tmp_path):
    model = save_model(tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.ones((5, 16), np.float32))
    words = [model, "--input", f"x={tmp_path}/x.npy", "--dim=rows=5", "--fp16", "--tolerance=1e-7"]
    text, _ = measure("accuracy", tmp_path, *words, status=1)
    assert "over the bound 1.00e-07" in text


def test_a_size_that_the_model_would_ignore_is_refused(tmp_path):
    model = save_model(tmp_path / "model.onnx")
    assert "no open dimension rwos" in measure("accuracy", tmp_path, model, "--dim=rwos=5", status=1)[0]
    text, _ = measure("accuracy", tmp_path, model, "--dim=rows=5", "--batch=8", status=1)
    assert "rows=5" in text and "no open dimension left" in text
