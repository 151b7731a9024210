"""What is to be said about the worker pods."""

from collections.abc import Iterable, Mapping, Set

from streamherd.api.problem import Problem
from streamherd.api.text import counted, printable
from streamherd.policy.pods import Pod, longest_running
from streamherd.policy.recovery import pod_name_of
from streamherd.policy.scaling import WorkerState
from streamherd.policy.view import GroupView

_TROUBLES = ((WorkerState.CRASHING, "WorkersCrashing"), (WorkerState.UNSCHEDULABLE, "WorkersUnschedulable"))


def ordinals_in(state: WorkerState, pods: Mapping[str, Pod], now: float) -> set[int]:
    return {pod.ordinal for pod in pods.values() if pod.state(now) is state}


def unreadiness(pods: Mapping[str, Pod], replicas: int, *, rolling_out: bool, now: float) -> Problem | None:
    wanted = set(range(replicas)) - ordinals_in(WorkerState.LOST, pods, now)
    ready = wanted & ordinals_in(WorkerState.READY, pods, now)
    count = f"{len(ready)} of {counted(max(len(wanted), min(replicas, 1)), 'worker')} ready."
    for state, reason in _TROUBLES:
        for pod in pods.values():
            if pod.ordinal in wanted and pod.state(now) is state:
                return Problem(reason, f"{count} {pod.name}: {pod.trouble}")
    if rolling_out:
        return Problem("RollingOut", f"{count} Pods of an earlier template are being replaced.")
    if ready != wanted or (replicas and not ready):
        return Problem("WorkersStarting", count)
    return None


def settled(pods: Mapping[str, Pod], views: Iterable[GroupView], now: float) -> bool:
    """Whether nothing about the pods will change with time alone."""
    if ordinals_in(WorkerState.TERMINATING, pods, now):
        return False
    return all(
        view.processes.get(name.encode()) == pod.process for view in views for name, pod in pods.items()
    )


def lost_nodes(pods: Mapping[str, Pod], now: float) -> Problem | None:
    lost = sorted(pod.name for pod in pods.values() if pod.state(now) is WorkerState.LOST)
    if not lost:
        return None
    return Problem(
        "NodeLost",
        f"The node of {', '.join(lost[:5])} does not answer, so further ordinals stand in. "
        "If it is gone for good, delete the Node.",
    )


def foreign_names(
    resource: str, views: Iterable[GroupView], pods: Mapping[str, Pod], strangers: Set[bytes], now: float
) -> Problem | None:
    """Our workers have run for a while, yet only other names have read since they started."""
    age = longest_running(pods.values(), now)
    consumers = [consumer for view in views for consumer in view.consumers if consumer.silent_for < age]
    if age < 5 or any(pod_name_of(consumer.name, resource) for consumer in consumers):
        return None
    for consumer in consumers:
        if consumer.name not in strangers:
            return Problem(
                "ConsumerNameIgnored",
                f'The group is read as "{printable(consumer.name, 60)}" and under no pod\'s name, so a dead '
                "worker's entries are found late. Have the workers take their name from CONSUMER_NAME.",
            )
    return None
