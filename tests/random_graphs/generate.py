"""From a seed to a graph, and from a graph to an ONNX model with its data."""

import contextlib
import itertools
from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper

from tests.random_graphs import layers, quantized  # noqa: F401  They add their motifs.
from tests.random_graphs.draft import BOOL, I32, I64, Draft, Unfit, Value, precision
from tests.random_graphs.motifs import MOTIFS

MARGIN = 20  # Of the tolerance over the measured error.


@dataclass(frozen=True)
class Graph:
    """What the outputs need. The values in `cut` are inputs, whatever computed them. An input's axis whose
    size is in `open_sizes` is declared open."""

    outputs: tuple
    opset: int
    open_sizes: frozenset = frozenset()
    cut: frozenset = frozenset()

    def values(self):
        """Operands before their users."""
        found = {}

        def visit(x):
            if x in found:
                return
            for source in x.node.sources() if self.computes(x) else []:
                visit(source)
            found[x] = None

        for output in self.outputs:
            visit(output)
        return list(found)

    def computes(self, x):
        return x.node is not None and x not in self.cut

    def nodes(self):
        return list(dict.fromkeys(x.node for x in self.values() if self.computes(x)))

    def inputs(self):
        return [x for x in self.values() if not self.computes(x) and not x.is_constant]

    def tolerance(self):
        rounded = [y for y in self.outputs if y.error is not None and y.array.size]
        rtol = MARGIN * max((precision(y.dtype) for y in rounded), default=0)
        beyond = [MARGIN * y.error - rtol * np.abs(y.array.astype(float)) for y in rounded]
        return {"rtol": float(rtol), "atol": max([0.0, *(float(np.nan_to_num(x).max()) for x in beyond)])}

    def model(self):
        values, numbers = self.values(), itertools.count()
        names = {x: f"v{next(numbers)}" for x in values}

        def declared(x, name):
            shape = [f"n{size}" if size in self.open_sizes else size for size in x.shape]
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)

        def branch(y):
            name = f"v{next(numbers)}"
            return helper.make_graph([as_proto(y.node, [name])], name, [], [declared(y, name)])

        def as_proto(node, outputs):
            attributes = {k: branch(v) if isinstance(v, Value) else v for k, v in node.attributes.items()}
            return helper.make_node(node.op, [names.get(x, "") for x in node.operands], outputs, **attributes)

        def output_names(node):
            return [
                names[y] if y in names and self.computes(y) else f"v{next(numbers)}" for y in node.results
            ]

        graph = helper.make_graph(
            [as_proto(node, output_names(node)) for node in self.nodes()],
            "random",
            [declared(x, names[x]) for x in self.inputs()],
            [declared(y, names[y]) for y in self.outputs],
            [numpy_helper.from_array(x.array, names[x]) for x in values if x.is_constant],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=11)


def listed(results):
    return results if isinstance(results, list) else [results]


def random_graph(seed):
    d = Draft(seed)
    dtype = d.pick(*[d.float_type()] * 10, I32, I64, BOOL)
    d.pool = [d.input(d.shape(d.pick(0, 1, 2, 2, 3, 3, 3, 4, 4, 4)), dtype)]
    ends, steps = [], d.between(1, 8)
    # Repeating a few motifs makes the chains that rewrites shorten.
    favourites = d.pick(MOTIFS, d.dice.sample(MOTIFS, 6))
    while steps > 0:
        d.made.clear()
        x = d.pool[-1] if d.chance(0.8) else d.pick(*d.pool)
        try:
            results = listed(d.pick(*favourites)(d, x))
        except Unfit:
            results = []
        if results and all(y.is_sound() for y in results):
            # A second user of a pattern's piece must stop some rewrites.
            pieces = [y for y in d.made if d.chance(0.05) and y not in results and y.is_sound()]
            d.pool += pieces + results
            ends = [y for y in ends if y is not x or d.chance(0.1)] + pieces + results
            steps -= 1
        else:
            favourites = [*favourites, d.pick(*MOTIFS)]
    open_sizes = {size for size in d.pool[0].shape if size != 1 and d.chance(0.6)} if d.chance(0.3) else ()
    return Graph(tuple(ends), d.opset, frozenset(open_sizes))


def variant(kind, seed):
    """A graph of one of the functions in kinds.py."""
    d = Draft(seed)
    while True:
        with contextlib.suppress(Unfit):
            outputs = listed(kind(d))
            if all(np.isfinite(y.array).all() or y.error is None for y in outputs):
                return Graph(tuple(outputs), d.opset)
