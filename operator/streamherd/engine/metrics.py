"""Job time and outcomes. They are added up a flush at a time, and formatted only when scraped."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from streamherd.api.text import printable
from streamherd.engine.stream import ConsumedStream

OUTCOMES = (
    "succeeded", "failed", "timed_out", "postponed", "throttled", "rejected", "invalid",
    "duplicate", "skipped", "handed_back",
)  # fmt: skip
_BOUNDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, math.inf)


class Timings:
    def __init__(self) -> None:
        self.snapshot = ([0] * len(_BOUNDS), 0.0)
        """Cumulative buckets and the sum. It is replaced whole, because another thread reads it."""

    def add(self, durations: list[float]) -> float:
        """Returns their sum."""
        durations.sort()
        (buckets, total), added = self.snapshot, sum(durations)
        buckets = [
            count + bisect_right(durations, bound) for count, bound in zip(buckets, _BOUNDS, strict=True)
        ]
        self.snapshot = (buckets, total + added)
        return added


class WorkerCollector(Collector):
    def __init__(self, group: str, streams: Sequence[ConsumedStream], timings: Timings) -> None:
        self._group, self._streams, self._timings = printable(group, 256), streams, timings

    def collect(self) -> Iterator[Metric]:
        labels = ["consumer_group", "stream"]
        outcomes = CounterMetricFamily(
            "streamherd_worker_entries", "Deliveries, by what became of them.", labels=[*labels, "outcome"]
        )
        held = GaugeMetricFamily(
            "streamherd_worker_held_entries", "Entries that are being handled, or wait for it.", labels=labels
        )
        for stream in self._streams:
            values = [self._group, printable(stream.name, 256)]
            held.add_metric(values, len(stream.held))
            for outcome in OUTCOMES:
                outcomes.add_metric([*values, outcome], stream.outcomes[outcome])
        duration = HistogramMetricFamily(
            "streamherd_worker_handler_duration_seconds",
            "Time in one call of the handler.",
            labels=labels[:1],
        )
        buckets, total = self._timings.snapshot
        duration.add_metric(
            [self._group], list(zip(map(floatToGoString, _BOUNDS), buckets, strict=True)), total
        )
        yield from (outcomes, held, duration)
