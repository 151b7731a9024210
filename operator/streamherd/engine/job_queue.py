"""Where work passes between the engine's thread and the front end's.

Whatever a job does to its own thread or loop, the engine goes on renewing, acknowledging and handing
back. The hot path takes no lock: single operations on a deque or a set are atomic.
"""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic

from streamherd.engine.front_end import Entry
from streamherd.engine.stream import ConsumedStream
from streamherd.policy.blame import HANDED_BACK, Failure


class Job:
    """Entries of one stream that are worked on together."""

    __slots__ = ("entries", "failure", "fetched", "seconds", "started", "stream")

    failure: Failure | None
    seconds: float | None
    """None if it never started."""
    started: float

    def __init__(self, stream: ConsumedStream, entries: list[Entry], fetched: float) -> None:
        self.stream = stream
        self.entries = entries
        self.fetched = fetched


class JobQueue:
    def __init__(self) -> None:
        self.wake_runners: Callable[[int], None] = lambda count: None
        self.wake_engine: Callable[[], None] = lambda: None
        self.open_until = 0.0
        """No job starts after this moment, when the lease may have lapsed."""
        self.closed = False
        self.changed = asyncio.Event()
        """Set, on the engine's loop, when there may be room for more."""
        self._waiting: deque[Job] = deque()
        self._running: set[Job] = set()
        self._finished: deque[Job] = deque()
        self.unfinished = 0
        """Jobs that were offered and have not been collected."""
        self._stuck: dict[Job, float] = {}
        self._idle_runners = 0
        self._idle_lock = threading.Lock()
        self._engine_woken = False

    # The runners' side.

    def start(self) -> Job | None:
        """The next job. A runner that gets None must sleep until it is woken."""
        while True:
            try:
                job = self._waiting.popleft()
            except IndexError:
                with self._idle_lock:
                    if not self._waiting:
                        self._idle_runners += 1
                        return None
                continue
            job.started = now = monotonic()
            if now < self.open_until and not self.closed:
                self._running.add(job)
                return job
            self._hand_in(job, HANDED_BACK, None)

    def finish(self, job: Job, failure: Failure | None) -> float:
        """Returns the time."""
        now = monotonic()
        try:
            self._running.remove(job)
        except KeyError:
            del self._stuck[job]
            self.wake_engine()
            return now
        self._hand_in(job, failure, now - job.started)
        return now

    # The engine's side.

    @property
    def outstanding(self) -> int:
        """With the abandoned jobs that still occupy a runner."""
        return self.unfinished + len(self._stuck)

    def offer(self, jobs: Sequence[Job], *, first: bool = False) -> None:
        self.unfinished += len(jobs)
        with self._idle_lock:
            if first:
                self._waiting.extendleft(reversed(jobs))
            else:
                self._waiting.extend(jobs)
            needed = min(self._idle_runners, len(jobs))
            self._idle_runners -= needed
        if needed:
            self.wake_runners(needed)

    def refuse(self, jobs: Sequence[Job]) -> None:
        self.unfinished += len(jobs)
        for job in jobs:
            self._hand_in(job, HANDED_BACK, None)

    def collect(self) -> list[Job]:
        self._engine_woken = False
        pop = self._finished.popleft
        jobs = [pop() for _ in range(len(self._finished))]
        self.unfinished -= len(jobs)
        return jobs

    def longest_wait(self) -> float:
        try:
            return monotonic() - min(self._waiting[0].fetched, self._waiting[-1].fetched)
        except IndexError:
            return 0

    def withdraw_waiting(self, fetched_by: float = math.inf) -> None:
        kept = []
        with suppress(IndexError):
            while True:
                job = self._waiting.pop()
                if job.fetched <= fetched_by:
                    self._hand_in(job, HANDED_BACK, None)
                else:
                    kept.append(job)
        self.unfinished -= len(kept)
        self.offer(kept[::-1])

    def abandon_overdue(self, after: float, failure: Failure) -> None:
        """Fail jobs that could not be cancelled. Their runners stay occupied until they end."""
        now = monotonic()
        for job in self._running.copy():
            if now - job.started > after:
                # Whoever takes the job out of the running set settles it.
                self._stuck[job] = now
                try:
                    self._running.remove(job)
                except KeyError:
                    del self._stuck[job]
                    continue
                self._hand_in(job, failure, now - job.started)

    def stuck_for(self) -> float:
        """How long ago the oldest job that still occupies a runner was abandoned."""
        now = monotonic()
        return now - min(self._stuck.copy().values(), default=now)

    def _hand_in(self, job: Job, failure: Failure | None, seconds: float | None) -> None:
        job.failure, job.seconds = failure, seconds
        self._finished.append(job)
        if not self._engine_woken:
            self._engine_woken = True
            self.wake_engine()
