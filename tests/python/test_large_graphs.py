"""Graphs that are long or wide in a way that could cost exponential time, or the whole stack."""

import numpy as np
import pytest
from onnx_models import CPU, EMULATED, GPU, failures

from tests.random_graphs.check import write
from tests.random_graphs.draft import F32, I64, Draft
from tests.random_graphs.generate import Graph


def shuffles(d, between=lambda x: x):
    x = d.input([6, 35], F32)
    for shape in [[10, 21], [14, 15], [6, 35]] * 12:
        x = between(d.op("Transpose", d.op("Reshape", x, shape), perm=[1, 0]))
    return x


def shuffles_with_arithmetic(d):
    return shuffles(d, lambda x: d.op("Neg", x))


def wide_concat(d):
    x = d.input([1, 3], I64)
    return d.op("Concat", *(d.op("Add", x, number) for number in range(200)), axis=0)


def constant_that_each_step_reads_twice(d):
    w = d.constant(np.arange(5000), I64)
    for _ in range(40):
        w = d.op("Add", w, w)
    return d.op("Add", w, d.input([5000], I64))


@pytest.mark.parametrize("target", [CPU, EMULATED, GPU])
@pytest.mark.parametrize(
    "build", [shuffles, shuffles_with_arithmetic, wide_concat, constant_that_each_step_reads_twice]
)
def test_result(ferrule, tmp_path, build, target):
    d = Draft(0)
    assert failures(ferrule, [write(Graph((build(d),), d.opset), tmp_path / "case")], target) == {}
