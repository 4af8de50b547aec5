"""Starts `ferrule-serve`, and talks to it as Triton's client does."""

import contextlib
import os
import re
import subprocess
import sys
from dataclasses import dataclass

import tritonclient.http as triton
from tritonclient.utils import np_to_triton_dtype

from tests.python.conftest import BINARY, command_environment

COMMAND = [sys.executable, "-m", "ferrule.serve"]


def environment():
    return command_environment() | {"PYTHONPATH": os.fspath(BINARY.parents[1] / "python")}


@dataclass
class Server:
    process: subprocess.Popen
    address: str
    log: str  # Of its start.


@contextlib.contextmanager
def serving(*words):
    command = [*COMMAND, "--port", "0", *map(str, words)]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            while not (found := re.search(r"Serving on http://(\S+)", log)):
                line = process.stderr.readline()
                assert line, log
                log += line
            yield Server(process, found[1], log)
            process.terminate()
            assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)
        finally:
            process.kill()


def tensor(name, array, binary):
    kind = np_to_triton_dtype(array.dtype)
    if array.dtype.name == "bfloat16":  # The client takes and gives it as float32.
        kind, array = "BF16", array.astype("float32")
    return triton.InferInput(name, array.shape, kind).set_data_from_numpy(array, binary)


def infer(address, model, inputs, output, binary=True, **options):
    tensors = [tensor(name, array, binary) for name, array in inputs.items()]
    with triton.InferenceServerClient(address) as client:
        wanted = [triton.InferRequestedOutput(output, binary)]
        return client.infer(model, tensors, outputs=wanted, **options).as_numpy(output)
