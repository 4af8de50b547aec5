"""The error metric and bounds of `ferrule verify`."""

import math

import numpy as np

from bench.data import Array

FP32_BOUND = 1e-3
FP16_BOUND = 1e-2  # Also where TF32 is allowed.


def rms_error(actual: Array, expected: Array) -> float:
    """The root mean square difference over the largest magnitude on either side; infinite for a NaN."""
    if actual.shape != expected.shape:
        raise ValueError(f"the output is {actual.shape} but should be {expected.shape}")
    squares, largest, step = 0.0, float(np.finfo(np.float64).tiny), 1 << 18
    for start in range(0, actual.size, step):  # In pieces, since logits can fill gigabytes.
        a, b = (side.reshape(-1)[start : start + step].astype(np.float64) for side in (actual, expected))
        squares += float(np.square(a - b).sum())
        largest = max(largest, float(np.abs(a).max()), float(np.abs(b).max()))
    return math.sqrt(squares / actual.size) / largest if math.isfinite(squares) else math.inf


def spot_sample(output: Array) -> Array:
    """Evenly spread values of the batch's first item, few enough to be stored with a prepared graph."""
    values = output[0].reshape(-1)
    sample: Array = values[np.linspace(0, values.size - 1, min(values.size, 8192)).astype(np.int64)]
    return sample


def judge(output: Array, reference: Array, other_reference: Array, bound: float) -> dict[str, float | bool]:
    """Random networks depend only weakly on their input, so the bound must also reject another's answer."""
    error, other_error = rms_error(output, reference), rms_error(output, other_reference)
    return {
        "error": error,
        "other_error": other_error,
        "bound": bound,
        "accurate": error <= bound < other_error,
    }
