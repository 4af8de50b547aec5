"""Drives one build of the `ferrule` command."""

import dataclasses
import json
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ferrule_bench.cases import Case
from ferrule_bench.errors import RowError, UsageError
from ferrule_bench.generate import Array, InputSet
from ferrule_bench.machine import Finished, Machine

LIBRARIES = {"gpu": ["CUDA", "NVRTC", "cuBLASLt", "cuDNN"], "cpu": ["oneDNN"]}


def map_arrays(folder: Path, stem: str) -> list[Array]:
    """STEM_0.npy, STEM_1.npy and so on. They stay readable after the files are deleted."""
    count = len(list(folder.glob(f"{stem}_*.npy")))
    return [np.load(folder / f"{stem}_{number}.npy", mmap_mode="r") for number in range(count)]


@dataclass
class Perf:
    report: dict[str, Any]
    outputs: list[Array]
    listing: str
    peak_bytes: int

    @property
    def compile_s(self) -> float:
        """Leaves out starting the device and reading the weights."""
        stages = ("import", "compile", "search", "bind")
        return float(sum(self.report["setup_ms"][stage] for stage in stages)) / 1000


@dataclass(frozen=True)
class Ferrule:
    binary: Path
    machine: Machine
    timeout_s: float
    flags: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)

    def with_flags(self, *flags: str) -> "Ferrule":
        return dataclasses.replace(self, flags=self.flags + flags)

    def with_variables(self, **variables: str) -> "Ferrule":
        """Those that are set already stay."""
        return dataclasses.replace(self, variables=variables | self.variables)

    def call(self, subcommand: str, *words: str) -> Finished:
        """The user's tuning database is empty unless `variables` names one."""
        with tempfile.TemporaryDirectory() as database:
            variables = {"FERRULE_USER_DB_PATH": database} | self.variables
            command = [str(self.binary), subcommand, *words]
            return self.machine.run(f"ferrule {subcommand}", command, variables, self.timeout_s)

    def on_target(self, subcommand: str, *words: str) -> Finished:
        return self.call(subcommand, *words, *self.flags)

    def run(self, case: Case, input_set: InputSet) -> list[Array]:
        with tempfile.TemporaryDirectory() as folder:
            self.on_target("run", *case.words(input_set, Path(folder)), "--save-outputs", folder)
            return map_arrays(Path(folder), "output")

    def perf(self, case: Case, iterations: int) -> Perf:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            report = folder / "report.json"
            words = ["-n", str(iterations), "--report", str(report), "--save-outputs", name]
            done = self.on_target("perf", *case.words("timed", folder), *words)
            listing = done.stderr + done.stdout
            return Perf(
                json.loads(report.read_bytes()), map_arrays(folder, "output"), listing, done.peak_bytes
            )

    def target_and_device(self) -> tuple[str, str]:
        try:
            match = re.search(r"^Target: (\w+) \((.*)\)$", self.on_target("compile", "--test").stdout, re.M)
        except RowError as error:
            raise UsageError(str(error).partition("\n")[0]) from error
        if not match:
            raise UsageError(f"{self.binary} is not the ferrule command")
        return match[1], match[2].replace("CPU", processor_name(), 1)

    def versions(self, target: str) -> dict[str, str]:
        """Of the command, of the libraries that it loads, and of the checkout that it lies in."""
        versions = {"ferrule": self.call("--version").stdout.split()[-1]}
        try:
            findings = self.call("doctor").stdout
        except RowError as error:  # It has found something to mend.
            findings = str(error)
        for library in LIBRARIES[target]:
            if match := re.search(rf"^ *ok .*\b{library}\b.*?(\d+(\.\d+)+)", findings, re.M):
                versions[library] = match[1]
        return versions | ({"commit": commit} if (commit := commit_around(self.binary)) else {})


def processor_name() -> str:
    match = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M)
    return match[1].strip() if match else "CPU"


def commit_around(binary: Path) -> str:
    """Empty for an installed command, even if its environment lies in some repository."""
    if not (binary.parents[1] / "CMakeCache.txt").exists():
        return ""
    words = ["git", "describe", "--always", "--dirty", "--exclude=*", "--abbrev=12"]
    try:
        return subprocess.run(words, cwd=binary.parent, capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return ""
