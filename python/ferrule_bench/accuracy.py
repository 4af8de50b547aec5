"""Holds Ferrule's outputs to a reference, by a bound that another input's outputs must fail."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ferrule_bench.cases import Case
from ferrule_bench.errors import RowError
from ferrule_bench.generate import Array
from ferrule_bench.metric import EIGHT_BIT_BOUND, FP16_BOUND, FP32_BOUND, rms_error, sample
from ferrule_bench.prepared import Prepared

Outputs = Sequence[Array]


@dataclass(frozen=True)
class Check:
    """Its figures are those of the output that comes closest to its bound."""

    name: str
    reference: str
    output: int
    error: float | None  # None for a NaN, an infinity or a wrong shape.
    bound: float
    other_error: float | None
    passed: bool

    def __str__(self) -> str:
        where = f"({self.name}, output {self.output}, against {self.reference})"
        if self.error is None:
            return f"a NaN, an infinity or a wrong shape {where}"
        if self.error > self.bound:
            return f"error {self.error:.2e} is over the bound {self.bound:.2e} {where}"
        if not self.passed:
            return f"the bound {self.bound:.2e} proves nothing, since another input's output meets it {where}"
        return f"error {self.error:.2e}, bound {self.bound:.2e} {where}"

    @property
    def share_of_bound(self) -> float:
        return math.inf if self.error is None else self.error / self.bound


def finite_or_none(error: float) -> float | None:
    return error if math.isfinite(error) else None


def judge(
    name: str, reference: str, outputs: Outputs, expected: Outputs, other: Outputs, bounds: Sequence[float]
) -> Check:
    if len(outputs) != len(expected):
        raise RowError(f"Ferrule gives {len(outputs)} outputs, but {reference} gives {len(expected)}")
    errors, other_errors = (list(map(rms_error, outputs, side)) for side in (expected, other))
    worst = max(range(len(outputs)), key=lambda number: errors[number] / bounds[number])
    rejects_other = any(error > bound for error, bound in zip(other_errors, bounds, strict=True))
    passed = errors[worst] <= bounds[worst] and rejects_other
    error, other_error = finite_or_none(errors[worst]), finite_or_none(other_errors[worst])
    return Check(name, reference, worst, error, bounds[worst], other_error, passed)


def fixed_bounds(
    is_strict: bool, expected: Outputs, other: Outputs, is_quantized: bool = False
) -> list[float]:
    """For when the peer's error is not known. An output that depends little on the input is held closer."""
    if is_strict:
        return [FP32_BOUND] * len(expected)
    most, share = (EIGHT_BIT_BOUND, 1 / 2) if is_quantized else (FP16_BOUND, 1 / 4)
    return [max(FP32_BOUND, min(most, apart * share)) for apart in map(rms_error, expected, other)]


def judge_by_samples(case: Case, outputs: Outputs, is_strict: bool) -> Check:
    """Needs no PyTorch: samples of its outputs were stored when the network was prepared."""
    assert case.network and case.prepared
    stored = Prepared.load(case.prepared).samples
    taken, expected, other = sample(outputs, case.network.has_open_batch), stored["timed"], stored["other"]
    bounds = fixed_bounds(is_strict, list(expected), list(other), case.is_quantized)
    return judge("timed inputs", "stored samples", list(taken), list(expected), list(other), bounds)
