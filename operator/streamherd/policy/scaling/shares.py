"""What share of the recent deliveries failed, and what share was put off."""

import math

from streamherd.policy.failures import OUTAGE_AFTER, RECENT
from streamherd.policy.scaling.signals import Load

# Some work is put off several times before it is done, as when a handler polls. This much is getting nowhere.
NEARLY_ALL = 0.9
# The memory is at least this many seconds, and this many deliveries.
_SECONDS, _DELIVERIES = 5.0, 50
# Fewer than this may be one entry's attempts.
_TELLING = 6


class Share:
    """Of the deliveries that ended in one way or in success, how many ended in that way."""

    __slots__ = ("_count", "_counted_at", "_succeeded")

    def __init__(self) -> None:
        self._count = self._succeeded = 0.0
        self._counted_at = -math.inf

    @property
    def value(self) -> float:
        """0 while there are too few to tell."""
        return self._count / (self._count + self._succeeded) if self._count >= _TELLING else 0.0

    def add(self, count: int, last: Load, load: Load) -> None:
        succeeded = max(0, load.succeeded - last.succeeded)
        kept = math.exp(-min(max(0, load.at - last.at) / _SECONDS, (count + succeeded) / _DELIVERIES))
        self._count, self._succeeded = self._count * kept + count, self._succeeded * kept + succeeded
        if count:
            self._counted_at = load.at
        elif load.at - self._counted_at > RECENT:
            self._count = 0.0


class Shares:
    __slots__ = ("_last", "_unexplained_at", "failed", "postponed")

    def __init__(self) -> None:
        self._last: Load | None = None
        self._unexplained_at = -math.inf
        self.failed, self.postponed = Share(), Share()

    def observe(self, load: Load, *, explained: bool) -> None:
        """What is `explained`, as by an outage, must not count against the time after it."""
        last, self._last = self._last or load, load
        # A breaker that opens only for moments explains nothing.
        if not explained:
            self._unexplained_at = load.at
        elif load.at - self._unexplained_at >= OUTAGE_AFTER:
            self.failed, self.postponed = Share(), Share()
            return
        self.failed.add(load.failed_since(last), last, load)
        # One entry may be put off any number of times.
        postponed = max(0, load.postponed - last.postponed) if load.retrying >= _TELLING else 0
        self.postponed.add(postponed, last, load)
