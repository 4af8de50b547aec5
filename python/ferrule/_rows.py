"""Finds out whether strangers' rows can share a run. An open first axis alone does not say so."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ferrule import _dtypes
from ferrule._errors import Error
from ferrule._program import Program

Array: TypeAlias = NDArray[Any]

# For the other open axes: the first that the model takes.
TRIAL_SIZES = (8, 64, 256)
# Another batch size may get other kernels. This is what `ferrule verify` allows bf16.
TOLERANCE = 0.04


def most_rows(program: Program) -> int:
    """The largest batch in which each row gets the result that it would get alone. At least 1."""
    batch_axes = [axes[0] for _, _, axes in program._native.inputs() if axes]
    batch_names = {name for _, _, name in batch_axes if name}
    ports = (*program.inputs, *program.outputs)
    if not batch_axes or not all(port.shape and port.shape[0] in batch_names for port in ports):
        return 1
    for size in TRIAL_SIZES:
        try:
            return min(most for _, most, _ in batch_axes) if _keeps_rows_apart(program, size) else 1
        except Error:
            continue
    return 1


def run_together(program: Program, requests: Sequence[dict[str, Array]]) -> list[list[Array]]:
    """Joins the inputs along their first axes, and gives each request its rows of the outputs."""
    if len(requests) == 1:
        return [program.run(requests[0])]
    outputs = program.run({name: np.concatenate([each[name] for each in requests]) for name in requests[0]})
    results, start = [], 0
    for request in requests:
        end = start + len(next(iter(request.values())))
        results.append([output[start:end] for output in outputs])
        start = end
    return results


def _keeps_rows_apart(program: Program, size: int) -> bool:
    """One row runs alone, and between two pairs of others."""
    row, *others = (_random_row(program, size, seed) for seed in range(5))
    alone = program.run(row)
    here = run_together(program, [others[0], row, others[1]])[1]
    there = run_together(program, [others[2], row, others[3]])[1]
    return all(
        first.tobytes() == second.tobytes() and _is_close(first, expected)
        for first, second, expected in zip(here, there, alone, strict=True)
    )


def _random_row(program: Program, size: int, seed: int) -> dict[str, Array]:
    random, row = np.random.default_rng(seed), {}
    for name, code, axes in program._native.inputs():
        shape = [1, *(min(max(size, least), most) for least, most, _ in (axes or ())[1:])]
        # 0 and 1 are valid both as indices and in masks.
        is_float = "float" in _dtypes.NAMES.get(code, "float")
        row[name] = random.uniform(0, 1 + seed, shape) if is_float else random.integers(0, 2, shape)
    return row


def _is_close(actual: Array, expected: Array) -> bool:
    actual, expected = actual.astype(float), expected.astype(float)
    bound = TOLERANCE * np.abs(expected).max(initial=0, where=np.isfinite(expected))
    return actual.shape == expected.shape and np.allclose(actual, expected, 0, bound, equal_nan=True)
