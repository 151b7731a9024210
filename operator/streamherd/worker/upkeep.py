"""What must happen to a group though nobody reads: with workers doing it, they need no operator."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import NamedTuple

from streamherd.api.text import entries, printable
from streamherd.policy.release import Blame
from streamherd.streams.errors import REDIS_ERRORS
from streamherd.streams.group import Progress
from streamherd.streams.tasks import sleep_until
from streamherd.worker.lease import Lease, release_all
from streamherd.worker.logs import Troubles, log
from streamherd.worker.source import Source

_SHORTEST_PAUSE = 0.02
_SCAN_EVERY = 5
_PAGES_PER_ROUND = 50


class _Chores(NamedTuple):
    """The reply of lua/chores.lua."""

    now: int
    next_in: int
    retries: int
    suspects: int
    delayed: int
    condemned: int
    owned: int
    peers_from: bytes
    expired: list[tuple[bytes, int]]


class Upkeep:
    def __init__(self, source: Source, lease: Lease, troubles: Troubles) -> None:
        self._source, self._group, self._lease, self._troubles = source, source.group, lease, troubles
        self._name = printable(source.name)
        self._peers_from = b"0"
        self._scan_at = 0.0
        self._resting: dict[str, float] = {}

    async def run(self) -> None:
        activity = f"look after {self._name}"
        while True:
            pause = self._lease.interval
            if self._lease.valid:
                try:
                    pause = min(pause, await self._round())
                    self._troubles.succeeded(activity)
                except REDIS_ERRORS as error:
                    self._troubles.failed(activity, error)
            await asyncio.sleep(_SHORTEST_PAUSE)
            await sleep_until(self._source.needs_upkeep, at_most=pause - _SHORTEST_PAUSE)
            self._source.needs_upkeep.clear()

    async def bury(self, needed: int = 1) -> None:
        await self._work_off("write the dead letters", self._group.bury, needed)

    async def _round(self) -> float:
        """Returns the seconds until something falls due."""
        chores = _Chores(*await self._group.run("chores", self._peers_from))
        # Asked after the reply: the request may have sat out an outage, and seen every lease expired.
        for peer, renewed in chores.expired if self._lease.may_judge_peers else ():
            await self._recover(peer, renewed, chores.now)
        self._peers_from, self._source.has_suspects = chores.peers_from, bool(chores.suspects)
        await self._work_off(
            "release the due retries", self._group.advance, chores.retries or chores.suspects
        )
        await self._work_off("add the delayed entries", self._group.publish_due, chores.delayed)
        await self.bury(chores.condemned)
        if not chores.owned and monotonic() > self._scan_at:
            more, _ = await self._group.scan()
            self._scan_at = 0 if more else monotonic() + _SCAN_EVERY
        return chores.next_in / 1000

    async def _recover(self, peer: bytes, renewed: int, now: int) -> None:
        if released := await release_all(self._group, peer, renewed, now, Blame.CRASH, "LeaseExpired"):
            log.warning("The lease of %s expired: released %s.", printable(peer), entries(released))
            self._source.needs_upkeep.set()
        await self._group.delete_consumers([peer])

    async def _work_off(self, chore: str, step: Callable[[], Awaitable[Progress]], needed: int) -> None:
        """A chore that Redis refuses rests for a while, and holds up no other."""
        activity = f"{chore} of {self._name}"
        if monotonic() < self._resting.get(activity, 0):
            return
        try:
            for _ in range(_PAGES_PER_ROUND):
                if not needed or not (await step()).more:
                    break
            else:
                self._source.needs_upkeep.set()
            self._troubles.succeeded(activity)
        except REDIS_ERRORS as error:
            self._troubles.failed(activity, error)
            self._resting[activity] = monotonic() + self._lease.interval
