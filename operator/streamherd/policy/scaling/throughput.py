"""What one busy worker gets through."""

import math
from dataclasses import dataclass, field

from streamherd.policy.pods import WorkerState
from streamherd.policy.scaling.flow import Step
from streamherd.policy.scaling.rates import FadingRate, margin
from streamherd.policy.scaling.signals import Load

# Two, less what fading has taken off them.
_FIRST_COMPLETIONS = 1.5
_LEAST_COMPLETIONS = 10
# Between an acknowledgement and the next read a worker holds nothing, yet is not free. It tells on 1 ms jobs.
_ROUND_TRIP = 0.001
# Workers that take one entry at a time let a few wait now and then, and a lasting queue when this occupied.
# Those that hold several at once, and show neither sign for this long, have room for more.
_FULLY_OCCUPIED = 0.92
_ROOM_AFTER = 30.0


@dataclass(frozen=True, slots=True)
class Capacity:
    per_second: float
    handful: float
    """How many entries a busy worker holds at a time."""
    proven: bool
    """Measured with entries waiting. Otherwise a worker may well manage more."""
    has_room: bool = False

    @property
    def turn(self) -> float:
        """Seconds from reading an entry to acknowledging it."""
        return self.handful / self.per_second


@dataclass(slots=True)
class Throughput:
    """Two measures, because a worker that holds something need not be full.

    While entries wait, completions show what a worker can do, however it batches or overlaps them.
    At other times completions for each second of holding give a floor, which notices work getting quicker.
    """

    _flat_out: FadingRate = field(default_factory=FadingRate)
    _holding: FadingRate = field(default_factory=FadingRate)
    _handful: float = 1.0
    _saturated: bool = False
    _occupied: float = 0.0
    _since_completion: float = math.inf
    _since_overlap: float = math.inf
    _since_saturation: float = 0.0
    _since_queue: float = 0.0

    def add(self, step: Step) -> None:
        seconds = step.seconds
        completed = self._plausible(step)
        self._since_completion = 0.0 if step.completed else self._since_completion + seconds
        self._since_queue = 0.0 if step.queued else self._since_queue + seconds
        self._since_overlap = 0.0 if step.in_flight > step.busy else self._since_overlap + seconds
        occupied = step.busy / step.taking if step.taking else 0.0
        self._occupied += (occupied - self._occupied) * min(1.0, seconds / _ROOM_AFTER)
        if step.busy or step.taking:
            self._holding.add(completed, step.busy * seconds, elapsed=seconds / 4)
        if not (step.saturated and step.taking and (step.busy or completed)):
            self._since_saturation += seconds
            self._saturated = False
            return
        # One such step alone is picked out by bad luck, and would understate the workers.
        lone, self._saturated = not self._saturated, True
        if lone:
            return
        if self._since_saturation > _ROOM_AFTER and self._flat_out.count > _LEAST_COMPLETIONS * 3:
            self._flat_out.fade(_LEAST_COMPLETIONS * 3 / self._flat_out.count)
        self._since_saturation = 0.0
        weight = 1.0 if not self._flat_out.seconds else min(1.0, seconds / 4)
        if step.busy:
            self._handful += (step.in_flight / step.busy - self._handful) * weight
        self._flat_out.add(completed, step.taking * seconds, elapsed=seconds)

    def _plausible(self, step: Step) -> float:
        # Entries that were trimmed or deleted also leave the books. A real speed-up passes in a few steps.
        if self._flat_out.count < _LEAST_COMPLETIONS or not step.saturated:
            return step.completed
        expected = max(self._flat_out.rate, self._holding.rate) * step.taking * step.seconds
        return min(step.completed, 4 * expected + 2 * step.in_flight + _LEAST_COMPLETIONS)

    def capacity(self, load: Load, *, patience: float) -> Capacity | None:
        """None until something is known. `patience` is how long without any completion counts as evidence."""
        holders = entries = 0
        stalled = self._since_completion
        for worker in load.workers:
            if worker.holding and worker.state is WorkerState.READY:
                holders += 1
                entries += worker.holding
                stalled = min(stalled, worker.oldest_held_for)
        flat_out = self._measured(self._flat_out, patience)
        handful = max(1.0, self._handful if self._flat_out.seconds else entries / (holders or 1))
        holding = self._measured(self._holding, patience)
        floor = holding / (1 + holding * _ROUND_TRIP / handful)
        rate = max(flat_out, floor) or self._first_impression()
        if holders and stalled >= patience:
            # A ten minute job must not have to finish before we learn that it is long.
            return Capacity(min(rate or math.inf, handful / stalled), handful, proven=True)
        if not rate:
            return None
        proven = floor < 1.25 * flat_out
        calm = self._since_saturation if self._occupied > _FULLY_OCCUPIED else self._since_queue
        overlaps = self._since_overlap < _ROOM_AFTER
        has_room = overlaps and not proven and calm > _ROOM_AFTER + 20 * handful / rate
        return Capacity(rate, handful, proven, has_room)

    @staticmethod
    def _measured(measure: FadingRate, patience: float) -> float:
        enough = measure.seconds >= (1.0 if measure.count >= _LEAST_COMPLETIONS else patience)
        return measure.rate if enough else 0.0

    def _first_impression(self) -> float:
        """A few completions say little, but taken at their quickest they beat a guess."""
        count, seconds = self._flat_out.count, self._flat_out.seconds
        return (count + margin(count, 1)) / seconds if count >= _FIRST_COMPLETIONS and seconds >= 1 else 0.0
