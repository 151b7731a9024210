"""Recovery and ownership, with the test in the workers' place."""

import json

import pytest

from dev.shell import eventually
from streamherd.kube.paths import PODS, STATEFUL_SETS
from streamherd.policy.snapshot import RELEASED


@pytest.fixture
def until(holders):
    async def holding(expected):
        async def check():
            assert await holders() == expected
            return True

        await eventually(check)

    return holding


async def test_a_dead_pods_entries_reach_a_reader_of_new_entries(site, redis, strand, until):
    await site.create(recovery={"redelivery": "Requeue"})
    await site.ready()
    await strand("jobs-3", 450)
    await until({})
    ((_, copies),) = await redis.xreadgroup("workers", "test", {"jobs": ">"})
    assert [fields for _, fields in copies] == [{b"n": b"%d" % n} for n in range(450)]
    (event,) = await site.event("Released")
    assert event["message"] == "Released 450 entries on jobs: 450 from jobs-3 (its pod is gone)."
    status = await site.status(lambda status: status.totals.requeued == 450)
    assert (status.totals.released, status.totals.ghosts_deleted) == (450, 1)
    assert status.last_recovery.message == event["message"]


async def test_thousands_of_ghosts_are_cleared(site, redis, until):
    await redis.xgroup_create("jobs", "workers", "0", mkstream=True)
    async with redis.pipeline(transaction=False) as pipeline:
        for n in range(3000):
            pipeline.xadd("jobs", {"n": n})
            pipeline.xreadgroup("workers", b"old-\xff%d" % n, {"jobs": ">"})
            pipeline.xgroup_createconsumer("jobs", "workers", f"empty-{n}")
        await pipeline.execute()
    await site.create(recovery={"unknownConsumerTimeout": "1ms"})
    await until({RELEASED: 3000})
    await site.status(lambda status: (status.totals.ghosts_deleted, status.backlog) == (6000, 3000))


async def test_a_consumer_whose_pod_is_anothers_keeps_its_entries(site, strand, until):
    for name in ("legacy-abc", "jobs-5"):
        pod = {"metadata": {"name": name}, "spec": {"containers": [{"name": "worker", "image": "worker:1"}]}}
        await site.api.create(PODS.path(site.namespace), pod)
    await site.create(recovery={"unknownConsumerTimeout": "1ms"})
    await site.ready()
    for name in ("legacy-abc", "jobs-5", "legacy-gone"):
        await strand(name)
    await until({b"legacy-abc": 1, b"jobs-5": 1, RELEASED: 1})


async def test_a_replaced_deployments_entries_are_released_as_soon_as_its_pod_is_gone(site, strand, until):
    pod = {
        "metadata": {"name": "legacy-abc"},
        "spec": {"containers": [{"name": "worker", "image": "worker:1"}]},
    }
    await site.api.create(PODS.path(site.namespace), pod)
    await site.create()
    await site.ready()
    await strand("legacy-abc")
    await site.status(lambda status: status.pending == 1)
    await site.delete("legacy-abc", PODS)
    await until({RELEASED: 1})


async def test_an_entry_held_beyond_ack_timeout_is_dead_lettered_in_the_end(site, redis, strand):
    await site.create(
        recovery={"ackTimeout": "100ms", "redelivery": "Requeue", "unknownConsumerTimeout": "Never"},
        retry={"maxAttempts": 2, "backoff": {"initial": "10ms"}},
    )
    dead_letters = (await site.ready()).dead_letter_stream
    (entry,) = await strand("forgetful")

    async def read_and_forget():
        await redis.xreadgroup("workers", "forgetful", {"jobs": ">"})
        return await redis.xrange(dead_letters)

    ((_, letter),) = await eventually(read_and_forget)
    assert (letter[b"streamherd-id"], letter[b"streamherd-attempts"]) == (entry, b"2")
    assert letter[b"streamherd-reason"] == b"AckTimeout"
    await site.event("DeadLettered")


async def test_an_unwritable_dead_letter_stream_raises_a_condition_and_loses_nothing(site, redis, strand):
    await redis.set("dead", "taken")
    await site.create(deadLetter={"stream": "dead"}, recovery={"maxEntryAge": "1ms"})
    await site.ready()
    await strand("jobs-0")
    status = await site.status(lambda status: status.totals.released == 1)
    assert (status.pending, status.condition("DeadLettersBlocked").reason) == (1, "WrongKeyType")
    await redis.delete("dead")
    await site.status(lambda status: status.dead_letters == 1 and not status.condition("DeadLettersBlocked"))


async def test_several_streams_are_each_recovered(site, strand):
    await site.create(streams=[{"name": "jobs"}, {"name": "bulk"}])
    await site.ready()
    await strand("jobs-0", 2)
    await strand("jobs-0", 3, "bulk")
    status = await site.status(lambda status: status.totals.released == 5)
    assert [(stream.name, stream.backlog) for stream in status.streams] == [("jobs", 2), ("bulk", 3)]


async def test_a_second_resource_on_a_group_is_stalled_until_the_first_goes(site):
    await site.create()
    await site.ready()
    await site.create("second", deletionPolicy="DeleteGroup")
    assert (
        f"{site.namespace}/jobs" in (await site.condition("Stalled", "GroupOwnedElsewhere", "second")).message
    )
    assert await site.get(STATEFUL_SETS, "second") is None
    await site.delete()
    await site.ready("second")


@pytest.mark.parametrize(("policy", "groups"), [("Retain", 1), ("DeleteGroup", 0)])
@pytest.mark.parametrize("propagation", ["Background", "Foreground"])
async def test_deleting_the_resource_deletes_the_group_only_if_asked(
    site, redis, policy, groups, propagation
):
    await site.create(deletionPolicy=policy, replicas=1)
    await site.pod("jobs-0")
    await redis.xadd("jobs", {"n": 1})
    await site.delete(propagationPolicy=propagation)

    async def given_up():
        return not await redis.keys("*:owner") and not await site.get(STATEFUL_SETS)

    # The garbage collector looks for new kinds only every 30 s.
    await eventually(given_up, timeout=90)
    assert (len(await redis.xinfo_groups("jobs")), await redis.xlen("jobs")) == (groups, 1)


async def test_a_resource_that_only_leaves_the_selector_keeps_its_group(site, redis, operator_log):
    await site.create(deletionPolicy="DeleteGroup")
    await site.ready()
    path = f"/apis/streamherd.dev/v1alpha1/namespaces/{site.namespace}/streamconsumergroups/jobs"
    await site.api.patch(path, {"metadata": {"labels": {"installation": "other"}}})

    def last_word():
        """Either outcome is logged when the operator has finished with the resource."""
        lines = map(json.loads, operator_log.read_text().splitlines())
        ours = (line for line in lines if line.get("namespace") == site.namespace)
        return [line["message"] for line in ours if line["logger"].endswith(".deletion")]

    [message] = await eventually(last_word)
    assert "Its group stays" in message
    assert len(await redis.xinfo_groups("jobs")) == 1


async def test_after_an_empty_restart_no_new_entry_is_skipped(site, redis):
    await site.create(startFrom="End")
    await site.ready()
    async with redis.pipeline() as both:
        await both.flushall().xadd("jobs", {"n": 1}).execute()
    status = await site.status(lambda status: status.backlog == 1)
    assert status.condition("DataLost").reason == "RedisLostData"


async def test_a_restarted_operator_recovers_what_died_meanwhile_and_keeps_the_size(
    site, strand, until, own_operator
):
    with own_operator("restarting"):
        await site.create(installation="restarting", autoscaling={"minReplicas": 3})
        await site.workload(lambda spec: spec["replicas"] == 3)
    await site.change(autoscaling={"minReplicas": 0})
    await strand("jobs-9", 2)
    with own_operator("restarting"):
        await until({RELEASED: 2})
        assert (await site.status()).desired_replicas == 3
