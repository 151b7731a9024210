"""What a real operator, and the plugin, say when the work is not getting done."""

import asyncio
import json

import pytest

from streamherd.worker import Reject, Throttled
from tests.integration.cli.test_plugin import scg as scg
from tests.integration.controller.http.test_prometheus import mark_ready


@pytest.fixture
def column(site, control_plane):
    """`await column()` is the words of the resource's line in `kubectl get scg`."""

    async def words():
        listed = await asyncio.to_thread(control_plane.kubectl, "get", "scg", "jobs", "-n", site.namespace)
        return listed.replace(",", " ").split()

    return words


async def findings(scg):
    [item] = json.loads((await scg("doctor", "jobs", "-o", "json", exits=3)).stdout)["items"]
    return item["findings"]


async def test_a_ready_pod_whose_read_loop_has_stopped_is_named(site, redis, strand, scg, column):
    await site.create(replicas=1)
    await mark_ready(site, "jobs-0")
    await site.ready()
    await redis.xack("jobs", "workers", *await strand("jobs-0"))
    waiting = await redis.xadd("jobs", {"n": 1})

    status = await site.status(lambda status: status.condition("NotProgressing"), timeout=45)
    stuck = status.condition("NotProgressing")
    assert (status.ready, stuck.reason, "jobs-0" in stuck.message) == (True, "WorkersStuck", True)
    assert "NotProgressing" in await column()
    assert "/jobs: NotProgressing" in (await scg("status", "jobs", exits=3)).stdout
    found = await findings(scg)
    assert [each["level"] for each in found if each["remedy"] == stuck.message] == ["failure"]
    assert [each["remedy"] for each in found if each["check"] == "autoscaling"] == [""]

    await redis.xreadgroup("workers", "jobs-0", {"jobs": ">"})
    await redis.xack("jobs", "workers", waiting)
    await site.status(lambda status: not status.condition("NotProgressing"), timeout=5)


async def test_entries_left_unacknowledged_are_told_with_when_they_are_retried(site, redis, strand, scg):
    await site.create(replicas=1)
    await mark_ready(site, "jobs-0", since="2020-01-01T00:00:00Z")
    await site.ready()
    ids = await strand("jobs-0", 20)
    await redis.xclaim("jobs", "workers", "jobs-0", 0, ids, idle=330_000, justid=True)

    condition = await site.condition("NotProgressing", "Unacknowledged")
    assert all(words in condition.message for words in ("jobs-0", "retried 30m after", "recovery.ackTimeout"))
    assert "it is retried in 24m" in " ".join((await scg("status", "jobs", exits=3)).stdout.split())

    await site.change(recovery={"ackTimeout": "1m"})
    await site.status(lambda status: status.totals.released == 20 and not status.condition("NotProgressing"))


async def test_entries_destroyed_by_trimming_are_a_warning_in_the_list_of_groups(site, redis, scg, column):
    await site.create()
    await site.ready()
    for n in range(10):
        await redis.xadd("jobs", {"n": n}, maxlen=3, approximate=False)
    await site.condition("EntriesDestroyed", "EntriesDestroyed")
    assert "EntriesDestroyed" in await column()
    assert "EntriesDestroyed" in (await scg("status", exits=3)).stdout


class Dependency:
    """A handler that raises what it is told to."""

    def __init__(self, error):
        self.error, self.done = error, set()

    async def handle(self, message):
        if self.error:
            raise self.error
        self.done.add(message.id)


@pytest.fixture
async def autoscaled(site):
    await site.create(autoscaling={"maxReplicas": 10})
    await mark_ready(site, "jobs-0")
    await site.ready()


async def test_an_outage_is_told_with_its_error_and_adds_no_pods(autoscaled, site, jobs, scg, column):
    database = Dependency(ConnectionError("db:5432 refused"))
    async with jobs.running(database.handle, name="jobs-0"):
        await jobs.add(20)
        assert "db:5432 refused" in (await site.condition("WorkFailing", "Outage")).message
        await jobs.add(3000)
        status = await site.status(lambda s: s.scaling_reason_code == "WorkFailing" and s.rates.failures)
        assert (status.ready, status.desired_replicas, status.rates.completions) == (True, 1, 0)
        assert "db:5432 refused" in status.commonest_error
        assert "WorkFailing" in await column()
        assert ("failure", "WorkFailing.") in [
            (each["level"], each["message"]) for each in await findings(scg)
        ]
        assert (await site.workload())["replicas"] == 1

        database.error = None
        await jobs.drained()
        status = await site.status(lambda status: not status.condition("WorkFailing"), timeout=10)
    assert (len(database.done), status.dead_letters) == (3020, 0)


async def test_a_throttled_group_says_so_adds_no_pods_and_counts_no_failure(autoscaled, site, jobs):
    async with jobs.running(Dependency(Throttled("20s")).handle, name="jobs-0"):
        await jobs.add()
        await site.condition("Throttled", "Throttled")
        await jobs.add(3000)
        status = await site.status(lambda s: s.scaling_reason_code == "Throttled" and s.backlog > 2000)
    assert (status.desired_replicas, status.totals.failed, status.condition("WorkFailing")) == (1, 0, None)


async def test_a_worker_that_fails_beside_one_that_succeeds_is_named(site, jobs):
    async def work(message):
        await asyncio.sleep(0.1)

    await site.create(replicas=2, recovery={"replaceWorkers": False})
    for name in ("jobs-0", "jobs-1"):
        await mark_ready(site, name)
    await site.ready()
    broken = Dependency(OSError("the pool is broken"))
    async with jobs.running(work, name="jobs-0"), jobs.running(broken.handle, name="jobs-1"):
        await jobs.add(300)
        told = (await site.status(lambda status: status.condition("WorkFailing"))).condition("WorkFailing")
    assert told.reason == "WorkerBroken"
    assert all(words in told.message for words in ("to jobs-1 fails", "the pool is broken", "Delete the pod"))


async def test_rejected_entries_are_failures_and_not_completions(autoscaled, site, jobs):
    async with jobs.running(Dependency(Reject("no such user")).handle, name="jobs-0"):
        await jobs.add(50)
        await site.condition("WorkFailing", "ManyFailures")
        status = await site.status(lambda status: status.rates.failures)
    assert status.rates.completions == 0
