"""Graphs that random ones have shown to be hard. Each function returns outputs and open sizes."""

import numpy as np
import pytest

from tests.python.verdicts import CPU, EMULATED, GPU, REF
from tests.random_graphs.check import on_ferrule
from tests.random_graphs.draft import F32, Draft
from tests.random_graphs.generate import Graph, listed

WINDOW = {"strides": [2], "dilations": [1], "pads": [1, 1]}


def costly_epilogue_on_a_size_that_a_guard_fixes(d):
    y = d.op("Conv", d.input([2, 4, 3], F32), d.constant(np.ones([5, 4, 3]), F32), group=1, **WINDOW)
    return d.op("Tanh", d.op("Sub", d.constant([1, 2], F32), y)), {3}


def weights_with_open_channels(d):
    return d.op("Conv", d.constant(np.ones([1, 2, 7]), F32), d.input([5, 2, 3], F32), group=1, **WINDOW), {2}


def open_filters_in_groups(d):
    x, w = d.input([1, 6, 7], F32), d.input([6, 2, 3], F32)
    return [
        d.op("Conv", x, w, group=3, **WINDOW),
        d.op("ConvTranspose", x, w, group=3, output_padding=[1], **WINDOW),
    ], {6}


def many_open_axes_that_are_quotients(d):
    x, w = d.input([3, 4, 3, 3, 3], F32), d.constant(np.ones([5, 4, 3, 3, 3]), F32)
    y = d.op("Conv", x, w, group=1, strides=[2] * 3, dilations=[1] * 3, pads=[1] * 6)
    return d.op("Sub", d.op("Transpose", y, perm=[4, 3, 2, 1, 0]), d.input([1], F32)), {3}


@pytest.mark.parametrize("target", [REF, CPU, EMULATED, GPU])
@pytest.mark.parametrize(
    "build",
    [
        costly_epilogue_on_a_size_that_a_guard_fixes,
        weights_with_open_channels,
        open_filters_in_groups,
        many_open_axes_that_are_quotients,
    ],
)
def test_result(ferrule, build, target):
    d = Draft(0)
    outputs, open_sizes = build(d)
    assert on_ferrule(target)([Graph(tuple(listed(outputs)), d.opset, frozenset(open_sizes))]) == [None]
