"""Each example is applied as it stands."""

import json

import pytest

from dev import workloads
from dev.lab import Group, until


def as_taskiq_message(fields):
    message = {"task_id": fields["id"], "task_name": "notify", "labels": {}, "args": [], "kwargs": fields}
    return {"data": json.dumps(message)}


@pytest.mark.parametrize(
    ("example", "encode", "work_ms"),
    [("library", dict, 2000), ("faststream", dict, 400), ("taskiq", as_taskiq_message, 2000)],
    ids=["library", "faststream", "taskiq"],
)
async def test_a_killed_worker_strands_nothing(lab, crash, example, encode, work_ms):
    group = await lab.example(example).start()
    # A frozen worker cannot finish its batch before the kill lands, however busy the machine is.
    await group.send(20, work_ms, encode)
    victim = await group.holder()
    lab.cluster.signal(lab.namespace, victim, "STOP")
    assert (await group.consumers())[victim] > 0
    crash(victim)
    await group.finished()


async def test_three_groups_on_one_stream_each_see_every_entry(lab, crash):
    manifests = workloads.manifests(lab.cluster, "fan-out/group.yaml")
    billing, *others = groups = [await Group(lab, manifest).start() for manifest in manifests]
    ids = await billing.send(10, work_ms=2000)
    crash(await billing.holder(at_least=1))
    for group in groups:
        await group.finished()
    assert await lab.redis.xlen(billing.stream) == len(ids)
    for group in others:
        assert await group.done() == dict.fromkeys(ids, 1)


async def test_an_outside_hpa_drives_the_scale_subresource(lab):
    manifest, autoscaler = workloads.manifests(lab.cluster, "hpa/group.yaml")
    group = await Group(lab, manifest).start()
    lab.apply(autoscaler)
    await group.ready(replicas=autoscaler["spec"]["minReplicas"])
    scale = json.loads(lab.kubectl("get", "scg", group.name, "--subresource=scale", "--output=json"))
    selected = lab.kubectl("get", "pods", "--selector", scale["status"]["selector"], "--output=name")
    assert selected.split() == ["pod/reports-0", "pod/reports-1"]
    await group.send(20)
    await group.finished()


async def test_a_worker_beside_a_native_sidecar_is_recovered(lab, crash):
    group = await lab.example("sidecar").start()
    await group.send(10, work_ms=500)
    victim = await group.holder()
    crash(victim)
    await group.finished()

    async def only_the_worker_restarted():
        status = (await group.pods())[victim]["status"]
        [sidecar], [worker] = status["initContainerStatuses"], status["containerStatuses"]
        return (sidecar["restartCount"], worker["restartCount"]) == (0, 1)

    await until(only_the_worker_restarted)
