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
    process: str = ""
    """Changes when its process ends."""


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
    retrying: int = 0
    given_up: int = 0
    """A running total of the dead letters, with those about to be written."""
    failed: int = 0
    """A running total of the deliveries that ended in an error, a rejection, a timeout or a crash."""
    retried: int = 0
    """A running total of the failures that a worker gave back to be tried again."""
    postponed: int = 0
    reported: int = 0
    """A running total of the successes in the record of outcomes, which may miss some."""
    hindrance: Reason | None = None
    """WorkFailing during an outage, or Throttled."""

    @property
    def work(self) -> int:
        return self.backlog + self.in_flight

    @property
    def succeeded(self) -> int:
        """A running total. Redis counts no acknowledgements, so it is what is nowhere else."""
        return self.added - self.work - self.held - self.retrying - self.given_up

    def failed_since(self, last: "Load") -> int:
        # The library of release 0.1.0 records no failures. In a hindrance, dead letters are from trimming.
        given_up = 0 if self.hindrance or last.hindrance else self.given_up - last.given_up
        return max(0, self.failed - last.failed, self.retried - last.retried, given_up)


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
    """Successes only."""
    per_worker: float | None = None
    """What one busy worker gets through; None until measured."""
    failures: float = 0.0


@dataclass(frozen=True, slots=True)
class Size:
    """A number of replicas and its cause, as one stage of the decision hands it to the next."""

    replicas: int
    reason: Reason
    message: str
    spare: int = 0
    """How many of them the load could do without."""
