"""What /metrics reports."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, Summary
from prometheus_client.core import GaugeMetricFamily

QUANTILES = (0.5, 0.9, 0.99)
WINDOW = 1000
BUCKETS = [0.0005 * 2**power for power in range(17)]


class Metrics:
    def __init__(self, models: Iterable[str]) -> None:
        self.registry = registry = CollectorRegistry()
        by_model = ["model"]
        self.requests = Counter(
            "ferrule_requests", "Inference requests", ["model", "status"], registry=registry
        )
        self.queued = Gauge(
            "ferrule_queued_requests", "Requests that wait for a run", by_model, registry=registry
        )
        self.runs = Summary("ferrule_run_requests", "Requests that shared a run", by_model, registry=registry)
        self._seconds = Histogram(
            "ferrule_request_seconds",
            "The time to a good answer",
            by_model,
            buckets=BUCKETS,
            registry=registry,
        )
        self._recent: dict[str, deque[float]] = {model: deque(maxlen=WINDOW) for model in models}
        registry.register(self)
        ProcessCollector(registry=registry)

    def observe_latency(self, model: str, seconds: float) -> None:
        self._seconds.labels(model).observe(seconds)
        self._recent[model].append(seconds)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """The percentiles, which the summaries of prometheus_client lack."""
        family = GaugeMetricFamily(
            "ferrule_recent_request_seconds",
            f"The time to a good answer, over the last {WINDOW}",
            labels=["model", "quantile"],
        )
        for model, recent in self._recent.items():
            for quantile in QUANTILES if recent else ():
                family.add_metric([model, str(quantile)], np.quantile(recent, quantile))
        yield family
