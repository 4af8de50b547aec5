"""MiniLM behind `ferrule-serve`: its answers, and its memory under a long load."""

import asyncio
import collections
import json
import re
from pathlib import Path

import aiohttp
import numpy as np
import pytest
import tritonclient.http as triton

import ferrule
from tests.long.inputs import STRICT_BOUND, sentences
from tests.python.serving import infer, serving, tensor

OUTPUT = "last_hidden_state"
LENGTH = "Inference-Header-Content-Length"
REQUESTS, CONNECTIONS = 50_000, 32


@pytest.mark.parametrize("target", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_tritons_client_gets_the_librarys_bits(model_file, target):
    program = ferrule.compile(model_file("minilm"), target=target)
    with serving(model_file("minilm"), f"--{target}") as server:
        assert f"minilm: on the {target}, in batches of up to 16" in server.log
        for inputs in (sentences(1, 128), sentences(3, 17)):
            for binary in (False, True):
                result = infer(server.address, "minilm", inputs, OUTPUT, binary)
                np.testing.assert_array_equal(result, program.run(inputs)[0], strict=True)


def encoded(inputs, binary=True):
    tensors = [tensor(name, array, binary) for name, array in inputs.items()]
    outputs = [triton.InferRequestedOutput(OUTPUT, binary)]
    body, length = triton.InferenceServerClient.generate_request_body(tensors, outputs)
    return body, {LENGTH: str(length)} if length else {}


def good_requests(program):
    """No two alike, so that an answer that went astray is a wrong one."""
    for length in (4, 6, 9):
        inputs = sentences(96, length)
        for start in range(0, 96, 2):
            rows = {name: array[start : start + 1 + start % 3 // 2] for name, array in inputs.items()}
            yield *encoded(rows, binary=start % 8 != 0), program.run(rows)[0]


def bad_requests():
    inputs = sentences(1, 6)
    (body, headers), ids = encoded(inputs), inputs["input_ids"]
    yield body[:-3], headers, (400, "binary_data_size")
    yield body, {}, (400, "Invalid JSON")
    yield body.ljust(70_000), headers, (413, "limit")
    yield *encoded(inputs | {"input_idz": ids}), (400, "input_idz")
    yield *encoded(inputs | {"input_ids": ids.astype(np.float32)}), (400, "must be INT64")
    yield *encoded(inputs | {"input_ids": ids[:, :5]}), (400, "sequence_length")
    yield *encoded(inputs | {"input_ids": ids + 10**6}), (400, "out of range")
    yield *encoded(sentences(1, 600)), (400, "600")


def check(status, headers, body, expected):
    if isinstance(expected, tuple):
        assert (status, expected[1] in json.loads(body)["error"]) == (expected[0], True), body
        return
    assert status == 200, body
    length = int(headers[LENGTH]) if LENGTH in headers else None
    result = triton.InferResult.from_response_body(body, header_length=length).as_numpy(OUTPUT)
    assert result.shape == expected.shape
    assert np.abs(result - expected).max() <= STRICT_BOUND * np.abs(expected).max()


def resident_mb(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def test_a_long_load_with_bad_requests(model_file):
    good = list(good_requests(ferrule.compile(model_file("minilm"), target="cpu")))
    bad, dice = list(bad_requests()), np.random.default_rng(0)
    numbers, statuses, memory = iter(range(REQUESTS)), collections.Counter(), []

    async def connection(server):
        async with aiohttp.ClientSession(f"http://{server.address}") as session:
            for number in numbers:
                choices = bad if number % 10 == 0 else good
                body, headers, expected = choices[dice.integers(len(choices))]
                async with session.post("/v2/models/minilm/infer", data=body, headers=headers) as response:
                    check(response.status, response.headers, await response.read(), expected)
                statuses[response.status] += 1
                if number % 5000 == 4999:
                    memory.append(resident_mb(server.process))

    async def load(server):
        await asyncio.gather(*(connection(server) for _ in range(CONNECTIONS)))

    with serving(model_file("minilm"), "--cpu", "--threads", 1, "--max-body", 65_536) as server:
        asyncio.run(load(server))
    print(f"{dict(statuses)}; MB after each 5,000: {np.round(memory, 1)}")
    assert (statuses[200], statuses[400] + statuses[413]) == (45_000, 5000)
    # Once every size has been bound. A leak of 100 bytes a request would show.
    assert max(memory[2:]) - memory[1] < 4
