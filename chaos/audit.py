"""The verdict on a run, from its history and what remains. No I/O."""

import bisect
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from chaos.history import Batch, History, Remains, Strike
from chaos.limits import FULL_SPEED, LIMITS
from chaos.plan import CUT_NODE, FAILED, POISON, UNEXPLAINED, Fault

# A worker may have read an entry this many seconds before the fault that it then ran into.
_LEAD = 2.0
# After an outage, the operator and the kubelets try again within this many seconds.
_CATCHING_UP = 4.0
# A leader renews its Lease every 2 s.
_MISSED_RENEWAL = 4.0
MAX_MEMORY_GROWTH = 0.05


class Recovery(NamedTuple):
    seconds: float
    """As `Limit.seconds` has it, less any time for which another fault made it impossible."""
    until_done: float
    """By the clock, until all that the victim held was done."""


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
    duplicates_allowed: Counter[str]
    recoveries: dict[str, list[Recovery]]
    memory: dict[str, tuple[float, float]]
    """Each process's median resident bytes in the run's second quarter, and in its last."""

    @property
    def failures(self) -> list[str]:
        grown = [
            name for name, (early, late) in self.memory.items() if late > early * (1 + MAX_MEMORY_GROWTH)
        ]
        slow = [
            f"{cause}: {recovery.seconds:.1f} s"
            for cause, recoveries in self.recoveries.items()
            for recovery in recoveries
            if recovery.seconds > LIMITS[cause].seconds
        ]
        found: dict[str, Sequence[object]] = {
            "lost": self.lost,
            "dead-lettered without being poison": list(self.wrongly_dead_lettered.items()),
            "consumers still hold entries": list(self.pending.items()),
            "ghosts are left": self.ghosts,
            "recoveries took too long": slow,
            "causes made too many duplicates": [
                f"{cause}: {self.duplicates[cause]:,}" for cause in self.duplicates - self.duplicates_allowed
            ],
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
    occasions = Counter([UNEXPLAINED, *(each.cause for each in history.orphans)])
    occasions |= Counter(each.fault for each in history.outages)
    occasions |= Counter(each.fault for each in history.strikes if each.fault in LIMITS)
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
        duplicates_allowed=Counter({cause: LIMITS[cause].duplicates * n for cause, n in occasions.items()}),
        recoveries=_recoveries(history),
        memory={
            name: _early_and_late(samples) for name, samples in history.memory.items() if len(samples) >= 4
        },
    )


class _Timeline:
    def __init__(self, history: History) -> None:
        self._history = history
        self._batches = sorted(history.batches, key=lambda batch: batch.numbers.start)
        # No worker ever had the entries that the harness left under a made-up name, and one that its
        # dependency crashed had done none of its own.
        undone = (Fault.GHOST, Fault.OPERATOR_KILLED, FAILED)
        victims = (each for each in history.orphans if each.cause not in undone)
        self._orphaned_by = {n: orphans.cause for orphans in victims for n in orphans.numbers}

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
        # Such a pod is gone, and loses its entries, while its process works on.
        forced = (each for each in self._history.force_deleted.values() if each.group == group)
        outlived = any(each.began <= first_done <= each.ended for each in forced)
        return Fault.POD_FORCE_DELETED if outlived else UNEXPLAINED

    def _redis_faults(self, group: str, moment: float) -> list[Fault]:
        return [
            strike.fault
            for strike in self._history.outages
            if strike.group == group and strike.began - _LEAD <= moment <= strike.ended
        ]


def _recoveries(history: History) -> dict[str, list[Recovery]]:
    found = defaultdict(list)
    for orphans in (each for each in history.orphans if each.numbers):
        pauses = _without_operator(history, orphans.cause, orphans.group, orphans.node)
        seconds = _seconds_outside(pauses, orphans.at, orphans.taken_back_at)
        found[orphans.cause].append(Recovery(seconds, history.until_done(orphans)))
    done_at: defaultdict[str, list[float]] = defaultdict(list)
    for batch in history.batches:
        done_at[batch.group] += [history.done[n] for n in batch.numbers if n in history.done]
    for outage in history.outages:
        if later := [moment for moment in done_at[outage.group] if moment > outage.ended]:
            seconds = _seconds_outside(_without_work(history, outage.group), outage.ended, min(later))
            found[outage.fault].append(Recovery(seconds, min(later) - outage.ended))
    for trouble in history.troubles:
        found[trouble.fault].append(_recovery_from(trouble, history, done_at[trouble.group]))
    found[Fault.API_SERVER_STOPPED] += [Recovery(seconds, seconds) for seconds in history.leaderless]
    return {cause: recoveries for cause, recoveries in found.items() if recoveries}


def _recovery_from(trouble: Strike, history: History, done_at: list[float]) -> Recovery:
    pauses = _without_work(history, trouble.group)
    if trouble.fault is Fault.WORKER_BROKEN:
        start, end = trouble.began, trouble.ended
        pauses += _without_operator(history, trouble.fault, trouble.group, trouble.node)
    else:
        later = sorted(moment for moment in done_at if moment > trouble.ended)
        quick = (
            last for first, last in zip(later, later[FULL_SPEED - 1 :], strict=False) if last - first <= 1
        )
        # A group that runs out of work first has recovered too.
        start, end = trouble.ended, next(quick, later[-1] if later else math.inf)
        pauses += [
            (each.began, each.ended)
            for each in history.troubles
            if each.fault is Fault.THROTTLING and each.group == trouble.group
        ]
    return Recovery(_seconds_outside(pauses, start, end), end - start)


def _without_work(history: History, group: str) -> list[tuple[float, float]]:
    """When no entry of the group could be done, for want of its Redis, its dependency or any worker."""
    down = [each for each in history.troubles if each.fault is Fault.DEPENDENCY_DOWN]
    strikes = (*history.outages, *down, *history.without_workers)
    return [(each.began, each.ended) for each in strikes if each.group == group]


def _without_operator(history: History, cause: str, group: str, node: str) -> list[tuple[float, float]]:
    """When another fault kept any operator from seeing or helping this victim."""
    strikes = [each for each in history.outages if each.group == group]
    strikes += [each for each in history.strikes if each.fault is Fault.API_SERVER_STOPPED]
    if node == CUT_NODE and cause != Fault.NODE_CUT_OFF:
        strikes += [each for each in history.strikes if each.fault is Fault.NODE_CUT_OFF]
    pauses = [(each.began, each.ended + _CATCHING_UP) for each in strikes]
    if cause != Fault.OPERATOR_KILLED:
        pauses += [(last, next) for last, next in pairwise(history.renewals) if next - last > _MISSED_RENEWAL]
    return pauses


def _seconds_outside(pauses: Iterable[tuple[float, float]], start: float, end: float) -> float:
    seconds = 0.0
    for began, ended in sorted(pauses):
        seconds += max(0, min(began, end) - start)
        start = max(start, ended)
    return seconds + max(0, end - start)


def _early_and_late(samples: list[tuple[float, int]]) -> tuple[float, float]:
    sizes, quarter = [size for _, size in samples], len(samples) // 4
    return statistics.median(sizes[quarter : 2 * quarter]), statistics.median(sizes[-quarter:])
