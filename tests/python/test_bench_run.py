"""`ferrule-bench run`, on small models and without PyTorch. No time is judged."""

import importlib.util
import sys
import threading
import time
from pathlib import Path

import onnx
import onnxruntime
import pytest

from ferrule_bench.errors import RowError
from ferrule_bench.machine import Machine
from ferrule_bench.metric import rms_error
from ferrule_bench.results import Results
from ferrule_bench.zoo import POLICY
from tests.python.bench_support import altered_build, bench, measure, row, save_model
from tests.python.conftest import BINARY, ROOT
from tests.python.onnx_models import peer_outputs


def test_a_row_and_a_file_are_timed_beside_onnx_runtime(tmp_path):
    model = save_model(tmp_path / "my | model.onnx")
    text, rows = measure("run", tmp_path, "agentmodel", model, "--batch=2", "--commit=abc", "--jobs=2")
    assert [each.name for each in rows] == ["agentmodel", str(model)] and r"my \| model" in text
    for each in rows:
        assert each.status == "ok" and all(check.passed for check in each.checks) and each.checks
        assert each.timing.rate == pytest.approx(2000 / each.timing.median_ms, rel=1e-4)
        assert each.timing.runs == each.peer.timing.runs and each.timing.percentiles_ms.keys() == {
            "90",
            "95",
            "99",
        }
        peers = {peer.name: peer for peer in [each.peer, *each.other_peers]}
        assert peers.keys() == {"ONNX Runtime", *["OpenVINO"] * bool(importlib.util.find_spec("openvino"))}
        assert all(peer.error < 1e-6 for peer in peers.values())
        assert (
            each.versions["commit"] == "abc"
            and each.versions["ferrule"]
            and peers["ONNX Runtime"].versions["onnxruntime"]
        )
        assert min(each.compile_s, each.kernels, each.floor_ms, each.operations, each.bytes_moved) > 0
        assert each.peak_host_bytes > each.weight_bytes > 0
    assert f"==== {model}\n" in (tmp_path / "results.listings.txt").read_text()
    ranked = bench("rank", tmp_path / "results.json").stdout
    assert ranked.count("times its floor") == 2 and len(rows[0].costliest_steps) == 3


def test_a_frozen_graph_is_timed(tmp_path):
    text, (timed,) = measure("run", tmp_path, ROOT / "tests/tf/cases/keras_bert.pb", "--no-peer", "--batch=2")
    assert timed.timing.runs >= 3 and "unchecked" in text


def test_a_failing_row_fails_the_run_and_stops_no_other(tmp_path):
    (tmp_path / "bad.onnx").write_text("not a model")
    words = [tmp_path / "bad.onnx", "agentmodel", "--no-peer"]
    _, rows = measure("run", tmp_path, *words, status=1)
    assert [each.status for each in rows] == ["failed", "ok"]
    assert "bad.onnx" in rows[0].reason


def test_an_int8_row_shares_a_quantised_file_with_its_peer(tmp_path):
    build = altered_build(tmp_path / "ferrule", f'echo "$@" >> {tmp_path}/calls')
    _, (timed,) = measure("run", tmp_path, "agentmodel:int8", "--peer=onnxruntime", ferrule=build)
    assert (timed.status, timed.precision, timed.peer.name) == ("ok", "int8", "ONNX Runtime")
    inputs = {spec.name: spec.generate(1, "timed") for spec in POLICY.inputs}
    quantised, original = (tmp_path / f"work/policy/{name}.onnx" for name in ("int8", "model"))
    exact = peer_outputs(onnx.load(original), inputs)
    peer_errors = list(map(rms_error, onnxruntime.InferenceSession(quantised).run(None, inputs), exact))
    assert timed.peer.error == pytest.approx(peer_errors[0], rel=1e-4)
    check = timed.worst_check  # Every output is at about half its bound, so any may be the worst.
    assert 1e-3 < check.bound == pytest.approx(2 * peer_errors[check.output], rel=1e-4)
    # The peer's integer kernels differ by a code between processors, so its plain run is the judge.
    plain_errors = list(map(rms_error, peer_outputs(onnx.load(quantised), inputs), exact))
    assert check.error == pytest.approx(plain_errors[check.output], rel=0.05)
    assert "/int8.onnx " in (calls := (tmp_path / "calls").read_text()) and "--int8" not in calls


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_otherwise_ferrule_calibrates_an_8_bit_row(tmp_path, precision):
    _, (timed,) = measure("run", tmp_path, f"agentmodel:{precision}", "--no-peer")
    assert (timed.status, timed.precision) == ("ok", precision)
    assert "Calibrated " in (tmp_path / "results.listings.txt").read_text()
    assert timed.worst_check.error > 1e-3


def test_a_variant_is_a_row_of_its_own(tmp_path):
    variants = ["--variant=FERRULE_DISABLE_CACHE=1", "--variant=FERRULE_REWRITE_BUDGET=many"]
    _, (plain, good, bad) = measure("run", tmp_path, "agentmodel", "--no-peer", *variants, status=1)
    assert (plain.status, good.status, good.name) == ("ok", "ok", "agentmodel FERRULE_DISABLE_CACHE=1")
    assert "FERRULE_REWRITE_BUDGET" in bad.reason


@pytest.mark.parametrize(
    ("fault", "flag", "reason"),
    [
        ("kill -SEGV $$", "--timeout=60", "died of SIGSEGV"),
        ("sleep 600", "--timeout=2", "took more than 2 s"),
    ],
)
def test_a_crash_or_a_hang_is_the_rows_failure(tmp_path, fault, flag, reason):
    build = altered_build(tmp_path / "ferrule", f"[[ $1 != perf ]] || {fault}")
    _, (failed,) = measure("run", tmp_path, "agentmodel", "--no-peer", flag, ferrule=build, status=1)
    assert reason in failed.reason


def test_an_update_keeps_other_rows_and_those_that_the_deadline_cut_off(tmp_path):
    model = save_model(tmp_path / "model.onnx")
    measure("run", tmp_path, "agentmodel", model, "--no-peer", "--commit=first")
    _, before = measure("run", tmp_path, "agentmodel", "--no-peer", "--commit=second", "--update")
    assert [each.versions["commit"] for each in before] == ["second", "first"]
    build = altered_build(tmp_path / "ferrule", "[[ $1 != perf ]] || sleep 600")
    words = ["agentmodel", model, "--no-peer", "--update", "--deadline=3"]
    text, after = measure("run", tmp_path, *words, ferrule=build, status=1)
    assert after == before and text.count("the run ended") == 2


@pytest.mark.parametrize(("samples", "rounds"), [("[1, 1, 1]", 1), ("[1, 2, 3]", 3)])
def test_only_a_noisy_row_is_rerun(tmp_path, samples, rounds):
    rewrite = "import json, sys; r = json.load(open(p := sys.argv[sys.argv.index('--report') + 1]));"
    rewrite += f"json.dump(r | dict(samples_ms={samples}), open(p, 'w'))"
    script = f'[[ $1 != perf ]] || {{ "{BINARY}" "$@" && exec "{sys.executable}" -c "{rewrite}" "$@"; }}'
    build = altered_build(tmp_path / "ferrule", script)
    _, (timed,) = measure("run", tmp_path, "agentmodel", "--no-peer", ferrule=build)
    assert len(timed.timing.rounds_ms) == rounds


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["agentmodl"], "did you mean agentmodel?"),
        (["agentmodel", "--fp16"], "for your own model files"),
        (["tinyllama", "--batch=2"], "runs only at batch 1"),
        (["agentmodel", "--rounds=0"], "not a whole number of 1 or more"),
        (["agentmodel", "--variant=x"], "NAME=VALUE"),
        (["agentmodel", "--input=x=absent.npy"], "cannot be read as a .npy file"),
        (["agentmodel", "--against=/absent"], "is not the ferrule command"),
        (["agentmodel", "--update"], "different devices"),
    ],
)
def test_a_wrong_call_changes_nothing(tmp_path, words, message):
    earlier = Results("gpu", "another", [row()])
    earlier.save(tmp_path / "out.json")
    result = bench("run", *words, "--cpu", "--ferrule", BINARY, "--out", tmp_path / "out.json", status=2)
    assert message in result.stderr
    assert Results.load(tmp_path / "out.json") == earlier


def test_a_file_of_another_kind_is_not_overwritten(tmp_path):
    model = save_model(tmp_path / "model.onnx")
    before = model.read_bytes()
    bench("run", model, "--ferrule", BINARY, "--out", model, status=2)
    assert model.read_bytes() == before


def becomes(process, states):
    for _ in range(1000):
        if Path(f"/proc/{process.pid}/stat").read_text().split()[2] in states:
            return True
        time.sleep(0.01)
    return False


def test_other_children_stand_still_during_a_timing():
    machine = Machine()
    with machine.child(["sleep", "600"], {}) as other, machine.child(["sleep", "600"], {}) as timed:
        with machine.alone(timed):
            assert becomes(other, "T") and becomes(timed, "S")
        assert becomes(other, "RS")
    assert other.returncode == timed.returncode == -9


def test_cancelling_ends_a_child():
    machine = Machine()
    threading.Timer(0.1, machine.cancel).start()
    with pytest.raises(RowError, match="had not finished"):
        machine.run("sleep", ["sleep", "600"], {}, 600)
    assert not machine.children
