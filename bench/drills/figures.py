"""From what was seen of a drill to its figures, and whether they meet the target. No I/O."""

import bisect
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from bench.drills.drills import Drill

FULL_SPEED = 0.9
"""The share of what the pods could do that they must do within one second."""


class Call(NamedTuple):
    at: float
    entry: int
    pod: str
    outcome: str
    """`accepted` and later `done`, or else how it failed."""


@dataclass(kw_only=True)
class Record:
    """Times are seconds since the entries were sent, and an entry is known by its number."""

    poison: frozenset[int] = frozenset()
    calls: list[Call] = field(default_factory=list)
    dead_lettered: set[int] = field(default_factory=set)
    pods: list[tuple[float, int]] = field(default_factory=list)
    """How many there were, every few seconds."""
    seconds: float = 0
    ended: bool = False
    """Whether the group came to have nothing pending and nothing unread."""


@dataclass(frozen=True, kw_only=True)
class Figures:
    good: int
    good_done: int
    good_dead_lettered: int
    poison: int
    poison_dead_lettered: int
    duplicates: int
    failed_calls: int
    most_pods: int
    ideal_seconds: float
    seconds: float | None
    """Until every good entry was done, if ever."""
    to_full_speed: float | None
    """From the outage's end."""
    watched_for: float
    ended: bool

    @property
    def over_ideal(self) -> float | None:
        return None if self.seconds is None else self.seconds / self.ideal_seconds


def figures(drill: Drill, record: Record) -> Figures:
    done = [call for call in record.calls if call.outcome == "done"]
    first_done = {call.entry: call.at for call in reversed(done)}
    good = drill.entries - len(record.poison)
    seconds = max(first_done.values()) if len(first_done) == good else None
    outcomes = Counter(call.outcome for call in record.calls)
    return Figures(
        good=good,
        good_done=len(first_done),
        good_dead_lettered=len(record.dead_lettered - record.poison),
        poison=len(record.poison),
        poison_dead_lettered=len(record.dead_lettered & record.poison),
        duplicates=len(done) - len(first_done),
        failed_calls=outcomes.total() - outcomes["accepted"] - outcomes["done"],
        most_pods=max(count for _, count in record.pods),
        ideal_seconds=drill.ideal,
        seconds=seconds,
        to_full_speed=_to_full_speed(drill, record, sorted(first_done.values())) if drill.outage else None,
        watched_for=record.seconds,
        ended=record.ended,
    )


def _to_full_speed(drill: Drill, record: Record, done: list[float]) -> float | None:
    """Until the end of the first second at the speed of the pods that the outage left, or of the work."""
    pods = [count for at, count in record.pods if at <= drill.outage][-1]
    needed = FULL_SPEED * drill.speed(max(pods, 1))
    for count, at in enumerate(done, 1):
        if count - bisect.bisect(done, at - 1) >= needed or count == drill.entries:
            return at - drill.outage
    return None


def misses(drill: Drill, found: Figures, earlier: Figures | None) -> list[str]:
    """The parts of the target that are not met. `earlier` is the release's, if that was run."""
    target = drill.target
    failed = {
        "good entries dead-lettered": found.good_dead_lettered > 0,
        "good entries not done": found.good_done < found.good,
        "poison not dead-lettered": found.poison_dead_lettered < found.poison,
    }
    limits = (
        ("over {:g} times the ideal", target.over_ideal, found.over_ideal),
        ("over {:g} s", target.seconds, found.seconds),
        ("over {:g} s to full speed", target.to_full_speed, found.to_full_speed),
    )
    for text, limit, figure in limits:
        if limit is not None and figure is not None:
            failed[text.format(limit)] = figure > limit
    if target.share_of_failed_calls is not None and earlier is not found:
        if earlier and earlier.ended:
            most = int(target.share_of_failed_calls * earlier.failed_calls)
            failed[f"over {most:,} failed calls"] = found.failed_calls > most
        else:
            failed["no whole run of the release to compare failed calls with"] = True
    return [text for text, missed in failed.items() if missed]
