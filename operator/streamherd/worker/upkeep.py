"""What must happen to a group though nobody reads: with workers doing it, they need no operator."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic

from streamherd.api.text import entries, printable
from streamherd.policy.release import Blame
from streamherd.streams.connection import REDIS_ERRORS
from streamherd.streams.group import Progress
from streamherd.worker.lease import Lease, release_all
from streamherd.worker.logs import Troubles, log
from streamherd.worker.source import Source

_SHORTEST_PAUSE = 0.02
_SCAN_EVERY = 5
_PAGES_PER_ROUND = 50


async def wait_for(event: asyncio.Event, timeout: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await event.wait()
    event.clear()


class Upkeep:
    def __init__(self, source: Source, lease: Lease, troubles: Troubles) -> None:
        self._source, self._group, self._lease, self._troubles = source, source.group, lease, troubles
        self._peers_from = b"0"
        self._scan_at = 0.0
        self._resting: dict[str, float] = {}

    async def run(self) -> None:
        activity = f"look after {printable(self._source.name)}"
        while True:
            pause = self._lease.interval
            if self._lease.valid:
                try:
                    pause = min(pause, await self._round())
                    self._troubles.succeeded(activity)
                except REDIS_ERRORS as error:
                    self._troubles.failed(activity, error)
            await asyncio.sleep(_SHORTEST_PAUSE)
            await wait_for(self._source.needs_upkeep, pause - _SHORTEST_PAUSE)

    async def bury(self) -> None:
        await self._work_off(f"write the dead letters of {printable(self._source.name)}", self._group.bury)

    async def _round(self) -> float:
        """Returns the seconds until something falls due."""
        may_judge = self._lease.may_judge_peers
        (
            now,
            next_in,
            retries,
            suspects,
            delayed,
            condemned,
            owned,
            self._peers_from,
            expired,
        ) = await self._group.run("chores", self._peers_from)
        self._source.has_suspects = bool(suspects)
        name = printable(self._source.name)
        if retries or suspects:
            await self._work_off(f"release the due retries of {name}", self._group.advance)
        if delayed:
            await self._work_off(f"add the delayed entries of {name}", self._group.publish_due)
        if condemned:
            await self.bury()
        for peer, renewed in expired if may_judge else ():
            await self._recover(peer, renewed, now)
        if not owned and monotonic() > self._scan_at:
            more, _ = await self._group.scan()
            self._scan_at = 0 if more else monotonic() + _SCAN_EVERY
        return float(next_in / 1000)

    async def _recover(self, peer: bytes, renewed: int, now: int) -> None:
        if released := await release_all(self._group, peer, renewed, now, Blame.CRASH, "LeaseExpired"):
            log.warning("The lease of %s expired: released %s.", printable(peer), entries(released))
            self._source.needs_upkeep.set()
        await self._group.delete_consumers([peer])

    async def _work_off(self, activity: str, step: Callable[[], Awaitable[Progress]]) -> None:
        """A chore that Redis refuses rests for a while, and holds up no other."""
        if monotonic() < self._resting.get(activity, 0):
            return
        try:
            for _ in range(_PAGES_PER_ROUND):
                if not (await step()).more:
                    break
            else:
                self._source.needs_upkeep.set()
            self._troubles.succeeded(activity)
        except REDIS_ERRORS as error:
            self._troubles.failed(activity, error)
            self._resting[activity] = monotonic() + self._lease.interval
