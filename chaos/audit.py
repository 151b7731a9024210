"""The verdict on a run, from its history and what remains. No I/O."""

import bisect
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from chaos.history import Batch, History, Remains
from chaos.plan import POISON, Fault

# A worker may have read an entry this many seconds before the fault that it then ran into.
_LEAD = 2.0
_KUBELET_LAG = 15.0
MAX_MEMORY_GROWTH = 0.05


@dataclass(frozen=True, kw_only=True)
class Audit:
    sent: int
    done: int
    dead_lettered: int
    lost: list[int]
    """Neither done nor dead-lettered, and no failover explains it."""
    dropped: list[int]
    """Confirmed by a primary that died before its replica had them."""
    wrongly_dead_lettered: dict[int, str]
    pending: dict[str, int]
    ghosts: list[str]
    missed: list[str]
    faults: Counter[str]
    duplicates: Counter[str]
    recoveries: dict[str, list[float]]
    """Seconds until all that a victim held was done, or from the end of an outage until work went on."""
    memory: dict[str, tuple[float, float]]
    """Each process's median resident bytes in the run's second quarter, and in its last."""

    @property
    def failures(self) -> list[str]:
        grown = [
            name for name, (early, late) in self.memory.items() if late > early * (1 + MAX_MEMORY_GROWTH)
        ]
        found: dict[str, Sequence[object]] = {
            "lost": self.lost,
            "dead-lettered without being poison": list(self.wrongly_dead_lettered.items()),
            "consumers still hold entries": list(self.pending.items()),
            "ghosts are left": self.ghosts,
            "faults did not strike": self.missed,
            "processes grew": grown,
        }
        return [f"{len(items):,} {what}: {items[:10]}" for what, items in found.items() if items]


def audit(history: History, remains: Remains) -> Audit:
    timeline = _Timeline(history)
    confirmed = {n for batch in history.batches if batch.confirmed for n in batch.numbers}
    # An entry whose XADD went unanswered is owed too, if Redis turns out to have it.
    owed = confirmed | remains.kept
    unfinished = owed - history.done.keys() - remains.dead_lettered.keys()
    dropped = {n for n in unfinished - remains.kept if timeline.was_sent_into_failover(n)}
    return Audit(
        sent=len(owed),
        done=len(owed & history.done.keys()),
        dead_lettered=len(remains.dead_lettered),
        lost=sorted(unfinished - dropped),
        dropped=sorted(dropped),
        wrongly_dead_lettered={
            n: reason for n, reason in remains.dead_lettered.items() if history.fates.get(n) not in POISON
        },
        pending={name: count for name, count in remains.pending.items() if count},
        ghosts=remains.ghosts,
        missed=history.missed,
        faults=Counter(strike.fault for strike in history.strikes),
        duplicates=Counter(
            timeline.cause_of_repeat(n) for n, times in history.repeats.items() for _ in times
        ),
        recoveries=_recoveries(history),
        memory={
            name: _early_and_late(samples) for name, samples in history.memory.items() if len(samples) >= 4
        },
    )


class _Timeline:
    def __init__(self, history: History) -> None:
        self._history = history
        self._batches = sorted(history.batches, key=lambda batch: batch.numbers.start)
        self._orphaned_by = {
            n: orphans.cause for orphans in reversed(history.orphans) for n in orphans.numbers
        }

    def batch_of(self, number: int) -> Batch:
        return self._batches[bisect.bisect(self._batches, number, key=lambda batch: batch.numbers.start) - 1]

    def was_sent_into_failover(self, number: int) -> bool:
        batch = self.batch_of(number)
        return Fault.REDIS_FAILED_OVER in self._redis_faults(batch.group, batch.at)

    def cause_of_repeat(self, number: int) -> str:
        group, first_done = self.batch_of(number).group, self._history.done[number]
        if faults := self._redis_faults(group, first_done):
            return faults[0]
        if number in self._orphaned_by:
            return self._orphaned_by[number]
        # Such a pod is gone, and loses its entries, while its process works on until the kubelet hears of it.
        forced = (s for s in self._history.strikes if (s.fault, s.group) == (Fault.POD_FORCE_DELETED, group))
        outlived = any(0 <= first_done - strike.began <= _KUBELET_LAG for strike in forced)
        return Fault.POD_FORCE_DELETED if outlived else "unattributed"

    def _redis_faults(self, group: str, moment: float) -> list[Fault]:
        return [
            strike.fault
            for strike in self._history.outages
            if strike.group == group and strike.began - _LEAD <= moment <= strike.ended
        ]


def _recoveries(history: History) -> dict[str, list[float]]:
    found = defaultdict(list)
    for orphans in history.orphans:
        waits = [
            history.done[n] - orphans.at
            for n in orphans.numbers
            if n in history.done and n not in history.fates
        ]
        if waits and max(waits) > 0:
            found[orphans.cause].append(max(waits))
    done_at: defaultdict[str, list[float]] = defaultdict(list)
    for batch in history.batches:
        done_at[batch.group] += {history.done[n] for n in batch.numbers if n in history.done}
    for outage in history.outages:
        if later := [moment for moment in done_at[outage.group] if moment > outage.ended]:
            found[outage.fault].append(min(later) - outage.ended)
    if history.leaderless:
        found[Fault.API_SERVER_STOPPED] = history.leaderless
    return dict(found)


def _early_and_late(samples: list[tuple[float, int]]) -> tuple[float, float]:
    sizes, quarter = [size for _, size in samples], len(samples) // 4
    return statistics.median(sizes[quarter : 2 * quarter]), statistics.median(sizes[-quarter:])
