"""The benchmarks with PyTorch and TensorFlow, from the export on, on toy rows. No time is judged."""

import json
import subprocess
import sys

import pytest

from ferrule_bench.metric import FP32_BOUND
from ferrule_bench.zoo import ROWS
from tests.long.conftest import FOLDER
from tests.python.bench_support import measure
from tests.python.conftest import BINARY, ROOT

PREPARED = FOLDER / "zoo"
TARGETS = ["--cpu", pytest.param("--gpu", marks=pytest.mark.gpu)]


def developers(name, folder, *words):
    places = (
        [] if name in ("conv", "bandwidth", "products") else [f"--prepared={PREPARED}", f"--work={folder}"]
    )
    command = [sys.executable, "-m", f"bench.{name}", f"--ferrule={BINARY}", "--rounds=1", f"--out={folder}"]
    subprocess.run([*command, *places, *words], cwd=ROOT, check=True)
    return json.loads((folder / f"{name}.json").read_text())


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["toy-resnet_fp16", "toy-bert-tf", "toy-llama-decode"])
def test_beside_torch_compile(tmp_path, name, target):
    _, (row,) = measure("run", tmp_path, name, "--peer=pytorch", prepared=PREPARED, target=target)
    assert row.status == "ok" and row.peer.name == "torch.compile"
    assert row.peer.error < 1e-3  # What is timed computes the same thing.


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "name", ["toy-resnet_fp16:int8", "toy-bert:int8", "toy-bert:fp8", "toy-llama-decode:int4"]
)
def test_few_bits_beside_their_simulation(tmp_path, name, target):
    _, (row,) = measure("accuracy", tmp_path, name, "--peer=pytorch", prepared=PREPARED, target=target)
    assert row.status == "ok" and row.worst_check.error > row.worst_check.bound / 10


def test_a_frozen_graph_beside_tensorflow(tmp_path):
    _, (row,) = measure("run", tmp_path, "toy-bert-tf", prepared=PREPARED)
    assert {peer.name for peer in [row.peer, *row.other_peers]} == {"TensorFlow", "OpenVINO"}
    assert {check.name: check.bound for check in row.checks} == dict.fromkeys(
        ["timed inputs", "padded inputs"], FP32_BOUND
    )


CORES_OF_TENSORFLOWS_THREADS = """
import os, sys, types
from pathlib import Path
from ferrule_bench.peers.tensorflow import Engine, tf

with tf.Graph().as_default() as graph:
    tf.negative(tf.constant(1.0))
model = Path(sys.argv[1])
model.write_bytes(graph.as_graph_def().SerializeToString())
before = set(os.listdir("/proc/self/task"))
engine = Engine(types.SimpleNamespace(threads=1, case=types.SimpleNamespace(model=model, inputs=[])))
started = set(os.listdir("/proc/self/task")) - before
print(len({core for thread in started for core in os.sched_getaffinity(int(thread))}))
"""


def test_tensorflow_gets_no_more_cores_than_threads(tmp_path):
    command = [sys.executable, "-c", CORES_OF_TENSORFLOWS_THREADS, tmp_path / "model.pb"]
    assert subprocess.check_output(command, cwd=ROOT / "python", text=True).split() == ["1"]


def test_a_translated_classifier_agrees_with_its_twin(tmp_path):
    _, (row,) = measure(
        "accuracy", tmp_path, "slim-mobilenet", "--batch=2", "--peer=pytorch", prepared=PREPARED
    )
    assert row.worst_check.error < 1e-5


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("unet", 865_910_724),
        ("yolov5s", 7_235_389),
        ("tinyllama", 1_100_048_384),
        ("vicuna-fastchat", 6_738_415_616),
    ],
)
def test_networks_written_here_have_the_published_number_of_parameters(name, published):
    from ferrule_bench.networks.loading import build_empty

    assert sum(tensor.numel() for tensor in build_empty(ROWS[name].network).parameters()) == published


def test_startup():
    words = ["-m", "bench.startup", "examples/digits/digits.onnx", f"--ferrule={BINARY}", "--rounds=1"]
    done = subprocess.run([sys.executable, *words], cwd=ROOT, capture_output=True, text=True, check=True)
    assert all(f"| {name} | " in done.stdout for name in ("Saved program", "ONNX file", "ONNX Runtime"))


def test_scaling():
    words = ["-m", "bench.scaling", f"--ferrule={BINARY}", "--nodes", "50", "100", "--sides", "8"]
    table = subprocess.run(
        [sys.executable, *words], cwd=ROOT, check=True, capture_output=True, text=True
    ).stdout
    assert "| fan_out | 100 |" in table and "| - |" not in table


@pytest.mark.parametrize("target", TARGETS)
def test_convolution_find_beside_pytorch(tmp_path, target):
    rows = developers("conv", tmp_path, "tiny", target, "--rounds=2")
    assert [row["row"] for row in rows] == ["tiny forward", "tiny data", "tiny weights"]
    for row in rows:
        assert row["accurate"] and row["timed"] > 0 and row["solver"].startswith("Conv")
        assert len(row["ferrule_rounds_ms"]) == len(row["peer_rounds_ms"]) == 2


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["bandwidth", "products"])
def test_a_layer_beside_its_peer(tmp_path, name, target):
    [row] = developers(name, tmp_path, "tiny", target)
    assert row["accurate"] and row["speed"] > 0


def test_tuned_beside_untuned(tmp_path):
    [row] = developers("tuning", tmp_path, "toy-bert", "--cpu", "--budget=2")
    assert row["accurate"]
    assert row["timed"] > 0 == row["search_ms"]
    assert len((tmp_path / "tuning.tsv").read_text().splitlines()) > 2


def test_open_length_beside_static(tmp_path):
    [row] = developers("shapes", tmp_path, "toy-bert", "--cpu")
    assert row["accurate"]
    assert len(row["binds_ms"]) == 50
    assert row["cost"] == row["open_ms"] / row["static_ms"]
