"""What becomes of entries and dead letters when the spec names other streams, or another Redis."""

import json

from redis.asyncio import Redis

from dev.redis_server import RedisServer
from streamherd.kube.paths import EVENTS, STATEFUL_SETS
from streamherd.streams.keys import default_dead_letter_stream

LETTERS = default_dead_letter_stream(b"jobs", b"workers").decode()


def streams(*names):
    return [{"name": name} for name in names]


def variables(spec):
    return {each["name"]: each.get("value") for each in spec["template"]["spec"]["containers"][0]["env"]}


async def reading(site, names):
    return variables(await site.workload(lambda spec: variables(spec)["STREAM_NAMES"] == names))


def left(status):
    return {each.stream: each.entries for each in status.left_behind or ()}


async def test_dead_letters_stay_when_streams_are_reordered_or_the_first_is_removed(
    site, redis, plugin, api_server, operator_port
):
    await site.create(streams=streams("jobs", "bulk"))
    await site.ready()
    await redis.xadd(LETTERS, {"n": 1, "streamherd-source": "bulk", "streamherd-group": "workers"})
    where = {"KUBECONFIG": api_server, "STREAMHERD_OPERATOR_URL": f"http://127.0.0.1:{operator_port}"}
    for names in ("bulk,jobs", "bulk"):
        await site.change(streams=streams(*names.split(",")))
        assert (await reading(site, names))["DEAD_LETTER_STREAM"] == LETTERS
        status = await site.status()
        assert (status.dead_letter_stream, status.dead_letters) == (LETTERS, 1)
        listed = await plugin("dlq", "list", "jobs", "-n", site.namespace, "-o", "json", **where)
        assert [each["fields"] for each in json.loads(listed.stdout)["items"]] == [{"n": "1"}]


async def test_the_dead_letter_stream_follows_the_spec_where_that_names_one_or_has_never_worked(site, redis):
    await redis.xadd("jbos", {"n": 1})
    await site.create(streams=streams("jbos"))
    await site.condition("Stalled", "StartFromRequired")
    for change, key in (
        ({"streams": streams("jobs")}, LETTERS),
        ({"deadLetter": {"stream": "mine"}}, "mine"),
        ({"deadLetter": None}, LETTERS),
    ):
        await site.change(**change)
        assert (await site.ready()).dead_letter_stream == key


async def test_a_restarted_operator_keeps_the_dead_letters_and_knows_what_was_left(site, redis, own_operator):
    with own_operator("changing"):
        await site.create(installation="changing", streams=streams("jobs", "bulk", "mail"))
        await site.ready()
        await redis.xadd("jobs", {"n": 1})
        await site.change(streams=streams("bulk", "mail"))
        await site.condition("EntriesLeftBehind", "StreamRemoved")
    await redis.xadd("mail", {"n": 1})
    await site.change(streams=streams("bulk"))
    with own_operator("changing"):
        assert (await reading(site, "bulk"))["DEAD_LETTER_STREAM"] == LETTERS
        assert left(await site.status()) == {"jobs": 1, "mail": 1}


async def test_a_removed_stream_is_named_until_its_entries_are_read_again_or_given_up(site, redis, strand):
    await site.create(streams=streams("jobs", "bulk", "mail", "done"))
    await site.ready()
    await strand("someone", 2, "bulk")
    for stream in ("bulk", "mail"):
        await redis.xadd(stream, {"n": 1})
    await site.change(streams=streams("jobs"))
    status = await site.ready()
    assert left(status) == {"bulk": 3, "mail": 1}
    assert "3 entries of bulk" in status.condition("EntriesLeftBehind").message
    await site.event("StreamRemoved")

    await site.change(streams=streams("jobs", "mail"))
    assert left(await site.status()) == {"bulk": 3}
    await redis.xgroup_destroy("bulk", "workers")
    await site.status(lambda status: not status.condition("EntriesLeftBehind"))


async def test_entries_on_an_earlier_redis_are_named_without_its_password(site, operator_log):
    with RedisServer("--requirepass", "hunter2") as earlier:
        await site.secret("redis", url=earlier.url.replace("//", "//:hunter2@"))
        from_secret = {"url": None, "urlFrom": {"name": "redis", "key": "url"}}
        await site.create(redis={"urlFrom": from_secret["urlFrom"]})
        await site.ready()
        async with Redis.from_url(earlier.url, password="hunter2", protocol=2) as client:
            await client.xadd("jobs", {"n": 1})
        await site.status(lambda status: status.backlog == 1)

        await site.change(redis={"url": site.redis_url, "urlFrom": None})
        message = (await site.condition("EntriesLeftBehind", "RedisChanged")).message
        assert f"1 entry of jobs on 127.0.0.1:{earlier.port}/0" in message
        await site.event("RedisChanged")
        written = [await site.get(), await site.api.list(EVENTS.path(site.namespace))]
        assert "hunter" not in json.dumps(written) + operator_log.read_text()

        await site.change(redis=from_secret)
        assert (await site.ready()).condition("EntriesLeftBehind") is None


async def test_another_address_of_the_same_redis_leaves_nothing_behind(site, redis):
    await site.create()
    await site.ready()
    await redis.xadd("jobs", {"n": 1})
    before = await site.status(lambda status: status.backlog == 1)
    await site.change(redis={"url": site.redis_url.replace("127.0.0.1", "localhost")})
    after = await site.ready()
    assert after.server != before.server
    assert (after.backlog, after.condition("EntriesLeftBehind")) == (1, None)


async def test_a_stream_with_entries_that_is_added_to_a_sleeping_group_waits_alone(site, redis):
    await site.create(autoscaling={"minReplicas": 0})
    await site.condition("Ready", "Idle")
    template = (await site.workload())["template"]
    await redis.xadd("old", {"n": 1})
    await site.change(streams=streams("old", "jobs"))
    assert "stream old" in (await site.condition("Stalled", "StartFromRequired")).message

    await redis.xadd("jobs", {"n": 1})
    assert (await site.workload(lambda spec: spec["replicas"] == 1))["template"] == template
    await site.status(lambda status: status.backlog == 1)

    await site.change(streams=streams("old", "jobs", "new"))
    await reading(site, "jobs,new")
    await site.delete(kind=STATEFUL_SETS)
    await reading(site, "jobs,new")
    assert await redis.xinfo_groups("old") == []

    await site.change(startFrom="Beginning")
    await reading(site, "old,jobs,new")
    await site.status(lambda status: status.backlog == 2 and not status.condition("Stalled"))


async def test_an_added_stream_that_the_acl_forbids_does_not_stop_recovery_on_the_others(site, redis, strand):
    await redis.execute_command("ACL SETUSER narrow on >secret ~jobs ~streamherd:* +@all")
    await site.secret("redis", url=site.redis_url.replace("//", "//narrow:secret@"))
    await site.create(redis={"urlFrom": {"name": "redis", "key": "url"}})
    await site.ready()
    await site.change(streams=streams("jobs", "forbidden"))
    await site.condition("Stalled", "RedisPermissionDenied")
    await strand("jobs-7", 2)
    await site.status(lambda status: (status.backlog, status.totals.released) == (2, 2), timeout=10)
