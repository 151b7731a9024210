"""A group that reached its size in one step has no other to compare it with, so it briefly tries fewer."""

from streamherd.policy.scaling.flow import Step
from streamherd.policy.scaling.levels import Level, more_helped, workers_for

_ROUND = 30.0
_FEWEST_TO_HALVE = 4
# Workers at this share of the best that they have shown are not waiting for each other.
_UNHINDERED = 0.6


def is_worth_a_trial(level: Level, *, usual: float, backlog: int, start_time: float) -> bool:
    """`usual` is the best throughput that one worker is known to have had, or 0."""
    if level.workers < _FEWEST_TO_HALVE or level.per_worker > _UNHINDERED * usual > 0:
        return False
    shows_in_a_round = level.done.rate * _ROUND >= 600 + 4 * level.in_flight
    # A vain trial loses half the workers for a round and a start: under 5% of the time that is left.
    return shows_in_a_round and backlog / level.done.rate > 10 * (_ROUND + start_time)


class Trial:
    """Halves the group for as long as that costs no throughput."""

    __slots__ = ("_few", "_many", "_seconds", "ceiling", "replicas", "throughput")

    def __init__(self, many: Level) -> None:
        self.throughput = many.done.rate
        self.ceiling = 0
        """As far as is known, the most workers that are of any use; 0 if all were."""
        self._halve(many)

    def add(self, step: Step) -> bool:
        """Returns whether the trial goes on."""
        few = self._few
        self._seconds += step.seconds
        if step.saturated and 0 < step.taking <= self.replicas:
            few.add(step)
        helped = more_helped(few, self._many) if few.telling else None
        if helped is False or (self.ceiling and few.telling):
            self.ceiling = workers_for(self.throughput, (few, self._many))
        if helped is False and self.replicas >= _FEWEST_TO_HALVE:
            self._halve(few)
            return True
        return helped is None and self._seconds < _ROUND

    def _halve(self, many: Level) -> None:
        self.replicas = round(many.workers) // 2
        self._many, self._few, self._seconds = many, Level(self.replicas, self.replicas), 0.0
