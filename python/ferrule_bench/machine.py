"""The child processes of a run. They work side by side, and stand still while something is being timed."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ferrule_bench.errors import RowError
from ferrule_bench.files import locked

Process = subprocess.Popen[bytes]
POLL_S = 0.05

# Linux starts a child's peak memory at its parent's, so a small process stands between us and the command.
MEASURE = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print("\\n", status, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024, end="")
"""


@dataclass
class Finished:
    stdout: str
    stderr: str
    cpu_s: float
    peak_bytes: int


def python_command(module: str) -> tuple[list[str], dict[str, str]]:
    """The words and variables that run one of our modules, installed or not."""
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    # ONNX Runtime reports each import over the network.
    variables = {"PYTHONPATH": os.pathsep.join(paths), "ORT_DISABLE_TELEMETRY": "1"}
    return [sys.executable, "-m", f"ferrule_bench.{module}"], variables


def text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def failure(what: str, status: int, log: str) -> RowError:
    """Its first line says enough for a table."""
    end = f"exited with {status}" if status >= 0 else f"died of {signal.Signals(-status).name}"
    *before, last = log.strip()[-3000:].splitlines() or [""]
    return RowError("\n".join([f"{what} {end}: {last}".rstrip(": "), *before]))


def signal_group(process: Process, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)


class Machine:
    def __init__(self, deadline_s: float = math.inf) -> None:
        self.started = time.monotonic()
        self.deadline = self.started + deadline_s
        self.folder = tempfile.TemporaryDirectory(prefix="ferrule-bench-")
        # Whoever compares kernels on the device holds this file's lock, so that nothing is timed meanwhile.
        self.device_lock = Path(self.folder.name, "device.lock")
        self.children: set[Process] = set()
        self.pause = threading.RLock()

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    def cancel(self) -> None:
        """Makes every wait fail, which ends every child."""
        self.deadline = 0

    @contextlib.contextmanager
    def child(self, words: Sequence[str], variables: Mapping[str, str], **options: Any) -> Iterator[Process]:
        options |= {"env": {**os.environ, **variables}, "stdin": subprocess.DEVNULL, "process_group": 0}
        with self.pause:
            process = subprocess.Popen(words, **options)
            self.children.add(process)
        try:
            yield process
        finally:
            with self.pause:
                self.children.remove(process)
                signal_group(process, signal.SIGKILL)
                process.wait()

    def wait(self, what: str, is_ready_within: Callable[[float], bool], timeout_s: float) -> None:
        """Time spent standing still for another thread does not count."""
        waited = 0.0
        while not is_ready_within(POLL_S):
            with self.pause:
                waited += POLL_S
            if self.is_out_of_time:
                raise RowError(f"{what} had not finished when the run ended")
            if waited > timeout_s:
                raise RowError(f"{what} took more than {timeout_s:g} s")

    @contextlib.contextmanager
    def alone(self, *but: Process) -> Iterator[None]:
        """Gives this thread the device and the cores."""
        with locked(self.device_lock), self.pause:
            others = self.children.difference(but)
            try:
                for process in others:
                    signal_group(process, signal.SIGSTOP)
                yield
            finally:
                for process in others:
                    signal_group(process, signal.SIGCONT)

    def run(
        self, what: str, words: Sequence[str], variables: Mapping[str, str], timeout_s: float
    ) -> Finished:
        measured = [sys.executable, "-S", "-c", MEASURE, *words]
        with (
            tempfile.TemporaryFile() as out,
            tempfile.TemporaryFile() as errors,
            self.child(measured, variables, stdout=out, stderr=errors) as process,
        ):

            def ends_within(seconds: float) -> bool:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(seconds)
                return process.returncode is not None

            self.wait(what, ends_within, timeout_s)
            stdout, stderr = text_of(out), text_of(errors)
        if process.returncode:
            raise failure(what, process.returncode, stderr)
        stdout, _, usage = stdout.rpartition("\n")
        status, cpu_s, peak_bytes = usage.split()
        if int(status):
            raise failure(what, int(status), stdout + stderr)
        return Finished(stdout, stderr, float(cpu_s), int(peak_bytes))
