"""Redis goes away, forgets, or is not heard."""

import asyncio
import logging
import signal
from contextlib import asynccontextmanager

import pytest
from redis.asyncio import Redis

from dev.redis_server import RedisServer
from streamherd.api.problem import Problem
from streamherd.engine import fetcher
from streamherd.streams.group import Group


@asynccontextmanager
async def losing_one_reply(port, when):
    """A proxy that hangs up in place of passing on the first reply for which `when(request, reply)` holds."""
    lost, tasks = [], []

    async def relay(client_reader, client_writer):
        tasks.append(asyncio.current_task())
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", port)
        try:
            while request := await client_reader.read(1 << 20):
                server_writer.write(request)
                reply = await server_reader.read(1 << 20)
                if not lost and when(request, reply):
                    lost.append(reply)
                    break
                client_writer.write(reply)
        finally:
            client_writer.close()
            server_writer.close()

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as proxy:
        yield f"redis://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        await asyncio.gather(*tasks, return_exceptions=True)
    assert lost


@pytest.mark.parametrize(
    "when",
    [
        pytest.param(lambda request, reply: b"XREADGROUP" in request and b"mark" in reply, id="read"),
        pytest.param(lambda request, reply: b"EVAL" in request and b"mark" in reply, id="take"),
        pytest.param(lambda request, reply: b"\nXACK\r" in request, id="acknowledge"),
        pytest.param(
            lambda request, reply: b"\nHandlerError\r" in request and reply[0] == ord("*"), id="fail"
        ),
    ],
)
async def test_a_lost_reply_costs_no_entry_and_no_attempt(jobs, redis_server, when):
    calls = []

    def handle(message):
        calls.append((int(message.fields[b"n"]), message.attempt))
        assert message.attempt > 1

    await jobs.add(3, mark=1)
    async with (
        losing_one_reply(redis_server.port, when) as url,
        jobs.running(handle, variables={"REDIS_URL": url}),
    ):
        await jobs.drained()
    assert sorted(calls) == [(n, attempt) for n in range(3) for attempt in (1, 2)]


async def test_entries_put_under_its_name_behind_its_back_are_found(jobs, monkeypatch):
    """As when a failover forgets an acknowledgement."""
    monkeypatch.setattr(fetcher, "_CHECK_PENDING_EVERY", 0.1)
    seen = []
    [entry_id] = await jobs.add()
    async with jobs.running(lambda message: seen.append(message.attempt)):
        await jobs.drained()
        await jobs.redis.xclaim("jobs", "workers", "pod-0", 0, [entry_id], force=True, justid=True)
        await jobs.drained()
    assert seen == [1, 1]


async def test_a_stream_that_is_quiet_for_longer_than_the_socket_timeout_logs_nothing(
    jobs, caplog, monkeypatch
):
    monkeypatch.undo()  # The real length of a blocking read.
    async with jobs.running(lambda message: None):
        await asyncio.sleep(5.5)
        await jobs.add()
        await jobs.drained()
    assert [record for record in caplog.records if record.levelno > logging.INFO] == []


@pytest.fixture
async def own_server(jobs):
    with RedisServer() as server:
        async with Redis.from_url(server.url, protocol=2) as jobs.redis:
            jobs.url, jobs.group = server.url, Group(jobs.redis, b"jobs", b"workers")
            yield server


async def test_after_an_empty_restart_no_new_entry_is_skipped_and_little_is_logged(jobs, own_server, caplog):
    seen = []
    await jobs.add(2)
    async with jobs.running(lambda message: seen.append(message), variables={"STREAMHERD_START_FROM": "End"}):
        await jobs.leased("pod-0")
        own_server.stop(kill=True)
        await asyncio.sleep(1)
        own_server.start()
        await jobs.redis.connection_pool.disconnect()
        await jobs.add(5)
        await jobs.drained()
    assert len(seen) == 5
    assert len([record for record in caplog.records if record.levelno > logging.INFO]) <= 3


async def test_an_outage_longer_than_the_lease_makes_nobody_rob_anybody(jobs, own_server, eventually):
    go, calls = asyncio.Event(), []

    async def handle(message):
        calls.append(message.attempt)
        await go.wait()

    await jobs.add(2)
    async with jobs.running(handle, lease="2s"), jobs.running(handle, lease="2s", name="pod-1"):
        await eventually(lambda: len(calls) == 2)
        await asyncio.sleep(1)
        own_server.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(2.2)
        own_server.process.send_signal(signal.SIGCONT)
        await asyncio.sleep(1)
        go.set()
        await jobs.drained()
    assert calls == [1, 1]
    assert "released" not in (await jobs.group.observe()).totals


async def test_a_full_redis_is_drained_all_the_same(jobs, own_server):
    seen = []

    def handle(message):
        seen.append(message.id)
        assert seen.count(message.id) > 1

    await jobs.add(20)
    await jobs.group.ensure("Beginning")
    await jobs.redis.config_set("maxmemory", 1)
    async with jobs.running(handle):
        await jobs.drained()
    assert len(seen) == 40


@pytest.mark.parametrize("lose", ["group", "wake", "leases"])
async def test_whatever_is_deleted_under_a_worker_is_made_again(jobs, lose):
    seen = []
    async with jobs.running(lambda message: seen.append(message.fields[b"n"]), lease="1s"):
        await jobs.leased("pod-0")
        async with jobs.redis.pipeline() as at_once:
            if lose == "group":
                at_once.xgroup_destroy("jobs", "workers")
            else:
                at_once.delete(jobs.group.keys.key(lose.encode()))
            await at_once.xadd("jobs", {"n": 7}).execute()
        await jobs.drained()
        await jobs.leased("pod-0")
    assert seen == [b"7"]


async def test_a_mistyped_group_does_not_replay_a_stream(jobs):
    await jobs.add()
    with pytest.raises(Problem, match="--start-from Beginning"):
        async with jobs.running(lambda message: None, variables={"STREAMHERD_START_FROM": ""}) as worker:
            await worker
    assert await jobs.redis.xinfo_groups("jobs") == []
