"""Large commands and replies, through a relay that limits the rate."""

import asyncio
import os
import socket
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial

import pytest
from redis import exceptions

from dev.redis_topologies import PrivateCA
from streamherd.streams.client.connect import connect
from streamherd.streams.client.endpoint import Endpoint, Tls
from streamherd.worker import Worker

TIMEOUT = 0.5
MB = 1_000_000


@asynccontextmanager
async def relay(url, rate, dies_after=float("inf")):
    """Gives the URL to use. Each direction carries `rate` bytes a second, and falls silent in the end."""
    target, tasks = Endpoint.from_url(url), []

    async def carry(source, sink):
        carried = 0
        with suppress(OSError):
            while carried < dies_after and (data := await source.read(rate // 50)):
                sink.write(data)
                carried += len(data)
                await asyncio.sleep(len(data) / rate)
        if carried >= dies_after:
            await asyncio.Future()

    async def serve(reader, writer):
        tasks.append(asyncio.current_task())
        from_redis, to_redis = await asyncio.open_connection(target.host, target.port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(carry(reader, to_redis), carry(from_redis, writer))
        writer.transport.abort()
        to_redis.transport.abort()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        server.sockets[0].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        try:
            yield url.replace(f":{target.port}", f":{server.sockets[0].getsockname()[1]}")
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


def client_of(url):
    return aclosing(connect(Endpoint.from_url(url), socket_timeout=TIMEOUT))


async def test_a_batch_that_takes_longer_to_arrive_than_the_timeout_is_done(jobs, monkeypatch):
    monkeypatch.setattr("streamherd.engine.engine.connect", partial(connect, socket_timeout=TIMEOUT))
    app, batches = Worker(), []
    app.batch_handler(lambda batch: batches.append([len(each.fields[b"data"]) for each in batch]), size=100)
    await jobs.add(100, data="x" * 30_000)
    async with relay(jobs.url, rate=2 * MB) as url, jobs.running(app, variables={"REDIS_URL": url}):
        await jobs.drained()
    assert batches == [[30_000] * 100]


async def test_a_command_that_takes_longer_to_send_than_the_timeout_is_done(redis, redis_url):
    async with relay(redis_url, rate=25 * MB) as url, client_of(url) as client:
        await client.set("large", b"x" * 40 * MB)
    assert await redis.strlen("large") == 40 * MB


@pytest.mark.parametrize(
    "network",
    [{"rate": 20 * MB, "dies_after": MB}, {"rate": 2000}],
    ids=["falls silent", "only drips"],
)
@pytest.mark.parametrize("words", [("GET", "large"), ("SET", "other", b"x" * 20 * MB)], ids=["read", "write"])
async def test_a_connection_that_stalls_part_way_times_out(redis, redis_url, network, words):
    await redis.set("large", b"x" * 2 * MB)
    async with relay(redis_url, **network) as url, client_of(url) as client:
        with pytest.raises(exceptions.TimeoutError):
            await asyncio.wait_for(client.execute_command(*words), 10 * TIMEOUT)
        assert await client.strlen("large") == 2 * MB  # On a new connection, with nothing left of the old.


async def test_the_rest_of_a_command_is_never_sent_on_a_new_connection(redis, redis_url):
    async with client_of(redis_url) as client:
        connection = await client.connection_pool.get_connection()
        send = connection._send_packed_command

        async def send_and_lose_the_connection(piece):
            await send(piece)
            await connection.disconnect()

        connection._send_packed_command = send_and_lose_the_connection
        with pytest.raises(exceptions.ConnectionError):
            await connection.send_command("SET", "large", b"\r\nSET smuggled 1\r\n" * 10_000)
    assert await redis.keys() == []


@pytest.fixture(params=["plain", "TLS"])
def endpoint(request, redis_url, tmp_path):
    if request.param == "plain":
        yield Endpoint.from_url(redis_url)
        return
    ca = PrivateCA(tmp_path, "redis.test")
    files = {"ca": ca.ca_file, "certificate": ca.certificate_file, "key": ca.key_file}
    tls = Tls(**{name: file.read_text() for name, file in files.items()}, server_name="redis.test")
    with ca.server() as server:
        yield Endpoint(host=server.host, port=server.port, tls=tls)


async def test_large_replies_on_connections_that_share_a_buffer_arrive_intact(endpoint):
    values = {name: os.urandom(3 * MB) for name in "abcd"}
    async with aclosing(connect(endpoint)) as client:
        await client.mset(values)
        for _ in range(2):
            assert await asyncio.gather(*map(client.get, values)) == list(values.values())


async def test_replies_that_have_piled_up_unread_still_arrive(endpoint):
    value = os.urandom(3 * MB)
    async with aclosing(connect(endpoint)) as client:
        await client.set("large", value)
        connection = await client.connection_pool.get_connection()
        await connection.send_command("GET", "large")
        await asyncio.sleep(0.2)
        assert await connection.read_response() == value


async def test_an_idle_connection_that_redis_has_closed_is_replaced(endpoint):
    async with aclosing(connect(endpoint)) as client, aclosing(connect(endpoint)) as other:
        first = await client.client_id()
        await other.client_kill_filter(_id=first)
        await asyncio.sleep(0.1)
        assert await client.client_id() != first


async def test_a_server_that_talks_unasked_cannot_fill_our_memory():
    stopped_at = asyncio.Future()

    async def flood(reader, writer):
        await reader.read(100)
        writer.write(b"+PONG\r\n")
        await asyncio.sleep(0.1)
        sent = 0
        with suppress(TimeoutError):
            while sent < 100:
                writer.write(b"x" * MB)
                await asyncio.wait_for(writer.drain(), TIMEOUT)
                sent += 1
        stopped_at.set_result(sent)
        writer.transport.abort()

    server = await asyncio.start_server(flood, "127.0.0.1", 0)
    async with server, client_of(f"redis://127.0.0.1:{server.sockets[0].getsockname()[1]}") as client:
        await client.ping()
        assert await stopped_at < 50
