"""Telling Redis what became of each entry."""

import asyncio
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from time import monotonic

from streamherd.engine import batches
from streamherd.engine.front_end import Entry, FrontEnd
from streamherd.engine.job_queue import Job, JobQueue
from streamherd.engine.lease import LeaseHolder
from streamherd.engine.logs import FailureLog, ProblemLog
from streamherd.engine.metrics import Timings
from streamherd.engine.pacing import Prefetch
from streamherd.engine.stream import ConsumedStream
from streamherd.engine.throttle import SharedRate
from streamherd.policy.blame import HANDED_BACK, INTERRUPTED, Cause, Failure
from streamherd.streams import idempotency
from streamherd.streams.client.errors import REDIS_ERRORS

_ACTIVITY = "acknowledge"
# The half of a failed batch waits while the other is split. It is handed back after this many calls' time.
_HALVES_WAIT_FOR_CALLS = 30


class Acknowledger:
    """One request is in flight at a time, and takes along all that finished during the last."""

    def __init__(
        self,
        front_end: FrontEnd,
        max_attempts: float,
        streams: Sequence[ConsumedStream],
        queue: JobQueue,
        lease: LeaseHolder,
        problems: ProblemLog,
    ) -> None:
        self.due = asyncio.Event()
        self.prefetch = Prefetch(front_end.concurrency, front_end.batch_size, front_end.max_prefetch)
        self.timings = Timings()
        self.shared_rate = SharedRate(streams)
        self._idempotency_ttl, self._max_attempts = front_end.idempotency_ttl, max_attempts
        self._streams, self._queue, self._lease, self._problems = streams, queue, lease, problems
        self._failures = FailureLog()
        self._lock = asyncio.Lock()

    async def run(self) -> None:
        while True:
            await self.due.wait()
            try:
                await self.flush()
            except REDIS_ERRORS as error:
                self._problems.failed(_ACTIVITY, error)
                await self._problems.back_off(_ACTIVITY)
                self.due.set()
            else:
                self._problems.succeeded(_ACTIVITY)

    async def flush(self) -> None:
        async with self._lock:
            await self._flush()

    @asynccontextmanager
    async def flushed(self) -> AsyncIterator[None]:
        """Inside, each stream's `held` is exact: nothing is on its way out, or may have to be sent again."""
        async with self._lock:
            await self._flush()
            yield

    def unsettled(self) -> int:
        return sum(len(each.succeeded) + len(each.skipped) + len(each.failures) for each in self._streams)

    def fail(self, stream: ConsumedStream, entry: Entry, failure: Failure, started: float = 0) -> None:
        stream.give_up(entry.entry_id, failure)
        entry.failure = None  # Its traceback leads back to the entry, and would keep the payload in memory.
        if failure is not HANDED_BACK:
            max_attempts = math.inf if stream.breaker.is_open else self._max_attempts
            self._failures.failed(entry, failure, failure.is_final(entry.attempt, max_attempts))
        if failure.cause is Cause.THROTTLED:
            self.shared_rate.throttled(failure.wait or 0, started)

    async def _flush(self) -> None:
        self.due.clear()
        self._collect()
        await self.shared_rate.report()
        for stream in self._streams:
            # Otherwise successes go along with the next renewal of the lease.
            is_news = stream.succeeded and stream.breaker.health.in_doubt
            if stream.succeeded or stream.skipped:
                await self._acknowledge(stream)
            # Without the lease, our name and the entries under it may be another process's.
            if (stream.failures or is_news) and self._lease.valid:
                await self._give_up(stream)

    def _collect(self) -> None:
        durations, failed = [], 0
        for job in self._queue.collect():
            if job.seconds is not None:
                durations.append(job.seconds)
            entries = job.entries
            if job.failure is not None:
                failed += job.seconds is not None
                entries = self._fail_job(job, job.failure)
            for entry in entries:
                if entry.failure is None:
                    job.stream.succeeded.append(entry)
                else:
                    self.fail(job.stream, entry, entry.failure, job.started if job.seconds is not None else 0)
        seconds = self.timings.add(durations) if durations else 0
        if any(stream.breaker.crashed_lately for stream in self._streams):
            self.prefetch.reset()
        elif succeeded := len(durations) - failed:
            # Failing fast earns nothing.
            self.prefetch.finished(succeeded, seconds * succeeded / len(durations))
        if self.shared_rate.just_throttled:
            self._queue.withdraw_waiting()
        self._queue.changed.set()

    def _fail_job(self, job: Job, failure: Failure) -> list[Entry]:
        """Returns the entries that have a failure now. Those of an interrupted job stay held."""
        if failure is not INTERRUPTED:
            if job.stream.breaker.is_open and len(job.entries) > 1:
                failure = HANDED_BACK
            fetched = monotonic() + _HALVES_WAIT_FOR_CALLS * (job.seconds or 0)
            halves = batches.fail(job.entries, failure)
            self._queue.offer([Job(job.stream, half, fetched) for half in halves], first=True)
        return [entry for entry in job.entries if entry.failure is not None]

    async def _acknowledge(self, stream: ConsumedStream) -> None:
        succeeded, skipped = stream.succeeded.copy(), stream.skipped.copy()
        if self._idempotency_ttl:
            # First, or a duplicate could find the key neither claimed nor done.
            await idempotency.complete(stream.group, succeeded, self._idempotency_ttl)
        ids = [entry.entry_id for entry in succeeded] + skipped
        await stream.group.acknowledge(ids)
        del stream.succeeded[: len(succeeded)], stream.skipped[: len(skipped)]
        stream.held.difference_update(ids)
        stream.outcomes["succeeded"] += len(succeeded)

    async def _give_up(self, stream: ConsumedStream) -> None:
        failures, was_open = stream.failures.copy(), stream.breaker.is_open
        if stream.ends_in_errors and (earlier := stream.successes_to_report()):
            # Reported together, the last successes before an outage would outweigh its first failures.
            await stream.group.give_up(self._lease.name, [], earlier)
        settled = await stream.group.give_up(self._lease.name, failures, stream.successes_to_report())
        del stream.failures[: len(failures)]
        stream.held.difference_update(entry_id for entry_id, _ in failures)
        if settled.health:
            stream.hear(settled.health)
            self._queue.changed.set()
        if stream.breaker.is_open and not was_open:
            self._queue.withdraw_waiting()
            self.prefetch.reset()
        if failures:
            stream.needs_maintenance.set()
