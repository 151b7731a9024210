"""What the scaler is told, and what it answers."""

from dataclasses import dataclass

from streamherd.api.problem import Reason
from streamherd.policy.pods import WorkerState


@dataclass(frozen=True, slots=True)
class WorkerLoad:
    """One existing pod."""

    ordinal: int
    state: WorkerState
    holding: int = 0
    """Entries that it has read and not acknowledged."""
    oldest_held_for: float = 0.0
    """Seconds since the oldest of those was delivered."""


@dataclass(frozen=True, slots=True)
class Load:
    """One look at a group."""

    at: float
    """Monotonic seconds."""
    added: int
    """A running total of entries added. Only differences count, and it may fall when Redis restarts."""
    backlog: int
    """Entries that a worker could take now: undelivered, or released, retried or delayed and due."""
    in_flight: int
    held: int
    """Released entries that are due but that nobody can take. Those waiting out a backoff count nowhere."""
    replicas: int
    """The size asked for now."""
    workers: tuple[WorkerLoad, ...]

    @property
    def work(self) -> int:
        return self.backlog + self.in_flight


@dataclass(frozen=True, slots=True)
class Decision:
    replicas: int
    reason: Reason
    message: str
    """One sentence that stays the same under noise, since status is written on change."""
    draining_from: int | None = None
    """Ordinals from here up should stop fetching."""
    recheck_in: float | None = None
    """Ask again within this many seconds, even if nothing moves."""


@dataclass(frozen=True, slots=True)
class MeasuredRates:
    """Entries a second."""

    arrivals: float = 0.0
    completions: float = 0.0
    per_worker: float | None = None
    """What one busy worker gets through; None until measured."""


@dataclass(frozen=True, slots=True)
class Size:
    """A number of replicas and its cause, as one stage of the decision hands it to the next."""

    replicas: int
    reason: Reason
    message: str
    spare: int = 0
    """How many of them the load could do without."""
