"""Telling Redis what became of each entry."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from time import monotonic

from streamherd.policy.release import Blame
from streamherd.streams.errors import REDIS_ERRORS
from streamherd.worker.desk import Desk, Job
from streamherd.worker.failures import is_final, verdict_for
from streamherd.worker.handler import Handler
from streamherd.worker.lease import Lease
from streamherd.worker.logs import FailureLog, Troubles
from streamherd.worker.message import Message
from streamherd.worker.metrics import Timings
from streamherd.worker.pacing import Prefetch
from streamherd.worker.source import Source

_ACTIVITY = "acknowledge"
_OUTCOMES = {
    "HandlerError": "failed",
    "HandlerTimeout": "timed_out",
    "Rejected": "rejected",
    "Invalid": "invalid",
}


class Settler:
    """One request is in flight at a time, and takes along all that finished during the last."""

    def __init__(
        self,
        handler: Handler,
        max_attempts: float,
        sources: Sequence[Source],
        desk: Desk,
        lease: Lease,
        troubles: Troubles,
    ) -> None:
        self.due = asyncio.Event()
        self.prefetch = Prefetch(handler.concurrency, handler.batch_size, handler.max_prefetch)
        self.timings = Timings()
        self._idempotency, self._max_attempts = handler.idempotency, max_attempts
        self._sources, self._desk, self._lease, self._troubles = sources, desk, lease, troubles
        self._failures = FailureLog()
        self._lock = asyncio.Lock()

    async def run(self) -> None:
        while True:
            await self.due.wait()
            try:
                await self.flush()
            except REDIS_ERRORS as error:
                self._troubles.failed(_ACTIVITY, error)
                await self._troubles.back_off(_ACTIVITY)
                self.due.set()
            else:
                self._troubles.succeeded(_ACTIVITY)

    async def flush(self) -> None:
        async with self._lock:
            await self._flush()

    @asynccontextmanager
    async def flushed(self) -> AsyncIterator[None]:
        """Inside, each source's `held` is exact: nothing is on its way out, or may have to be sent again."""
        async with self._lock:
            await self._flush()
            yield

    def unsettled(self) -> int:
        return sum(len(each.succeeded) + len(each.skipped) + len(each.verdicts) for each in self._sources)

    def fail(self, source: Source, message: Message, error: BaseException) -> None:
        verdict = verdict_for(message.entry_id, error)
        source.give_up(verdict, _OUTCOMES.get(verdict.reason, "handed_back"))
        if verdict.blame is not Blame.NONE:
            self._failures.failed(
                message, error, verdict, is_final(error, message.attempt, self._max_attempts)
            )

    async def _flush(self) -> None:
        self.due.clear()
        self._collect()
        for source in self._sources:
            if source.succeeded or source.skipped:
                await self._acknowledge(source)
            # Without the lease, our name and the entries under it may be another process's.
            if source.verdicts and self._lease.valid:
                await self._give_up(source)

    def _collect(self) -> None:
        durations = []
        for job in self._desk.collect():
            if job.seconds is not None:
                durations.append(job.seconds)
            if job.error is not None:
                self._job_failed(job, job.error)
                continue
            for message in job.messages:
                if message.error is None:
                    job.source.succeeded.append(message)
                else:
                    self.fail(job.source, message, message.error)
        if durations:
            self.prefetch.finished(len(durations), self.timings.add(durations))
        self._desk.changed.set()

    def _job_failed(self, job: Job, error: BaseException) -> None:
        for message in job.messages:
            if message.error is not None:
                self.fail(job.source, message, message.error)
            elif len(job.messages) > 1 and is_final(error, message.attempt, self._max_attempts):
                # A batch's error does not say which entry is at fault, so each gets a call of its own.
                self._desk.offer([Job(job.source, [message], monotonic())])
            else:
                self.fail(job.source, message, error)

    async def _acknowledge(self, source: Source) -> None:
        succeeded, skipped = source.succeeded.copy(), source.skipped.copy()
        if self._idempotency:
            # First, or a duplicate could find the key neither claimed nor done.
            await self._idempotency.complete(source.group, succeeded)
        ids = [message.entry_id for message in succeeded] + skipped
        await source.group.client.execute_command("XACK", source.key, source.group.keys.group, *ids)
        del source.succeeded[: len(succeeded)], source.skipped[: len(skipped)]
        source.held.difference_update(ids)
        source.outcomes["succeeded"] += len(succeeded)

    async def _give_up(self, source: Source) -> None:
        verdicts = source.verdicts.copy()
        await source.group.give_up(self._lease.name, verdicts)
        del source.verdicts[: len(verdicts)]
        source.held.difference_update(verdict.entry_id for verdict in verdicts)
        source.needs_upkeep.set()
