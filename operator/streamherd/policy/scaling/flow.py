"""What moved between two looks at a group."""

from dataclasses import dataclass

from streamherd.policy.pods import WorkerState
from streamherd.policy.scaling.signals import Load

# Looks closer together than this are mostly rounding, so they join the next step.
SHORTEST_STEP = 0.25
# A group with work is looked at this often, so a far longer gap was an outage and measures nothing.
BUSY_RECHECK = 5.0
_OUTAGE = 3 * BUSY_RECHECK
# A fast worker is often seen between two entries; one seen holding this lately is still taking work.
_TAKING_FOR = 5.0


@dataclass(frozen=True, slots=True)
class Step:
    seconds: float
    arrived: int
    completed: int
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
    """Derives steps from looks. Redis counts no acknowledgements, so completions are what left the books."""

    __slots__ = ("_busy", "_last", "_seen_holding", "_taking")

    def __init__(self) -> None:
        self._last: Load | None = None
        self._seen_holding: dict[int, float] = {}
        self._busy = self._taking = 0

    def step(self, load: Load) -> Step | None:
        last = self._last
        if last is not None and load.at - last.at < SHORTEST_STEP:
            return None
        busy, taking = self._busy, self._taking
        self._last = load
        self._count_workers(load)
        if last is None or load.added < last.added or (last.work and load.at - last.at > _OUTAGE):
            return None
        grown = load.work + load.held - last.work - last.held
        # A retry that falls due arrives without being added.
        arrived = max(load.added - last.added, grown)
        return Step(
            seconds=load.at - last.at,
            arrived=arrived,
            completed=arrived - grown,
            in_flight=last.in_flight,
            busy=busy,
            taking=taking,
            queued=load.backlog > 0,
            saturated=last.backlog > 0 and load.backlog > arrived,
        )

    def _count_workers(self, load: Load) -> None:
        seen: dict[int, float] = {}
        ready = busy = 0
        for worker in load.workers:
            if worker.state is WorkerState.READY:
                ready += 1
            elif worker.state is not WorkerState.TERMINATING:
                continue
            if worker.holding:
                busy += 1
                seen[worker.ordinal] = load.at
            elif (at := self._seen_holding.get(worker.ordinal)) is not None and load.at - at < _TAKING_FOR:
                seen[worker.ordinal] = at
        self._seen_holding = seen
        # Workers that ignore the names we gave them hold entries that belong to no pod.
        self._busy = busy or min(ready, load.in_flight)
        self._taking = len(seen) or ready
