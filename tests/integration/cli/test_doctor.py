"""doctor and pending on a bare Redis, with nothing installed."""

import asyncio
import json

import pytest
from redis.asyncio import Redis

from streamherd.policy.blame import Cause, Failure
from streamherd.streams.group import Group


@pytest.fixture
def findings(plugin, redis_url):
    async def examine(exits=3):
        [item] = json.loads((await plugin("doctor", redis_url, "-o", "json", exits=exits)).stdout)["items"]
        return {finding["check"]: finding for finding in item["findings"]}

    return examine


async def hold(redis, consumer, count):
    ids = [await redis.xadd("jobs", {"n": n}) for n in range(count)]
    await redis.xreadgroup("workers", consumer, {"jobs": ">"})
    return ids


async def test_a_neglected_redis_is_diagnosed_and_left_as_it_was(redis, findings):
    await redis.xgroup_create("jobs", "workers", "$", mkstream=True)
    ids = await hold(redis, "mailer-7d9f8b6c5d-x2x4z", 3)
    await redis.xclaim("jobs", "workers", "mailer-7d9f8b6c5d-x2x4z", 0, ids, idle=600_000, retrycount=40)
    changes = (await redis.info())["rdb_changes_since_last_save"]

    found = await findings()

    assert (await redis.info())["rdb_changes_since_last_save"] == changes
    assert {check: finding["level"] for check, finding in found.items()} == {
        "ghosts": "ok",
        "stranded entries": "warning",
        "consumer names": "warning",
        "stream length": "warning",
        "persistence": "failure",
        "eviction": "ok",
        "retry limit": "failure",
        "dead letters": "warning",
        "grace period": "unknown",
        "autoscaling": "ok",
    }
    assert all(finding["remedy"] for finding in found.values() if finding["level"] != "ok")


async def test_processes_that_share_a_name_are_noticed(redis, redis_url, findings, eventually):
    await redis.xgroup_create("jobs", "workers", "$", mkstream=True)
    patient = Redis.from_url(redis_url, protocol=2, socket_timeout=None)
    readers = [
        asyncio.create_task(patient.xreadgroup("workers", "worker", {"jobs": ">"}, block=0)) for _ in range(3)
    ]

    async def all_waiting():
        return (await redis.info())["blocked_clients"] == 3

    await eventually(all_waiting)
    try:
        assert "share a name" in (await findings())["consumer names"]["message"]
    finally:
        await redis.delete("jobs")
        await asyncio.gather(*readers, return_exceptions=True)
        await patient.aclose()


async def test_an_empty_database_is_not_given_a_clean_bill_of_health(plugin, redis_url):
    assert "No consumer group" in (await plugin("doctor", redis_url, exits=4)).stderr


async def test_a_refused_password_is_reported_and_not_repeated(plugin, redis_url):
    url = redis_url.replace("//", "//someone:hunter2@")
    assert "hunter2" not in (await plugin("doctor", url, exits=5)).stderr


async def test_pending_tells_who_holds_what_and_what_waits_for_a_retry(plugin, redis, redis_url):
    group = Group(redis, b"jobs", b"workers")
    await group.ensure()
    old, failed, *_ = await hold(redis, b"jobs-0\xff", 450)
    await redis.xclaim("jobs", "workers", "jobs-1", 0, [old], idle=120_000)
    await group.give_up(b"jobs-0\xff", [(failed, Failure(Cause.HANDLER_ERROR, wait=600))])

    async def pending(*words):
        where = ["--url", redis_url, "--stream", "jobs", "--group", "workers"]
        return json.loads((await plugin("pending", *where, *words, "-o", "json")).stdout)["items"]

    everything = await pending("--limit", 0)
    assert len(everything) == 450
    assert [(each["consumer"], each["state"], each["attempts"]) for each in everything[:3]] == [
        ("jobs-1", "Held", 2),
        ("streamherd:waiting", "BackingOff", 1),
        ("jobs-0\\xff", "Held", 1),
    ]
    assert 500 < everything[1]["dueInSeconds"] <= 600
    assert [each["id"] for each in await pending("--held-for", "1m30s")] == [old.decode()]


async def test_the_rights_that_the_manual_lists_are_enough_to_look(plugin, redis, redis_url):
    await redis.xgroup_create("jobs", "workers", "$", mkstream=True)
    await hold(redis, "jobs-0", 1)
    rights = ["~jobs", "~streamherd:*", "+@read", "+eval", "+evalsha", "+time", "+info"]
    await redis.execute_command("ACL", "SETUSER", "onlooker", "on", ">secret", *rights)
    login = {"REDIS_USERNAME": "onlooker", "REDIS_PASSWORD": "secret\n"}
    await redis.xadd("someone-elses", {"n": 1})
    assert "1 entry pending" in (await plugin("doctor", redis_url, exits=3, **login)).stdout
