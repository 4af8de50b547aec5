"""The rate and latency of `ferrule-serve` on one core, beside the library's rate on the same core.

Usage: PYTHONPATH=build/python python -m bench.serving MODEL
"""

import argparse
import asyncio
import contextlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np
import tritonclient.http as triton
from tritonclient.utils import np_to_triton_dtype

import ferrule

SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]
BATCH = 16


@dataclass
class Side:
    """With no URL it is the library."""

    name: str
    url: str | None = None
    rows: int = 1
    is_binary: bool = True
    rates: list[float] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)


def inputs_of(program: ferrule.Program, rows: int, length: int) -> dict[str, Any]:
    return {
        port.name: np.ones(
            [rows, *(length if isinstance(n, str) else n for n in (port.shape or ())[1:])], port.dtype
        )
        for port in program.inputs
    }


def request_of(program: ferrule.Program, length: int, is_binary: bool) -> dict[str, Any]:
    inputs = [
        triton.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x, is_binary)
        for name, x in inputs_of(program, 1, length).items()
    ]
    outputs = [triton.InferRequestedOutput(port.name, is_binary) for port in program.outputs]
    body, size = triton.InferenceServerClient.generate_request_body(inputs, outputs)
    return {"data": body, "headers": {"Inference-Header-Content-Length": str(size)} if size else {}}


@contextlib.contextmanager
def server(model: str, max_batch: int) -> Iterator[str]:
    flags = ["--cpu", "--threads", "1", "--port", "0", "--max-batch", str(max_batch)]
    command = ["taskset", "-c", str(SERVER_CORE), sys.executable, "-m", "ferrule.serve", model, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line.split()[-1] for line in process.stderr or () if line.startswith("Serving on"))
            yield f"{address}/v2/models/{Path(model).stem}/infer"
        finally:
            process.terminate()


def time_library(program: ferrule.Program, side: Side, length: int, seconds: float) -> None:
    os.sched_setaffinity(0, {SERVER_CORE})
    inputs, start, runs = inputs_of(program, side.rows, length), time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        program.run(inputs)
        runs += 1
    side.rates.append(runs * side.rows / elapsed)


async def time_server(side: Side, request: dict[str, Any], connections: int, seconds: float) -> None:
    """Each connection sends its next request when it has read the last answer."""

    async def connection() -> None:
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            while (sent := time.perf_counter()) - start < seconds:
                async with session.post(str(side.url), **request) as response:
                    await response.read()
                side.latencies.append(time.perf_counter() - sent)

    os.sched_setaffinity(0, {CLIENT_CORE})
    start, earlier = time.perf_counter(), len(side.latencies)
    await asyncio.gather(*(connection() for _ in range(connections)))
    side.rates.append((len(side.latencies) - earlier) / (time.perf_counter() - start))


def print_table(sides: list[Side]) -> None:
    best = max(statistics.median(side.rates) for side in sides if not side.url)
    print("| Run by | Rows a second | Of the library's best | p50 ms | p99 ms |\n|---|---|---|---|---|")
    for side in sides:
        rate = statistics.median(side.rates)
        p50, p99 = (f"{1e3 * np.percentile(side.latencies, p):.0f}" if side.url else "" for p in (50, 99))
        print(f"| {side.name} | {rate:.1f} | {rate / best:.0%} | {p50} | {p99} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--length", type=int, default=128, help="of the open axes after the first")
    parser.add_argument("--connections", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=5, help="how often the sides take turns")
    parser.add_argument("--seconds", type=float, default=4, help="of each turn")
    options = parser.parse_args()

    program = ferrule.compile(options.model, target="cpu", threads=1)
    with server(options.model, BATCH) as batching, server(options.model, 1) as plain:
        sides = [
            Side("The library, batch 1"),
            Side(f"The library, batch {BATCH}", rows=BATCH),
            Side("The server, batching on", batching),
            Side("The server, batching off", plain),
            Side("The server, batching on, JSON", batching, is_binary=False),
        ]
        for is_warm in [False] + [True] * options.rounds:
            for side in sides:
                seconds = options.seconds if is_warm else options.seconds / 4
                if side.url:
                    request = request_of(program, options.length, side.is_binary)
                    asyncio.run(time_server(side, request, options.connections, seconds))
                else:
                    time_library(program, side, options.length, seconds)
                if not is_warm:
                    side.rates.clear()
                    side.latencies.clear()
    print_table(sides)


if __name__ == "__main__":
    main()
