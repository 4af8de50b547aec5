"""Operators that move elements."""

from collections.abc import Sequence
from typing import Any

from ferrule._errors import InputError
from ferrule._onnx import Graph
from ferrule._options import UNBOUNDED
from ferrule.migraphx._lowering import Lowering, Value, number, plain

Ints = Sequence[int]


def reshaped(g: Graph, name: str, lens: Ints) -> str:
    return g.node("Reshape", name, g.constant(lens), allowzero=1)


def multibroadcast(g: Graph, x: Value, *others: Value, out_lens: Ints = ()) -> str:
    if not others and len(out_lens) < x.shape.ndim():
        raise InputError(f"{x.shape} has more axes than {list(out_lens)}")
    name = x.name
    for lens in [g.node("Shape", other.name) for other in others] or [g.constant(out_lens)]:
        name = g.node("Expand", name, lens)
    return name


def broadcast(g: Graph, x: Value, like: Value | None = None, *, axis: int = 0, out_lens: Ints = ()) -> str:
    """The operand's axes become those from `axis` on."""
    rank, end = like.shape.ndim() if like else len(out_lens), axis + x.shape.ndim()
    if end > rank:
        raise InputError(f"{x.shape} does not fit from axis {axis} of {rank}")
    aligned = g.node("Reshape", x.name, g.constant([0] * x.shape.ndim() + [1] * (rank - end)))
    return g.node("Expand", aligned, g.node("Shape", like.name) if like else g.constant(out_lens))


def unsqueeze(g: Graph, x: Value, *, axes: Ints = (), steps: Ints = ()) -> str:
    """A step is the length of a new axis, and divides the next."""
    if x.shape.scalar() and x.shape.ndim() == 1:
        return reshaped(g, x.name, [])
    if not steps:
        return g.node("Unsqueeze", x.name, g.constant(axes))
    old, rank = x.shape.lens(), x.shape.ndim() + len(axes)
    new = {axis % rank: steps[n] if n < len(steps) else 1 for n, axis in enumerate(axes)}
    lens = []
    for axis in range(rank):
        lens.append(new[axis] if axis in new else old.pop(0))
        if old:
            old[0] //= new.get(axis, 1)
    return reshaped(g, x.name, lens)


def sliced(g: Graph, x: Value, axes: Ints, starts: Ints, ends: Ints, steps: Ints) -> str:
    return g.node("Slice", x.name, *map(g.constant, (starts, ends, axes, steps)))


def gather(g: Graph, x: Value, indices: Value, *, axis: int = 0) -> str:
    is_one_index = indices.shape.scalar() and indices.shape.ndim() == 1
    return g.node(
        "Gather", x.name, reshaped(g, indices.name, []) if is_one_index else indices.name, axis=axis
    )


def pad(g: Graph, x: Value, *, mode: int = 0, pads: Ints = (), value: float = 0.0) -> str:
    modes = {0: "constant", 1: "reflect", 2: "edge"}
    if mode not in modes:
        raise InputError(f"the mode must be one of {modes}")
    return g.node("Pad", x.name, g.constant(pads), number(g, value, x), mode=modes[mode])


def resize(
    g: Graph,
    x: Value,
    *,
    scales: Sequence[float] = (),
    sizes: Ints = (),
    nearest_mode: str = "floor",
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
) -> str:
    target = ["", g.constant(sizes)] if sizes else [g.constant(scales, "float32")]
    modes: dict[str, Any] = {"mode": mode, "nearest_mode": nearest_mode}
    return g.node(
        "Resize", x.name, "", *target, coordinate_transformation_mode=coordinate_transformation_mode, **modes
    )


def scatter(reduction: str) -> Lowering:
    return lambda g, x, indices, updates, *, axis=0: g.node(
        "ScatterElements", x.name, indices.name, updates.name, axis=axis, reduction=reduction
    )


def reshape(g: Graph, x: Value, *, dims: Ints = ()) -> str:
    return g.node("Reshape", x.name, g.constant(dims))


REDUCTIONS = ("none", "add", "mul", "min", "max")
OPERATORS: dict[str, Lowering] = {
    **{f"scatter_{reduction}": scatter(reduction) for reduction in REDUCTIONS},
    **{f"scatternd_{reduction}": plain("ScatterND", reduction=reduction) for reduction in REDUCTIONS},
    "broadcast": broadcast,
    "concat": lambda g, *operands, axis=0: g.node("Concat", *(x.name for x in operands), axis=axis),
    "contiguous": plain("Identity"),
    "flatten": lambda g, x, *, axis=1: g.node("Flatten", x.name, axis=axis),
    "gather": gather,
    "gathernd": lambda g, x, at, *, batch_dims=0: g.node("GatherND", x.name, at.name, batch_dims=batch_dims),
    "layout": lambda g, x, *, permutation=(): g.node("Identity", x.name),
    "multibroadcast": multibroadcast,
    "pad": pad,
    "reshape": reshape,
    "reshape_lazy": reshape,
    "resize": resize,
    "reverse": lambda g, x, *, axes=(): sliced(g, x, axes, *([n] * len(axes) for n in (-1, -UNBOUNDED, -1))),
    "scalar": lambda g, x, *, scalar_bcst_dims=(): multibroadcast(g, x, out_lens=scalar_bcst_dims),
    "slice": lambda g, x, *, axes=(), starts=(), ends=(): sliced(g, x, axes, starts, ends, [1] * len(axes)),
    "squeeze": lambda g, x, *, axes=(): g.node("Squeeze", x.name, g.constant(axes) if axes else ""),
    "step": lambda g, x, *, axes=(), steps=(): sliced(
        g, x, axes, [0] * len(axes), [UNBOUNDED] * len(axes), steps
    ),
    "transpose": lambda g, x, *, permutation=(): g.node("Transpose", x.name, perm=list(permutation)),
    "unsqueeze": unsqueeze,
}
