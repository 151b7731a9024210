"""Notices when more workers get no more done, because something downstream is full."""

import math
from dataclasses import dataclass, field

from streamherd.policy.scaling.flow import Step
from streamherd.policy.scaling.rates import FadingRate, margin

# Sizes closer than this differ by less than noise, so they are measured together.
_APART = 1.3
# More workers are worth having if they bring this share of what they should.
_WORTHWHILE = 0.25
# How long a ceiling stands before more workers get another try.
RETRY_AFTER = 180.0
_LEVELS_KEPT = 8
# A queue that was gone for longer than this is a new one, and its work may be of another kind.
_SAME_QUEUE = 5.0


@dataclass(slots=True)
class _Level:
    """A stretch of time with entries waiting and about the same number of workers."""

    began_with: int
    workers: float
    done: FadingRate = field(default_factory=FadingRate)
    in_flight: int = 0

    def add(self, step: Step) -> None:
        self.done.add(step.completed, step.seconds, elapsed=step.seconds)
        self.workers += (step.taking - self.workers) * step.seconds / self.done.seconds
        self.in_flight = step.in_flight

    def bounds(self) -> tuple[float, float]:
        # What is in flight may have been mostly done before the stretch, or be mostly done at its end.
        doubt = margin(self.done.count + 1, 1) + self.in_flight / 2
        return (self.done.count - doubt) / self.done.seconds, (self.done.count + doubt) / self.done.seconds

    @property
    def telling(self) -> bool:
        return self.done.seconds >= 1 and self.done.count >= 20 + 2 * self.in_flight


def _more_helped(few: _Level, many: _Level) -> bool | None:
    """None while the figures could be read either way."""
    if many.workers < _APART * few.workers:
        return None
    worthwhile = 1 + _WORTHWHILE * (many.workers / few.workers - 1)
    (few_low, few_high), (many_low, many_high) = few.bounds(), many.bounds()
    if many_low > few_high * worthwhile:
        return True
    return False if many_high < few_low * worthwhile else None


class Bottleneck:
    """Compares total throughput between the sizes that the group has had while one queue lasted.

    Work that got slower just as the group grew looks the same at first. Shrinking to the ceiling then
    costs throughput, which lifts the ceiling again.
    """

    __slots__ = ("_calm_for", "_levels", "_stood_for", "ceiling", "throughput")

    def __init__(self) -> None:
        self.ceiling = 0
        """The most workers that are of any use, or 0 when no bottleneck is known."""
        self.throughput = 0.0
        self._levels: list[_Level] = []
        self._calm_for = self._stood_for = 0.0

    @property
    def limit(self) -> int:
        """The ceiling, or twice that for as long as it takes to see whether it still holds."""
        return 2 * self.ceiling if self._stood_for > RETRY_AFTER else self.ceiling

    def add(self, step: Step) -> None:
        self._stood_for += step.seconds
        if step.saturated and step.taking:
            self._calm_for = 0.0
            self._measure(step)
            return
        self._calm_for += step.seconds
        if self._calm_for > _SAME_QUEUE:
            self._levels.clear()
        if self._calm_for > RETRY_AFTER:
            self.ceiling = 0

    def _measure(self, step: Step) -> None:
        levels = self._levels
        if not levels or not 1 / _APART < step.taking / levels[-1].began_with < _APART:
            levels[:] = [level for level in levels[-_LEVELS_KEPT:] if level.telling]
            levels.append(_Level(step.taking, step.taking))
        now = levels[-1]
        now.add(step)
        if now.telling and self.ceiling:
            self._review(now)
        elif now.telling:
            self._look_for_ceiling(now)

    def _look_for_ceiling(self, now: _Level) -> None:
        # The latest comparison that is beyond doubt decides.
        verdicts = (_more_helped(before, now) for before in reversed(self._levels))
        if next((verdict for verdict in verdicts if verdict is not None), True):
            return
        self.throughput = now.done.rate
        best = max(level.done.rate / level.workers for level in self._levels)
        self.ceiling = math.ceil(self.throughput / best) + 1
        self._stood_for = 0.0

    def _review(self, now: _Level) -> None:
        low, high = now.bounds()
        if low > self.throughput * _APART or high < self.throughput / _APART:
            self.ceiling = 0
            self._levels[:] = [now]
        elif now.workers > _APART * self.ceiling and high < self.throughput * _APART:
            self._stood_for = 0.0
