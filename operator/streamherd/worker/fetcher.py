"""Getting entries: new ones, released ones, and those whose delivery never arrived."""

from collections.abc import Callable, Sequence
from time import monotonic, sleep
from typing import Any

from streamherd.policy.release import Blame
from streamherd.streams.errors import REDIS_ERRORS
from streamherd.streams.group import PAGE, Taken, Verdict
from streamherd.worker.desk import Desk, Job
from streamherd.worker.handler import Handler
from streamherd.worker.intake import Intake, Row
from streamherd.worker.lease import Lease
from streamherd.worker.logs import Troubles
from streamherd.worker.pacing import Turns
from streamherd.worker.settler import Settler
from streamherd.worker.source import Source

_ACTIVITY = "read"
# A read is never cancelled, since its reply may be on the way. So this is also how long stopping takes.
_BLOCK_MS = 500
_MAX_READ = 1000
_AUDIT_EVERY = 10


def _as_parsed(response: Any, **kwargs: Any) -> Any:
    """redis-py would reshape every entry, only for us to take it apart again."""
    return response or ()


def _let_the_handler_start() -> None:
    """Let go of the GIL, or the runner just woken would wait for it until we had sent the next read."""
    sleep(0.00005)


class Fetcher:
    def __init__(
        self,
        handler: Handler,
        max_attempts: float,
        sources: Sequence[Source],
        desk: Desk,
        lease: Lease,
        settler: Settler,
        troubles: Troubles,
    ) -> None:
        self._handler, self._max_attempts, self._sources = handler, max_attempts, sources
        self._desk, self._lease, self._settler, self._troubles = desk, lease, settler, troubles
        self._intake = Intake(handler, settler)
        self._turns = Turns({source: source.weight for source in sources})
        self._client, self._group = sources[0].group.client, sources[0].group.keys.group
        self._client.set_response_callback("XREADGROUP", _as_parsed)
        self._released_batch = handler.batch_size
        self._audit_at = 0.0
        self._term = lease.term

    async def run(self) -> None:
        while not self._desk.closed:
            try:
                await self._step()
            except REDIS_ERRORS as error:
                self._audit_at = 0
                self._settler.prefetch.reset()  # The reply may have been too large to arrive in time.
                self._troubles.failed(_ACTIVITY, error)
                await self._troubles.back_off(_ACTIVITY)

    async def _step(self) -> None:
        await self._until(lambda: self._lease.valid and (self._audit_due() or self._room() > 0))
        if self._desk.closed:
            return
        if self._audit_due():
            self._term = self._lease.term
            await self._audit()
            self._audit_at = monotonic() + _AUDIT_EVERY
            return
        # A read may overlap an acknowledgement, but no more is ever unsettled than may be prefetched.
        if self._settler.unsettled() > self._settler.prefetch.jobs * self._handler.batch_size:
            await self._settler.flush()
        busy = [source for source in self._sources if source.has_backlog or source.has_released]
        quiet = [source for source in self._sources if source not in busy]
        if quiet:
            # COUNT applies to each stream, so several streams together are asked for one entry each.
            await self._read(quiet, self._wanted() if len(self._sources) == 1 else 1, block=not busy)
        if busy and self._room() > 0:
            source = self._turns.next(busy)
            if not source.has_released:
                await self._read([source], self._wanted())
            else:
                # Suspects follow one another directly, or we would have to make room again for each.
                while await self._take(source):
                    pass
        self._troubles.succeeded(_ACTIVITY)

    async def _until(self, condition: Callable[[], bool]) -> None:
        """The engine's tick and every renewal, like every collection, make us look again."""
        while not (self._desk.closed or condition()):
            self._desk.changed.clear()
            await self._desk.changed.wait()

    def _audit_due(self) -> bool:
        return self._term != self._lease.term or monotonic() > self._audit_at

    def _room(self) -> int:
        """Jobs to fetch now. It waits for half of the prefetch to be used, since small reads cost more."""
        if self._desk.closed or self._lease.draining or not self._lease.valid:
            return 0
        prefetch = self._settler.prefetch.jobs
        room = self._handler.concurrency + prefetch - self._desk.outstanding
        return room if room > prefetch // 2 else 0

    def _wanted(self) -> int:
        size = self._handler.batch_size
        return min(self._room(), max(_MAX_READ // size, 1)) * size

    async def _read(self, sources: Sequence[Source], count: int, *, block: bool = False) -> None:
        if not self._room():
            return
        keys = [key for source in sources for key in (source.key, source.wake)]
        options = ("COUNT", count, "BLOCK", _BLOCK_MS) if block else ("COUNT", count)
        delivered: dict[bytes, list[Row]] = dict(
            await self._client.execute_command(
                "XREADGROUP",
                "GROUP",
                self._group,
                self._lease.name,
                *options,
                "STREAMS",
                *keys,
                *">" * len(keys),
            )
        )
        for source in sources:
            rows = delivered.get(source.key, [])
            source.has_backlog = len(rows) == count
            self._turns.served(source, len(rows))
            self._offer(await self._intake.jobs(source, rows))
            if rings := delivered.get(source.wake):
                source.has_released = True
                await self._client.execute_command(
                    "XACK", source.wake, self._group, *[row[0] for row in rings]
                )
        if block and delivered:
            _let_the_handler_start()

    def _offer(self, jobs: list[Job]) -> None:
        if self._term != self._lease.term:
            self._desk.refuse(jobs)
        else:
            self._desk.offer(jobs)

    async def _take(self, source: Source) -> bool:
        """Returns whether it met a suspect."""
        async with self._settler.flushed():
            count = min(self._room() * self._released_batch, PAGE)
            if not count:
                return False
            taken = await source.group.take(self._lease.name, count)
            source.has_released = len(taken) == count
            # The next released entries are probably like these, and fill calls as quickly.
            likely = taken[-1].attempt if source.has_released else 1
            self._released_batch = self._handler.batch_size_for(likely)
            # After a lost lease we may be given an entry whose handler is still running here.
            taken = [each for each in taken if each.entry_id not in source.held]
        self._turns.served(source, len(taken))
        self._offer(await self._jobs(source, [each for each in taken if not each.suspect]))
        suspect = next((each for each in taken if each.suspect), None)
        if suspect:
            await self._isolate(source, suspect)
        return suspect is not None

    async def _jobs(self, source: Source, taken: Sequence[Taken]) -> list[Job]:
        rows = [(each.entry_id, each.fields) for each in taken]
        return await self._intake.jobs(source, rows, {each.entry_id: each.attempt for each in taken})

    async def _isolate(self, source: Source, suspect: Taken) -> None:
        """Handle a suspect with nothing else in the process, so that a crash tells who caused it."""
        if self._desk.outstanding and suspect.attempt >= self._max_attempts:
            # While we hold it, a crash that another entry causes would convict it. Make room first.
            await source.group.give_up(self._lease.name, [Verdict(suspect.entry_id, Blame.NONE)])
            source.has_suspects = True
            await self._until(lambda: not self._desk.outstanding or not source.has_suspects)
        else:
            await self._until(lambda: not self._desk.outstanding)
            await self._settler.flush()
            self._offer(await self._jobs(source, [suspect]))
            await self._until(lambda: not self._desk.outstanding)
        await self._settler.flush()
        await source.group.advance()
        source.has_released = True

    async def _audit(self) -> None:
        """Hand back what is pending under our name but unknown to us: a reply, or an XACK, was lost."""
        async with self._settler.flushed():
            for source in self._sources:
                start = b"-"
                while rows := await self._client.xpending_range(
                    source.key, self._group, start, "+", _MAX_READ, self._lease.name
                ):
                    ids: list[Any] = [row["message_id"] for row in rows]
                    strays = [Verdict(each, Blame.NONE) for each in ids if each not in source.held]
                    await source.group.give_up(self._lease.name, strays)
                    source.has_released |= bool(strays)
                    start = b"(" + ids[-1]
