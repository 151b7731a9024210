"""What moved between two looks at a group."""

from dataclasses import dataclass

from streamherd.api.problem import Reason
from streamherd.policy.pods import WorkerState
from streamherd.policy.scaling.signals import Load

# Looks closer together than this are mostly rounding, so they join the next step.
SHORTEST_STEP = 0.25
# A group with work is looked at this often, so a far longer gap was an outage and measures nothing.
BUSY_RECHECK = 5.0
_OUTAGE = 3 * BUSY_RECHECK
# A fast worker is often seen between two entries; one seen holding this lately is still taking work.
_TAKING_FOR = 5.0

# For this long after its process ended, a pod that is starting is a worker between two runs.
_RESTART = 60.0


@dataclass(frozen=True, slots=True)
class Step:
    seconds: float
    arrived: int
    completed: int
    """With success."""
    failed: int
    in_flight: int
    busy: int
    """Workers that held something as the step began."""
    taking: int
    """Workers that are reading from the stream, whether or not they held anything just then."""
    queued: bool
    """Something waited as the step ended."""
    saturated: bool
    """Something waited from start to end, so the workers did all that they could."""


class Flow:
    """Derives steps from looks."""

    __slots__ = ("_busy", "_last", "_restarted_at", "_seen_holding", "_taking", "restarting")

    def __init__(self) -> None:
        self._last: Load | None = None
        self._seen_holding: dict[int, float] = {}
        self._restarted_at: dict[int, float] = {}
        self._busy = self._taking = 0
        self.restarting: set[int] = set()
        """The ordinals that are between two runs, like a worker that exits with 0 to recycle itself."""

    def step(self, load: Load) -> Step | None:
        last = self._last
        if last is not None and load.at - last.at < SHORTEST_STEP:
            return None
        busy, taking = self._busy, self._taking
        self._last = load
        self._find_restarts(last or load, load)
        self._count_workers(load)
        if last is None or load.added < last.added or (last.work and load.at - last.at > _OUTAGE):
            return None
        grown = load.work + load.held - last.work - last.held
        # A retry that falls due arrives without being added.
        arrived = max(load.added - last.added, grown)
        completed = max(0, load.succeeded - last.succeeded)
        if load.hindrance is last.hindrance is Reason.WORK_FAILING:
            # What a producer trims meanwhile is gone too, and must not pass for work done.
            completed = min(completed, max(0, load.reported - last.reported))
        return Step(
            seconds=load.at - last.at,
            arrived=arrived,
            completed=completed,
            failed=load.failed_since(last),
            in_flight=last.in_flight,
            busy=busy,
            taking=taking,
            queued=load.backlog > 0,
            saturated=last.backlog > 0 and load.backlog > arrived,
        )

    def _find_restarts(self, last: Load, load: Load) -> None:
        before = {worker.ordinal: worker.process for worker in last.workers}
        recent = {ordinal: at for ordinal, at in self._restarted_at.items() if load.at - at < _RESTART}
        for worker in load.workers:
            if before.get(worker.ordinal, worker.process) != worker.process:
                recent[worker.ordinal] = load.at
        starting = {worker.ordinal for worker in load.workers if worker.state is WorkerState.STARTING}
        self._restarted_at, self.restarting = recent, starting & recent.keys()

    def _count_workers(self, load: Load) -> None:
        seen: dict[int, float] = {}
        ready = busy = 0
        for worker in load.workers:
            if worker.state is WorkerState.READY:
                ready += 1
            elif worker.state is not WorkerState.TERMINATING and worker.ordinal not in self.restarting:
                continue
            # While entries wait, restarting is part of what the work costs.
            if worker.holding or (load.backlog and worker.ordinal in self.restarting):
                busy += 1
                seen[worker.ordinal] = load.at
            elif (at := self._seen_holding.get(worker.ordinal)) is not None and load.at - at < _TAKING_FOR:
                seen[worker.ordinal] = at
        self._seen_holding = seen
        # Workers that ignore the names we gave them hold entries that belong to no pod.
        self._busy = busy or min(ready, load.in_flight)
        self._taking = len(seen) or ready
