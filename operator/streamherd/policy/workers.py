"""What is to be said about the worker pods."""

from collections.abc import Iterable, Mapping, Set

from streamherd.api.problem import Problem, Reason
from streamherd.api.text import counted, printable
from streamherd.policy.pods import Pod, WorkerState, longest_running, pod_name_within
from streamherd.policy.scaling import Decision
from streamherd.policy.snapshot import GroupSnapshot

_TROUBLES = (
    (WorkerState.CRASHING, Reason.WORKERS_CRASHING),
    (WorkerState.UNSCHEDULABLE, Reason.WORKERS_UNSCHEDULABLE),
)


def ordinals_in(state: WorkerState, pods: Mapping[str, Pod], now: float) -> set[int]:
    return {pod.ordinal for pod in pods.values() if pod.state(now) is state}


def leaving(pods: Mapping[str, Pod], size: Decision) -> list[str]:
    """With those asked to stop: a process that was still starting then has missed its SIGTERM."""
    staying = size.replicas if size.draining_from is None else size.draining_from
    return [pod.name for pod in pods.values() if pod.ordinal >= staying or pod.asked_to_stop]


def unreadiness(pods: Mapping[str, Pod], replicas: int, *, rolling_out: bool, now: float) -> Problem | None:
    wanted = set(range(replicas)) - ordinals_in(WorkerState.LOST, pods, now)
    ready = wanted & ordinals_in(WorkerState.READY, pods, now)
    count = f"{len(ready)} of {counted(max(len(wanted), min(replicas, 1)), 'worker')} ready."
    for state, reason in _TROUBLES:
        for pod in pods.values():
            if pod.ordinal in wanted and pod.state(now) is state:
                cause = Reason.IMAGE_PULL_FAILING if pod.lacks_image else reason
                return Problem(cause, f"{count} {pod.name}: {pod.trouble}")
    if rolling_out:
        return Problem(Reason.ROLLING_OUT, f"{count} Pods of an earlier template are being replaced.")
    if ready != wanted or (replicas and not ready):
        exits = (f" {pod.name}: {pod.trouble}" for pod in pods.values() if pod.backing_off_after)
        return Problem(Reason.WORKERS_STARTING, count + next(exits, ""))
    return None


def settled(pods: Mapping[str, Pod], snapshots: Iterable[GroupSnapshot], now: float) -> bool:
    """Whether nothing about the pods will change with time alone."""
    if ordinals_in(WorkerState.TERMINATING, pods, now):
        return False
    return all(
        snapshot.processes.get(name.encode()) == pod.process
        for snapshot in snapshots
        for name, pod in pods.items()
    )


def lost_nodes(pods: Mapping[str, Pod], now: float) -> Problem | None:
    lost = sorted(pod.name for pod in pods.values() if pod.state(now) is WorkerState.LOST)
    if not lost:
        return None
    return Problem(
        Reason.NODE_LOST,
        f"The node of {', '.join(lost[:5])} does not answer, so further ordinals stand in. "
        "If it is gone for good, delete the Node.",
    )


def foreign_names(
    resource: str,
    snapshots: Iterable[GroupSnapshot],
    pods: Mapping[str, Pod],
    foreign_pods: Set[bytes],
    now: float,
) -> Problem | None:
    """Our workers have run for a while, yet only other names have read since they started."""
    age = longest_running(pods.values(), now)
    heard = (each.name for snapshot in snapshots for each in snapshot.consumers if each.silent_for < age)
    names = [name for name in heard if name not in foreign_pods]
    if age < 5 or not names or any(pod_name_within(name, resource) for name in names):
        return None
    return Problem(
        Reason.CONSUMER_NAME_IGNORED,
        f'The group is read as "{printable(names[0], 60)}" and under no pod\'s name, so a dead '
        "worker's entries are found late. Have the workers take their name from CONSUMER_NAME.",
    )
