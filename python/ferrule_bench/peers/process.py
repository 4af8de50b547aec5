"""Starts a peer in a process of its own, so that peers compile side by side and fail one by one."""

import contextlib
import importlib.util
import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import IO, Any

from ferrule_bench.cases import Case
from ferrule_bench.errors import RowError
from ferrule_bench.machine import Machine, Process, failure, python_command, text_of
from ferrule_bench.peers.peer import Job

# By the name of its module here: what it is called, and the package that it needs.
PEERS = {
    "pytorch": ("PyTorch", "torch"),
    "onnxruntime": ("ONNX Runtime", "onnxruntime"),
    "openvino": ("OpenVINO", "openvino"),
    "tensorflow": ("TensorFlow", "tensorflow"),
}


def usual_peer(case: Case, target: str) -> str:
    if case.network and (target == "gpu" or case.precision in ("fp16", "fp8", "int4")):
        return "pytorch"
    return "tensorflow" if case.is_tensorflow else "onnxruntime"


def rival_of(case: Case, target: str) -> str | None:
    """A second peer beside the usual one, if it is installed. Speed is then over the faster of the two."""
    is_for_it = target == "cpu" and usual_peer(case, target) != "pytorch"
    return "openvino" if is_for_it and importlib.util.find_spec("openvino") else None


@dataclass
class PeerProcess:
    name: str
    job: Job
    machine: Machine
    timeout_s: float
    process: Process
    connection: Connection
    log: IO[bytes]

    def call(self, method: str, *arguments: object) -> Any:
        """Calls that method of the `Peer`."""
        try:
            self.connection.send((method, arguments))
            self.machine.wait(f"{self.name} ({method})", self.has_answer_or_ended, self.timeout_s)
            if self.connection.poll():
                return self.connection.recv()
        except (EOFError, OSError):
            pass
        raise failure(f"{self.name} ({method})", self.process.wait(), text_of(self.log))

    def has_answer_or_ended(self, seconds: float) -> bool:
        return self.connection.poll(seconds) or self.process.poll() is not None


@contextlib.contextmanager
def start_peer(module: str, job: Job, machine: Machine, timeout_s: float) -> Iterator[PeerProcess]:
    name, package = PEERS[module]
    if not importlib.util.find_spec(package):
        raise RowError(f"{name} is the reference and the peer here: pip install {package}")
    words, variables = python_command("peers")
    # By default each of PyTorch's processes starts a compiler for every core.
    variables["TORCHINDUCTOR_COMPILE_THREADS"] = str(min(6, len(os.sched_getaffinity(0))))
    ours, theirs = multiprocessing.Pipe()
    words += [module, str(theirs.fileno())]
    with (
        ours,
        tempfile.TemporaryFile() as log,
        machine.child(words, variables, stdout=log, stderr=log, pass_fds=[theirs.fileno()]) as process,
    ):
        theirs.close()
        ours.send(job)
        yield PeerProcess(name, job, machine, timeout_s, process, ours, log)
