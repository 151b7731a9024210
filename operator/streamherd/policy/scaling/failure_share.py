"""What share of the recent deliveries failed."""

import math

from streamherd.policy.failures import RECENT
from streamherd.policy.scaling.signals import Load

# The memory is at least this many seconds, and this many deliveries.
_SECONDS, _DELIVERIES = 5.0, 50
# Fewer failures than this may be one entry's attempts.
_TELLING = 6


class FailureShare:
    __slots__ = ("_failed", "_failed_at", "_last", "_succeeded")

    def __init__(self) -> None:
        self._last: Load | None = None
        self._failed = self._succeeded = 0.0
        self._failed_at = -math.inf

    @property
    def value(self) -> float:
        """0 while there are too few failures to tell."""
        return self._failed / (self._failed + self._succeeded) if self._failed >= _TELLING else 0.0

    def observe(self, load: Load, *, explained: bool) -> None:
        """Failures that are `explained`, as by an outage, must not count against the time after it."""
        last, self._last = self._last or load, load
        failed, succeeded = max(0, load.failed - last.failed), max(0, load.succeeded - last.succeeded)
        kept = math.exp(-min(max(0, load.at - last.at) / _SECONDS, (failed + succeeded) / _DELIVERIES))
        self._failed, self._succeeded = self._failed * kept + failed, self._succeeded * kept + succeeded
        if failed:
            self._failed_at = load.at
        if explained:
            self._failed = self._succeeded = 0.0
        elif load.at - self._failed_at > RECENT:
            self._failed = 0.0
