"""A pod's JSON, reduced to what the policy needs."""

from datetime import datetime

from streamherd.api import names
from streamherd.kube.client import Json
from streamherd.policy.pods import Pod, WorkerState

_ON_ITS_WAY = ("ContainerCreating", "PodInitializing")


def epoch(timestamp: str | None) -> float | None:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else None


def resource_of(pod: Json) -> str | None:
    """The resource whose worker this is. Anyone can copy our labels, but not onto a pod of this name."""
    metadata = pod["metadata"]
    resource, _, ordinal = metadata["name"].rpartition("-")
    labelled = metadata.get("labels", {}).get(names.GROUP_LABEL) == resource
    return resource if labelled and ordinal.isdigit() else None


def parse_pod(pod: Json) -> Pod:
    metadata, status = pod["metadata"], pod.get("status", {})
    containers = {container["name"]: container for container in status.get("containerStatuses", ())}
    # By name: admission may have put other containers first.
    worker_name = metadata.get("annotations", {}).get(names.WORKER_CONTAINER_ANNOTATION)
    worker = containers.get(worker_name or pod["spec"]["containers"][0]["name"], {})
    state, last_state = worker.get("state", {}), worker.get("lastState", {})
    created_at = epoch(metadata["creationTimestamp"]) or 0
    deadline = epoch(metadata.get("deletionTimestamp"))
    finished = status.get("phase") in ("Succeeded", "Failed")
    running_since = None if finished else epoch(state.get("running", {}).get("startedAt"))

    ended = state.get("terminated") or last_state.get("terminated") or {}
    restarts = worker.get("restartCount", 0)
    previous = ended.get("containerID") or ended.get("finishedAt") or str(restarts)
    # Where Kubernetes lost track of a container it gives no time, or the year 1970.
    ended_at = epoch(ended.get("finishedAt")) or (
        running_since or float("inf") if ended or restarts else created_at
    )
    if finished and "terminated" not in state:
        previous, ended_at = "finished", float("inf")
    # A deletion ends a process only once, and nothing is started after it.
    ended_by_deletion = deadline is not None and (finished or "terminated" in state)
    reported_state, trouble = _state(pod, worker, running=running_since is not None, finished=finished)
    return Pod(
        name=metadata["name"],
        uid=metadata["uid"],
        ordinal=int(metadata["name"].rpartition("-")[2]),
        reported_state=reported_state,
        trouble=trouble,
        running_since=running_since,
        deletion_deadline=deadline,
        process=f"{metadata['uid']}/{previous[-20:]}",
        previous_process_ended_at=ended_at,
        previous_process_crashed=bool(ended or restarts or finished) and not ended_by_deletion,
    )


def _state(pod: Json, worker: Json, *, running: bool, finished: bool) -> tuple[WorkerState, str]:
    status = pod.get("status", {})
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}

    def holds(condition: str) -> bool:
        return bool(conditions.get(condition, {}).get("status") == "True")

    # Of a silent node's pods the control plane changes Ready alone. The kubelet changes both.
    gates_open = all(holds(gate["conditionType"]) for gate in pod["spec"].get("readinessGates", ()))
    if running and holds("ContainersReady") and gates_open and not holds("Ready"):
        return WorkerState.LOST, ""
    if "deletionTimestamp" in pod["metadata"]:
        return WorkerState.TERMINATING, ""
    if finished:
        return WorkerState.CRASHING, status.get("message") or "the pod has ended"
    if holds("Ready") and running:
        return WorkerState.READY, ""
    if conditions.get("PodScheduled", {}).get("reason") == "Unschedulable":
        return WorkerState.UNSCHEDULABLE, conditions["PodScheduled"].get("message", "")
    for container in (worker, *status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        if trouble := _trouble(container):
            return WorkerState.CRASHING, trouble
    if ended := worker.get("state", {}).get("terminated"):
        return WorkerState.CRASHING, _exit(worker, ended)
    return WorkerState.STARTING, ""


def _trouble(container: Json) -> str | None:
    waiting = container.get("state", {}).get("waiting")
    if not waiting or waiting.get("reason", _ON_ITS_WAY[0]) in _ON_ITS_WAY:
        return None
    ended = container.get("lastState", {}).get("terminated")
    if waiting["reason"] == "CrashLoopBackOff" and ended:
        return _exit(container, ended)
    return f"{waiting['reason']}: {waiting.get('message', '')}"


def _exit(container: Json, ended: Json) -> str:
    how = f"exited with code {ended.get('exitCode')} ({ended.get('reason', 'Error')})"
    return f"the container {container['name']} {how}. See kubectl logs --previous."
