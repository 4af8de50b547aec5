"""The benchmark commands, end to end on tiny rows. No time is judged."""

import json
import subprocess
import sys

import pytest

from tests.python.conftest import BINARY, ROOT


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")

    def run(name, *args, status=0):
        wanted = ["out"] if name == "conv" else ["prepared", "work", "out"]
        places = [f"--{place}={folder / place}" for place in wanted]
        command = [sys.executable, "-m", f"bench.{name}", f"--ferrule={BINARY}", "--rounds=1", *places, *args]
        assert subprocess.run(command, cwd=ROOT, check=False).returncode == status
        return json.loads((folder / f"out/{name}.json").read_text())

    return run


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_beside_torch_compile(bench, device):
    [row] = bench("gpu", "tiny-bert", "--device", device)
    assert row["accurate"]
    assert row["peer"]["error"] <= row["bound"]
    assert row["speed"] == row["peer_ms"] / row["ferrule_ms"]


def test_scaling():
    words = ["-m", "bench.scaling", f"--ferrule={BINARY}", "--nodes", "50", "100", "--sides", "8"]
    table = subprocess.run(
        [sys.executable, *words], cwd=ROOT, check=True, capture_output=True, text=True
    ).stdout
    assert "| fan_out | 100 |" in table and "| - |" not in table


def test_variants_without_a_peer(bench):
    rows = bench(
        "gpu", "tiny-resnet_fp16", "--device=cpu", "--no-peer", "--warm", "--variant=FERRULE_DISABLE_CACHE=1"
    )
    assert [row["accurate"] for row in rows] == [True, True]


def test_a_failed_run_is_reported_and_the_others_are_kept(bench):
    good, bad = bench(
        "gpu", "tiny-bert", "--device=cpu", "--no-peer", "--variant=FERRULE_REWRITE_BUDGET=many", status=1
    )
    assert good["accurate"]
    assert "FERRULE_REWRITE_BUDGET" in bad["failures"]["Ferrule"]


def test_beside_onnx_runtime(bench):
    [row] = bench("cpu", "tiny-bert")
    assert row["accurate"]
    assert row["weight_bytes"] < row["peak_bytes"] < row["limit_bytes"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_convolution_find_beside_pytorch(bench, device):
    rows = bench("conv", "tiny", "--device", device, "--rounds=2")
    assert [row["row"] for row in rows] == ["tiny forward", "tiny data", "tiny weights"]
    for row in rows:
        assert row["accurate"] and row["timed"] > 0 and row["solver"].startswith("Conv")
        assert len(row["ferrule_rounds_ms"]) == len(row["peer_rounds_ms"]) == 2


def test_tuned_beside_untuned(bench):
    [row] = bench("tuning", "tiny-bert", "--device=cpu", "--budget=2")
    assert row["accurate"]
    assert row["timed"] > 0 == row["setup_ms"]["search"]


def test_open_length_beside_static(bench):
    [row] = bench("shapes", "tiny-bert-open", "--device=cpu")
    assert row["accurate"]
    assert len(row["binds_ms"]) == 50
    assert row["cost"] == row["open_ms"] / row["static_ms"]
