"""Ray: a cluster of two nodes on this machine's loopback, and the start of a Ray of one's own."""

import dataclasses
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import httpx
import numpy as np
import onnx
import pyarrow
import pyarrow.parquet
import pytest
import ray
import ray.cluster_utils
import tritonclient.http as triton
from ray import serve

import ferrule
import ferrule.ray
from ferrule.ray import _command, _start, _store
from tests.long.inputs import STRICT_BOUND, sentences
from tests.python.onnx_models import model, random, save
from tests.python.serving import environment, infer

OUTPUT = "last_hidden_state"
NEGATE = model("g (float[n] x) => (float[n] y) { y = Neg(x) }")
# Each node has one, so that two workers are on two nodes.
SEAT = {"seat": 1}
NODE = {"num_cpus": 3, "resources": SEAT, "object_store_memory": 1 << 30}


@pytest.fixture
def cluster():
    with mock.patch.dict(os.environ, environment(), clear=True), _start.on_loopback():
        cluster = ray.cluster_utils.Cluster(enable_token_auth=False)
        try:
            cluster.add_node(include_dashboard=False, **NODE)
            cluster.add_node(**NODE)
            ferrule.ray.init(cluster.address)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture
def minilm(model_file, tmp_path):
    """A link, which a test can take away to show that nothing reads the model again."""
    (tmp_path / "minilm.onnx").symlink_to(model_file("minilm"))
    return tmp_path / "minilm.onnx"


def compilations(cluster):
    """The kinds of device that were compiled for. No worker may have found its saved program stale."""
    logs = "".join(
        path.read_text() for path in Path(cluster.head_node.get_logs_dir_path()).glob("worker*.err")
    )
    assert "being rebuilt" not in logs
    return sorted(line.partition(" for ")[2] for line in logs.splitlines() if "Compiled " in line)


def kill(cluster, victim, pid):
    """Without warning: the worker with that process id, or the node that is not the head."""
    if victim == "worker":
        os.kill(pid, 9)
    else:
        cluster.remove_node(*cluster.worker_nodes, allow_graceful=False)
        cluster.add_node(**NODE)


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def start_serve():
    port = free_port()
    # The nodes share a host, so only one can have the port.
    serve.start(proxy_location="HeadOnly", http_options={"port": port})
    return port


def score(data, file, **options):
    pool = ray.data.ActorPoolStrategy(size=1)
    return data.map_batches(ferrule.ray.predictor(file), batch_size=4, compute=pool, **options).take_all()


@pytest.mark.parametrize("victim", ["worker", "node"])
def test_scoring_returns_each_row_once_though_a_worker_dies(cluster, minilm, victim):
    count = 1200
    inputs = sentences(count, 16)
    (expected,) = ferrule.compile(minilm, target="cpu").run(inputs)
    rows = [{"id": row} | {name: array[row] for name, array in inputs.items()} for row in range(count)]

    class Signed(ferrule.ray.predictor(minilm)):
        def __call__(self, batch):
            signature = {"pid": os.getpid(), "node": ray.get_runtime_context().get_node_id()}
            return super().__call__(batch) | {
                key: [value] * len(batch["id"]) for key, value in signature.items()
            }

    data = ray.data.from_items(rows, override_num_blocks=75)
    scored = data.map_batches(
        Signed, batch_size=16, compute=ray.data.ActorPoolStrategy(size=2), resources=SEAT
    )
    ids, pids, killed_at = [], set(), None
    for batch in scored.iter_batches(batch_size=16, prefetch_batches=0):
        np.testing.assert_allclose(
            batch[OUTPUT], expected[batch["id"]], 0, STRICT_BOUND * np.abs(expected).max()
        )
        ids += batch["id"].tolist()
        pids.add(batch["pid"][0])
        if killed_at is None and len(pids) == 2 and batch["node"][0] != cluster.head_node.node_id:
            minilm.unlink()
            kill(cluster, victim, batch["pid"][0])
            killed_at = len(ids)
    print(f"killed after {killed_at} of {count} rows; {len(pids)} workers scored")
    assert killed_at < count / 2
    assert sorted(ids) == list(range(count))
    assert len(compilations(cluster)) == 1


def test_data_as_users_have_it(cluster, tmp_path):
    weights = random(3, 2)
    product = model("g (float[1, length, 3] x) => (float[1, length, 2] y) { y = MatMul(x, w) }", w=weights)
    onnx.save(product, tmp_path / "one-row.onnx", save_as_external_data=True, size_threshold=0)
    rows = [random(length, 3, dtype=float) for length in (2, 2, 2, 2, 5, 1, 2)]
    pyarrow.parquet.write_table(
        pyarrow.table({"id": range(7), "x": [x.tolist() for x in rows]}), tmp_path / "x.parquet"
    )
    data = ray.data.read_parquet(tmp_path / "x.parquet")
    scored = sorted(score(data, tmp_path / "one-row.onnx"), key=lambda row: row["id"])
    for row, x in zip(scored, rows, strict=True):
        np.testing.assert_allclose(row["y"], x @ weights, atol=1e-5)

    with pytest.raises(Exception, match=r"lacks the columns \['x'\]; it has \['id'\]"):
        score(data.drop_columns(["x"]), tmp_path / "one-row.onnx")
    with pytest.raises(ferrule.InputError, match=r"x\.parquet"):
        ferrule.ray.predictor(tmp_path / "x.parquet")


@pytest.mark.emulator
def test_each_kind_of_device_gets_its_own_program(cluster, tmp_path):
    with mock.patch.dict(os.environ, FERRULE_GPU_EMULATE="1"):
        cluster.add_node(num_cpus=2, num_gpus=2)
    file = save(model("g (int64[n] id) => (int64[n] y) { y = Mul(id, id) }"), tmp_path / "square.onnx")
    predictor, data = ferrule.ray.predictor(file), ray.data.range(16, override_num_blocks=4)
    for options in ({"num_gpus": 1}, {"num_cpus": 1}, {"num_cpus": 2}):
        scored = data.map_batches(
            predictor, batch_size=4, compute=ray.data.ActorPoolStrategy(size=2), **options
        )
        assert sorted(row["y"] for row in scored.take_all()) == [n * n for n in range(16)]
    one, two, gpu = compilations(cluster)
    assert ("threads=1" in one, "threads=2" in two, "target='gpu'" in gpu) == (True, True, True)


@pytest.mark.parametrize("victim", ["worker", "node"])
def test_serving_recovers(cluster, minilm, victim):
    inputs = sentences(2, 12)
    (expected,) = ferrule.compile(minilm, target="cpu", threads=1).run(inputs)
    port = start_serve()
    options = {"num_replicas": 2, "ray_actor_options": {"resources": SEAT}, "max_body": 10_000}
    serve.run(ferrule.ray.deployment(minilm, **options))
    minilm.unlink()

    def ask(inputs=inputs, binary=True):
        return infer(f"127.0.0.1:{port}", "minilm", inputs, OUTPUT, binary)

    def running():
        details = ray.get(serve.context._get_global_client()._controller.get_serve_instance_details.remote())
        replicas = details["applications"]["default"]["deployments"]["Replica"]["replicas"]
        return {replica["pid"]: replica["node_id"] for replica in replicas if replica["state"] == "RUNNING"}

    np.testing.assert_array_equal(ask(binary=False), expected)
    with pytest.raises(triton.InferenceServerException, match=r"\[400\].* out of range"):
        ask(inputs | {"input_ids": inputs["input_ids"] + 10**6})
    with pytest.raises(triton.InferenceServerException, match=r"\[413\]"):
        ask(sentences(8, 128))

    (pid,) = (pid for pid, node in running().items() if node != cluster.head_node.node_id)
    kill(cluster, victim, pid)
    start, answers, failures = time.monotonic(), [], []

    def has_recovered():
        try:
            answers.append(ask())
        except triton.InferenceServerException as error:
            failures.append(error.status())
        return len(replicas := running()) == 2 and pid not in replicas

    wait_until(has_recovered)
    print(f"whole after {time.monotonic() - start:.0f} s; {len(answers)} answers; failures: {failures}")
    assert answers and all(status.startswith("5") for status in failures)
    for answer in answers + [ask() for _ in range(40)]:
        np.testing.assert_array_equal(answer, expected)
    assert len(compilations(cluster)) == 1
    serve.shutdown()


def test_a_busy_deployment_refuses_and_an_update_serves_the_new_model(cluster, minilm):
    address = f"127.0.0.1:{start_serve()}"
    serve.run(ferrule.ray.deployment(minilm, max_batch=1, max_queue=2))
    tensors = [
        {"name": name, "datatype": "INT64", "shape": array.shape, "data": array.tolist()}
        for name, array in sentences(8, 128).items()
    ]
    request = {"inputs": tensors, "parameters": {"binary_data_output": True}}
    with httpx.Client(timeout=120, trust_env=False) as client, ThreadPoolExecutor(24) as pool:
        url = f"http://{address}/v2/models/minilm/infer"
        assert set(pool.map(lambda _: client.post(url, json=request).status_code, range(24))) == {200, 503}

    minilm.unlink()
    serve.run(ferrule.ray.deployment(save(NEGATE, minilm)))
    assert infer(address, "minilm", {"x": np.float32([2])}, "y").tolist() == [-2]
    serve.shutdown()


def test_a_lost_node_holds_no_one_up(cluster, tmp_path):
    """Neither the node that a store prefers, nor the one that was to compile."""
    file = _store.ModelFile.checked(save(NEGATE, tmp_path / "negate.onnx"))
    (node,) = cluster.worker_nodes
    there = ray.remote(label_selector={"ray.io/node-id": node.node_id})
    worker, placement = ray.get(there(lambda: (_store.Worker.here(), _store.placement())).remote())
    cluster.remove_node(node, allow_graceful=False)
    store = ray.remote(_store.Store).options(max_restarts=-1, max_task_retries=-1, **placement).remote("")
    ray.get(store.__ray_ready__.remote(), timeout=180)
    lost = store.fetch.remote(file, worker)
    ray.wait([lost], timeout=2)  # Calls keep no order, and a later one would find the program compiled.
    found = store.fetch.remote(file, dataclasses.replace(worker, node=cluster.head_node.node_id))
    assert ray.get(found, timeout=180).load(worker.device).run({"x": [2]})[0].tolist() == [-2]
    with pytest.raises(ray.exceptions.RayError):
        ray.get(lost)


def test_tuning_is_shared_out_and_merged(cluster, minilm):
    flags = "--batch", "2", "--dim-param", "@sequence_length", "16", "--budget", "10m"
    reports = ferrule.ray.tune(minilm, *flags, workers=2, resources=SEAT)
    first, second = (
        {line.partition(": ")[2] for line in text.splitlines() if line.startswith("[")} for text in reports
    )
    assert first and second and not first & second
    assert len({line.split("\t")[1] for line in _command.export_records().splitlines()[2:]}) == len(
        first | second
    )

    # This machine's database is whole: the command finds nothing left to time, and nor do other workers.
    again = [
        _command.run("tune", minilm, "--cpu", "--threads", "1", *flags),
        *ferrule.ray.tune(minilm, *flags, workers=1),
    ]
    assert [report.count("; 0 timed") for report in again] == [len(first | second)] * 2
    with pytest.raises(ferrule.InputError, match="--budget"):
        ferrule.ray.tune(minilm, "--budget", "soon", workers=2)

    # The nodes here share a database, so this process stands for a worker whose own is empty.
    delivery = _store.Delivery(_store.ModelFile.checked(minilm).read(), _store.own_records())
    _command.run("db", "clear")
    delivery.load(_store.Device("cpu", "", threads=1))
    assert _store.own_records() == delivery.records


LOCAL_START = """
import sys, ray, psutil, ferrule.ray
from ray import serve
application = ferrule.ray.deployment(sys.argv[1])
serve.start(http_options={"port": int(sys.argv[2])})
serve.run(application)
family = [psutil.Process(), *psutil.Process().children(recursive=True)]
sockets = [each for process in family for each in process.net_connections()]
print("hosts:", *{each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == "LISTEN"})
serve.shutdown()
"""


def test_without_an_address_ray_stays_on_loopback(tmp_path):
    file = save(NEGATE, tmp_path / "negate.onnx")
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        # Ray's usage reports and its questions to clouds would come here.
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        variables = {
            "http_proxy": url,
            "https_proxy": url,
            "no_proxy": "127.0.0.1,localhost",
            "RAY_ADDRESS": "",
        }
        command = [sys.executable, "-c", LOCAL_START, file, str(free_port())]
        result = subprocess.run(
            command, env=environment() | variables, capture_output=True, text=True, timeout=300
        )
        assert "hosts: 127.0.0.1\n" in result.stdout, result.stdout + result.stderr
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
