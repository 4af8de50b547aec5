"""Trained models on a real GPU, and the device tests under compute-sanitizer."""

import os
import re
import shutil
import subprocess

import pytest

from ferrule_bench.metric import FP16_BOUND
from tests.long.inputs import (
    CAT_CLASSES,
    STRICT_BOUND,
    assert_matches_onnx_runtime,
    cat_photograph,
    sentences,
)
from tests.python.conftest import BINARY, ROOT

pytestmark = pytest.mark.gpu


def test_resnet18_in_fp16_sees_a_cat(model_file, run_model):
    model, inputs = model_file("resnet18-fp16-weights"), cat_photograph()
    logits = run_model(model, inputs, "--gpu", "--fp16")
    assert logits.argmax() in CAT_CLASSES
    assert_matches_onnx_runtime(logits, model, inputs, FP16_BOUND)


@pytest.mark.parametrize(("batch", "length"), [(1, 9), (4, 150)])
@pytest.mark.parametrize(("flag", "bound"), [("--disable-fast-math", STRICT_BOUND), ("--fp16", FP16_BOUND)])
def test_minilm(model_file, run_model, flag, bound, batch, length):
    model, inputs = model_file("minilm-fp16-weights"), sentences(batch, length)
    assert_matches_onnx_runtime(run_model(model, inputs, "--gpu", flag), model, inputs, bound)


# The tests left out make the driver refuse a call, which the sanitizer counts as an error.
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize(
    ("program", "pattern"),
    [("test_targets", "*Gpu*"), ("test_tune", "Gpu*"), ("test_cuda", "*Card*-*IsRefused*")],
)
def test_the_sanitizer_finds_nothing(program, pattern, tool):
    sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    command = [
        sanitizer,
        f"--tool={tool}",
        "--error-exitcode=1",
        BINARY.parent / program,
        f"--gtest_filter={pattern}",
    ]
    once = os.environ | {"FERRULE_TEST_ONCE": "1"}
    result = subprocess.run(command, cwd=ROOT, env=once, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
    assert re.search(r"\[  PASSED  \] [1-9]", result.stdout), "no test ran"
    assert re.search(r"SUMMARY: 0 (errors|hazards)", result.stdout)
