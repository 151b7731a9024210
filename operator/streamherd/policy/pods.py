"""What a worker pod says about the processes that have borne its name. Times are seconds since the epoch."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum

# Kubernetes gives times in whole seconds and by other machines' clocks, and a force-deleted pod's process
# outlives the pod by about two seconds.
CLOCK_ALLOWANCE = 5.0
# A kubelet that has not confirmed a deletion this long after its deadline is taken for gone.
DELETION_ALLOWANCE = 15.0


class WorkerState(Enum):
    STARTING = "Starting"
    READY = "Ready"
    CRASHING = "Crashing"
    UNSCHEDULABLE = "Unschedulable"
    TERMINATING = "Terminating"
    LOST = "Lost"


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod:
    name: str
    uid: str
    ordinal: int
    reported_state: WorkerState
    trouble: str = ""
    """Why it is not ready, in Kubernetes's words."""
    running_since: float | None = None
    """None unless the worker container is running."""
    deletion_deadline: float | None = None
    process: str
    """Names the process that runs, or will run next. It changes the moment that one ends."""
    previous_process_ended_at: float
    """When the previous process under this name ended, by Kubernetes's clocks."""
    previous_process_crashed: bool = False
    previous_process_ended_by: float = 0
    """The latest moment at which any earlier process under this name can have read an entry."""

    @property
    def running(self) -> bool:
        return self.running_since is not None

    def state(self, now: float) -> WorkerState:
        overdue = self.deletion_deadline is not None and now > self.deletion_deadline + DELETION_ALLOWANCE
        return WorkerState.LOST if overdue else self.reported_state


def pod_name_of(consumer: bytes, resource: str) -> str | None:
    """The pod to which we would have given this name. A second process in a pod adds `~2`."""
    match = re.fullmatch(rb"(%s-(?:0|[1-9][0-9]{0,8}))(?:~[0-9]+)?" % re.escape(resource.encode()), consumer)
    return match[1].decode() if match else None


def longest_running(pods: Iterable[Pod], now: float) -> float:
    """For how many seconds the oldest worker process has run."""
    return now - min((pod.running_since or now for pod in pods), default=now)


def follow(previous: Pod | None, seen: Pod, now: float) -> Pod:
    """`seen`, with `previous_process_ended_by` worked out from the last pod of that name."""
    if previous and previous.process == seen.process:
        return replace(seen, previous_process_ended_by=previous.previous_process_ended_by)
    ended_by = seen.previous_process_ended_at + CLOCK_ALLOWANCE
    if previous and previous.uid != seen.uid and previous.running:
        # Nobody saw that process end, so it may still be reading.
        return replace(seen, previous_process_ended_by=min(ended_by, now + CLOCK_ALLOWANCE))
    # Hearing of the end is itself a bound, needs no other clock, and is usually the closer one.
    return replace(seen, previous_process_ended_by=min(ended_by, now))
