"""Ferrule beside ONNX Runtime on the same file and the same number of threads, the two taking turns.

Speed is the peer's time over Ferrule's. The error is against PyTorch. The limit on Ferrule's peak
resident memory is 2.2 times the weights plus 300 MB.
"""

import os
import statistics
import sys
from collections.abc import Callable

import numpy as np
import onnxruntime as ort

from bench.accuracy import FP32_BOUND
from bench.files import RowFiles
from bench.harness import add_round, judge_against_pytorch, make_parser, write_files
from bench.peer_process import PeerProcess
from bench.perf import Ferrule
from bench.results import Results
from bench.rows import CPU_ROWS, ROWS
from bench.timing import samples_ms

COLUMNS = {
    "Threads": "{threads}",
    "Ferrule ms": "{ferrule_ms:.2f}",
    "ONNX Runtime ms": "{peer_ms:.2f}",
    "Speed": "{speed:.2f}x",
    "Compile s": "{compile_s:.2f}",
    "Peak memory MB": "{peak_mb:.0f}",
    "Limit MB": "{limit_mb:.0f}",
}


def onnx_runtime(files: RowFiles, threads: int, pinned: bool) -> Callable[[], object]:
    """Every graph optimisation, spinning workers, and inputs and outputs bound beforehand."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    cores = sorted(os.sched_getaffinity(0))
    if pinned and 1 < threads <= len(cores):
        workers = ";".join(
            str(core + 1) for core in cores[1:threads]
        )  # It counts from 1 and skips the caller.
        options.add_session_config_entry("session.intra_op_thread_affinities", workers)
    session = ort.InferenceSession(files.model, options, providers=["CPUExecutionProvider"])
    inputs = {name: np.load(path) for name, path in files.input_paths().items()}
    output = session.run(None, inputs)[0]
    values = {name: ort.OrtValue.ortvalue_from_numpy(x) for name, x in (inputs | {"output": output}).items()}
    binding = session.io_binding()
    for name in inputs:
        binding.bind_ortvalue_input(name, values[name])
    binding.bind_ortvalue_output("output", values["output"])

    def run() -> object:
        session.run_with_iobinding(binding)
        return values  # The binding does not keep them alive.

    return run


def compare(files: RowFiles, ferrule: Ferrule, threads: int, rounds: int, results: Results) -> None:
    row = files.row
    with results.step(row.name, "reference"), PeerProcess(files, "cpu") as pytorch:
        pytorch.start("write_references").result()
    with results.step(row.name, "ONNX Runtime's best setting") as figures:
        peers = [onnx_runtime(files, threads, pinned) for pinned in (False, True)]
        peer = min(peers, key=lambda run: statistics.median(samples_ms(run, row.iterations)))
        figures["peer"] = {"onnxruntime": ort.__version__, "pinned": peer is peers[1]}
        figures |= {"threads": threads, "limit_bytes": round(2.2 * files.parameter_bytes() + 300e6)}
    for turn in range(rounds):
        with results.step(row.name, f"round {turn + 1}") as figures:
            add_round(figures, "peer", samples_ms(peer, row.iterations))
            perf = ferrule.perf(files, row.iterations, {})
            add_round(figures, "ferrule", perf.report["samples_ms"])
            results.add_perf(row.name, perf)
            figures["peak_bytes"] = max(perf.peak_bytes, figures.get("peak_bytes", 0))
            figures |= {"compile_s": perf.compile_s} | judge_against_pytorch(files, perf.output, FP32_BOUND)
        if "failures" in figures:
            break


def main() -> int:
    parser = make_parser(__doc__, CPU_ROWS, rounds=5)
    parser.add_argument(
        "--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all cores"
    )
    options = parser.parse_args()
    if any(ROWS[name].half for name in options.rows):
        parser.error("the CPU is compared on fp32 rows only")
    ferrule = Ferrule(options.ferrule, ["--cpu", "--threads", str(options.threads)], options.timeout)
    results = Results(options.out, "cpu")
    for files in write_files(options):
        compare(files, ferrule, options.threads, options.rounds, results)
    return results.finish(COLUMNS)


if __name__ == "__main__":
    sys.exit(main())
