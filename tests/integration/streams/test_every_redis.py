"""The transitions again, through our own clients, on every kind of Redis and under the documented ACL."""

import re
from contextlib import ExitStack
from dataclasses import dataclass

import pytest
from redis.asyncio import Redis

from dev.redis_server import RedisServer
from dev.redis_topologies import PrivateCA, SentinelSet, ShardedCluster, command
from dev.shell import ROOT
from streamherd.policy.retention import RetentionRule
from streamherd.streams import durability, retention
from streamherd.streams.client.connect import connect
from streamherd.streams.client.endpoint import Endpoint
from streamherd.streams.group import Group
from tests.integration.streams import test_transitions
from tests.integration.streams.test_blame import *  # noqa: F403
from tests.integration.streams.test_transitions import *  # noqa: F403

VERSIONS = {
    "redis-6.2": {"version": "6.2"},
    "redis-7.0": {"version": "7.0"},
    "redis-7.4": {"version": "7.4"},
    "redis-8": {},
    "valkey": {"program": "valkey-server"},
}


def least_acl(stream="jobs"):
    documented = re.search(r"SETUSER (\w+ on .*?)```", (ROOT / "docs/redis.md").read_text(), re.DOTALL)[1]
    narrowed = documented.replace("~streamherd:*", "~streamherd:*{STREAM}:*")
    return narrowed.replace("STREAM", stream).split()


@dataclass
class Deployment:
    primary: RedisServer
    environment: dict


@pytest.fixture(scope="module", params=[*VERSIONS, "sentinel-tls", "cluster-tls"])
def deployment(request, tmp_path_factory):
    environment = {"REDIS_USERNAME": "streamherd", "REDIS_PASSWORD": "PASSWORD"}
    with ExitStack() as stack:
        if request.param in VERSIONS:
            servers = [primary := stack.enter_context(RedisServer(**VERSIONS[request.param]))]
            environment["REDIS_URL"] = primary.url
        else:
            ca = PrivateCA(tmp_path_factory.mktemp("tls"), "localhost")
            environment.update(
                REDIS_CA_FILE=str(ca.ca_file),
                REDIS_CERT_FILE=str(ca.certificate_file),
                REDIS_KEY_FILE=str(ca.key_file),
            )
        if request.param == "sentinel-tls":
            watched = stack.enter_context(SentinelSet(ca.server))
            servers, primary = watched.servers, watched.primary()
            url = f"rediss://localhost:{watched.sentinels[0].port}"
            environment.update(REDIS_URL=url, REDIS_SENTINEL_MASTER=watched.MASTER)
        elif request.param == "cluster-tls":
            sharded = stack.enter_context(ShardedCluster(make=ca.server))
            servers, primary = sharded.servers, sharded.owner(b"jobs")
            elsewhere = next(server for server in servers if server is not primary)
            environment.update(REDIS_URL=f"rediss://localhost:{elsewhere.port}", REDIS_CLUSTER="true")
        for server in servers:
            # Managed services block CONFIG, and so does this user.
            command(server, "ACL", "SETUSER", *least_acl())
        yield Deployment(primary, environment)


@pytest.fixture
async def client(deployment):
    ours = connect(Endpoint.from_environment(deployment.environment))
    yield ours
    await ours.aclose()


@pytest.fixture
async def redis(deployment, client, monkeypatch):
    """Tests set the scene through this all-powerful client, while each Group gets the restricted one."""
    monkeypatch.setattr(test_transitions, "Group", lambda _, *names, **more: Group(client, *names, **more))
    async with Redis(unix_socket_path=str(deployment.primary.socket), protocol=2) as admin:
        await admin.flushall()
        await admin.acl_log_reset()
        yield admin
        assert await admin.acl_log() == []


async def test_entries_that_a_producer_trimmed_are_counted_and_recovery_goes_on(scene):
    if "entries-added" in await scene.redis.xinfo_stream("jobs"):
        await test_transitions.test_entries_that_a_producer_trimmed_are_counted_and_recovery_goes_on(scene)
        return
    # Redis 6.2 keeps no count of entries added, so only the trimmed entries that were pending are known.
    await test_transitions.check_that_trimmed_pending_entries_are_counted(scene)


async def test_retention_and_the_durability_check_work(scene, client, monkeypatch):
    monkeypatch.setattr(retention, "SETTLING_SECONDS", 0)
    ids = await scene.add(350)
    await scene.read("w-0", 300)
    await scene.redis.xack("jobs", "workers", *ids[:234])

    trimmed = await retention.trim(scene.group, RetentionRule(10, 3600))

    assert trimmed == (234, b"workers", False)
    assert (await durability.check(Group(client, b"jobs", b"workers"))).reason == "AppendOnlyFileOff"
