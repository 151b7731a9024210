"""The drills and their targets. A new one is a line in DRILLS, and a new way to fail is a field of Drill."""

import dataclasses
import random
from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True, kw_only=True)
class Target:
    """Every drill must also do all the good entries, and dead-letter the poison and nothing else."""

    over_ideal: float | None = None
    seconds: float | None = None
    """Until the last good entry is done."""
    to_full_speed: float | None = None
    share_of_failed_calls: float | None = None
    """Of those that the earlier release makes."""


@dataclass(frozen=True, kw_only=True)
class Drill:
    name: str
    target: Target
    entries: int
    work: float
    """Seconds for each entry."""
    pods: int
    """With autoscaling, the most that there may be."""
    autoscaling: bool = False
    worker: Literal["library", "plain"] = "library"
    concurrency: int = 1
    alone: bool = False
    """It is so short that the others' load would show in its time, so they wait for it."""

    outage: float = 0
    """Seconds for which every call fails, from just before the entries arrive."""
    broken_pod: bool = False
    """Every call fails in one of the first pods."""
    rate: int = 0
    """The calls that are accepted in each second of the clock."""
    poison_share: float = 0
    """The share of entries that end the process."""

    def scaled(self, scale: float) -> Self:
        return dataclasses.replace(
            self, entries=max(1, round(self.entries * scale)), outage=self.outage * scale
        )

    def poison(self, seed: int) -> frozenset[int]:
        count = round(self.entries * self.poison_share)
        return frozenset(random.Random(seed).sample(range(self.entries), count))

    def speed(self, pods: int) -> float:
        """Entries a second, for this many pods that never wait."""
        return min(pods * self.concurrency / self.work, self.rate or float("inf"))

    @property
    def ideal(self) -> float:
        """Seconds for the good entries, if no call were wasted and every healthy pod were always busy."""
        good = self.entries - round(self.entries * self.poison_share)
        return self.outage + good / self.speed(self.pods - self.broken_pod)


_POISON = Drill(
    name="poison", target=Target(seconds=600), entries=10_000, work=0.01, pods=2, poison_share=0.01
)

DRILLS = {
    drill.name: drill
    for drill in (
        Drill(
            name="outage",
            target=Target(to_full_speed=10, share_of_failed_calls=0.1),
            entries=3000,
            work=0.5,
            pods=20,
            autoscaling=True,
            concurrency=10,
            outage=600,
        ),
        Drill(
            name="broken-pod", target=Target(over_ideal=1.1), entries=1000, work=1, pods=3, broken_pod=True
        ),
        Drill(
            name="throttling",
            target=Target(over_ideal=1.2),
            entries=3000,
            work=0.02,
            pods=2,
            concurrency=10,
            rate=100,
            alone=True,
        ),
        dataclasses.replace(_POISON, name="poison-library", concurrency=10),
        dataclasses.replace(_POISON, name="poison-plain", worker="plain"),
    )
}
