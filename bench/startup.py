"""The time to a model's first result: from its saved program, from its ONNX file, and on ONNX Runtime.

Ferrule's figures are of a whole `ferrule run` with no kernel cache, less the time to start the device. The
peer's is from opening a session to its first result, on the CPU, in a Python that has already imported it.
The three take turns, and the files are in the system's cache.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import NamedTuple

from bench.harness import base_parser

PEER = """
import sys, time, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[2])
start = time.perf_counter()
session = onnxruntime.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"])
dtype = lambda port: port.type[7:-1].replace("float", "float32").replace("3216", "16")
shape = lambda port: [size if isinstance(size, int) else 1 for size in port.shape]
session.run(None, {port.name: numpy.zeros(shape(port), dtype(port)) for port in session.get_inputs()})
print(time.perf_counter() - start)
"""


class Start(NamedTuple):
    seconds: float
    peak_mb: float
    kernels: int = 0
    search_ms: float = 0


def output_of(*words: object) -> tuple[str, float]:
    """With the process's peak memory in MB."""
    environment = os.environ | {"FERRULE_DISABLE_CACHE": "1", "ORT_DISABLE_TELEMETRY": "1"}
    with subprocess.Popen(
        list(map(str, words)), env=environment, stdout=PIPE, stderr=STDOUT, text=True
    ) as child:
        assert child.stdout
        output, (_, status, usage) = child.stdout.read(), os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(output)
    return output, usage.ru_maxrss * 1024 / 1e6


def first_result(*words: object) -> Start:
    start = time.perf_counter()
    log, peak_mb = output_of(*words, "--log-level", "debug")
    seconds = time.perf_counter() - start
    stages = {name: float(ms) for name, ms in re.findall(r"(start device|search) ([\d.]+)ms", log)}
    kernels = sum(map(int, re.findall(r"(\d+) kernels compiled", log)))
    return Start(seconds - stages["start device"] / 1000, peak_mb, kernels, stages["search"])


def main() -> int:
    parser = base_parser(__doc__)
    parser.set_defaults(target="cpu")
    parser.add_argument("model", type=Path, help="an ONNX file")
    parser.add_argument("--fp16", action="store_true")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    flags = [f"--{options.target}", f"--threads={options.threads}", *["--fp16"] * options.fp16]
    rows: dict[str, list[Start]] = {
        "Saved program": [],
        "ONNX file": [],
        "ONNX Runtime": [],
    }
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "model.ferrule")
        output_of(options.ferrule, "compile", options.model, *flags, "-o", saved)
        for _ in range(options.rounds):
            rows["Saved program"].append(first_result(options.ferrule, "run", saved))
            rows["ONNX file"].append(first_result(options.ferrule, "run", options.model, *flags))
            peer, peak_mb = output_of(sys.executable, "-c", PEER, options.model, options.threads)
            rows["ONNX Runtime"].append(Start(float(peer.split()[-1]), peak_mb))
        print(f"The saved program has {saved.stat().st_size / 1e6:.0f} MB.\n")
    print("| From | Median s | Longest s | Peak MB | Kernels compiled | Search ms |\n" + "|---" * 6 + "|")
    for name, samples in rows.items():
        seconds, peaks, kernels, search_ms = zip(*samples, strict=True)
        times = f"{statistics.median(seconds):.3f} | {max(seconds):.3f}"
        print(f"| {name} | {times} | {max(peaks):.0f} | {max(kernels)} | {max(search_ms):g} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
