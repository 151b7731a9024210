"""Getting entries: new ones, released ones, and those whose delivery never arrived."""

from collections.abc import Callable, Sequence
from time import monotonic, sleep

from streamherd.engine import batches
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
        max_attempts: float,
        streams: Sequence[ConsumedStream],
        queue: JobQueue,
        lease: LeaseHolder,
        acknowledger: Acknowledger,
        problems: ProblemLog,
    ) -> None:
        self._front_end, self._max_attempts, self._streams = front_end, max_attempts, streams
        self._queue, self._lease, self._acknowledger, self._problems = queue, lease, acknowledger, problems
        self._builder = JobBuilder(front_end, acknowledger)
        self._scheduler = StreamScheduler({stream: stream.weight for stream in streams})
        self._reader = Reader([stream.group for stream in streams])
        self._released_batch = front_end.batch_size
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
        await self._until(lambda: self._lease.valid and (self._must_check_pending() or self._room() > 0))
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
        busy = [stream for stream in self._streams if stream.has_backlog or stream.has_released]
        quiet = [stream for stream in self._streams if stream not in busy]
        if quiet:
            # COUNT applies to each stream, so several streams together are asked for one entry each.
            await self._read(quiet, self._wanted() if len(self._streams) == 1 else 1, block=not busy)
        if busy and self._room() > 0:
            stream = self._scheduler.next(busy)
            if not stream.has_released:
                await self._read([stream], self._wanted())
            else:
                # Suspects follow one another directly, or we would have to make room again for each.
                while await self._take(stream):
                    pass
        self._problems.succeeded(_ACTIVITY)

    async def _until(self, condition: Callable[[], bool]) -> None:
        """The engine's tick and every renewal, like every collection, make us look again."""
        while not (self._queue.closed or condition()):
            self._queue.changed.clear()
            await self._queue.changed.wait()

    def _must_check_pending(self) -> bool:
        return self._generation != self._lease.generation or monotonic() > self._check_pending_at

    def _room(self) -> int:
        """Jobs to fetch now. It waits for half of the prefetch to be used, since small reads cost more."""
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
        if self._generation != self._lease.generation:
            self._queue.refuse(jobs)
        else:
            self._queue.offer(jobs)

    async def _take(self, stream: ConsumedStream) -> bool:
        """Returns whether it met a suspect."""
        async with self._acknowledger.flushed():
            count = min(self._room() * self._released_batch, PAGE)
            if not count:
                return False
            taken = await stream.group.take(self._lease.name, count)
            stream.has_released = len(taken) == count
            # The next released entries are probably like these, and fill calls as quickly.
            likely = taken[-1].attempt if stream.has_released else 1
            self._released_batch = batches.size_for(likely, self._front_end.batch_size)
            # After a lost lease we may be given an entry whose job is still running here.
            taken = [each for each in taken if each.entry_id not in stream.held]
        self._scheduler.served(stream, len(taken))
        self._offer(await self._jobs(stream, [each for each in taken if not each.suspect]))
        suspect = next((each for each in taken if each.suspect), None)
        if suspect:
            await self._isolate(stream, suspect)
        return suspect is not None

    async def _jobs(self, stream: ConsumedStream, taken: Sequence[Taken]) -> list[Job]:
        rows = [(each.entry_id, each.fields) for each in taken]
        return await self._builder.jobs(stream, rows, {each.entry_id: each.attempt for each in taken})

    async def _isolate(self, stream: ConsumedStream, suspect: Taken) -> None:
        """Handle a suspect with nothing else in the process, so that a crash tells who caused it."""
        if self._queue.outstanding and suspect.attempt >= self._max_attempts:
            # While we hold it, a crash that another entry causes would convict it. Make room first.
            await stream.group.give_up(self._lease.name, [(suspect.entry_id, HANDED_BACK)])
            stream.has_suspects = True
            await self._until(lambda: not self._queue.outstanding or not stream.has_suspects)
        else:
            await self._until(lambda: not self._queue.outstanding)
            await self._acknowledger.flush()
            self._offer(await self._jobs(stream, [suspect]))
            await self._until(lambda: not self._queue.outstanding)
        await self._acknowledger.flush()
        await stream.group.advance()
        stream.has_released = True

    async def _check_pending(self) -> None:
        """Hand back what is pending under our name but unknown to us: a reply, or an XACK, was lost."""
        async with self._acknowledger.flushed():
            for stream in self._streams:
                async for ids in stream.group.pending_ids(self._lease.name):
                    unknown = [(each, HANDED_BACK) for each in ids if each not in stream.held]
                    await stream.group.give_up(self._lease.name, unknown)
                    stream.has_released |= bool(unknown)
