"""All that a worker and a producer do, on each kind of server and under the documented ACL."""

from contextlib import ExitStack

import pytest
from redis.asyncio import Redis

from dev.redis_server import RedisServer
from dev.redis_topologies import ShardedCluster, command
from streamherd.streams import leases
from streamherd.streams.client.endpoint import Endpoint
from streamherd.streams.group import Group
from streamherd.worker import Producer, Reject, Worker
from tests.integration.streams.test_every_redis import VERSIONS, least_acl


@pytest.mark.parametrize("kind", [*VERSIONS, "cluster"])
async def test_a_worker_does_everything_on(jobs, kind):
    app, done = Worker(), []

    @app.handler(idempotency_key="n")
    async def handle(message):
        if message.fields[b"n"] == b"bad":
            raise Reject
        assert message.attempt > 1
        done.append(int(message.fields[b"n"]))

    with ExitStack() as stack:
        if kind == "cluster":
            cluster = stack.enter_context(ShardedCluster())
            servers, primary = cluster.servers, cluster.owner(b"jobs")
        else:
            servers = [primary := stack.enter_context(RedisServer(**VERSIONS[kind]))]
        for server in servers:
            command(server, "ACL", "SETUSER", *least_acl(), "~{jobs}:bulk")
        variables = {
            "REDIS_URL": primary.url.replace("//", "//streamherd:PASSWORD@"),
            "REDIS_CLUSTER": str(kind == "cluster"),
            "STREAM_NAMES": "jobs,{jobs}:bulk",
        }
        async with (
            Redis.from_url(primary.url, protocol=2) as jobs.redis,
            Producer(Endpoint.from_environment(variables)) as producer,
        ):
            jobs.group = Group(jobs.redis, b"jobs", b"workers")
            await producer.publish_many("jobs", [{"n": n} for n in (0, 1, "bad")])
            await jobs.group.ensure("Beginning")
            await leases.join(jobs.group, b"gone", "token", 0.001, "")
            await jobs.redis.xreadgroup("workers", "gone", {"jobs": ">"}, count=1)
            await producer.publish_many("{jobs}:bulk", [{"n": 2}, {"n": 2}], delay="50ms")
            async with jobs.running(app, variables=variables, lease="1s"):
                await jobs.drained()
                await jobs.drained("{jobs}:bulk")
            assert sorted(done) == [0, 1, 2]
            assert [letter[b"n"] for letter in await jobs.dead_letters()] == [b"bad"]
            assert (await jobs.group.observe()).consumers == []
            assert await jobs.redis.acl_log() == []
