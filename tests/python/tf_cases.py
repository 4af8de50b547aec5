"""Runs frozen graphs that are stored with TensorFlow's results, as tests/tf/freezing.py writes them."""

from collections import defaultdict

import numpy as np


def data_sets(graph):
    """Each holds "input" and "output", which are arrays by name."""
    sets = defaultdict(lambda: defaultdict(dict))
    for key, array in np.load(graph.with_suffix(".npz")).items():
        number, role, name = key.split("/", 2)
        sets[number][role][name] = array
    return list(sets.values())


def run(ferrule, graph, inputs, folder, *flags, env=None):
    folder.mkdir(exist_ok=True)
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
        flags += ("--input", f"{name}={folder / name}.npy")
    ferrule("run", graph, "--disable-fast-math", "--save-outputs", folder, *flags, env=env)
    return [np.load(folder / f"output_{i}.npy") for i in range(len(list(folder.glob("output_*"))))]


def wrong_outputs(outputs, expected):
    """Their names."""

    def agree(a, b):
        tolerance = {"rtol": 1e-4, "atol": 1e-5} if a.dtype.kind == "f" else {"rtol": 0, "atol": 0}
        return (a.dtype, a.shape) == (b.dtype, b.shape) and np.allclose(a, b, **tolerance)

    return [name for (name, b), a in zip(expected.items(), outputs, strict=True) if not agree(a, b)]
