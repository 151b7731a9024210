"""How much to fetch, and from which stream. Pure arithmetic."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, TypeVar

HORIZON = 0.05
"""Seconds of work that may wait in the process: enough to cover a round trip to Redis many times over."""
PATIENCE = 0.5
"""Seconds after which an entry that has not started is handed back."""
BYTE_BUDGET = 4 * 1024 * 1024
"""For the entries that wait. More makes large ones slower, as it outgrows the processor's cache."""

Stream = TypeVar("Stream", bound=Hashable)


class Prefetch:
    """How many jobs may wait for a runner. It starts at none, and is earned by finishing jobs quickly."""

    def __init__(self, concurrency: int, batch_size: int, max_entries: int) -> None:
        self.jobs = 0
        self._concurrency, self._batch_size, self._max_entries = concurrency, batch_size, max_entries
        self._job_seconds = 0.0
        self._entry_bytes = 1.0

    def finished(self, jobs: int, seconds: float) -> None:
        self._job_seconds = _quick_to_rise(self._job_seconds, seconds / jobs)
        affordable = self._concurrency * HORIZON / max(self._job_seconds, 1e-9)
        self.jobs = int(min(self.jobs + jobs, affordable, self._ceiling()))

    def fetched(self, entry_bytes: float) -> None:
        self._entry_bytes = _quick_to_rise(self._entry_bytes, max(entry_bytes, 1))
        self.jobs = min(self.jobs, self._ceiling())

    def reset(self) -> None:
        self.jobs = 0

    def _ceiling(self) -> int:
        return int(min(self._max_entries, BYTE_BUDGET / self._entry_bytes)) // self._batch_size


def _quick_to_rise(estimate: float, sample: float) -> float:
    return max(sample, 0.75 * estimate + 0.25 * sample)


class StreamScheduler(Generic[Stream]):
    """Stride scheduling: the stream that has had the least, for its weight, goes next."""

    def __init__(self, weights: Mapping[Stream, int]) -> None:
        self._weights = weights
        self._served = dict.fromkeys(weights, 0.0)

    def next(self, candidates: Sequence[Stream]) -> Stream:
        chosen = min(candidates, key=lambda stream: (self._served[stream], -self._weights[stream]))
        # A stream that had nothing to give saves up no credit, with which it could later starve the rest.
        floor = self._served[chosen]
        self._served = {stream: max(served - floor, 0) for stream, served in self._served.items()}
        return chosen

    def served(self, stream: Stream, entries: int) -> None:
        self._served[stream] += entries / self._weights[stream]
