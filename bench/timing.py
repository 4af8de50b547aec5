"""Times a peer as `ferrule perf` times Ferrule: on the host, each run from launch to completion."""

import time
from collections.abc import Callable


def samples_ms(run: Callable[[], object], iterations: int) -> list[float]:
    run()
    samples = []
    for _ in range(iterations):
        start = time.perf_counter()
        run()
        samples.append((time.perf_counter() - start) * 1000)
    return samples
