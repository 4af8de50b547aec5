"""Takes samples as `ferrule perf` does, on the host from launch to completion, and sums them up."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

BLOCKS_IN_A_ROUND = 3
# A time that is less certain than this is measured again. Two such can just be told apart at 3%.
NOISE_LIMIT = 0.02


def samples_ms(run: Callable[[], object], iterations: int) -> list[float]:
    run()
    samples = []
    for _ in range(iterations):
        start = time.perf_counter()
        run()
        samples.append((time.perf_counter() - start) * 1000)
    return samples


@dataclass(frozen=True)
class Timing:
    median_ms: float
    rate: float  # Items a second.
    percentiles_ms: dict[str, float]
    noise: float  # Two standard errors, as a share of the median.
    rounds_ms: list[float]
    runs: int

    @staticmethod
    def of(rounds: Sequence[Sequence[float]], batch: int) -> "Timing":
        """Neighbouring samples share their disturbances, so noise is judged between blocks of them."""
        samples = sorted(sample for taken in rounds for sample in taken)
        median = statistics.median(samples)
        blocks = [
            statistics.median(
                taken[len(taken) * n // BLOCKS_IN_A_ROUND : len(taken) * (n + 1) // BLOCKS_IN_A_ROUND]
            )
            for taken in rounds
            for n in range(BLOCKS_IN_A_ROUND)
        ]
        # From the quartiles, so that further rounds can outvote a disturbed one.
        lower, _, upper = statistics.quantiles(blocks, method="inclusive")
        deviation = (upper - lower) / 1.35
        return Timing(
            median_ms=median,
            rate=1000 * batch / median,
            percentiles_ms={str(p): samples[p * (len(samples) - 1) // 100] for p in (90, 95, 99)},
            noise=2 * deviation / math.sqrt(len(blocks)) / median,
            rounds_ms=[statistics.median(taken) for taken in rounds],
            runs=len(samples),
        )


def iterations_for(estimate_ms: float) -> int:
    """Enough for about half a second."""
    return max(BLOCKS_IN_A_ROUND, min(round(500 / estimate_ms), 300))
