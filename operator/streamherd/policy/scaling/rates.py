"""Rates from counts, in constant memory."""

import math


def margin(count: float, deviations: float) -> float:
    """How far chance alone moves a count of independent events."""
    return deviations * math.sqrt(count)


class Windows:
    """Counts over back-to-back windows of time, of which the last two are kept."""

    __slots__ = ("_count", "_seconds", "earlier", "latest")

    def __init__(self) -> None:
        self._count = self._seconds = 0.0
        self.earlier = self.latest = (0.0, math.inf)

    def add(self, count: int, seconds: float, *, width: float) -> None:
        self._count += count
        self._seconds += seconds
        if self._seconds >= width:
            self.earlier, self.latest = self.latest, (self._count, self._seconds)
            self._count = self._seconds = 0.0

    @property
    def rate(self) -> float:
        count, seconds = self.latest
        return count / seconds

    def ceiling(self, *, after: float) -> float:
        """The highest rate that the unfinished window allows, once it has lasted so long."""
        return (
            (self._count + margin(self._count + 1, 2)) / self._seconds if self._seconds > after else math.inf
        )


class Arrivals:
    """The rate at which entries keep coming.

    A rate counts once two windows in a row have shown it: a lump of entries is a backlog, not a rate.
    Short windows see a surge at once but only past doubt; long ones measure a slow stream exactly.
    """

    __slots__ = ("_scales", "rate")

    # Each is a window's share of the drain time, and the standard deviations taken off its count.
    _SCALES = ((0.1, 2.0), (0.3, 1.5), (1.0, 1.0), (3.0, 0.0))
    _NARROWEST = 0.4

    def __init__(self) -> None:
        self._scales = tuple(Windows() for _ in self._SCALES)
        self.rate = 0.0

    def add(self, arrived: int, seconds: float, *, drain_time: float) -> None:
        rate, ceiling = 0.0, math.inf
        for windows, (share, deviations) in zip(self._scales, self._SCALES, strict=True):
            windows.add(arrived, seconds, width=max(self._NARROWEST, 0.95 * share * drain_time))
            (before, first), (count, second) = windows.earlier, windows.latest
            sustained = min(
                (before - margin(before, deviations)) / first, (count - margin(count, deviations)) / second
            )
            # A shorter or fresher window overrules one that still remembers a rate that has plainly ended.
            rate = max(rate, min(sustained, ceiling, windows.ceiling(after=drain_time)))
            ceiling = min(ceiling, (count + margin(count + 1, 3)) / second if second < math.inf else ceiling)
        self.rate = rate


class FadingRate:
    """Events for each second of effort, forgetting the old as fast as new evidence can replace it."""

    __slots__ = ("count", "seconds")

    _LEAST_EVENTS = 200
    _LEAST_SECONDS = 4.0

    def __init__(self) -> None:
        self.count = self.seconds = 0.0

    @property
    def rate(self) -> float:
        return self.count / self.seconds if self.seconds else 0.0

    def add(self, count: float, effort: float, *, elapsed: float) -> None:
        evidence = max(count, self.rate * effort)
        self.fade(math.exp(-min(elapsed / self._LEAST_SECONDS, evidence / self._LEAST_EVENTS)))
        self.count += count
        self.seconds += effort

    def fade(self, kept: float) -> None:
        self.count *= kept
        self.seconds *= kept
