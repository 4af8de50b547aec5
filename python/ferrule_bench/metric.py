"""The error metric of `ferrule verify`, and the bounds that it is held to."""

import math
from collections.abc import Sequence

import numpy as np

from ferrule_bench.generate import PIECE, Array

FP32_BOUND = 1e-4
FP16_BOUND = 1e-2  # `ferrule verify`'s, for fp16 or TF32 where PyTorch's own error is not known.
EIGHT_BIT_BOUND = 5e-2  # Likewise.
SAMPLE_SIZE = 4096


def rms_error(actual: Array, expected: Array) -> float:
    """The root mean square difference over the largest magnitude on either side.

    It is infinite for another shape, and for a NaN or an infinity that the other side lacks.
    """
    if actual.shape != expected.shape:
        return math.inf
    squares, largest = 0.0, float(np.finfo(np.float64).tiny)
    sides = actual.reshape(-1), expected.reshape(-1)
    for start in range(0, actual.size, PIECE):  # Logits can fill gigabytes.
        a, b = (side[start : start + PIECE].astype(np.float64) for side in sides)
        if not (finite := np.isfinite(a) & np.isfinite(b)).all():
            if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
                return math.inf
            a, b = a[finite], b[finite]
        squares += float(np.square(a - b).sum())
        largest = max(largest, float(np.abs(a).max(initial=0)), float(np.abs(b).max(initial=0)))
    return math.sqrt(squares / max(actual.size, 1)) / largest


def bound_from(peer_error: float) -> float:
    """Twice the peer's error, unless it found no use for the lower precision and so computed in fp32."""
    return 2 * peer_error if peer_error > 1e-6 else FP32_BOUND


def sample(outputs: Sequence[Array], has_batch: bool) -> Array:
    """For each output, values from all over its first item, few enough to be stored."""
    count = max(SAMPLE_SIZE // len(outputs), 256)
    spread = np.arange(count) * (math.sqrt(5) - 1) / 2 % 1  # An even stride could meet a single channel.
    items = [(output[0] if has_batch else output).reshape(-1) for output in outputs]
    return np.array([item[(spread * item.size).astype(np.int64)] for item in items], np.float32)
