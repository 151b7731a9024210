"""The shapes are those that a kubelet reports."""

from streamherd.kube.pods import epoch, parse_pod
from streamherd.policy.pods import WorkerState

RUNNING = {"running": {"startedAt": "2027-01-01T00:00:05Z"}}
EXITED = {
    "terminated": {"containerID": "containerd://aa", "exitCode": 137, "finishedAt": "2027-01-01T00:01:00Z"}
}
BACKING_OFF = {"waiting": {"reason": "CrashLoopBackOff"}}


def pod(state, last=None, restarts=0, ready=False, containers_ready=None, **metadata):
    conditions = {"Ready": ready, "ContainersReady": ready if containers_ready is None else containers_ready}
    worker = {"name": "worker", "state": state, "lastState": last or {}, "restartCount": restarts}
    sidecar = {"name": "injected", "state": RUNNING, "lastState": EXITED, "restartCount": 7}
    return parse_pod(
        {
            "metadata": {
                "name": "w-0",
                "uid": "a",
                "creationTimestamp": "2027-01-01T00:00:00Z",
                "annotations": {"streamherd.dev/worker-container": "worker"},
                **metadata,
            },
            "spec": {"containers": [{"name": "injected"}, {"name": "worker"}]},
            "status": {
                "phase": "Running",
                "conditions": [{"type": kind, "status": str(holds)} for kind, holds in conditions.items()],
                "containerStatuses": [sidecar, worker],
            },
        }
    )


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
