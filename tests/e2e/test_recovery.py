"""Real workers die in every way that Kubernetes offers, and no entry is stranded."""

import asyncio
import contextlib

import pytest

from dev.lab import until
from streamherd.streams.tasks import end


@contextlib.asynccontextmanager
async def steady_load(group):
    """Keep every worker in mid-batch, without building a backlog that would take long to drain."""

    async def feed():
        while True:
            if len(await group.sent()) - await group.done_count() < 80:
                await group.send(40, work_ms=100)
            await asyncio.sleep(0.2)

    task = asyncio.create_task(feed())
    yield
    assert not task.done(), task.exception()
    await end(task)


async def released(group):
    return (await group.status()).get("totals", {}).get("released", 0)


async def replaced(group, before, names):
    """Wait until these pods are new ones, and at work."""

    async def check():
        pods = await group.pods()
        for name in names:
            assert name in pods
            assert pods[name]["metadata"]["uid"] != before[name]["metadata"]["uid"]
            assert pods[name]["status"]["phase"] == "Running"
        return True

    await until(check)


@pytest.mark.long
@pytest.mark.parametrize("example", ["plain", "node"])
async def test_rollouts_deletions_and_crashes_under_load_strand_nothing(lab, crash, example):
    group = await lab.example(example, autoscaling=None, replicas=3).start()
    async with steady_load(group):
        for version in ("2", "3"):
            await group.holder()
            before = await group.pods()
            group.worker["env"] = [{"name": "VERSION", "value": version}]
            group.apply()
            await replaced(group, before, before)
        for force in (False, True):
            before, victim = await group.pods(), await group.holder()
            await lab.delete_pod(victim, force=force)
            await replaced(group, before, [victim])
        await group.ready(replicas=3)
        for name in await group.pods():
            await until(lambda name=name: holds_entries(group, name))
            crash(name)
    await group.finished()
    await until(lambda: released(group))
    assert (await group.status())["deadLetters"] == 0


async def holds_entries(group, name):
    return (await group.consumers()).get(name)


async def test_scaling_down_in_mid_batch_strands_nothing_and_leaves_no_ghost(lab):
    group = await lab.example("plain", autoscaling=None, replicas=3).start()
    async with steady_load(group):
        await until(lambda: holds_entries(group, f"{group.name}-2"))
        lab.kubectl("scale", "scg", group.name, "--replicas=1")
        await group.ready(replicas=1)
    await group.finished()
    await group.no_ghosts()


async def test_a_slow_living_worker_keeps_its_entry_while_its_neighbour_is_recovered(lab, crash):
    recovery = {"redelivery": "Requeue", "unknownConsumerTimeout": "1s", "requeueAfter": "1s"}
    group = await lab.example("plain", autoscaling=None, replicas=2, recovery=recovery).start()
    [slow] = await group.send(1, work_ms=20_000)
    patient = await group.holder(at_least=1)
    await group.send(10, work_ms=500)
    victim = await group.holder()
    assert victim != patient
    crash(victim)
    await until(lambda: released(group))
    await group.finished()
    entries = await lab.redis.xrange(group.stream)
    assert sum(fields[b"id"].decode() == slow for _, fields in entries) == 1
    assert (await group.done())[slow] == 1


async def test_auto_requeues_for_workers_that_turn_out_never_to_claim(lab, crash):
    group = await lab.example("plain", autoscaling=None, recovery={"requeueAfter": "3s"}).start()
    await group.send(10, work_ms=500)
    victim = await group.holder()
    crash(victim)
    await group.finished()

    async def reported():
        assert (await group.status())["totals"]["requeued"] > 0
        return any(victim in event["message"] for event in await group.events())

    await until(reported)
    assert victim in lab.kubectl("describe", "scg", group.name)


async def test_a_frozen_worker_loses_its_entries_after_the_ack_timeout_and_is_replaced(lab, crash):
    recovery = {"redelivery": "Requeue", "ackTimeout": "5s"}
    retry = {"backoff": {"initial": "100ms"}}
    group = await lab.example("plain", autoscaling=None, replicas=2, recovery=recovery, retry=retry).start()
    await group.send(10, work_ms=400)
    victim = await group.holder(at_least=5)
    before = await group.pods()
    lab.cluster.signal(lab.namespace, victim, "STOP")
    await group.finished()
    await replaced(group, before, [victim])


@pytest.mark.long
@pytest.mark.parametrize(("example", "replicas"), [("plain", 1), ("node", 2)])
async def test_poison_that_crashes_every_pod_is_dead_lettered_without_its_neighbours(lab, example, replicas):
    retry = {"maxAttempts": 3, "backoff": {"initial": "200ms", "factor": 1}}
    group = lab.example(example, autoscaling=None, replicas=replicas, retry=retry, startFrom="Beginning")
    [poison] = await group.send(1, work_ms="not a number")
    await group.send(9, work_ms=10)
    group.apply()

    async def dead_letters():
        stream = (await group.status()).get("deadLetterStream")
        return stream and await lab.redis.xrange(stream)

    await until(dead_letters, timeout=240)
    await group.finished(but_for=frozenset([poison]))
    assert [fields[b"id"].decode() for _, fields in await dead_letters()] == [poison]
    assert 2 <= (await group.status())["totals"]["failed"] <= retry["maxAttempts"] + 4
