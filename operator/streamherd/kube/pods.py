"""A pod's JSON, reduced to what the policy needs."""

from datetime import datetime

from streamherd.api import names
from streamherd.kube.client import Json
from streamherd.policy.pods import Pod, Termination, WorkerState

_ON_ITS_WAY = ("ContainerCreating", "PodInitializing")
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
# The kubelet restarts a container at once the first time, and again after it has run for this long.
_BACKOFF_RESET = 600.0
_LAST_WORDS = 400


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
    worker_name = worker_name or pod["spec"]["containers"][0]["name"]
    worker = containers.get(worker_name, {})
    state, ended = worker.get("state", {}), _last_end(worker)
    created_at = epoch(metadata["creationTimestamp"]) or 0
    deadline = epoch(metadata.get("deletionTimestamp"))
    finished = status.get("phase") in ("Succeeded", "Failed")
    running_since = None if finished else epoch(state.get("running", {}).get("startedAt"))
    between_runs = not finished and running_since is None

    restarts = worker.get("restartCount", 0)
    previous = ended.get("containerID") or ended.get("finishedAt") or str(restarts)
    # Where Kubernetes lost track of a container it gives no time, or the year 1970.
    ended_at = epoch(ended.get("finishedAt")) or (
        running_since or float("inf") if ended or restarts else created_at
    )
    if finished and "terminated" not in state:
        previous, ended_at = "finished", float("inf")
    # Only the kubelet gives this reason, for what a pod uses. A drain deletes the pod instead.
    evicted = status.get("reason") == "Evicted"
    asked_to_stop = deadline is not None or (_says(pod, "DisruptionTarget") == "True" and not evicted)
    # Such a request ends a process only once, and nothing is started after it.
    ended_on_request = asked_to_stop and not evicted and (finished or "terminated" in state)
    has_predecessor = bool(ended or restarts or finished)
    sandbox_stopped = "terminated" in state and _says(pod, "PodReadyToStartContainers") == "False"
    reported_state, trouble = _state(
        pod, worker, running=running_since is not None, finished=finished, asked_to_stop=asked_to_stop
    )
    return Pod(
        name=metadata["name"],
        uid=metadata["uid"],
        ordinal=int(metadata["name"].rpartition("-")[2]),
        reported_state=reported_state,
        trouble=trouble,
        lacks_image=trouble.startswith(_NO_IMAGE),
        revision=metadata.get("labels", {}).get("controller-revision-hash", ""),
        running_since=running_since,
        may_run_unseen=between_runs and _may_run_unseen(pod, worker_name, state),
        backing_off_after=_exit(ended) if between_runs and _must_wait(worker) else None,
        deletion_deadline=deadline,
        asked_to_stop=asked_to_stop,
        awaits_reason=between_runs and sandbox_stopped and not asked_to_stop,
        finished=finished,
        process=f"{metadata['uid']}/{previous[-20:]}",
        has_predecessor=has_predecessor,
        previous_process_ended_at=ended_at,
        previous_process_crashed=has_predecessor and not ended_on_request,
    )


def _condition(pod: Json, kind: str) -> Json:
    return next((each for each in pod.get("status", {}).get("conditions", ()) if each["type"] == kind), {})


def _says(pod: Json, condition: str) -> str | None:
    return _condition(pod, condition).get("status")


def _last_end(container: Json) -> Json:
    ends = (container.get(which, {}).get("terminated") for which in ("state", "lastState"))
    return next(filter(None, ends), {})


def _exit(ended: Json) -> Termination:
    return Termination(
        code=ended.get("exitCode", -1),
        reason=ended.get("reason", "Error"),
        message=ended.get("message", "").strip()[-_LAST_WORDS:],
        started_at=epoch(ended.get("startedAt")) or 0,
    )


def _must_wait(container: Json) -> bool:
    state = container.get("state", {})
    if ended := state.get("terminated"):
        # The status can take seconds to say CrashLoopBackOff.
        lived = (epoch(ended.get("finishedAt")) or 0) - _exit(ended).started_at
        return container.get("restartCount", 0) > 0 and lived < _BACKOFF_RESET
    return state.get("waiting", {}).get("reason") == "CrashLoopBackOff" and bool(_last_end(container))


def _may_run_unseen(pod: Json, worker_name: str, state: Json) -> bool:
    spec: Json = next((each for each in pod["spec"]["containers"] if each["name"] == worker_name), {})
    on_its_way = not state or state.get("waiting", {}).get("reason") in _ON_ITS_WAY
    return "nodeName" in pod["spec"] and (on_its_way or "postStart" in spec.get("lifecycle", {}))


def _state(
    pod: Json, worker: Json, *, running: bool, finished: bool, asked_to_stop: bool
) -> tuple[WorkerState, str]:
    status, ready = pod.get("status", {}), _says(pod, "Ready") == "True"
    # Of a silent node's pods the control plane changes Ready alone. The kubelet changes both.
    gates = ["ContainersReady", *(gate["conditionType"] for gate in pod["spec"].get("readinessGates", ()))]
    if running and not ready and all(_says(pod, gate) == "True" for gate in gates):
        return WorkerState.LOST, ""
    if asked_to_stop:
        return WorkerState.TERMINATING, ""
    if finished:
        return WorkerState.CRASHING, status.get("message") or "the pod has ended"
    if ready and running:
        return WorkerState.READY, ""
    if (scheduled := _condition(pod, "PodScheduled")).get("reason") == "Unschedulable":
        return WorkerState.UNSCHEDULABLE, scheduled.get("message", "")
    exited = "terminated" in worker.get("state", {}) or _must_wait(worker)
    recycling = exited and _exit(_last_end(worker)).clean
    for container in (worker, *status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        if not (recycling and container is worker) and (trouble := _trouble(container)):
            return WorkerState.CRASHING, trouble
    if exited:
        return WorkerState.STARTING if recycling else WorkerState.CRASHING, _how_it_ended(worker)
    return WorkerState.STARTING, ""


def _trouble(container: Json) -> str | None:
    waiting = container.get("state", {}).get("waiting")
    if not waiting or waiting.get("reason", _ON_ITS_WAY[0]) in _ON_ITS_WAY:
        return None
    if _must_wait(container):
        return _how_it_ended(container)
    return f"{waiting['reason']}: {waiting.get('message', '')}"


def _how_it_ended(container: Json) -> str:
    return f"the container {container['name']} {_exit(_last_end(container))}. See kubectl logs --previous."
