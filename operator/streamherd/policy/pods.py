"""What a worker pod says about the processes that have borne its name. Times are seconds since the epoch."""

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from enum import Enum
from itertools import combinations_with_replacement

# Kubernetes gives times in whole seconds and by other machines' clocks, and a force-deleted pod's process
# outlives the pod by about two seconds.
CLOCK_ALLOWANCE = 5.0
# A kubelet that has not confirmed a deletion this long after its deadline is taken for gone.
DELETION_ALLOWANCE = 15.0
_MOST_WORDS = 32


class WorkerState(Enum):
    STARTING = "Starting"
    READY = "Ready"
    CRASHING = "Crashing"
    UNSCHEDULABLE = "Unschedulable"
    TERMINATING = "Terminating"
    LOST = "Lost"


@dataclass(frozen=True, slots=True, kw_only=True)
class Termination:
    """How a container ended."""

    code: int
    reason: str = "Error"
    message: str = ""
    started_at: float = 0

    @property
    def clean(self) -> bool:
        return self.code == 0 and self.reason != "OOMKilled"

    def __str__(self) -> str:
        return f"exited with code {self.code} ({self.reason})"


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod:
    name: str
    uid: str
    ordinal: int
    reported_state: WorkerState
    trouble: str = ""
    """Why it is not ready, in Kubernetes's words."""
    lacks_image: bool = False
    revision: str = ""
    running_since: float | None = None
    """None unless the worker container is running."""
    may_run_unseen: bool = False
    """The kubelet reports a start only once it has run every hook and started every other container."""
    backing_off_after: Termination | None = None
    """Set while Kubernetes makes the worker container wait for its restart."""
    deletion_deadline: float | None = None
    asked_to_stop: bool = False
    """It was deleted or preempted, or its node is shutting down."""
    awaits_reason: bool = False
    """The kubelet has stopped the whole pod, and its next status will say why."""
    finished: bool = False
    """No process will run in it again."""
    process: str
    """Names the process that runs, or will run next. It changes the moment that one ends."""
    has_predecessor: bool = False
    """Whether any process is known to have borne the name before."""
    previous_process_ended_at: float
    """When the previous process under this name ended, by Kubernetes's clocks."""
    previous_process_crashed: bool = False
    previous_process_ended_by: float = 0
    """The latest moment at which any earlier process under this name can have read an entry."""

    @property
    def running(self) -> bool:
        return self.running_since is not None

    @property
    def may_be_running(self) -> bool:
        return self.running or self.may_run_unseen

    def state(self, now: float) -> WorkerState:
        overdue = self.deletion_deadline is not None and now > self.deletion_deadline + DELETION_ALLOWANCE
        return WorkerState.LOST if overdue else self.reported_state


def pod_name_of(consumer: bytes, resource: str) -> str | None:
    """The pod to which we would have given this name. A second process in a pod adds `~2`."""
    match = re.fullmatch(rb"(%s-(?:0|[1-9][0-9]{0,8}))(?:~[0-9]+)?" % re.escape(resource.encode()), consumer)
    return match[1].decode() if match else None


def pod_name_within(consumer: bytes, resource: str) -> str | None:
    """The pod that a name such as `w-1.mailer` or `host:w-1:17` is made from, unless it is another pod's."""
    pattern = rb"(?<![a-zA-Z0-9])%s-(?:0|[1-9][0-9]{0,8})(?![a-zA-Z0-9])" % re.escape(resource.encode())
    found = set(re.findall(pattern, consumer))
    return found.pop().decode() if len(found) == 1 else None


def pod_among(consumer: bytes, pods: Set[str]) -> str | None:
    """The longest of these pods' names that the consumer's name is, or has between separators."""
    words = list(re.finditer(rb"[a-zA-Z0-9]+", consumer))[:_MOST_WORDS]
    parts = (consumer[first.start() : last.end()] for first, last in combinations_with_replacement(words, 2))
    return max(pods & {part.decode(errors="replace") for part in parts}, key=len, default=None)


def longest_running(pods: Iterable[Pod], now: float) -> float:
    """For how many seconds the oldest worker process has run."""
    return now - min((pod.running_since or now for pod in pods), default=now)


def follow(previous: Pod | None, seen: Pod, now: float) -> Pod:
    """`seen`, with what the last pod of that name tells of the previous process."""
    ended_by = seen.previous_process_ended_at + CLOCK_ALLOWANCE
    if previous and previous.process == seen.process:
        # A deletion that comes after a crash does not excuse it.
        judged = seen if previous.awaits_reason else previous
        return _after(seen, judged.previous_process_crashed, previous.previous_process_ended_by, previous)
    if previous and previous.uid != seen.uid and not seen.has_predecessor:
        # An evicted pod is deleted and made again at once, maybe before its entries have been released.
        last = gone(previous, now)
        ended_by = min(ended_by, last.previous_process_ended_by)
        return _after(seen, last.previous_process_crashed, ended_by, last)
    # Hearing of the end is itself a bound, needs no other clock, and is usually the closer one.
    return replace(seen, previous_process_ended_by=min(ended_by, now))


def gone(pod: Pod, now: float) -> Pod:
    """What is left to know of a pod that has just disappeared."""
    # If nobody saw its process end, that may still be reading.
    ended_by = now + CLOCK_ALLOWANCE if pod.may_be_running else now
    return replace(
        pod,
        running_since=None,
        may_run_unseen=False,
        awaits_reason=False,
        process=f"{pod.uid}/gone",
        has_predecessor=True,
        previous_process_crashed=pod.previous_process_crashed and not pod.may_be_running,
        previous_process_ended_by=pod.previous_process_ended_by if pod.finished else ended_by,
    )


def _after(seen: Pod, crashed: bool, ended_by: float, previous: Pod) -> Pod:
    return replace(
        seen,
        has_predecessor=previous.has_predecessor,
        previous_process_crashed=crashed,
        previous_process_ended_by=ended_by,
    )
