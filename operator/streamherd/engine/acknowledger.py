"""Telling Redis what became of each entry."""

import asyncio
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
from streamherd.policy.blame import HANDED_BACK, Failure
from streamherd.streams import idempotency
from streamherd.streams.client.errors import REDIS_ERRORS

_ACTIVITY = "acknowledge"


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

    def fail(self, stream: ConsumedStream, entry: Entry, failure: Failure) -> None:
        stream.give_up(entry.entry_id, failure)
        entry.failure = None  # Its traceback leads back to the entry, and would keep the payload in memory.
        if failure is not HANDED_BACK:
            self._failures.failed(entry, failure, failure.is_final(entry.attempt, self._max_attempts))

    async def _flush(self) -> None:
        self.due.clear()
        self._collect()
        for stream in self._streams:
            if stream.succeeded or stream.skipped:
                await self._acknowledge(stream)
            # Without the lease, our name and the entries under it may be another process's.
            if stream.failures and self._lease.valid:
                await self._give_up(stream)

    def _collect(self) -> None:
        durations = []
        for job in self._queue.collect():
            if job.seconds is not None:
                durations.append(job.seconds)
            entries = job.entries
            if job.failure is not None:
                alone = batches.fail(entries, job.failure, self._max_attempts)
                entries = [entry for entry in entries if entry.failure is not None]
                self._queue.offer([Job(job.stream, [entry], monotonic()) for entry in alone])
            for entry in entries:
                if entry.failure is None:
                    job.stream.succeeded.append(entry)
                else:
                    self.fail(job.stream, entry, entry.failure)
        if durations:
            self.prefetch.finished(len(durations), self.timings.add(durations))
        self._queue.changed.set()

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
        failures = stream.failures.copy()
        await stream.group.give_up(self._lease.name, failures)
        del stream.failures[: len(failures)]
        stream.held.difference_update(entry_id for entry_id, _ in failures)
        stream.needs_maintenance.set()
