import asyncio
import re
from contextlib import ExitStack, aclosing, suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest
from redis.asyncio import Connection, SSLConnection

from dev.redis_server import RedisServer
from dev.redis_topologies import PrivateCA, SentinelSet, ShardedCluster, command
from dev.shell import free_port
from streamherd.api.problem import Problem
from streamherd.controller.redis.dns import Hosts, Locator
from streamherd.policy.egress import Egress
from streamherd.streams import durability
from streamherd.streams.client import connection
from streamherd.streams.client.connect import connect
from streamherd.streams.client.endpoint import Endpoint, Sentinels, Tls
from streamherd.streams.client.errors import REDIS_ERRORS, explain
from streamherd.streams.group import Group


async def send(endpoint, *words):
    async with aclosing(connect(endpoint)) as client:
        return await client.execute_command(*words or ("XLEN", "jobs"))


async def failure(endpoint, *words):
    with pytest.raises(REDIS_ERRORS) as raised:
        await send(endpoint, *words)
    return explain(raised.value)


def allowing(endpoint, *hosts):
    return replace(endpoint, locator=Locator(Hosts(Egress.parse(hosts, in_cluster=False), None), ""))


def connections_accepted(server):
    return command(server, "INFO")["total_connections_received"]


def watched_by(watched, master=SentinelSet.MASTER, **login):
    sentinels = Sentinels.parse([f"{s.host}:{s.port}" for s in watched.sentinels], master, **login)
    return Endpoint.from_url("redis://unused", sentinels=sentinels)


@pytest.fixture(scope="module")
def sharded():
    with ShardedCluster(hosts=["127.0.0.1", "127.0.0.2", "127.0.0.3"]) as cluster:
        yield cluster


@pytest.fixture
def cluster_endpoint(sharded):
    for server in sharded.servers:
        command(server, "FLUSHALL")
    return Endpoint.from_url(sharded.servers[0].url, cluster=True)


async def test_a_command_whose_reply_is_lost_is_not_sent_again(redis, redis_url):
    async with aclosing(connect(Endpoint.from_url(redis_url), socket_timeout=0.2)) as client:
        silenced = await client.connection_pool.get_connection()
        await silenced.send_command("CLIENT", "REPLY", "OFF")
        await client.connection_pool.release(silenced)
        with pytest.raises(REDIS_ERRORS):
            await client.xadd("jobs", {"n": 1})
        assert await redis.xlen("jobs") == 1


@pytest.mark.parametrize("topology", ["single", "cluster"])
async def test_many_callers_wait_for_a_few_connections(topology, redis_server, redis_url, request):
    server, endpoint = redis_server, Endpoint.from_url(redis_url)
    if topology == "cluster":
        endpoint = request.getfixturevalue("cluster_endpoint")
        server = request.getfixturevalue("sharded").owner(b"jobs")
    before = connections_accepted(server)
    async with aclosing(connect(endpoint, max_connections=3)) as client:
        singles = [client.xadd("jobs", {"n": n}) for n in range(200)]
        pipelines = [client.pipeline(transaction=False).xadd("jobs", {"n": n}).execute() for n in range(50)]
        await asyncio.gather(*singles, *pipelines)
        assert await client.xlen("jobs") == 250
    assert (
        connections_accepted(server) - before <= (5 if topology == "cluster" else 3) + 1
    )  # The last is the counting's.


async def test_failures_are_named_without_credentials_or_payloads():
    with RedisServer("--requirepass", "right") as server:
        right = Endpoint.from_url(server.url, password="right\n")
        await send(right, "ACL", "SETUSER", "hunter2", "on", ">pw", "~jobs", "+xlen")
        await send(right, "SET", "text", "x")
        limited = replace(right, username="hunter2", password="pw")
        found = [
            ("RedisAuthenticationFailed", "login", await failure(replace(right, password="hunter2"))),
            ("RedisAuthenticationFailed", "login", await failure(replace(right, password=None))),
            ("RedisPermissionDenied", "run XADD", await failure(limited, "XADD", "jobs", "*", "a", "b")),
            ("RedisPermissionDenied", "key", await failure(limited, "XLEN", "other")),
            ("WrongKeyType", "type", await failure(right, "XLEN", "text")),
            ("InvalidRedisSettings", "database", await failure(replace(right, db=99))),
            ("InvalidRedisSettings", "not a Redis Cluster", await failure(replace(right, cluster=True))),
            ("RedisError", "unknown command", await failure(right, "NOSUCH", "hunter2")),
        ]
        server.stop()
        found.append(("RedisUnreachable", "refused", await failure(right)))
    with RedisServer("--rename-command", "AUTH", "") as server:
        unwanted = Endpoint.from_url(server.url, password="hunter2")
        found.append(("RedisAuthenticationFailed", "expects any", await failure(unwanted)))
    for reason, words, problem in found:
        assert (problem.reason, words in problem.message) == (reason, True), problem
        assert "hunter2" not in problem.message


async def test_what_a_server_that_is_not_redis_says_is_not_repeated():
    async def greet(reader, writer):
        await reader.read(1)
        writer.write(b"HTTP/1.1 400 private words\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        problem = await failure(Endpoint(host="127.0.0.1", port=server.sockets[0].getsockname()[1]))
    assert problem.message == "The server does not speak the Redis protocol. Check the host and the port."


async def test_tls_verifies_the_authority_and_the_name_and_presents_a_client_certificate(tmp_path):
    ca, stranger = PrivateCA(tmp_path, "redis.test"), PrivateCA(tmp_path / "other", "redis.test")
    tls = Tls(
        ca="# Autorité\n" + ca.ca_file.read_text(),
        certificate=ca.certificate_file.read_text(),
        key=ca.key_file.read_text(),
        server_name="redis.test",
    )
    with ca.server() as server:

        def endpoint(**changes):
            return Endpoint(host=server.host, port=server.port, tls=replace(tls, **changes))

        assert await send(endpoint()) == 0
        for changes in ({"ca": None}, {"ca": stranger.ca_file.read_text()}, {"server_name": None}):
            assert "certificate was not accepted" in (await failure(endpoint(**changes))).message
        assert "client certificate" in (await failure(endpoint(certificate=None, key=None))).message
        assert "TLS" in (await failure(Endpoint.from_url(server.url))).message
        for changes in ({"ca": "text"}, {"key": stranger.key_file.read_text()}, {"key": "x" * 500_000}):
            with pytest.raises(Problem, match="PEM"):
                connect(endpoint(**changes))


@pytest.mark.parametrize(
    "topology", [{}, {"cluster": True}, {"sentinels": Sentinels.parse([], "main", None, "pw")}]
)
@pytest.mark.parametrize("change", ["dials in plain text", "passes over our connect"])
async def test_a_redis_py_that_has_changed_sends_nothing_past_our_checks(topology, change, monkeypatch):
    if change == "dials in plain text":
        monkeypatch.setattr(SSLConnection, "_connection_arguments", Connection._connection_arguments)
    else:
        monkeypatch.delattr(connection._GuardedConnection, "connect_check_health")
    heard = asyncio.Queue()

    async def listen(reader, writer):
        heard.put_nowait(await reader.read(100))
        writer.close()

    async with await asyncio.start_server(listen, "127.0.0.1", 0) as server:
        scheme = "rediss" if change == "dials in plain text" else "redis"
        url = f"{scheme}://:pw@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        assert "version of redis-py" in (await failure(Endpoint.from_url(url, **topology))).message
        assert await heard.get() == b""


def test_our_connections_override_nothing_private_of_redis_py():
    ours = {*vars(connection._GuardedConnection), *vars(connection._GuardedTlsConnection)} - {"_abc_impl"}
    assert [name for name in ours if re.match("_[a-z]", name) and hasattr(SSLConnection, name)] == []


async def test_the_next_address_of_a_name_is_tried_but_not_with_a_refused_password():
    async def locate(host):
        return ["127.0.0.3", "127.0.0.1", "127.0.0.2"]

    with RedisServer("--requirepass", "right") as server:
        endpoint = Endpoint(host="redis.test", port=server.port, password="right", db=2, locator=locate)
        assert (await send(endpoint, "CLIENT INFO"))["db"] == 2
        assert (await failure(replace(endpoint, password="wrong"))).reason == "RedisAuthenticationFailed"


async def test_a_name_that_moves_to_the_new_primary_is_followed():
    names = {"primary.test": ["127.0.0.1"]}

    async def locate(host):
        return names[host]

    with RedisServer() as old, RedisServer(host="127.0.0.2", port=old.port) as new:
        async with aclosing(connect(Endpoint(host="primary.test", port=old.port, locator=locate))) as client:
            await client.xadd("jobs", {"n": 1})
            command(old, "REPLICAOF", new.host, new.port)
            names["primary.test"] = [new.host]
            with pytest.raises(REDIS_ERRORS) as raised:
                await client.xadd("jobs", {"n": 2})
            assert explain(raised.value).reason == "RedisReadOnly"
            await client.xadd("jobs", {"n": 2})
        assert command(new, "XLEN", "jobs") == 1


async def test_a_sentinel_failover_is_followed_while_the_old_primary_still_takes_writes(eventually):
    with SentinelSet() as watched:
        old, new = watched.servers
        watched.sentinels[0].stop()
        async with aclosing(connect(watched_by(watched))) as client:

            async def is_on(server):
                return (await client.info("server"))["tcp_port"] == server.port

            assert await is_on(old)
            await asyncio.to_thread(watched.fail_over)
            await eventually(lambda: is_on(new))
            assert command(old, "ROLE")[0] == b"master"

            for sentinel in watched.sentinels:
                sentinel.stop()
            await asyncio.sleep(0.6)
            assert [await is_on(new) for _ in range(3)] == [True] * 3


async def test_sentinel_failures_are_named():
    with SentinelSet() as watched:
        assert (await failure(watched_by(watched, "mistyped"))).reason == "SentinelMasterUnknown"
        for sentinel in watched.sentinels:
            command(sentinel, "ACL", "SETUSER", "app", "on", ">pw", "+sentinel|get-master-addr-by-name")
            command(sentinel, "ACL", "SETUSER", "default", "off")
        problem = await failure(watched_by(watched))
        assert (problem.reason, "No Sentinel" in problem.message) == ("RedisAuthenticationFailed", True)
        assert await send(watched_by(watched, username="app", password="pw")) == 0


async def test_the_address_that_a_sentinel_names_must_be_allowed_too():
    with RedisServer(host="127.0.0.2") as primary:
        config = f"sentinel monitor main {primary.host} {primary.port} 1\n"
        with RedisServer("--sentinel", config=config) as sentinel:
            endpoint = Endpoint.from_url(sentinel.url, sentinels=Sentinels.parse([], "main"))
            assert await send(allowing(endpoint, "127.0.0.0/30")) == 0
            assert (await failure(allowing(endpoint, "127.0.0.1"))).reason == "RedisAddressRefused"


async def test_the_address_that_a_cluster_redirects_to_must_be_allowed_too(sharded, cluster_endpoint):
    owner = sharded.owner(b"jobs")
    assert owner.host != cluster_endpoint.host
    before = connections_accepted(owner)
    assert (await failure(allowing(cluster_endpoint, "127.0.0.1"))).reason == "RedisAddressRefused"
    assert connections_accepted(owner) == before + 1
    assert await send(allowing(cluster_endpoint, "127.0.0.0/30")) == 0


async def test_a_cluster_taken_for_one_server_or_keys_in_two_slots_are_named(cluster_endpoint):
    assert "is a Redis Cluster" in (await failure(replace(cluster_endpoint, cluster=False))).message
    assert (await failure(cluster_endpoint, "EVAL", "return 1", 2, "a", "b")).reason == "KeysInSeveralSlots"


async def test_a_shard_that_hangs_holds_up_no_command_for_another(sharded, cluster_endpoint):
    assert sharded.owner(b"jobs") is not sharded.owner(b"orders")
    async with aclosing(connect(cluster_endpoint, max_connections=2, socket_timeout=None)) as client:
        await client.xgroup_create("jobs", "STREAMS", mkstream=True)
        reads = [client.xreadgroup("STREAMS", "w-0", {"jobs": ">"}, count=1, block=0) for _ in range(5)]
        hanging = list(map(asyncio.ensure_future, reads))
        await asyncio.sleep(0)
        assert await asyncio.wait_for(client.xlen("orders"), 30) == 0
        for n in range(5):
            command(sharded.owner(b"jobs"), "XADD", "jobs", "*", "n", n)
        assert all(await asyncio.gather(*hanging))
    for server in sharded.servers:
        assert "cmdstat_command|getkeys" not in command(server, "INFO", "commandstats")


async def test_a_sentinel_that_names_a_dead_primary_is_not_believed_for_long(eventually):
    with RedisServer() as dead, RedisServer() as living, ExitStack() as stack:
        configs = [f"sentinel monitor main {server.host} {server.port} 2\n" for server in (dead, living)]
        sentinels = [stack.enter_context(RedisServer("--sentinel", config=config)) for config in configs]
        dead.stop()
        async with aclosing(connect(watched_by(SimpleNamespace(sentinels=sentinels)))) as client:

            async def answers():
                with suppress(*REDIS_ERRORS):
                    return await client.ping()

            assert not await answers()
            await eventually(answers)


async def test_an_outage_of_a_whole_cluster_is_left_for_the_caller_to_log(caplog):
    with RedisServer("--cluster-enabled", "yes", "--cluster-port", free_port()) as node:
        command(node, "CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        async with aclosing(connect(Endpoint.from_url(node.url, cluster=True))) as client:
            await client.initialize()
            node.stop()
            for _ in range(3):
                with pytest.raises(REDIS_ERRORS):
                    await client.xlen("jobs")
                await asyncio.sleep(0.6)
    assert caplog.records == []


async def test_a_group_follows_its_slot_to_another_primary(sharded, cluster_endpoint):
    async with aclosing(connect(cluster_endpoint)) as client:
        group = Group(client, b"orders", b"workers")
        await group.ensure()
        await client.xadd("orders", {"n": 1})
        await client.xreadgroup("workers", "w-0", {"orders": ">"})
        target = next(server for server in sharded.servers if server is not sharded.owner(b"orders"))
        sharded.move_slot(b"orders", target)
        assert (await group.observe()).pending == 1


async def test_durability_is_judged_on_the_primary_that_holds_the_stream(sharded, cluster_endpoint):
    owner = sharded.owner(b"jobs")
    async with aclosing(connect(cluster_endpoint)) as client:
        command(owner, "CONFIG", "SET", "appendonly", "yes")
        assert await durability.check(Group(client, b"jobs", b"workers")) is None
        command(owner, "CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "appendonly", "no")
        problem = await durability.check(Group(client, b"jobs", b"workers"))
    assert problem.reason == "EvictionEnabled"
    assert "allkeys-lru" in problem.message
    assert "appendonly yes" in problem.message


async def test_a_redis_that_will_not_say_raises_no_alarm():
    with RedisServer("--rename-command", "INFO", "") as server:
        async with aclosing(connect(Endpoint.from_url(server.url))) as client:
            assert await durability.check(Group(client, b"jobs", b"workers")) is None
