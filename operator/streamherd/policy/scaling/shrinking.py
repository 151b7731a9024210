"""Going down: only after a delay, and only once the departing workers have finished."""

from collections import deque

from streamherd.policy.scaling.signals import Load, Worker, WorkerState

# Library workers ask once a second whether they should stop fetching.
NOTICE = 1.5


class RecentPeak:
    """The largest sizes wanted within the delay."""

    __slots__ = ("_current", "_past")

    def __init__(self, replicas: int) -> None:
        self._current = replicas
        # Each size, and when it stopped being wanted. Sizes only fall, which bounds the length.
        self._past: deque[tuple[int, float]] = deque()

    def add(self, wanted: int, now: float, *, delay: float) -> None:
        # A size stands until the next look, so time without any look never counts towards the delay.
        if self._current > wanted:
            self._past.append((self._current, now))
        self._current = wanted
        while self._past and self._past[-1][0] <= wanted:
            self._past.pop()
        while self._past and now - self._past[0][1] >= delay:
            self._past.popleft()

    def keeps(self, replicas: int, now: float, *, delay: float) -> int:
        """How many of `replicas` are to stay."""
        if self._past and self._past[0][0] >= replicas:
            return replicas
        # The delay began while the load was still falling; replaying that fall would be a staircase.
        return min(replicas, next((size for size, at in self._past if now - at < delay / 4), self._current))

    def falls_in(self, now: float, *, delay: float) -> float | None:
        return self._past[0][1] + delay - now if self._past else None


class Departures:
    """Keeps each departing ordinal until it has finished what it held when it was told to go."""

    __slots__ = ("_told_at",)

    def __init__(self) -> None:
        self._told_at: dict[int, float] = {}

    def replicas(self, load: Load, target: int) -> int:
        """The size that can be asked for now. A StatefulSet shrinks from the top only."""
        told = self._told_at = {o: self._told_at.get(o, load.at) for o in range(target, load.replicas)}
        if not told:
            return target
        staying = target
        for worker in load.workers:
            if worker.ordinal in told and _is_finishing(worker, told_for=load.at - told[worker.ordinal]):
                staying = max(staying, worker.ordinal + 1)
        return staying


def _is_finishing(worker: Worker, *, told_for: float) -> bool:
    # A busy worker may be failing its readiness probe, which looks like starting.
    if worker.holding and worker.state in (WorkerState.READY, WorkerState.STARTING):
        return worker.oldest_held_for >= told_for - NOTICE
    return worker.state is WorkerState.READY and told_for < NOTICE
