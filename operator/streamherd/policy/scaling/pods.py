"""Whether more pods would come up and work."""

from collections import Counter

from streamherd.api.problem import Reason
from streamherd.policy.pods import WorkerState
from streamherd.policy.scaling.signals import Load, Size

# Longer than pulling an ordinary image, or than a worker takes to connect.
_PATIENCE = 60.0


class Pods:
    __slots__ = ("_idle_since", "_short_since", "_starting_since", "_states", "start_time")

    def __init__(self) -> None:
        self.start_time = 0.0
        """Seconds that a pod lately took to get ready."""
        self._starting_since: dict[int, float] = {}
        self._states: Counter[WorkerState] = Counter()
        self._short_since: float | None = None
        self._idle_since: float | None = None

    def observe(self, load: Load, *, completed: bool, restarting: int) -> None:
        """The `restarting` pods count as ready, since they may run too briefly ever to be seen so."""
        starting = {}
        for worker in load.workers:
            if worker.state is WorkerState.STARTING:
                starting[worker.ordinal] = self._starting_since.get(worker.ordinal, load.at)
            elif worker.state is WorkerState.READY and worker.ordinal in self._starting_since:
                took = load.at - self._starting_since[worker.ordinal]
                self.start_time = (self.start_time + took) / 2 if self.start_time else took
                self._short_since = None
        self._starting_since = starting
        self._states = Counter(worker.state for worker in load.workers)
        self._states[WorkerState.READY] += restarting
        ready = self.ready
        short = ready + self._states[WorkerState.CRASHING] < load.replicas
        idle = bool(ready and load.backlog and not load.in_flight and not completed)
        self._short_since = _since(self._short_since, short, load.at)
        self._idle_since = _since(self._idle_since, idle, load.at)

    @property
    def ready(self) -> int:
        return self._states[WorkerState.READY]

    def brake(self, load: Load) -> Size | None:
        """Why the group should stay at its size although it wants more, if it should."""
        if self._states[WorkerState.UNSCHEDULABLE]:
            return _hold(load, Reason.PODS_UNSCHEDULABLE, "some of its pods cannot be scheduled")
        if self._states[WorkerState.CRASHING] >= max(1, self._states[WorkerState.READY]):
            return _hold(load, Reason.PODS_CRASHING, "its pods are crashing")
        if self._short_since is not None and load.at - self._short_since > _PATIENCE + 2 * self.start_time:
            return _hold(load, Reason.PODS_NOT_STARTING, "the pods already asked for are not getting ready")
        if self._idle_since is not None and load.at - self._idle_since > _PATIENCE / 4:
            return _hold(
                load, Reason.WORKERS_NOT_READING, "its ready workers take none of the waiting entries"
            )
        return None


def hindered(load: Load, reason: Reason) -> Size:
    """More workers would only fail, or be throttled, too. One is needed to find out when that ends."""
    cause = "the group is throttled" if reason is Reason.THROTTLED else "most deliveries fail"
    return Size(max(1, load.replicas), reason, f"No workers are added while {cause}.")


def _since(since: float | None, holds: bool, now: float) -> float | None:
    if not holds:
        return None
    return now if since is None else since


def _hold(load: Load, reason: Reason, cause: str) -> Size:
    return Size(load.replicas, reason, f"The group needs more than {load.replicas}, but {cause}.")
