"""The shapes are those that a kubelet reports."""

import pytest

from streamherd.api.problem import Reason
from streamherd.kube.pods import epoch, parse_pod
from streamherd.policy.pods import WorkerState, follow
from streamherd.policy.scaling import Decision
from streamherd.policy.workers import leaving, unreadiness

RUNNING = {"running": {"startedAt": "2027-01-01T00:00:05Z"}}
EXITED = {
    "terminated": {"containerID": "containerd://aa", "exitCode": 137, "finishedAt": "2027-01-01T00:01:00Z"}
}
BACKING_OFF = {"waiting": {"reason": "CrashLoopBackOff"}}
CREATING = {"waiting": {"reason": "ContainerCreating"}}
DELETED = {"deletionTimestamp": "2027-01-01T00:02:00Z"}
NOW = epoch("2027-01-01T00:01:01Z")


def exited(code, started="2027-01-01T00:00:05Z"):
    return {"terminated": EXITED["terminated"] | {"exitCode": code, "startedAt": started}}


def pod(
    state,
    last=None,
    restarts=0,
    ready=False,
    containers_ready=None,
    *,
    status=(),
    holds=(),
    hooks=(),
    **metadata,
):
    conditions = {"Ready": ready, "ContainersReady": ready if containers_ready is None else containers_ready}
    conditions.update(holds)
    worker = {"name": "worker", "state": state, "lastState": last or {}, "restartCount": restarts}
    sidecar = {"name": "injected", "state": RUNNING, "lastState": EXITED, "restartCount": 7}
    containers = [{"name": "injected"}, {"name": "worker", "lifecycle": dict(hooks)}]
    return parse_pod(
        {
            "metadata": {
                "name": "w-0",
                "uid": "a",
                "creationTimestamp": "2027-01-01T00:00:00Z",
                "annotations": {"streamherd.dev/worker-container": "worker"},
                **metadata,
            },
            "spec": {"nodeName": "node1", "containers": containers},
            "status": {
                "phase": "Running",
                "conditions": [{"type": kind, "status": str(holds)} for kind, holds in conditions.items()],
                "containerStatuses": [sidecar, worker],
                **dict(status),
            },
        }
    )


def followed(*pods):
    last = None
    for n, each in enumerate(pods):
        last = follow(last, each, NOW + n)
    return last


def complaint(seen):
    return unreadiness({"w-0": seen}, 1, rolling_out=False, now=NOW)


def test_the_process_changes_once_for_each_end_and_not_for_a_sidecars():
    first = [pod({"waiting": {"reason": "ContainerCreating"}}), pod(RUNNING, ready=True)]
    second = [pod(EXITED), pod(BACKING_OFF, EXITED), pod(RUNNING, EXITED, restarts=1)]
    assert len({each.process for each in first}) == len({each.process for each in second}) == 1
    assert first[0].process != second[0].process
    assert [each.previous_process_crashed for each in first + second] == [False, False, True, True, True]
    assert {each.previous_process_ended_at for each in second} == {epoch("2027-01-01T00:01:00Z")}


def test_an_end_by_deletion_is_no_crash_but_one_before_it_is():
    deleted = {"deletionTimestamp": "2027-01-01T00:02:00Z"}
    assert not pod(EXITED, **deleted).previous_process_crashed
    assert pod(RUNNING, EXITED, restarts=1, **deleted).previous_process_crashed


def test_a_silent_node_is_told_from_a_failing_probe():
    assert pod(RUNNING, containers_ready=True).reported_state is WorkerState.LOST
    assert pod(RUNNING, containers_ready=False).reported_state is WorkerState.STARTING


def test_a_crash_loop_is_explained_by_the_last_exit():
    assert "exited with code 137" in pod(BACKING_OFF, EXITED).trouble


@pytest.mark.parametrize("disruption_target", [False, True], ids=["emptyDir", "memory"])
@pytest.mark.parametrize("deleted", [{}, DELETED])
def test_an_eviction_for_what_the_pod_uses_is_a_crash_even_to_its_successor(disruption_target, deleted):
    status, holds = {"phase": "Failed", "reason": "Evicted"}, {"DisruptionTarget": disruption_target}
    evicted = pod(exited(0), status=status, holds=holds, **deleted)
    successor = pod(CREATING, uid="b", creationTimestamp="2027-01-01T00:01:03Z")
    seen = followed(pod(RUNNING), evicted, successor, successor)
    assert (seen.previous_process_crashed, seen.previous_process_ended_by) == (True, NOW + 1)


def test_a_deletion_excuses_only_the_process_that_it_ends():
    successor = pod(CREATING, uid="b")
    assert followed(pod(EXITED), pod(EXITED, **DELETED), successor).previous_process_crashed
    restarted = pod(RUNNING, EXITED, restarts=1)
    assert not followed(restarted, successor).previous_process_crashed
    stopped = pod({"terminated": {"containerID": "bb", "exitCode": 143}}, EXITED, restarts=1, **DELETED)
    assert not followed(restarted, stopped, successor).previous_process_crashed


def test_a_nodes_shutdown_is_no_crash_although_the_kubelet_says_why_only_afterwards():
    stopped = pod(EXITED, holds={"PodReadyToStartContainers": False})
    status = {"phase": "Failed", "reason": "Terminated"}
    seen = followed(stopped, pod(EXITED, status=status, holds={"DisruptionTarget": True}))
    assert (stopped.awaits_reason, seen.awaits_reason, seen.previous_process_crashed) == (True, False, False)
    assert complaint(seen).reason is Reason.WORKERS_STARTING
    assert not pod(EXITED, holds={"PodReadyToStartContainers": True}).awaits_reason


def test_a_pod_that_is_to_be_preempted_is_leaving():
    size = Decision(1, Reason.FIXED, "")
    assert leaving({"w-0": pod(RUNNING, ready=True, holds={"DisruptionTarget": True})}, size) == ["w-0"]
    assert leaving({"w-0": pod(RUNNING, ready=True, holds={"DisruptionTarget": False})}, size) == []


def test_a_back_off_is_foreseen_except_where_the_kubelet_restarts_at_once():
    assert pod(exited(3), restarts=1).backing_off_after.code == 3
    assert pod(BACKING_OFF, exited(3), restarts=1).backing_off_after.code == 3
    assert not pod(exited(3)).backing_off_after
    assert not pod(exited(3, started="2026-12-31T00:00:00Z"), restarts=1).backing_off_after
    assert not pod(RUNNING, exited(3), restarts=1).backing_off_after


@pytest.mark.parametrize("states", [(exited(0),), (BACKING_OFF, exited(0))])
def test_an_exit_with_0_is_not_called_crashing_but_what_it_held_is_blamed(states):
    seen = pod(*states, restarts=1)
    assert (complaint(seen).reason, seen.previous_process_crashed) == (Reason.WORKERS_STARTING, True)
    assert "exited with code 0" in complaint(seen).message


@pytest.mark.parametrize("reason", ["ErrImagePull", "ImagePullBackOff", "InvalidImageName"])
def test_an_image_that_cannot_be_pulled_says_so(reason):
    problem = complaint(pod({"waiting": {"reason": reason, "message": "no such image worker:2"}}))
    assert (problem.reason, "worker:2" in problem.message) == (Reason.IMAGE_PULL_FAILING, True)


def test_a_process_may_run_before_the_status_shows_it():
    assert pod(CREATING).may_run_unseen
    assert pod(BACKING_OFF, EXITED, hooks={"postStart": {}}).may_run_unseen
    assert not pod(BACKING_OFF, EXITED).may_run_unseen
