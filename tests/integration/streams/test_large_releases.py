"""Commands whose cost grows with the pending list or the stream are kept out of the scripts."""

import pytest
from redis.asyncio import Redis

from dev.redis_server import RedisServer
from streamherd.policy.blame import Cause, Release
from streamherd.streams.group import PAGE, Group

AN_HOUR_MS = 3_600_000


async def strand(redis, entries):
    group = Group(redis, b"jobs", b"workers")
    await group.ensure()
    await redis.eval("for i = 1, ARGV[1] do redis.call('XADD', KEYS[1], '*', 'n', i) end", 1, "jobs", entries)
    await redis.xreadgroup("workers", "dead", {"jobs": ">"})
    return group


@pytest.mark.parametrize(
    ("version", "pending", "aged"),
    [("8.8.0", 12_500, True), ("8.8.0", 12_501, False), ("8.6.2", 12_501, False), ("7.4", 12_501, True)],
)
async def test_released_entries_are_aged_unless_that_would_block_the_server(version, pending, aged):
    with RedisServer(version=version) as server:
        async with Redis.from_url(server.url, protocol=2) as redis:
            group = await strand(redis, pending)
            now = (await group.observe()).now
            order = Release(consumer=b"dead", delivered_by=now, alive_after=now, cause=Cause.POD_GONE)
            assert (await group.release(order)).entries == PAGE

            claimed = await redis.xautoclaim("jobs", "workers", "claimer", AN_HOUR_MS, count=10, justid=True)
            assert len(claimed) == (10 if aged else 0)
            assert len(await group.take(b"library", 10)) == 10
            assert (await group.requeue()).entries > 0


async def test_a_scan_does_not_ask_for_what_precedes_the_first_entry(redis):
    group = await strand(redis, 3)
    await redis.config_resetstat()
    await group.scan()
    assert "cmdstat_xrevrange" not in await redis.info("commandstats")
