"""When a failing worker tries another entry of a stream, and how far ahead. Pure arithmetic."""

import math
import random

from streamherd.streams.health import WorkerHealth

PROBE_EVERY = 2.0
"""Seconds between two probes of a whole group in an outage, and of one worker otherwise."""
_FIRST_PAUSE = 0.05
# A success this lately means that the dependency is there.
_LATELY = 5.0
STREAK_AT_OPENING = 5
"""As in streams/lua/lib/outcomes.lua."""
_LONGEST_REACH = 1000
# After a crash, entries are fetched only as they can start, so that the next crash shows which had.
_CAREFUL_FOR_SUCCESSES = 1000


class Breaker:
    """Redis decides whether it is open. It then lets single entries through, until successes close it."""

    def __init__(self) -> None:
        self.health = WorkerHealth()
        self.released_cursor = b"0-0"
        """The last released entry that was probed."""
        self.passed_over_from = b"0-0"
        self._probes, self._probed_at, self._chance = 0, -math.inf, 1.0

    @property
    def is_open(self) -> bool:
        return self.health.failing

    @property
    def crashed_lately(self) -> bool:
        calm = self.health.successes_since_crash
        return calm is not None and calm < _CAREFUL_FOR_SUCCESSES

    def just_closed(self, now: float) -> bool:
        """The oldest entries may be the bad ones that opened it, and those near the last probe good."""
        return now < self._probed_at + _LATELY

    @property
    def last_passed_over(self) -> tuple[bytes, int]:
        return self.passed_over_from, _LONGEST_REACH

    def hear(self, health: WorkerHealth) -> None:
        if not (health.failing and health.streak):
            self._probes = 0
        self.health = health

    def probe_is_due(self, now: float) -> bool:
        longest = PROBE_EVERY * (max(self.health.workers, 1) if self._in_outage else 1)
        pause = min(_FIRST_PAUSE * (2.0 ** min(self._probes, 30) - 1), longest)
        return self.is_open and now >= self._probed_at + pause * self._chance

    def probing(self, now: float) -> int:
        """Returns how many entries to pass over, in case a long run of bad ones hides good ones."""
        self._probes, self._probed_at, self._chance = self._probes + 1, now, random.uniform(0.5, 1.5)
        if not self._in_outage:
            return 0
        return int(min(2.0 ** min(self.health.streak - STREAK_AT_OPENING, 30), _LONGEST_REACH))

    @property
    def _in_outage(self) -> bool:
        return self.health.since_any_success > _LATELY
