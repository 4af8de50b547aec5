"""Times a row with `ferrule perf`."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.data import Array
from bench.files import RowFiles

# Linux starts a child's peak memory at its parent's, so a small process stands between us and the command.
MEASURE_PEAK = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[2:], timeout=float(sys.argv[1]))
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
sys.exit(status and f"exit status {status}")
"""


@dataclass
class Perf:
    report: dict[str, Any]
    listing: str
    output: Array
    peak_bytes: int

    @property
    def compile_s(self) -> float:
        """Leaves out starting the device and reading the weights."""
        return float(sum(self.report["setup_ms"][stage] for stage in ("import", "compile", "bind"))) / 1000


@dataclass
class Ferrule:
    binary: Path
    flags: list[str]
    timeout_s: float

    def perf(self, files: RowFiles, iterations: int, environment: dict[str, str]) -> Perf:
        report, outputs = files.path("report.json"), files.path("outputs")
        # A new file, since the last run's may still be mapped.
        (outputs / "output_0.npy").unlink(missing_ok=True)
        command = [str(self.binary), "perf", str(files.model), *self.flags, "--batch", str(files.row.batch)]
        command += ["--fp16", "--narrow-io"] if files.row.half else []
        for name, path in files.input_paths().items():
            command += ["--input", f"{name}={path}"]
        command += ["-n", str(iterations), "--report", str(report), "--save-outputs", str(outputs)]
        result = subprocess.run(
            [sys.executable, "-S", "-c", MEASURE_PEAK, str(self.timeout_s), *command],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode != 0:
            raise RuntimeError(f"{' '.join(command)}\n{result.stderr[-3000:]}")
        listing, _, peak = result.stdout.rstrip().rpartition("\n")
        output = np.load(outputs / "output_0.npy", mmap_mode="r")
        return Perf(json.loads(report.read_text()), result.stderr + listing, output, int(peak))
