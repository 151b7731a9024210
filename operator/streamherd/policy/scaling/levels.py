"""Total throughput at one size, and whether a larger size got more done."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from streamherd.policy.scaling.flow import Step
from streamherd.policy.scaling.rates import FadingRate, margin

# Sizes closer than this differ by less than noise, so they are measured together.
APART = 1.3
# More workers are worth having if they bring this share of what they should.
_WORTHWHILE = 0.25


@dataclass(slots=True)
class Level:
    """A stretch of time with entries waiting and about the same number of workers."""

    began_with: int
    workers: float
    done: FadingRate = field(default_factory=FadingRate)
    in_flight: int = 0

    def add(self, step: Step) -> None:
        # Workers that hold many entries at once are remembered for longer, or the doubt would never lift.
        turnovers = max(step.completed, self.done.rate * step.seconds) / max(step.in_flight, 1)
        self.done.add(step.completed, step.seconds, elapsed=min(step.seconds, turnovers / 3))
        self.workers += (step.taking - self.workers) * step.seconds / self.done.seconds
        self.in_flight = step.in_flight

    def bounds(self) -> tuple[float, float]:
        # What is in flight may have been mostly done before the stretch, or be mostly done at its end.
        doubt = margin(self.done.count + 1, 1) + self.in_flight / 2
        return (self.done.count - doubt) / self.done.seconds, (self.done.count + doubt) / self.done.seconds

    @property
    def telling(self) -> bool:
        return self.done.seconds >= 1 and self.done.count >= 20 + 2 * self.in_flight

    @property
    def per_worker(self) -> float:
        return self.done.rate / self.workers


def more_helped(few: Level, many: Level) -> bool | None:
    """None while the figures could be read either way."""
    if many.workers < APART * few.workers:
        return None
    worthwhile = 1 + _WORTHWHILE * (many.workers / few.workers - 1)
    (few_low, few_high), (many_low, many_high) = few.bounds(), many.bounds()
    if many_low > few_high * worthwhile:
        return True
    return False if many_high < few_low * worthwhile else None


def workers_for(throughput: float, levels: Iterable[Level]) -> int:
    """How many would do that much at their best, and one more."""
    return math.ceil(throughput / max(level.per_worker for level in levels)) + 1
