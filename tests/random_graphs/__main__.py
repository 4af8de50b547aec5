"""Checks Ferrule's targets and ONNX Runtime against the standard, on random graphs.

A graph on which a target fails is shrunk, and left in OUT/TARGET-SEED for `ferrule test`.
"""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.python.conftest import ROOT
from tests.random_graphs.check import on_ferrule, on_peer, shrink, verdicts, write
from tests.random_graphs.generate import random_graph

TARGETS = {
    "ref": ("--ref", {}),
    "cpu": ("--cpu", {}),
    "emulated": ("--gpu", {"FERRULE_GPU_EMULATE": "1"}),
    "gpu": ("--gpu", {}),
}
GRAPHS_FOR_A_PROCESS = 500


def operators(graph):
    return " ".join(node.op for node in graph.nodes())


def check_targets(graphs, options, tally):
    with tempfile.TemporaryDirectory() as scratch:
        folders = [write(graph, Path(scratch, str(seed))) for seed, graph in graphs.items()]
        for name in options.targets:
            for (seed, graph), fault in zip(graphs.items(), verdicts(folders, TARGETS[name]), strict=True):
                tally[f"{name} {'fails' if fault else 'agrees'}"] += 1
                if fault:
                    smallest = shrink(graph, on_ferrule(TARGETS[name]))
                    folder = options.out / f"{name}-{seed}"
                    shutil.rmtree(folder, ignore_errors=True)
                    write(smallest, folder)
                    print(f"{folder}: {operators(smallest)}: {fault}", flush=True)


def check_peer(graphs, tally):
    for seed, graph in graphs.items():
        verdict = on_peer(graph)
        tally[f"ONNX Runtime {verdict}"] += 1
        if verdict == "differs":
            smallest = shrink(graph, lambda graphs: [on_peer(graph) == "differs" for graph in graphs])
            print(f"ONNX Runtime differs on seed {seed}: {operators(smallest)}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.random_graphs", description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first graph")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=["ref", "cpu"])
    parser.add_argument("--no-peer", action="store_true", help="leave out ONNX Runtime")
    parser.add_argument("--out", type=Path, default=ROOT / "build/random-graphs")
    options = parser.parse_args()
    seeds, tally = range(options.seed, options.seed + options.count), Counter()
    for first in range(0, len(seeds), GRAPHS_FOR_A_PROCESS):
        graphs = {seed: random_graph(seed) for seed in seeds[first : first + GRAPHS_FOR_A_PROCESS]}
        check_targets(graphs, options, tally)
        if not options.no_peer:
            check_peer(graphs, tally)
    print(", ".join(f"{outcome}: {count}" for outcome, count in sorted(tally.items())))
    return int(any(outcome.endswith("fails") for outcome in tally))


if __name__ == "__main__":
    sys.exit(main())
