"""The `ferrule` fixture, and the `gpu` and `emulator` marks that skip a test where it cannot run."""

import ctypes
import functools
import os
import re
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("FERRULE_TEST_BINARY", ROOT / "build/bin/ferrule")).resolve()
sys.path.insert(0, str(BINARY.parents[1] / "python"))
sys.path.append(str(ROOT / "python"))  # For ferrule_bench. Last, so that it hides no built package.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reports each import over the network.
CONFIG_HOMES = tempfile.TemporaryDirectory(prefix="ferrule-test-")


@functools.cache
def has_gpu():
    """Asks the driver, not Ferrule, so that a fault in Ferrule's own search fails tests and skips none."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


@functools.cache
def is_cpu_only_build():
    cache = BINARY.parents[1] / "CMakeCache.txt"
    return cache.exists() and bool(re.search(r"FERRULE_CUDA(:BOOL=OFF|_INCLUDE-NOTFOUND)", cache.read_text()))


def pytest_runtest_setup(item):
    marks = {mark.name for mark in item.iter_markers()}
    if marks & {"gpu", "emulator"} and is_cpu_only_build():
        pytest.skip("this build is CPU-only")
    if "gpu" in marks and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    if "no_gpu" in marks and has_gpu():
        pytest.skip("needs a machine without a GPU")


def pytest_unconfigure():
    CONFIG_HOMES.cleanup()


def command_environment():
    """Gives each test an empty tuning database of its own in place of the user's."""
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
    return {
        **{k: v for k, v in os.environ.items() if not k.endswith(("_USER_DB_PATH", "_PROBLEM_CACHE"))},
        "FERRULE_CACHE_DIR": str(ROOT / "build/kernel-cache"),
        "XDG_CONFIG_HOME": f"{CONFIG_HOMES.name}/{zlib.crc32(test.encode())}",
    }


def run_ferrule(*args, env=None, check=True, program=BINARY.name, **options):
    """Runs the command, with `env` added to the environment. `check` requires exit status 0."""
    result = subprocess.run(
        [BINARY.with_name(program), *map(str, args)],
        env={**command_environment(), **(env or {})},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
        **{"timeout": 600, **options},
    )
    if check and result.returncode != 0:
        pytest.fail(f"{result.args} exited with {result.returncode}\n{result.stdout[-4000:]}{result.stderr}")
    return result


@pytest.fixture(scope="session")
def ferrule():
    if not BINARY.exists():
        pytest.fail(f"{BINARY} is missing: run `make build`")
    return run_ferrule


@pytest.fixture
def drive(ferrule, request):
    """The command, under the name that the test's parameter gives."""
    return functools.partial(ferrule, program=request.param)


@pytest.fixture(scope="session")
def start_ferrule(ferrule):
    """Starts the command without waiting for it. Its stdout is a pipe."""

    def start(*args, env=None, **options):
        environment = command_environment() | (env or {})
        options = {"stdout": subprocess.PIPE, "text": True} | options
        return subprocess.Popen([BINARY, *map(str, args)], env=environment, **options)

    return start
