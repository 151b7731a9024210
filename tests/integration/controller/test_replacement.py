"""What the operator does about its pods, with the test in the kubelet's place."""

import contextlib
import time

import pytest
import yaml

from dev.shell import eventually
from streamherd.api.resource import StreamConsumerGroup
from streamherd.controller.context import Context
from streamherd.controller.workload.replacement import Replacer
from streamherd.kube.client import KubeClient, KubeError
from streamherd.kube.inventory import Inventory
from streamherd.kube.paths import PODS
from streamherd.policy.conditions import timestamp
from streamherd.policy.snapshot import GroupSnapshot
from streamherd.policy.summary import ObservedStream


async def report(site, state, *, restarts=0, conditions=(), **status):
    """Set the status of jobs-0, and return the pod."""
    await site.pod("jobs-0")
    worker = {"name": "worker", "state": state, "restartCount": restarts}
    status = {"phase": "Running", "containerStatuses": [worker]} | status
    status["conditions"] = [{"type": kind, "status": holds} for kind, holds in dict(conditions).items()]
    return await site.api.patch(PODS.path(site.namespace, "jobs-0/status"), {"status": status})


def exited(code, **more):
    times = {"startedAt": timestamp(time.time() - 2), "finishedAt": timestamp(time.time())}
    return {"terminated": {"exitCode": code, "containerID": "containerd://aa", **times, **more}}


async def successor_of(site, pod):
    async def made():
        return (await site.pod("jobs-0"))["metadata"]["uid"] != pod["metadata"]["uid"]

    await eventually(made)


async def working_pod(site):
    await site.create(replicas=1)
    await report(site, {"running": {"startedAt": timestamp(time.time())}}, conditions={"Ready": "True"})
    await site.ready()


async def test_replacement_waits_while_suspended_or_turned_off(site, redis):
    await site.create(replicas=1, recovery={"replaceWorkers": False})
    pod = await report(site, exited(0, reason="Completed", message="bye\x1b"), restarts=1)
    await redis.xadd("jobs", {"n": 1})
    await site.status(lambda status: status.backlog == 1 and "code 0" in status.condition("Ready").message)
    await site.change(suspend=True, recovery={"replaceWorkers": True})
    await site.status(lambda status: any("Replace jobs-0" in line for line in status.would_do or ()))
    assert (await site.pod("jobs-0"))["metadata"]["uid"] == pod["metadata"]["uid"]
    await site.change(suspend=False)
    await successor_of(site, pod)
    (event,) = await site.event("WorkerReplaced")
    assert event["message"].endswith(r"It exited with code 0 (Completed), saying: bye\x1b")


@pytest.mark.parametrize(
    ("reason", "conditions", "cause"),
    [
        pytest.param("Evicted", {}, "crashed", id="an overfull emptyDir is a crash"),
        pytest.param(
            "Terminated", {"DisruptionTarget": "True"}, "its p", id="a node's shutdown is uncharged"
        ),
    ],
)
async def test_a_pod_that_the_kubelet_ends_is_judged_by_its_reason(site, strand, reason, conditions, cause):
    await working_pod(site)
    await strand("jobs-0")
    await report(site, exited(137), conditions={"PodReadyToStartContainers": "False"})
    await site.condition("Ready", "WorkersCrashing")
    await report(site, exited(137), phase="Failed", reason=reason, conditions=conditions)
    (event,) = await site.event("Released")
    assert f"1 from jobs-0 ({cause}" in event["message"]
    assert event["type"] == ("Warning" if cause == "crashed" else "Normal")


async def test_a_derived_name_is_released_but_not_one_from_another_pods_name(site, strand, holders):
    pod = {"metadata": {"name": "old-jobs-0"}, "spec": {"containers": [{"name": "worker", "image": "w:1"}]}}
    await site.api.create(PODS.path(site.namespace), pod)
    await working_pod(site)
    kept = {b"old-jobs-0", b"old-jobs-0.mailer", b"jobs-01.mailer"}
    for name in (*kept, b"jobs-0.mailer"):
        await strand(name)
    await report(site, exited(1))
    (event,) = await site.event("Released")
    assert event["message"] == "Released 1 entry on jobs: 1 from jobs-0.mailer (crashed)."
    assert kept <= {name for name, count in (await holders()).items() if count}


async def test_an_image_that_cannot_be_pulled_says_so(site):
    await site.create(replicas=1)
    await report(site, {"waiting": {"reason": "ImagePullBackOff", "message": 'pulling "worker:1"'}})
    assert "worker:1" in (await site.condition("Reconciling", "ImagePullFailing")).message


@pytest.fixture
async def planned(site):
    """`await planned(api)` is a plan to replace jobs-0, which the shared operator leaves alone."""
    await site.create(replicas=1, recovery={"replaceWorkers": False})
    await report(site, exited(0), restarts=1)
    resource = StreamConsumerGroup.model_validate(await site.get() | {"spec": site.manifest()["spec"]})

    async def plan(api):
        inventory, key = Inventory(api, [site.namespace], ""), (site.namespace, "jobs")
        await inventory.resync()
        context = Context(api=api, inventory=inventory, endpoints=None, cluster_id="c", operator="a/b")
        snapshot = GroupSnapshot(now=0, processes={b"jobs-0": inventory.pods(key)["jobs-0"].process})
        stream = ObservedStream(name="jobs", snapshot=snapshot, undelivered=1, added=1, takeable=True)
        return Replacer(context, key).plan(resource, [stream])

    return plan


async def test_a_pod_that_has_restarted_since_the_decision_is_kept(site, planned):
    action = await planned(site.api)
    pod = await report(site, {"running": {"startedAt": timestamp(time.time())}})
    assert (await action.run()).events == ()
    assert (await site.pod("jobs-0"))["metadata"]["uid"] == pod["metadata"]["uid"]


async def test_a_deletion_does_not_hit_a_pods_successor(site):
    await site.create(replicas=1)
    pod = await site.pod("jobs-0")
    await site.delete("jobs-0", PODS)
    await successor_of(site, pod)
    with pytest.raises(KubeError, match="precondition"):
        await site.api.delete(PODS.path(site.namespace, "jobs-0"), pod["metadata"]["uid"])


async def test_a_pod_that_only_bears_our_labels_is_kept(site, planned):
    action = await planned(site.api)
    other = (await site.get())["metadata"]
    owner = {"apiVersion": "streamherd.dev/v1alpha1", "kind": "StreamConsumerGroup", "controller": True}
    owners = {"ownerReferences": [owner | {"name": other["name"], "uid": other["uid"]}]}
    pod = await site.api.patch(PODS.path(site.namespace, "jobs-0"), {"metadata": owners})
    assert (await action.run()).events == ()
    assert (await site.pod("jobs-0"))["metadata"]["uid"] == pod["metadata"]["uid"]


async def test_without_the_right_to_delete_pods_it_says_so_and_stalls_nothing(
    site, planned, control_plane, tmp_path
):
    def kubectl(words):
        return control_plane.kubectl("--namespace", site.namespace, *words.split())

    kubectl("create role reader --verb=get,list --resource=pods,statefulsets,streamconsumergroups")
    kubectl(f"create rolebinding reader --role=reader --serviceaccount={site.namespace}:default")
    config = yaml.safe_load(control_plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": kubectl("create token default").strip()}
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    async with contextlib.AsyncExitStack() as stack:
        api = await KubeClient.connect(tmp_path / "config")
        stack.push_async_callback(api.close)
        result = await (await planned(api)).run()
    (event,) = result.events
    assert (result.problem, event.reason, event.warning) == (None, "KubernetesRefused", True)
    assert "Let the operator delete pods" in event.message
