"""Graphs that random ones have shown to be hard. Each function returns outputs and open sizes."""

import numpy as np
import pytest

from tests.python.verdicts import CPU, EMULATED, GPU, REF
from tests.random_graphs.check import on_ferrule
from tests.random_graphs.draft import F32, F64, Draft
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


def arithmetic_after_a_window_of_open_size(d):
    x, w = d.input([3, 9, 16, 8], F64), d.input([3, 9, 3, 1], F64)
    y = d.op("Conv", x, w, group=1, strides=[1, 2], dilations=[1, 1], pads=[0, 0, 1, 0])
    y = d.op("BatchNormalization", y, *[d.constant([1, 2, 3], F64)] * 4)
    return d.op("Div", y, d.constant([[[3]], [[5]], [[7]]], F64)), {3}


@pytest.mark.parametrize("target", [REF, CPU, EMULATED, GPU])
@pytest.mark.parametrize(
    "build",
    [
        costly_epilogue_on_a_size_that_a_guard_fixes,
        weights_with_open_channels,
        open_filters_in_groups,
        arithmetic_after_a_window_of_open_size,
    ],
)
def test_result(ferrule, build, target):
    d = Draft(0)
    outputs, open_sizes = build(d)
    assert on_ferrule(target)([Graph(tuple(listed(outputs)), d.opset, frozenset(open_sizes))]) == [None]
