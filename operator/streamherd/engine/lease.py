"""A worker's hold on its consumer name, on every stream that it reads."""

import asyncio
import itertools
import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from time import monotonic

from streamherd.api.problem import Reason
from streamherd.api.text import as_bytes, entries, printable
from streamherd.engine.job_queue import JobQueue
from streamherd.engine.logs import ProblemLog, log
from streamherd.engine.name_lock import lock_name
from streamherd.engine.settings import Settings
from streamherd.engine.stream import ConsumedStream
from streamherd.policy.blame import Cause, Release
from streamherd.streams import leases
from streamherd.streams.client.errors import REDIS_ERRORS

_ACTIVITY = "hold the lease"


class LeaseHolder:
    def __init__(
        self, settings: Settings, streams: Sequence[ConsumedStream], queue: JobQueue, problems: ProblemLog
    ) -> None:
        self.name = b""
        self.generation = 0
        """Rises whenever the lease is lost: what was fetched before may be someone else's."""
        self.draining = False
        self.interval = min(1, settings.lease / 5)
        self._settings, self._streams, self._queue, self._problems = settings, streams, queue, problems
        self._pod = as_bytes(settings.consumer)
        self._secret = secrets.token_hex(8)
        self._token = ""
        self._name_lock = ExitStack()
        self._joined = False
        self._in_touch_since = self._last_renewal = 0.0

    @property
    def valid(self) -> bool:
        return monotonic() < self._queue.open_until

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
                await self._renew_all()
            except REDIS_ERRORS as error:
                self._last_renewal = 0
                if self._problems.failed(_ACTIVITY, error) == Reason.GROUP_MISSING:
                    self._lose()
                await self._problems.back_off(_ACTIVITY)
            else:
                self._problems.succeeded(_ACTIVITY)
                if self._joined:
                    await asyncio.sleep(self.interval)

    async def leave(self, *, crashed: bool) -> None:
        """Give up all that is still pending under our name."""
        self._queue.open_until = 0
        unfinished = sum(len(stream.held) for stream in self._streams)
        for stream in self._streams if self.name else ():
            renewed = await self._renew(stream)
            if renewed and unfinished and renewed.owned and not (renewed.draining or crashed):
                # An eviction or a failed probe sends the same signal as a rollout. The pod's status tells.
                log.info("Leaving %s to the operator, which did not ask for this stop.", entries(unfinished))
                return
            if renewed:
                order = Release.up_to(renewed.now, self.name, Cause.CRASHED if crashed else Cause.HANDED_BACK)
                if left := await stream.group.release_all(order):
                    log.info("Handed back %s of %s.", entries(left), printable(stream.name))
                await stream.group.delete_consumers([self.name])

    def close(self) -> None:
        self._name_lock.close()

    async def _renew_all(self) -> None:
        if not self._joined:
            await self._join()
        sent, draining = monotonic(), False
        for stream in self._streams:
            reply = await self._renew(stream)
            if not reply:
                log.warning("The lease was lost, and other workers may have been given its entries.")
                self._lose()
                return
            draining |= reply.draining
        if monotonic() - self._last_renewal > 3 * self.interval:
            self._in_touch_since = monotonic()
        self._last_renewal, self.draining = monotonic(), draining
        # Counted from before the request, and short of the full lifetime: the two clocks may differ in pace.
        self._queue.open_until = sent + 0.9 * self._settings.lease
        self._queue.changed.set()

    async def _renew(self, stream: ConsumedStream) -> leases.Renewed | None:
        lease = self.name, self._token, self._settings.lease
        renewed = await leases.renew(stream.group, *lease, self._pod, stream.successes_to_report())
        if renewed:
            stream.hear(renewed.health)
        return renewed

    def _lose(self) -> None:
        self._joined = False
        self.generation += 1
        self._queue.open_until = 0
        self._queue.withdraw_waiting()

    async def _join(self) -> None:
        for stream in self._streams:
            if await stream.ensure_group():
                log.info("Made group %s on %s.", printable(self._settings.group), printable(stream.name))
        if not (self.name and await self._claim(self.name, self._token, takes_over="")):
            await self._find_name()
        self._joined = True

    async def _find_name(self) -> None:
        for number in itertools.count(1):
            name = self._pod if number == 1 else b"%s~%d" % (self._pod, number)
            with ExitStack() as attempt:
                identity = lock_name(self._settings, name, attempt)
                token = f"{identity}:{self._secret}"
                # Only a new process succeeds another. One that was itself replaced must not strike back.
                if identity and await self._claim(name, token, takes_over="" if self.name else identity):
                    self._name_lock.close()
                    self.name, self._token, self._name_lock = name, token, attempt.pop_all()
                    streams = ", ".join(printable(stream.name) for stream in self._streams)
                    group = printable(self._settings.group)
                    log.info("Reading %s as %s of group %s.", streams, printable(name), group)
                    return

    async def _claim(self, name: bytes, token: str, takes_over: str) -> bool:
        for stream in self._streams:
            while True:
                joined = await leases.join(stream.group, name, token, self._settings.lease, takes_over)
                if not joined:
                    return False
                if not joined.has_entries or name == self.name:
                    break
                # A worker that stops in good order leaves nothing. Releasing ends the lease, so join again.
                left = await stream.group.release_all(Release.up_to(joined.now, name, Cause.CRASHED))
                log.warning("The last process of this name died holding %s, now released.", entries(left))
                stream.needs_maintenance.set()
        return True
