"""How many entries wait, and how many have arrived, also where Redis's own counters are missing or wrong."""

import time

from streamherd.policy.view import GroupView, id_time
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

    async def undelivered(self, group: Group, view: GroupView) -> int:
        if view.counted_all:
            self._recount_at = 0
            return view.counted
        has_lag = view.lag is not None
        guide = view.length if view.lag is None else view.lag
        started = time.monotonic()
        if started >= self._recount_at or has_lag != self._had_lag:
            self._correction = await _recount(group, view) - guide
            pause = (time.monotonic() - started) / _DUTY
            self._had_lag, self._recount_at = has_lag, started + max(pause, _TRUSTED_LAG_FOR * has_lag)
        return min(max(guide + self._correction, view.counted), view.length)

    async def added(self, group: Group, view: GroupView) -> int:
        """A running total, of which only differences mean anything."""
        if view.added is not None:
            return view.added
        if self._added_up_to not in (None, view.last_id):
            self._added += (await _count(group, f"{self._added_up_to}", view.last_id, steps=5))[0]
        self._added_up_to = view.last_id
        return self._added


async def _recount(group: Group, view: GroupView) -> int:
    cursor = view.cursor or "0-0"
    # With trimming the part already read is usually the short one.
    behind = await group.count("-", cursor)
    if behind.complete:
        return view.length - behind.entries
    count, exact = await _count(group, cursor, view.last_id, _MAX_STEPS)
    if not exact and view.lag is not None and view.counted <= view.lag <= view.length:
        return view.lag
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
