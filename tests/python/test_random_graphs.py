"""A few hundred random graphs. `python -m tests.random_graphs` runs any number."""

from collections import Counter

import onnx
import pytest

from tests.python.verdicts import CPU, EMULATED, GPU, REF
from tests.random_graphs import kinds
from tests.random_graphs.check import on_ferrule, on_peer, shrink, verdicts, write
from tests.random_graphs.generate import random_graph, variant


@pytest.fixture(scope="module")
def graphs():
    return [random_graph(seed) for seed in range(400)]


@pytest.fixture(scope="module")
def folders(graphs, tmp_path_factory):
    root = tmp_path_factory.mktemp("random")
    return [write(graph, root / f"seed-{seed}") for seed, graph in enumerate(graphs)]


@pytest.mark.parametrize("target", [REF, CPU, EMULATED, GPU])
def test_targets_agree_with_the_standard(ferrule, folders, target):
    is_emulated = bool(target[1])
    faults = verdicts(folders[:12] if is_emulated else folders, target)
    assert {seed: fault for seed, fault in enumerate(faults) if fault} == {}


def test_graphs_are_valid_and_onnx_runtime_mostly_agrees(graphs):
    for graph in graphs:
        onnx.checker.check_model(graph.model())
    assert Counter(map(on_peer, graphs))["agrees"] > 0.9 * len(graphs)


def test_a_seed_gives_one_graph():
    assert random_graph(7).model() == random_graph(7).model() != random_graph(8).model()


def test_tolerances_notice_a_small_fault(ferrule):
    graph = variant(kinds.residual_add_after_conv_relu, 0)
    judge = on_ferrule(("--cpu", {}))
    assert judge([graph]) == [None]
    graph.outputs[0].array.flat[-1] += 1e-3
    assert "differs in 1 of" in judge([graph])[0]


def test_shrinking_leaves_only_the_fault(graphs):
    def judge(graphs):
        return [any(node.op == "Conv" for node in graph.nodes()) for graph in graphs]

    graph = next(graph for graph in graphs if len(graph.nodes()) > 20 and judge([graph])[0])
    assert [node.op for node in shrink(graph, judge).nodes()] == ["Conv"]
