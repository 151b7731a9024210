"""Going down: only after a delay, and only once the departing workers have finished."""

import math

from streamherd.policy.pods import WorkerState
from streamherd.policy.scaling.signals import Load, Size, WorkerLoad

# Library workers ask once a second whether they should stop fetching.
NOTICE = 1.5
# A group shrinks to the most that it wanted in this last share of the delay.
_LATELY = 1 / 6
# Noise does not take the wanted size down to this share of the present one.
_PLAIN_FALL = 0.65


class _Peak:
    """The largest sizes within the delay."""

    __slots__ = ("_current", "_past")

    def __init__(self, replicas: int) -> None:
        self._current = replicas
        # Each size, and when it ended. Sizes only fall, which bounds the length.
        self._past: list[tuple[int, float]] = []

    def add(self, replicas: int, now: float, *, delay: float) -> None:
        # A size stands until the next look, so time without any look never counts towards the delay.
        if self._current > replicas:
            self._past.append((self._current, now))
        self._current = replicas
        self._past = [(size, at) for size, at in self._past if size > replicas and at + delay > now]

    def since(self, moment: float = -math.inf) -> int:
        return next((size for size, at in self._past if at > moment), self._current)

    @property
    def ended_at(self) -> float:
        return self._past[0][1] if self._past else math.inf


class Delay:
    """Keeps a size until fewer workers have been enough for the whole delay.

    For a small step, enough includes the spare ones, or noise would take workers away and bring them back.
    """

    __slots__ = ("_needed", "_wanted")

    def __init__(self, replicas: int) -> None:
        self._needed, self._wanted = _Peak(replicas), _Peak(replicas)

    def keeps(self, replicas: int, size: Size, now: float, *, delay: float) -> int:
        """How many of `replicas` are to stay."""
        self._wanted.add(size.replicas, now, delay=delay)
        self._needed.add(size.replicas - (size.spare if size.replicas <= replicas else 0), now, delay=delay)
        # The delay began while the load was still falling; replaying that fall would be a staircase.
        lately = self._wanted.since(now - _LATELY * delay)
        peak = self._needed if lately <= _PLAIN_FALL * replicas else self._wanted
        return replicas if peak.since() >= replicas else min(replicas, lately)

    def ends_in(self, now: float, *, delay: float) -> float:
        return min(self._needed.ended_at, self._wanted.ended_at) + delay - now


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


def _is_finishing(worker: WorkerLoad, *, told_for: float) -> bool:
    # A busy worker may be failing its readiness probe, which looks like starting.
    if worker.holding and worker.state in (WorkerState.READY, WorkerState.STARTING):
        return worker.oldest_held_for >= told_for - NOTICE
    return worker.state is WorkerState.READY and told_for < NOTICE
