"""Runs the command, and times a row with `ferrule perf`."""

import json
import os
import subprocess
import sys
import tempfile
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
class Run:
    listing: str
    peak_bytes: int


@dataclass
class Perf(Run):
    report: dict[str, Any]
    output: Array

    @property
    def compile_s(self) -> float:
        """Leaves out starting the device and reading the weights."""
        stages = ("import", "compile", "search", "bind")
        return float(sum(self.report["setup_ms"][stage] for stage in stages)) / 1000


@dataclass
class Ferrule:
    binary: Path
    flags: list[str]
    timeout_s: float

    def run(self, name: str, words: list[str], environment: dict[str, str]) -> Run:
        """The user's tuning database is empty unless `environment` names one."""
        command = [str(self.binary), name, *words, *self.flags]
        with tempfile.TemporaryDirectory() as database:
            result = subprocess.run(
                [sys.executable, "-S", "-c", MEASURE_PEAK, str(self.timeout_s), *command],
                env=os.environ | {"FERRULE_USER_DB_PATH": database} | environment,
                capture_output=True,
                text=True,
                check=False,
            )
        listing, _, peak = result.stdout.rstrip().rpartition("\n")
        if result.returncode != 0:
            raise RuntimeError(f"{' '.join(command)}\n{listing[-1000:]}\n{result.stderr[-3000:]}")
        return Run(result.stderr + listing, int(peak))

    def perf(self, files: RowFiles, iterations: int, environment: dict[str, str]) -> Perf:
        report, outputs = files.path("report.json"), files.path("outputs")
        # A new file, since the last run's may still be mapped.
        (outputs / "output_0.npy").unlink(missing_ok=True)
        words = ["-n", str(iterations), "--report", str(report), "--save-outputs", str(outputs)]
        run = self.run("perf", model_words(files) + words, environment)
        output = np.load(outputs / "output_0.npy", mmap_mode="r")
        return Perf(run.listing, run.peak_bytes, json.loads(report.read_text()), output)


def model_words(files: RowFiles) -> list[str]:
    words = [str(files.model), "--batch", str(files.row.batch)]
    words += ["--fp16", "--narrow-io"] if files.row.half else []
    for name, path in files.input_paths().items():
        words += ["--input", f"{name}={path}"]
    return words
