"""A worker's hold on its consumer name, on every stream that it reads."""

import asyncio
import itertools
import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from time import monotonic

from streamherd.api.text import entries, printable
from streamherd.policy.release import Blame, Release
from streamherd.streams.errors import REDIS_ERRORS
from streamherd.streams.group import Group
from streamherd.worker.arguments import as_bytes
from streamherd.worker.desk import Desk
from streamherd.worker.logs import Troubles, log
from streamherd.worker.seat import take_seat
from streamherd.worker.settings import Settings
from streamherd.worker.source import Source

_ACTIVITY = "hold the lease"


async def release_all(
    group: Group, consumer: bytes, renewed_ms: int, until_ms: int, blame: Blame, reason: str
) -> int:
    """Release what a consumer was given until a moment, and end its lease, unless that has been renewed."""
    order = Release(
        consumer=consumer,
        delivered_by=until_ms / 1000,
        alive_after=renewed_ms / 1000,
        blame=blame,
        reason=reason,
    )
    released, cursor = 0, b"-"
    while cursor:
        count, cursor, _ = await group.release(order, cursor)
        released += count
    return released


class Lease:
    def __init__(self, settings: Settings, sources: Sequence[Source], desk: Desk, troubles: Troubles) -> None:
        self.name = b""
        self.term = 0
        """Rises whenever the lease is lost: what was fetched in an earlier term may be someone else's."""
        self.draining = False
        self.interval = min(1, settings.lease / 5)
        self._settings, self._sources, self._desk, self._troubles = settings, sources, desk, troubles
        self._pod = as_bytes(settings.consumer)
        self._lifetime_ms = round(settings.lease * 1000)
        self._secret = secrets.token_hex(8)
        self._token = ""
        self._seat = ExitStack()
        self._joined = False
        self._in_touch_since = self._last_renewal = 0.0

    @property
    def valid(self) -> bool:
        return monotonic() < self._desk.open_until

    @property
    def may_judge_peers(self) -> bool:
        """After an outage every lease looks expired, until its holder has had the time to renew it."""
        return (
            self.valid
            and self._last_renewal - self._in_touch_since > self._settings.lease / 2
            and (monotonic() - self._last_renewal < 3 * self.interval)
        )

    async def keep(self) -> None:
        while True:
            try:
                await self._beat()
            except REDIS_ERRORS as error:
                self._last_renewal = 0
                if self._troubles.failed(_ACTIVITY, error) == "GroupMissing":
                    self._lose()
                await self._troubles.back_off(_ACTIVITY)
            else:
                self._troubles.succeeded(_ACTIVITY)
                if self._joined:
                    await asyncio.sleep(self.interval)

    async def leave(self) -> None:
        """Hand back all that is still pending under our name, at no cost in attempts."""
        self._desk.open_until = 0
        for source in self._sources if self.name else ():
            if reply := await self._renew(source):
                if left := await release_all(
                    source.group, self.name, reply[0], reply[0], Blame.NONE, "Stopped"
                ):
                    log.info("Handed back %s of %s.", entries(left), printable(source.name))
                await source.group.delete_consumers([self.name])

    def close(self) -> None:
        self._seat.close()

    async def _beat(self) -> None:
        if not self._joined:
            await self._join()
        sent, draining = monotonic(), False
        for source in self._sources:
            reply = await self._renew(source)
            if not reply:
                log.warning("The lease was lost, and other workers may have been given its entries.")
                self._lose()
                return
            draining |= bool(reply[1])
        if monotonic() - self._last_renewal > 3 * self.interval:
            self._in_touch_since = monotonic()
        self._last_renewal, self.draining = monotonic(), draining
        # Counted from before the request, and short of the full term: the two clocks may differ in pace.
        self._desk.open_until = sent + 0.9 * self._settings.lease
        self._desk.changed.set()

    async def _renew(self, source: Source) -> list[int] | None:
        reply: list[int] | None = await source.group.run(
            "renew", self.name, self._token, self._lifetime_ms, self._pod
        )
        return reply

    def _lose(self) -> None:
        self._joined = False
        self.term += 1
        self._desk.open_until = 0
        self._desk.withdraw_waiting()

    async def _join(self) -> None:
        for source in self._sources:
            if await source.ensure_group():
                log.info("Made group %s on %s.", printable(self._settings.group), printable(source.name))
        if not (self.name and await self._claim(self.name, self._token, heir_of="")):
            await self._find_name()
        self._joined = True

    async def _find_name(self) -> None:
        for number in itertools.count(1):
            name = self._pod if number == 1 else b"%s~%d" % (self._pod, number)
            with ExitStack() as attempt:
                seat = take_seat(self._settings, name, attempt)
                token = f"{seat}:{self._secret}"
                # Only a new process succeeds another. One that was itself replaced must not strike back.
                if seat and await self._claim(name, token, heir_of="" if self.name else seat):
                    self._seat.close()
                    self.name, self._token, self._seat = name, token, attempt.pop_all()
                    streams = ", ".join(printable(source.name) for source in self._sources)
                    log.info(
                        "Reading %s as %s of group %s.",
                        streams,
                        printable(name),
                        printable(self._settings.group),
                    )
                    return

    async def _claim(self, name: bytes, token: str, heir_of: str) -> bool:
        for source in self._sources:
            while True:
                reply = await source.group.run("join", name, token, self._lifetime_ms, heir_of)
                if not reply:
                    return False
                now, has_entries = reply
                if not has_entries or name == self.name:
                    break
                # A worker that stops in good order leaves nothing. Releasing ends the lease, so join again.
                left = await release_all(source.group, name, now, now, Blame.CRASH, "Crashed")
                log.warning("The last process of this name died holding %s, now released.", entries(left))
                source.needs_upkeep.set()
        return True
