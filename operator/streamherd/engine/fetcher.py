"""Getting entries: new ones, released ones, and those whose delivery never arrived."""

import random
from collections.abc import Callable, Sequence
from time import monotonic, sleep

from streamherd.engine.acknowledger import Acknowledger
from streamherd.engine.front_end import FrontEnd
from streamherd.engine.job_builder import JobBuilder
from streamherd.engine.job_queue import Job, JobQueue
from streamherd.engine.lease import LeaseHolder
from streamherd.engine.logs import ProblemLog
from streamherd.engine.pacing import StreamScheduler
from streamherd.engine.stream import ConsumedStream
from streamherd.policy.blame import HANDED_BACK
from streamherd.streams.client.errors import REDIS_ERRORS
from streamherd.streams.group import PAGE, Taken
from streamherd.streams.reader import Reader

_ACTIVITY = "read"
# A read is never cancelled, since its reply may be on the way. So this is also how long stopping takes.
_BLOCK_MS = 500
_MAX_READ = 1000
_CHECK_PENDING_EVERY = 10


def _let_the_job_start() -> None:
    """Let go of the GIL, or the runner just woken would wait for it until we had sent the next read."""
    sleep(0.00005)


class Fetcher:
    def __init__(
        self,
        front_end: FrontEnd,
        streams: Sequence[ConsumedStream],
        queue: JobQueue,
        lease: LeaseHolder,
        acknowledger: Acknowledger,
        problems: ProblemLog,
    ) -> None:
        self._front_end, self._streams = front_end, streams
        self._queue, self._lease, self._acknowledger, self._problems = queue, lease, acknowledger, problems
        self._builder = JobBuilder(front_end, acknowledger)
        self._scheduler = StreamScheduler({stream: stream.weight for stream in streams})
        self._reader = Reader([stream.group for stream in streams])
        self._shared_rate = acknowledger.shared_rate
        self._check_pending_at = 0.0
        self._generation = lease.generation

    async def run(self) -> None:
        while not self._queue.closed:
            try:
                await self._step()
            except REDIS_ERRORS as error:
                self._check_pending_at = 0
                self._acknowledger.prefetch.reset()  # The reply may have been too large to arrive in time.
                self._problems.failed(_ACTIVITY, error)
                await self._problems.back_off(_ACTIVITY)

    async def _step(self) -> None:
        await self._until(lambda: self._lease.valid and (self._must_check_pending() or self._free() > 0))
        if self._queue.closed:
            return
        if self._must_check_pending():
            self._generation = self._lease.generation
            await self._check_pending()
            self._check_pending_at = monotonic() + _CHECK_PENDING_EVERY
            return
        # A read may overlap an acknowledgement, but no more is ever unsettled than may be prefetched.
        if self._acknowledger.unsettled() > self._acknowledger.prefetch.jobs * self._front_end.batch_size:
            await self._acknowledger.flush()
        await self._shared_rate.wait_for_turns(self._free())
        for stream in self._streams:
            if self._room() and stream.breaker.probe_is_due(monotonic()):
                await self._probe(stream)
        working = [stream for stream in self._streams if not stream.breaker.is_open]
        if not working:
            self._queue.changed.clear()
            await self._queue.changed.wait()
        busy = [stream for stream in working if stream.has_backlog or stream.has_released]
        quiet = [stream for stream in working if stream not in busy]
        if quiet:
            # COUNT applies to each stream, so several streams together are asked for one entry each.
            await self._read(quiet, self._wanted() if len(self._streams) == 1 else 1, block=not busy)
        if busy and self._room() > 0:
            stream = self._scheduler.next(busy)
            just_closed = stream.breaker.just_closed(monotonic())
            if stream.has_released and not (stream.has_backlog and just_closed):
                await self._take(
                    stream, self._wanted(), stream.breaker.last_passed_over if just_closed else None
                )
            else:
                await self._read([stream], self._wanted())
        self._problems.succeeded(_ACTIVITY)

    async def _until(self, condition: Callable[[], bool]) -> None:
        """The engine's tick and every renewal, like every collection, make us look again."""
        while not (self._queue.closed or condition()):
            self._queue.changed.clear()
            await self._queue.changed.wait()

    def _must_check_pending(self) -> bool:
        return self._generation != self._lease.generation or monotonic() > self._check_pending_at

    def _room(self) -> int:
        """Jobs to fetch now."""
        return self._shared_rate.allows(self._free())

    def _free(self) -> int:
        """It waits for half of the prefetch to be used, since small reads cost more."""
        if self._queue.closed or self._lease.draining or not self._lease.valid:
            return 0
        prefetch = self._acknowledger.prefetch.jobs
        room = self._front_end.concurrency + prefetch - self._queue.outstanding
        return room if room > prefetch // 2 else 0

    def _wanted(self) -> int:
        size = self._front_end.batch_size
        return min(self._room(), max(_MAX_READ // size, 1)) * size

    async def _read(self, streams: Sequence[ConsumedStream], count: int, *, block: bool = False) -> None:
        if not self._room():
            return
        groups = [stream.group for stream in streams]
        reads = await self._reader.read(groups, self._lease.name, count, _BLOCK_MS if block else 0)
        for stream, read in zip(streams, reads, strict=True):
            stream.has_backlog = len(read.entries) == count
            self._scheduler.served(stream, len(read.entries))
            self._offer(await self._builder.jobs(stream, read.entries))
            if read.wake_ups:
                stream.has_released = True
                await self._reader.acknowledge_wake_ups(stream.group, read)
        if block and any(map(any, reads)):
            _let_the_job_start()

    def _offer(self, jobs: list[Job]) -> None:
        self._shared_rate.used(len(jobs))
        if self._generation != self._lease.generation:
            self._queue.refuse(jobs)
        else:
            self._queue.offer(jobs)

    async def _take(self, stream: ConsumedStream, count: int, place: tuple[bytes, int] | None) -> list[Taken]:
        was_open, count = stream.breaker.is_open, min(count, PAGE)
        async with self._acknowledger.flushed():
            if not self._room() or stream.breaker.is_open != was_open:
                return []
            taken = await stream.group.take(self._lease.name, count, place)
            stream.has_released = bool(taken)
            # After a lost lease we may be given an entry whose job is still running here.
            taken = [each for each in taken if each.entry_id not in stream.held]
        self._scheduler.served(stream, len(taken))
        rows, attempts = [each[:2] for each in taken], {each.entry_id: each.attempt for each in taken}
        self._offer(await self._builder.jobs(stream, rows, attempts))
        return taken

    async def _probe(self, stream: ConsumedStream) -> None:
        """Try one entry: a new one if there is any, since those that have failed may all be bad."""
        breaker = stream.breaker
        reach = breaker.probing(monotonic())
        if reach and (before := await stream.group.pass_over(reach)):
            breaker.passed_over_from = before
        await self._read([stream], 1)
        if stream.has_backlog:
            return
        if random.random() < 0.5:
            await self._take(stream, 1, breaker.last_passed_over)
        elif taken := await self._take(stream, 1, (breaker.released_cursor, random.randint(0, reach))):
            breaker.released_cursor = taken[0].entry_id

    async def _check_pending(self) -> None:
        """Hand back what is pending under our name but unknown to us: a reply, or an XACK, was lost."""
        async with self._acknowledger.flushed():
            for stream in self._streams:
                async for ids in stream.group.pending_ids(self._lease.name):
                    unknown = [(each, HANDED_BACK) for each in ids if each not in stream.held]
                    await stream.group.give_up(self._lease.name, unknown)
                    stream.has_released |= bool(unknown)
