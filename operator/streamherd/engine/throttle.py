"""A worker's share of the calls that a throttling dependency accepts. streams/lua/pace.lua finds the rate."""

import asyncio
from collections.abc import Sequence
from time import monotonic

from streamherd.engine.stream import ConsumedStream

_LONGEST_SLEEP = 0.25


class SharedRate:
    def __init__(self, streams: Sequence[ConsumedStream]) -> None:
        # By name, so that workers agree on it however their streams are listed.
        self._stream = min(streams, key=lambda stream: stream.key)
        self._turns: int | None = None
        """None unless the group is throttled."""
        self._next_at = 0.0
        self._unreported: tuple[float, float] | None = None

    @property
    def just_throttled(self) -> bool:
        return self._unreported is not None

    def allows(self, jobs: int) -> int:
        return jobs if self._turns is None else max(min(jobs, self._turns), 0)

    def used(self, jobs: int) -> None:
        if self._turns is not None:
            self._turns -= jobs

    def throttled(self, wait: float, started: float) -> None:
        longest, latest = self._unreported or (wait, started)
        self._turns, self._unreported = 0, (max(wait, longest), max(started, latest))

    async def report(self) -> None:
        if unreported := self._unreported:
            await self._ask(0, (unreported[0], monotonic() - unreported[1]))
            if self._unreported is unreported:
                self._unreported = None

    async def wait_for_turns(self, wanted: int) -> None:
        """It may return before there are any."""
        if self._turns is None and self._stream.breaker.health.throttled:
            self._turns = 0
        if not self.allows(1):
            await asyncio.sleep(min(max(self._next_at - monotonic(), 0.001), _LONGEST_SLEEP))
            if monotonic() >= self._next_at and not self._unreported:
                await self._ask(wanted)

    async def _ask(self, wanted: int, throttled: tuple[float, float] | None = None) -> None:
        turns = await self._stream.group.take_turns(wanted, throttled)
        if turns:
            self._turns, self._next_at = (self._turns or 0) + turns.granted, monotonic() + turns.next_in
        elif not self._unreported:
            breaker = self._stream.breaker
            self._turns, breaker.health = None, breaker.health._replace(throttled=False)
