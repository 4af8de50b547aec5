"""Installing what is committed as a user does, into a clean environment outside the checkout."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.long.inputs import STRICT_BOUND, assert_matches_onnx_runtime, sentences
from tests.python.conftest import BINARY, ROOT, command_environment

TORCHS_PACKAGES = Path(importlib.util.find_spec("torch").origin).parents[1]
RUN_MINILM = """
import sys
import numpy as np
import ferrule, ferrule.migraphx
np.save("output.npy", ferrule.compile(sys.argv[1], fast_math=False).run(np.load("inputs.npz"))[0])
print(*(word for word in open("/proc/self/maps").read().split() if "libferrule" in word or "libdnnl" in word))
"""
USE_NVRTC = """
import os, sys
os.environ["FERRULE_GPU_EMULATE"] = "1"
os.environ["FERRULE_CACHE_DIR"] = "empty-cache"
import ferrule
ferrule.compile(sys.argv[1], target="gpu")
print(*(word for word in open("/proc/self/maps").read().split() if "libnvrtc.so" in word))
"""
USE_TORCH = """
import sys
sys.path.append(sys.argv[1])
import torch
print(torch.compile(lambda x: x.relu() + 1, backend="ferrule")(torch.tensor([-1.0, 2])).tolist())
"""


def run(*command, cwd):
    # ccache knows the compiler by the name that the ordinary build uses.
    environment = {k: v for k, v in command_environment().items() if k != "PYTHONPATH"} | {"CXX": "c++"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


def wheel_of_a_clone(folder):
    """Through the source distribution, which must hold all that the build needs."""
    run("git", "clone", "--quiet", ROOT, "clone", cwd=folder)
    run(sys.executable, "-m", "build", "--outdir", "dist", "clone", cwd=folder)
    return next(folder.glob("dist/*.whl"))


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    source = wheel_of_a_clone(folder) if request.param == "wheel" else f"git+{ROOT.as_uri()}"
    run(folder / "venv/bin/pip", "install", source, cwd=folder)
    return folder / "venv/bin"


def test_the_package_runs_minilm(installed, model_file, tmp_path):
    inputs = sentences(2, 12)
    np.savez(tmp_path / "inputs.npz", **inputs)
    libraries = run(installed / "python", "-c", RUN_MINILM, model_file("minilm"), cwd=tmp_path).split()
    assert libraries
    assert all(Path(library).is_relative_to(installed.parent) for library in libraries)
    assert_matches_onnx_runtime(np.load(tmp_path / "output.npy"), model_file("minilm"), inputs, STRICT_BOUND)


def test_the_commands(installed, model_file, tmp_path):
    run(installed / "ferrule", "verify", model_file("minilm"), cwd=tmp_path)
    assert "ferrule-bench" in run(installed / "ferrule-bench", "--help", cwd=tmp_path)


def test_numpy_is_the_only_dependency(installed, tmp_path):
    packages = run(installed / "pip", "freeze", cwd=tmp_path).splitlines()
    assert [line.replace("=", " ").split()[0] for line in packages] == ["ferrule", "numpy"]


def test_pytorch_finds_the_backend_without_an_import(installed, tmp_path):
    assert run(installed / "python", "-c", USE_TORCH, TORCHS_PACKAGES, cwd=tmp_path).endswith("[1.0, 3.0]\n")


@pytest.mark.emulator
def test_nvidias_wheels_come_before_the_systems_libraries(installed, tmp_path):
    """PyTorch has installed the packages of the extra `cuda` already, and they are large."""
    link = next(installed.parent.glob("lib/*/site-packages")) / "nvidia"
    link.symlink_to(TORCHS_PACKAGES / "nvidia")
    loaded = run(installed / "python", "-c", USE_NVRTC, ROOT / "examples/digits/digits.onnx", cwd=tmp_path)
    link.unlink()
    assert set(loaded.split()) == {str((TORCHS_PACKAGES / "nvidia/cu13/lib/libnvrtc.so.13").resolve())}


def test_cmake_finds_the_library(installed, tmp_path):
    (tmp_path / "main.c").write_text(
        "#include <ferrule/ferrule.h>\nint main(void) { return !ferrule_version(); }\n"
    )
    (tmp_path / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.25)
        project(User C)
        find_package(Ferrule REQUIRED)
        add_executable(main main.c)
        target_link_libraries(main Ferrule::ferrule)""")
    prefix = run(installed / "python", "-c", "import ferrule; print(*ferrule.__path__)", cwd=tmp_path).strip()
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert run(tmp_path / "build/main", cwd=tmp_path) == ""
    assert os.access(Path(prefix, "py.typed"), os.R_OK)


def test_the_extension_builds_by_itself(tmp_path):
    words = [
        f"-DPython_EXECUTABLE={sys.executable}",
        f"-DFERRULE_LIBRARY={BINARY.parents[1]}/lib/libferrule.so.0",
    ]
    run("cmake", "-S", ROOT / "python", "-B", tmp_path, "-G", "Ninja", *words, cwd=tmp_path)
    run("cmake", "--build", tmp_path, cwd=tmp_path)
    script = "import sys, ferrule; print(ferrule.__file__, ferrule.compile(sys.argv[1]).outputs)"
    text = run(sys.executable, "-c", script, ROOT / "examples/digits/digits.onnx", cwd=tmp_path)
    assert text.startswith(str(tmp_path)) and "float32" in text
