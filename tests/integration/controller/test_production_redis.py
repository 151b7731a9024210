"""The operator and the library together, on every kind of Redis and through what happens to one."""

import asyncio
import logging
import re
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from redis.asyncio import Redis

from dev.redis_server import RedisServer
from dev.redis_topologies import command
from dev.shell import ROOT, eventually
from streamherd.api.names import CREDENTIALS_ANNOTATION
from streamherd.streams.keys import default_dead_letter_stream
from streamherd.worker import Message, Reject, Settings, Worker
from tests.integration.streams.test_every_redis import deployment, least_acl  # noqa: F401


@asynccontextmanager
async def library_worker(environment):
    """Yields the messages that it has handled. It rejects those with a field `bad`."""
    app, handled = Worker(), []

    @app.handler(idempotency_key=lambda message: message.id)
    async def handle(message: Message):
        if b"bad" in message.fields:
            raise Reject("bad")
        handled.append(message)

    names = {"STREAM_NAME": "jobs", "CONSUMER_GROUP": "workers", "CONSUMER_NAME": "library"}
    task = asyncio.create_task(app.serve(Settings.from_environment(environment | names)))
    try:
        yield handled
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


def pem_files(environment):
    return {name: Path(path).read_text() for name, path in environment.items() if name.endswith("_FILE")}


async def redis_spec(site, environment):
    """The resource's way of saying what these variables say to a worker."""
    files = pem_files(environment)
    await site.secret("redis", **environment | files)

    def key(name):
        return {"name": "redis", "key": f"REDIS_{name}"}

    spec = {"urlFrom": key("URL"), "usernameFrom": key("USERNAME"), "passwordFrom": key("PASSWORD")}
    if files:
        spec["tls"] = {"caFrom": key("CA_FILE"), "certFrom": key("CERT_FILE"), "keyFrom": key("KEY_FILE")}
    if master := environment.get("REDIS_SENTINEL_MASTER"):
        spec["sentinel"] = {"masterName": master}
    return spec | {"cluster": "REDIS_CLUSTER" in environment}


def test_the_documented_acl_has_every_command_that_a_script_calls():
    scripts = "".join(path.read_text() for path in (ROOT / "operator").rglob("*.lua"))
    called = {f"+{name.lower()}" for name in re.findall(r"redis\.p?call\(\s*'(\w+)'", scripts)}
    assert len(called) > 20
    assert called <= set(least_acl())


async def test_a_dead_pods_entries_are_recovered_under_the_least_acl(site, deployment):  # noqa: F811
    async with Redis(unix_socket_path=str(deployment.primary.socket), protocol=2) as redis:
        await site.create(redis=await redis_spec(site, deployment.environment))
        await site.ready()
        await redis.xadd("jobs", {"bad": 1})
        good = await redis.xadd("jobs", {"n": 1})
        await redis.xreadgroup("workers", "jobs-7", {"jobs": ">"})
        await site.event("Released")

        async with library_worker(deployment.environment) as handled:
            status = await site.status(lambda status: status.dead_letters == 1 and handled)

        assert [message.entry_id for message in handled] == [good]
        assert status.condition("RedisNotDurable").reason == "AppendOnlyFileOff"
        assert await redis.acl_log() == []


async def test_a_rotated_password_is_picked_up_and_rolls_the_workers_while_the_size_is_held(site):
    with RedisServer("--requirepass", "old") as server:
        await site.secret("redis", password="old")
        await site.create(
            redis={"url": server.url, "passwordFrom": {"name": "redis", "key": "password"}},
            autoscaling={"minReplicas": 0, "maxReplicas": 3, "backlogPerReplica": 1, "scaleDownDelay": "0s"},
        )
        await site.status(lambda status: status.backlog == 0)
        async with Redis.from_url(server.url, password="old", protocol=2) as redis:
            for n in range(50):
                await redis.xadd("jobs", {"n": n})
            before = await site.workload(lambda spec: spec["replicas"] == 3)
            await redis.config_set("requirepass", "new")
            await redis.client_kill_filter(_type="normal")

        await site.condition("Stalled", "RedisAuthenticationFailed")
        assert await site.workload() == before

        def version(spec):
            return spec["template"]["metadata"]["annotations"][CREDENTIALS_ANNOTATION]

        await site.secret("redis", password="new\n")
        after = await site.workload(lambda spec: version(spec) != version(before))
        assert after["replicas"] == 3
        await site.status(lambda status: not status.condition("Stalled") and status.condition("UntidySecret"))


async def test_pending_entries_that_a_producers_maxlen_trims_are_counted_and_recovery_goes_on(site, redis):
    await site.create(recovery={"redelivery": "Requeue"})
    await site.ready()
    async with redis.pipeline() as transaction:
        for n in range(10):
            transaction.xadd("jobs", {"n": n})
        transaction.xreadgroup("workers", "jobs-7", {"jobs": ">"})
        await transaction.xadd("jobs", {"n": 10}, maxlen=4, approximate=False).execute()

    await site.status(lambda s: s.totals and (s.totals.destroyed, s.totals.requeued, s.pending) == (7, 3, 0))
    (event,) = await site.event("EntriesDestroyed")
    assert (event["type"], "7 entries" in event["message"]) == ("Warning", True)


async def test_trimming_spares_a_group_far_behind_and_status_names_it(site, redis):
    ids = [await redis.xadd("jobs", {"n": n}) for n in range(30)]
    await redis.xgroup_create("jobs", "audit", ids[9])
    await site.create(streams=[{"name": "jobs", "retention": {"trimAboveLength": 5}}], startFrom="End")

    status = await site.status(lambda s: s.streams and s.streams[0].trim_blocked_by and s.stream_length == 20)
    assert status.streams[0].trim_blocked_by == "audit"

    await redis.xgroup_destroy("jobs", "audit")
    await site.status(lambda status: status.stream_length == 5 and not status.streams[0].trim_blocked_by)


async def test_after_an_empty_restart_the_loss_is_reported_and_nothing_new_is_skipped(
    site, operator_log, caplog
):
    caplog.set_level(logging.INFO)
    with RedisServer() as server:
        await site.create(redis={"url": server.url}, startFrom="End")
        await site.ready()
        async with library_worker({"REDIS_URL": server.url}) as handled:
            command(server, "XADD", "jobs", "*", "n", "before")
            await eventually(lambda: handled)
            logged = len(caplog.records) + len(operator_log.read_text().splitlines())

            server.stop(kill=True)
            await site.condition("Reconciling", "RedisUnreachable")
            server.start()
            for n in range(3):
                command(server, "XADD", "jobs", "*", "n", n)

            await eventually(lambda: len(handled) == 4)
            await site.condition("DataLost", "RedisLostData")
        assert [message.fields[b"n"] for message in handled] == [b"before", b"0", b"1", b"2"]
        assert len(caplog.records) + len(operator_log.read_text().splitlines()) - logged < 20


async def test_huge_and_wide_entries_are_requeued_and_dead_lettered_whole(site, redis, redis_url):
    await site.create(recovery={"redelivery": "Requeue"})
    await site.ready()
    huge, wide = {b"body": b"\xff" * 5_000_000}, {b"f%d" % n: b"%d" % n for n in range(4000)}
    async with redis.pipeline() as transaction:
        for fields in (huge, wide, huge | {b"bad": b"1"}, wide | {b"bad": b"1"}):
            transaction.xadd("jobs", fields)
        await transaction.xreadgroup("workers", "jobs-7", {"jobs": ">"}).execute()
    await site.status(lambda status: status.totals and status.totals.requeued == 4)

    async with library_worker({"REDIS_URL": redis_url}) as handled:
        await site.status(lambda status: status.dead_letters == 2 and len(handled) == 2)

    letters = [fields for _, fields in await redis.xrange(default_dead_letter_stream(b"jobs", b"workers"))]
    for found in ([message.fields for message in handled], letters):
        assert [huge.items() <= found[0].items(), wide.items() <= found[1].items()] == [True, True]
