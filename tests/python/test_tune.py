"""Tuning a model: `tune`, `explain`, `--exhaustive-tune` and the variables of matrix products."""

import json
import re
import signal

import numpy as np
import pytest
from cli_support import F32, node, refusal, save_model
from onnx import TensorProto

TARGETS = ["--cpu", pytest.param("--gpu", marks=pytest.mark.gpu)]
TRACE = {"MIGRAPHX_TRACE_BENCHMARKING": "2"}
COLD, HOT = "MIGRAPHX_HIPBLASLT_WARMUP_ITERATIONS", "MIGRAPHX_HIPBLASLT_TUNING_ITERATIONS"


@pytest.fixture
def model(tmp_path):
    """A convolution that takes most of the time, and a small product."""
    rng = np.random.default_rng(0)
    nodes = [
        node("Conv", "x w b", "a", "heavy", pads=[1, 1, 1, 1]),
        node("Relu", "a", "r"),
        node("ReduceMean", "r", "m", axes=[2, 3], keepdims=0),
        node("MatMul", "m v", "y", "light"),
    ]
    shapes = {"w": (64, 64, 3, 3), "b": (64,), "v": (64, 16)}
    weights = {name: rng.normal(size=shape).astype(np.float32) / 16 for name, shape in shapes.items()}
    return save_model(tmp_path / "model.onnx", nodes, {"x": (F32, [4, 64, 28, 28])}, {"y": F32}, **weights)


def candidates_in(log):
    return re.findall(r"^  \w+.*: \S+ ms$", log, re.MULTILINE)


def winners(result):
    return re.findall(r"Winning (\w+) solution: .* in \S+ ms, beats \S+ms", result.stderr)


@pytest.mark.parametrize("target", TARGETS)
def test_only_a_request_times_anything_and_only_once(ferrule, model, target):
    assert winners(ferrule("compile", model, target, env=TRACE)) == []
    skipping = TRACE | {"MIGRAPHX_SKIP_BENCHMARKING": "1"}
    assert winners(ferrule("compile", model, target, "--exhaustive-tune", env=skipping)) == []
    assert winners(ferrule("compile", model, target, "--exhaustive-tune", env=TRACE)) == [
        "convolution",
        "GEMM",
    ]
    for flags in ([], ["--exhaustive-tune"]):
        log = ferrule("compile", model, target, *flags, env=TRACE).stderr
        assert not candidates_in(log)
        assert "search 0.0ms" in log
    ferrule("verify", model, target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("counts", "cold", "hot"), [({}, 1, 40), ({COLD: "0", HOT: "3"}, 0, 3)])
def test_gemm_tuning_shows_its_counts(ferrule, model, target, counts, cold, hot):
    result = ferrule("compile", model, target, env=TRACE | counts | {"MIGRAPHX_ENABLE_HIP_GEMM_TUNING": "1"})
    assert f"Number of iterations for warmup/cold calls: {cold}\n" in result.stderr
    assert f"Number of iterations for tuning/hot calls:  {hot}\n" in result.stderr
    assert len(candidates_in(result.stderr)) > 1
    assert winners(result) == ["GEMM"]


@pytest.mark.parametrize(("name", "value"), [(HOT, "0"), (HOT, "many"), (HOT, "2.5"), (COLD, "-1")])
def test_a_malformed_count_is_named(ferrule, model, name, value):
    assert name in refusal(ferrule, "compile", model, "--cpu", env={name: value})


def test_the_problem_cache_alone_remembers(ferrule, model, tmp_path):
    cache = tmp_path / "cache.json"
    env = TRACE | {"MIGRAPHX_PROBLEM_CACHE": str(cache), "MIOPEN_DEBUG_DISABLE_FIND_DB": "1"}
    assert winners(ferrule("compile", model, "--cpu", "--exhaustive-tune", env=env))
    assert json.loads(cache.read_text())["records"]
    assert not winners(ferrule("compile", model, "--cpu", "--exhaustive-tune", env=env))
    assert "(problem cache)" in ferrule("explain", model, "--cpu", env=env).stdout


@pytest.mark.parametrize("target", TARGETS)
def test_tune_then_explain(ferrule, model, target):
    before = ferrule("explain", model, target).stdout
    assert len(re.findall(r"chosen .*\(estimated\)", before)) == 2
    assert "refused  ConvGemm1x1: needs one tap, no stride and no padding" in before
    progress = ferrule("tune", model, target, "--budget", "10m").stdout
    assert re.search(r"\[1/2\] .* = conv_add_relu.*\[2/2\] .* = matmul", progress, re.DOTALL)
    assert "2 are tuned" in progress
    after = ferrule("explain", model, target, env={"MIOPEN_DEBUG_CONV_GEMM": "0"}).stdout
    assert len(re.findall(r"chosen .*\(user database\)", after)) == 2
    assert "excluded ConvGemmIm2col: MIOPEN_DEBUG_CONV_GEMM=0" in after


def test_shards_share_out_the_problems(ferrule, model):
    def tuned(shard):
        progress = ferrule("tune", model, "--cpu", "--threads", 1, "--shard", shard).stdout
        return re.findall(r"^\[.* = (conv|matmul)", progress, re.MULTILINE)

    assert [tuned(f"{k}/3") for k in (1, 2, 3)] == [["conv"], ["matmul"], []]


@pytest.mark.parametrize("shard", ["2", "0/2", "3/2", "1/0", "1/2/3"])
def test_a_malformed_shard_is_named(ferrule, model, shard):
    assert "--shard" in refusal(ferrule, "tune", model, "--cpu", "--shard", shard)


def test_the_problem_cache_is_created_and_gets_what_was_known(ferrule, model, tmp_path):
    cache = tmp_path / "cache.json"
    ferrule("compile", model, "--cpu", env={"MIGRAPHX_PROBLEM_CACHE": str(cache)})
    assert json.loads(cache.read_text())["records"] == []
    ferrule("compile", model, "--cpu", env={"MIOPEN_FIND_MODE": "HYBRID"})
    ferrule("compile", model, "--cpu", env={"MIGRAPHX_PROBLEM_CACHE": str(cache)})
    assert (
        len(json.loads(cache.read_text())["records"]) == len(ferrule("db", "export").stdout.splitlines()) - 2
    )


@pytest.mark.parametrize(("depth", "columns", "factor"), [(64, 64, 32767), (64, 64, 1e-6), (1849, 1, 1)])
def test_results_that_overflow_vanish_or_cancel_are_not_called_wrong(
    ferrule, tmp_path, depth, columns, factor
):
    dtype, onnx_type = (np.float32, F32) if factor == 1 else (np.float16, TensorProto.FLOAT16)
    nodes = [node("MatMul", "x w", "p"), node("Mul", "p factor", "y")]
    inputs = {"x": (onnx_type, [1, depth]), "w": (onnx_type, [depth, columns])}
    model = save_model(tmp_path / "m.onnx", nodes, inputs, {"y": onnx_type}, factor=dtype(factor))
    result = ferrule("compile", model, "--cpu", "--exhaustive-tune", env=TRACE)
    assert winners(result) == ["GEMM"]
    assert "wrong" not in result.stderr.replace(str(model), "")


def test_a_spent_budget_leaves_problems_unreached(ferrule, model):
    assert "2 were not reached" in ferrule("tune", model, "--cpu", "--budget", "0.001ms").stdout


@pytest.mark.parametrize("budget", ["soon", "-5s", "0"])
def test_a_malformed_budget_is_refused(ferrule, model, budget):
    assert "--budget" in refusal(ferrule, "tune", model, "--cpu", f"--budget={budget}")


def test_an_interrupted_tuning_keeps_what_it_found(ferrule, start_ferrule, model):
    # So many calls keep the second problem busy until the signal comes.
    with start_ferrule("tune", model, "--cpu", "--threads", 1, env={HOT: "1000000"}) as tuner:
        next(line for line in tuner.stdout if line.startswith("[2/2]"))
        tuner.send_signal(signal.SIGINT)
        assert "Interrupted after" in tuner.stdout.read()
    assert tuner.returncode == -signal.SIGINT
    explained = ferrule("explain", model, "--cpu", "--threads", "1").stdout
    assert re.search(r"chosen +Conv.*\(user database\)", explained)


def test_eight_tunings_at_once_lose_nothing(ferrule, start_ferrule):
    tuners = [start_ferrule("conv", "--cpu", "--threads", 1, "-H", 8, "-W", 8, "-n", n) for n in range(1, 9)]
    assert [tuner.communicate()[0].count("Verifies OK") for tuner in tuners] == [3] * 8
    records = ferrule("db", "export").stdout.splitlines()[2:]
    assert len({record.split("\t")[1] for record in records}) == 8 * 3
