"""How many entries wait, and how many have arrived, also where Redis's own counters are missing or wrong."""

import time

from streamherd.policy.snapshot import GroupSnapshot, id_time
from streamherd.streams.group import Group

# Each step counts up to 1,000 entries or 1 MB. Beyond all steps the count is an estimate.
_MAX_STEPS = 100
# Counting may take this share of the time.
_DUTY = 0.02
_TRUSTED_LAG_FOR = 30.0


class Backlog:
    """Redis's lag is nil after a deletion or on 6.2, and too high after a trim on several versions.

    So a short backlog is counted at every look, and a long one now and then, with lag to follow it between.
    """

    def __init__(self) -> None:
        self._correction = 0
        self._had_lag = False
        self._recount_at = 0.0
        self._added = 0
        self._added_up_to: str | None = None

    async def undelivered(self, group: Group, snapshot: GroupSnapshot) -> int:
        if snapshot.counted_all:
            self._recount_at = 0
            return snapshot.counted
        has_lag = snapshot.lag is not None
        guide = snapshot.length if snapshot.lag is None else snapshot.lag
        started = time.monotonic()
        if started >= self._recount_at or has_lag != self._had_lag:
            self._correction = await _recount(group, snapshot) - guide
            pause = (time.monotonic() - started) / _DUTY
            self._had_lag, self._recount_at = has_lag, started + max(pause, _TRUSTED_LAG_FOR * has_lag)
        return min(max(guide + self._correction, snapshot.counted), snapshot.length)

    async def added(self, group: Group, snapshot: GroupSnapshot) -> int:
        """A running total, of which only differences mean anything."""
        if snapshot.added is not None:
            return snapshot.added
        if self._added_up_to not in (None, snapshot.last_id):
            self._added += (await _count(group, f"{self._added_up_to}", snapshot.last_id, steps=5))[0]
        self._added_up_to = snapshot.last_id
        return self._added


async def _recount(group: Group, snapshot: GroupSnapshot) -> int:
    cursor = snapshot.cursor or "0-0"
    # With trimming the part already read is usually the short one.
    behind = await group.count("-", cursor)
    if behind.complete:
        return snapshot.length - behind.entries
    count, exact = await _count(group, cursor, snapshot.last_id, _MAX_STEPS)
    if not exact and snapshot.lag is not None and snapshot.counted <= snapshot.lag <= snapshot.length:
        return snapshot.lag
    return count


async def _count(group: Group, after: str, last: str, steps: int) -> tuple[int, bool]:
    """The entries in a range, and whether that is exact. Otherwise the rest is taken to be as dense."""
    total, reached = 0, after
    for _ in range(steps):
        step = await group.count(f"({reached}", last)
        total, reached = total + step.entries, step.last_id
        if step.complete:
            return total, True
    covered = id_time(reached) - id_time(after)
    return (round(total * (id_time(last) - id_time(after)) / covered) if covered else total), False
