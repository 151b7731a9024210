"""Notices when more workers get no more done, because something downstream is full."""

from streamherd.policy.scaling.flow import Step
from streamherd.policy.scaling.levels import APART, Level, more_helped, workers_for

# How long a ceiling stands before more workers get another try.
_RETRY_AFTER = 180.0
_LEVELS_KEPT = 8
# A queue that was gone for longer than this is a new one, and its work may be of another kind.
_SAME_QUEUE = 5.0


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
        self._levels: list[Level] = []
        self._calm_for = self._stood_for = 0.0

    @property
    def limit(self) -> int:
        """The ceiling, or twice that for as long as it takes to see whether it still holds."""
        return 2 * self.ceiling if self._stood_for > _RETRY_AFTER else self.ceiling

    def add(self, step: Step) -> None:
        self._stood_for += step.seconds
        if step.saturated and step.taking:
            self._calm_for = 0.0
            self._measure(step)
        else:
            self._calm_for += step.seconds
            if self._calm_for > _SAME_QUEUE:
                self._levels = []
            if self._calm_for > _RETRY_AFTER:
                self.ceiling = 0

    def _measure(self, step: Step) -> None:
        levels = self._levels
        if not levels or not 1 / APART < step.taking / levels[-1].began_with < APART:
            levels[:] = [level for level in levels[-_LEVELS_KEPT:] if level.telling]
            levels.append(Level(step.taking, step.taking))
        now = levels[-1]
        now.add(step)
        if now.telling and self.ceiling:
            self._review(now)
        elif now.telling:
            self._look_for_ceiling(now)

    def _look_for_ceiling(self, now: Level) -> None:
        # The latest comparison that is beyond doubt decides.
        verdicts = (more_helped(before, now) for before in reversed(self._levels))
        if next((verdict for verdict in verdicts if verdict is not None), True):
            return
        self.throughput = now.done.rate
        self.ceiling = workers_for(self.throughput, self._levels)
        self._stood_for = 0.0

    def _review(self, now: Level) -> None:
        low, high = now.bounds()
        # Fewer workers than the ceiling are bound to do less.
        fell = high < self.throughput / APART and now.workers > self.ceiling - 1.5
        if fell or low > self.throughput * APART:
            self.ceiling = 0
            self._levels[:] = [now]
        elif now.workers > APART * self.ceiling and high < self.throughput * APART:
            self._stood_for = 0.0
