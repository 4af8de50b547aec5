"""Which requests share a run. The application runs in this process, where a test can hold a run up."""

import asyncio
import threading
from unittest import mock

import httpx
import numpy as np
import pytest

import ferrule
from ferrule import _core, _rows
from ferrule.serve import application
from tests.python.onnx_models import model, random

TABLE = np.arange(10, dtype=np.float32) * 1.5
LOOKUP = model("g (int64[n, length] ids) => (float[n, length] y) { y = Gather(table, ids) }", table=TABLE)
TARGETS = ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]


def client_of(program, **limits):
    transport = httpx.ASGITransport(application({"m": program}, **limits))
    return httpx.AsyncClient(transport=transport, base_url="http://server")


async def post(client, ids):
    tensor = {"name": "ids", "datatype": "INT64", "shape": np.shape(ids), "data": ids}
    return await client.post("/v2/models/m/infer", json={"inputs": [tensor]})


def while_busy(requests, program=None, cancelled=(), **limits):
    """Sends the requests in order during another's run. Returns the responses, and the shapes that ran."""
    program = program or ferrule.compile(LOOKUP, target="cpu")
    client, run = client_of(program, **limits), program.run
    is_running, may_go_on, shapes = threading.Event(), threading.Event(), []

    def held_run(inputs):
        shapes.append(inputs["ids"].shape)
        is_running.set()
        assert may_go_on.wait(60)
        return run(inputs)

    async def send_all():
        tasks = [asyncio.create_task(post(client, [[0]]))]
        assert await asyncio.to_thread(is_running.wait, 60)
        for position, ids in enumerate(requests):
            tasks.append(asyncio.create_task(post(client, ids)))
            await asyncio.sleep(0.01)
            if position in cancelled:
                tasks.pop().cancel()
        early = [task.done() for task in tasks]
        assert (await client.get("/v2/health/ready")).status_code == 200
        await asyncio.sleep(0.01)
        may_go_on.set()
        responses = await asyncio.gather(*tasks)
        assert early == [response.status_code == 503 for response in responses]
        return responses[1:]

    program.run = held_run
    return asyncio.run(send_all()), shapes[1:]


def assert_right(responses, requests):
    for response, ids in zip(responses, requests, strict=True):
        (output,) = response.json()["outputs"]
        assert (output["shape"], output["data"]) == (list(np.shape(ids)), TABLE[ids].ravel().tolist())


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("options", "max_batch", "expected"),
    [
        ({}, 16, [(9, 2), (2, 1)]),
        ({}, 4, [(4, 2), (2, 1), (5, 2)]),
        ({"shapes": {"n": range(1, 7)}}, 16, [(4, 2), (2, 1), (5, 2)]),
        ({}, 1, [(1, 2), (1, 1), (2, 2), (5, 2), (1, 1), (1, 2)]),
    ],
)
def test_requests_whose_sizes_agree_share_a_run(target, options, max_batch, expected):
    requests = [[[1, 2]], [[3]], [[4, 5], [6, 7]], [[8, 9]] * 5, [[2]], [[3, 1]]]
    responses, shapes = while_busy(
        requests, ferrule.compile(LOOKUP, target=target, **options), max_batch=max_batch
    )
    assert shapes == expected
    assert_right(responses, requests)


@pytest.mark.parametrize("target", TARGETS)
def test_a_bad_index_fails_none_of_its_batch(target):
    (first, bad, last), shapes = while_busy([[[1]], [[77]], [[2]]], ferrule.compile(LOOKUP, target=target))
    assert shapes[0] == (3, 1)
    assert (bad.status_code, "out of range" in bad.json()["error"]) == (400, True)
    assert_right([first, last], [[[1]], [[2]]])


def test_a_full_queue_refuses_without_waiting():
    (*accepted, refused), _ = while_busy([[[1]], [[2]], [[3]]], max_queue=2)
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert refused.json() == {"error": "the queue of model 'm' is full, with 2 requests"}
    assert_right(accepted, [[[1]], [[2]]])


def test_a_cancelled_request_does_not_run():
    responses, shapes = while_busy([[[1]], [[2]], [[3]]], cancelled=[0])
    assert shapes == [(2, 1)]
    assert_right(responses, [[[2]], [[3]]])


@pytest.mark.parametrize(
    ("error", "is_gpu_lost", "status", "health"),
    [
        (ferrule.OutOfMemoryError, False, 503, 200),
        (ferrule.InternalError, False, 500, 200),
        (ferrule.RunError, False, 400, 200),
        (ferrule.RunError, True, 500, 503),
    ],
)
def test_the_status_of_a_failed_run(error, is_gpu_lost, status, health):
    program = ferrule.compile(LOOKUP, target="cpu")
    client = client_of(program)
    with (
        mock.patch.object(ferrule.Program, "target", "gpu"),
        mock.patch.object(program, "run", side_effect=error("the cause")),
        mock.patch.object(
            _core, "synchronize", side_effect=ferrule.RunError("lost") if is_gpu_lost else None
        ),
    ):
        response = asyncio.run(post(client, [[1]]))
    assert (response.status_code, response.json()) == (status, {"error": "the cause"})
    assert asyncio.run(client.get("/v2/health/live")).status_code == health


@pytest.mark.parametrize(
    ("axes", "nodes", "is_batched"),
    [
        ("n, 4", "y = MatMul(x, w)", True),
        ("n, length", "y = Softmax<axis=1>(x)", True),
        ("?, 4", "negative = Neg(x)  y = Log(negative)", True),
        ("n, 1, side, side", "y = MaxPool<kernel_shape=[20, 20]>(x)", True),
        ("1, 4", "y = Relu(x)", False),
        ("n, n", "y = Relu(x)", False),
        ("n, 4", "y = Transpose(x)", False),
        ("n, 4", "y = ReduceSum(x)", False),
        ("n, 4", "y = NonZero(x)", False),
        ("n, 4", "y = Softmax<axis=0>(x)", False),
        ("n, 4", "y = CumSum(x, zero)", False),
        ("n, 4", "y = CumSum<reverse=1>(x, zero)", False),
        ("n, 4", "size = Size(x)  count = Cast<to=1>(size)  y = Div(x, count)", False),
        ("n, 64", "q, scale, point = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, scale, point)", False),
    ],
)
def test_only_independent_rows_are_batched(axes, nodes, is_batched):
    graph = model(f"g (float[{axes}] x) => (y) {{ {nodes} }}", w=random(4, 3), zero=0)
    assert (_rows.most_rows(ferrule.compile(graph, target="cpu")) > 1) == is_batched
