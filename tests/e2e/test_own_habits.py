"""Workers that choose their own names, or exit to recycle themselves."""

from pathlib import Path

import pytest

from dev.lab import until
from dev.workloads import template_with_code

WORKER = Path(__file__).with_name("habitual_worker.py")


def workers_that(lab, habit, **spec):
    template = template_with_code(lab.cluster, lab.namespace, ["python", WORKER.name, habit], WORKER)
    template["spec"]["terminationGracePeriodSeconds"] = 1
    return lab.example("plain", **{"autoscaling": None, "template": template} | spec)


@pytest.mark.long
async def test_a_worker_that_exits_with_0_is_not_crashing_keeps_its_throughput_and_grows(lab):
    group = await workers_that(lab, "recycles", autoscaling={"minReplicas": 1, "maxReplicas": 1}).start()
    await group.send(60, work_ms=10)
    reasons = set()

    async def all_done():
        reasons.update(each["reason"] for each in (await group.status())["conditions"])
        return await group.done_count() == 60

    # Kubernetes alone would wait 10, 20, 40 and 80 s between the six processes.
    await until(all_done)
    assert "WorkersCrashing" not in reasons
    replaced = [event for event in await group.events() if event["reason"] == "WorkerReplaced"]
    assert sum(event["count"] for event in replaced) >= 2
    assert {(event["type"], "exited with code 0" in event["message"]) for event in replaced} == {
        ("Normal", True)
    }

    group.spec["autoscaling"]["maxReplicas"] = 3
    group.apply()
    await group.send(2000, work_ms=50)

    async def grown():
        return len(await group.pods()) == 3

    await until(grown)


@pytest.mark.parametrize(("habit", "timeout"), [("derived", "Never"), ("random", "50s")])
async def test_a_deleted_pods_entry_is_released_whatever_name_it_read_under(lab, habit, timeout):
    recovery = {"redelivery": "Requeue", "unknownConsumerTimeout": timeout}
    group = await workers_that(lab, habit, recovery=recovery).start()
    await group.send(1, work_ms=600_000)
    await until(lambda: lab.redis.scard(f"{group.stream}:tried"))
    await lab.delete_pod(f"{group.name}-0")
    await group.finished()

    async def releases():
        return [event["message"] for event in await group.events() if event["reason"] == "Released"]

    [message] = await until(releases)
    assert "(its process ended)" in message
