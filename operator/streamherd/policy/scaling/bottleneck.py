"""Notices when more workers get no more done, because something downstream is full."""

import math
from collections import deque
from dataclasses import dataclass, field

from streamherd.policy.scaling.flow import Step
from streamherd.policy.scaling.rates import FadingRate, margin

# Sizes closer than this differ by less than noise.
_APART = 1.4
# More workers are worth having if they bring this share of what they should.
_WORTHWHILE = 0.25
# How long a ceiling stands before more workers get another try.
RETRY_AFTER = 300.0


@dataclass(slots=True)
class _Level:
    """A stretch of time with entries waiting and the same number of workers."""

    workers: int
    done: FadingRate = field(default_factory=FadingRate)
    in_flight: int = 0

    def bounds(self) -> tuple[float, float]:
        # What is in flight may have been mostly done before the stretch, or be mostly done at its end.
        doubt = margin(self.done.count + 1, 1) + self.in_flight
        return (self.done.count - doubt) / self.done.seconds, (self.done.count + doubt) / self.done.seconds

    @property
    def telling(self) -> bool:
        return self.done.seconds >= 1 and self.done.count >= 20 + 2 * self.in_flight


class Bottleneck:
    """Compares total throughput between sizes, whichever way the group moved between them.

    Work that got slower just as the group grew looks the same at first. Shrinking to the ceiling then
    costs throughput, which lifts the ceiling again.
    """

    __slots__ = ("_calm_for", "_levels", "_stood_for", "ceiling", "throughput")

    def __init__(self) -> None:
        self.ceiling: int | None = None
        self.throughput = 0.0
        self._levels: deque[_Level] = deque(maxlen=8)
        self._calm_for = self._stood_for = 0.0

    def add(self, step: Step) -> None:
        if step.saturated and step.taking:
            self._calm_for = 0.0
            self._measure(step)
        else:
            self._calm_for += step.seconds
            if self._calm_for > 5:
                self._levels.clear()
        if self.ceiling is not None:
            self._stood_for += step.seconds
            if self._calm_for > RETRY_AFTER:
                self.ceiling = None

    @property
    def limit(self) -> int | None:
        """The ceiling, or twice that for as long as it takes to see whether it still holds."""
        if self.ceiling is not None and self._stood_for > RETRY_AFTER:
            return 2 * self.ceiling
        return self.ceiling

    def _measure(self, step: Step) -> None:
        levels = self._levels
        if not levels or levels[-1].workers != step.taking:
            if levels and not levels[-1].telling:
                levels.pop()
            levels.append(_Level(step.taking))
        now = levels[-1]
        now.done.add(step.completed, step.seconds, elapsed=step.seconds)
        now.in_flight = step.in_flight
        if not now.telling:
            return
        for before in reversed(levels):
            if now.workers >= _APART * before.workers:
                self._compare(before, now, grew=True)
                return
            if before.workers >= _APART * now.workers:
                self._compare(now, before, grew=False)
                return

    def _compare(self, few: _Level, many: _Level, *, grew: bool) -> None:
        worthwhile = 1 + _WORTHWHILE * (many.workers / few.workers - 1)
        (few_low, few_high), (many_low, many_high) = few.bounds(), many.bounds()
        if many_low > few_high * worthwhile:
            self.ceiling = None
        elif grew and many_high < few_low * worthwhile:
            if self.ceiling is None:
                self.throughput = many.done.rate
                self.ceiling = max(few.workers, math.ceil(few.workers * many.done.rate / few.done.rate))
                self._stood_for = 0.0
            elif self._stood_for > RETRY_AFTER and many.workers <= 2 * self.ceiling:
                self._stood_for = 0.0
