"""A text encoder on requests of mixed lengths, on the CPU, beside ONNX Runtime and OpenVINO if installed.

Each side compiles once, for any length, and has seen the requests before it is timed.

Usage: PYTHONPATH=build/python:python python -m bench.lengths MODEL
"""

import argparse
import importlib.util
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import ferrule
from ferrule_bench.metric import FP32_BOUND, rms_error
from ferrule_bench.peers.openvino import openvino_without_telemetry

REQUESTS, SHORTEST, LONGEST = 100, 4, 256
Run = Callable[[dict[str, Any]], Any]


def on_ferrule(model: Path, threads: int) -> Run:
    return ferrule.compile(model, target="cpu", threads=threads).run


def on_onnx_runtime(model: Path, threads: int) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def on_openvino(model: Path, threads: int) -> Run:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino_without_telemetry().Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)


def requests_for(model: Path) -> list[dict[str, Any]]:
    """Short ones are the commonest: the logarithm of the length is uniform."""
    random, requests = np.random.default_rng(0), []
    names = [port.name for port in ferrule.compile(model, target="cpu").inputs]
    for length in np.exp(random.uniform(np.log(SHORTEST), np.log(LONGEST), REQUESTS)).round().astype(int):
        ids = random.integers(1000, 2000, (1, length))
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        requests.append({name: given.get(name, np.zeros_like(ids)) for name in names})
    return requests


def rate_of(programs: list[Run], requests: list[dict[str, Any]], pool: ThreadPoolExecutor) -> float:
    """Requests in a second, while each program goes through all of them in a thread of its own."""

    def serve(run: Run) -> None:
        for inputs in requests:
            run(inputs)

    time.sleep(0.3)  # The last side's threads stop spinning.
    start = time.perf_counter()
    list(pool.map(serve, programs))
    return len(programs) * len(requests) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="an ONNX file that takes input_ids")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="of each program")
    parser.add_argument("--programs", type=int, default=1, help="how many run side by side")
    parser.add_argument("--rounds", type=int, default=7, help="how often the sides take turns")
    options = parser.parse_args()
    engines = {"Ferrule": on_ferrule, "ONNX Runtime": on_onnx_runtime}
    engines |= {"OpenVINO": on_openvino} if importlib.util.find_spec("openvino") else {}
    sides = [
        [start(options.model, options.threads) for _ in range(options.programs)] for start in engines.values()
    ]
    requests = requests_for(options.model)
    for inputs in requests:
        own, *peers = (programs[0](inputs)[0] for programs in sides)
        if not all(rms_error(own, peer) <= FP32_BOUND for peer in peers):
            parser.exit(1, f"The results differ at {inputs['input_ids'].size} tokens.\n")
    with ThreadPoolExecutor(options.programs) as pool:
        rounds = [[rate_of(programs, requests, pool) for programs in sides] for _ in range(options.rounds)]
    rates = dict(zip(engines, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    print("| Engine | Requests/s | Ferrule's speed |\n|---|---|---|")
    for name, rate in rates.items():
        print(f"| {name} | {rate:.1f} | {rates['Ferrule'] / rate:.2f}x |")


if __name__ == "__main__":
    main()
