"""Calls `ferrule-bench`, and makes small models, results and altered builds for it."""

import shlex
import subprocess
import sys

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ferrule_bench.results import Results, RowResult
from ferrule_bench.timing import Timing
from tests.python.conftest import BINARY, ROOT, command_environment

STORED = ROOT / "tests/bench/format1"


def bench(*words, status=0, env=None):
    """`status` may be a tuple, where the machine's noise decides it."""
    result = subprocess.run(
        [sys.executable, "-m", "ferrule_bench", *map(str, words)],
        env=command_environment() | {"PYTHONPATH": str(ROOT / "python")} | (env or {}),
        capture_output=True,
        encoding="utf-8",
        timeout=1200,
    )
    assert result.returncode in np.atleast_1d(status), result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def measure(command, folder, *words, ferrule=BINARY, prepared=STORED, target="--cpu", status=0):
    """Runs `run` or `accuracy`, and returns its output and its rows."""
    places = ["--prepared", prepared, "--work", folder / "work", "--out", folder / "results.json"]
    quick = ["--rounds=1", "-n3"] if command == "run" else []
    result = bench(
        command, *quick, *words, target, "--threads=1", "--ferrule", ferrule, *places, status=status
    )
    return result.stdout, Results.load(folder / "results.json").rows


def altered_build(path, script):
    """A command that runs `script` in bash, and then the real one with the arguments as they are by then."""
    path.write_text(f'#!/usr/bin/env bash\n{script}\nexec {shlex.quote(str(BINARY))} "$@"\n')
    path.chmod(0o755)
    return path


def save_model(path, width=16, damage=0.0, uses_mask=True):
    """Two outputs, of which only the last depends on `v` and on the mask."""
    rng = np.random.default_rng(0)
    w, v = rng.standard_normal((2, width, width), np.float32) / np.float32(width**0.5)
    v[3, 5] += damage
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Tanh", ["product"], ["hidden"]),
        helper.make_node("Cast", ["attention_mask"], ["kept"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Mul", ["hidden", "kept"], ["masked"]),
        helper.make_node("MatMul", ["masked" if uses_mask else "hidden", "v"], ["y"]),
    ]

    def value(name, kind=onnx.TensorProto.FLOAT):
        return helper.make_tensor_value_info(name, kind, ["rows", width])

    inputs, outputs = (
        [value("x"), value("attention_mask", onnx.TensorProto.INT64)],
        [value("hidden"), value("y")],
    )
    weights = [numpy_helper.from_array(w, "w"), numpy_helper.from_array(v, "v")]
    graph = helper.make_graph(nodes, "model", inputs, outputs, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10), path)
    return path


def row(name="model", rate=100.0, noise=0.0, **fields):
    timing = Timing(1000 / rate, rate, {}, noise, [1000 / rate], 3)
    return RowResult(name, 1, "fp32", timing=timing, **fields)
