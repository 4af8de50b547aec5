"""Runs graphs on Ferrule and on ONNX Runtime, and shrinks those that fail."""

import dataclasses
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.python.conftest import BINARY, command_environment
from tests.python.onnx_models import peer_outputs, write_case


def write(graph, folder):
    data = [x.array for x in graph.inputs()], [y.array for y in graph.outputs]
    return write_case(folder, graph.model(), [data], **graph.tolerance())


def verdicts(folders, target):
    """For each folder, why it fails, or None. A crash or a hang is traced to its folder."""
    flag, env = target
    command = [BINARY, "test", flag, "--compile-once", "--threads", str(min(2, os.cpu_count())), *folders]
    try:
        result = subprocess.run(
            command,
            env=command_environment() | env | {"MALLOC_PERTURB_": "85"},  # Fresh memory is not zeros.
            capture_output=True,
            text=True,
            timeout=60 + 10 * len(folders),
        )
        lines = [line for line in result.stdout.splitlines() if line.startswith(("PASS ", "FAIL "))]
        if len(lines) == len(folders):
            return [line.partition(": ")[2] if line.startswith("FAIL") else None for line in lines]
        cause = f"exit status {result.returncode}: {result.stderr[-200:]}"
    except subprocess.TimeoutExpired:
        cause = "it hangs"
    half = len(folders) // 2
    return verdicts(folders[:half], target) + verdicts(folders[half:], target) if half else [cause]


def on_ferrule(target):
    """A judge: a function from graphs to their verdicts."""

    def judge(graphs):
        with tempfile.TemporaryDirectory() as folder:
            return verdicts([write(graph, Path(folder, str(i))) for i, graph in enumerate(graphs)], target)

    return judge


def on_peer(graph):
    """Whether ONNX Runtime "agrees" with the standard, "differs", or "refuses" the graph."""
    model = graph.model()
    try:
        outputs = peer_outputs(
            model, {port.name: x.array for port, x in zip(model.graph.input, graph.inputs(), strict=True)}
        )
    except Exception:  # Its errors have no common class.
        return "refuses"

    def agrees(output, y):
        tolerance = graph.tolerance() if y.is_float else {"rtol": 0, "atol": 0}
        return output.shape == y.shape and np.allclose(
            output.astype(float), y.array.astype(float), **tolerance
        )

    return "agrees" if all(map(agrees, outputs, graph.outputs)) else "differs"


def smaller_graphs(graph):
    """With an output less, with one inner value as the only output, or with one as an input."""
    inner = [x for x in graph.values() if graph.computes(x) and x not in graph.outputs]
    for dropped in graph.outputs if len(graph.outputs) > 1 else []:
        yield dataclasses.replace(graph, outputs=tuple(y for y in graph.outputs if y is not dropped))
    for x in inner:
        if x.is_sound():
            yield dataclasses.replace(graph, outputs=(x,))
        yield dataclasses.replace(graph, cut=graph.cut | {x})


def shrink(graph, judge):
    """A part of a failing graph that fails too, and of which no smaller part does."""
    while candidates := list(smaller_graphs(graph)):
        failing = [candidate for candidate, fault in zip(candidates, judge(candidates), strict=True) if fault]
        if not failing:
            break
        graph = min(failing, key=lambda candidate: len(candidate.nodes()))
    return graph
