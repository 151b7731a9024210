"""The backlog is right on every server, whatever its lag says."""

import random

import pytest
from redis.asyncio import Redis

from dev.redis_server import RedisServer
from streamherd.streams.backlog import Backlog
from streamherd.streams.group import Group


# 6.2 has no lag, and 7.0's is too high after a trim.
@pytest.fixture(scope="module", params=["6.2", "7.0", None])
def server(request):
    with RedisServer(**({"version": request.param} if request.param else {})) as started:
        yield started


class Stream:
    def __init__(self, redis):
        self.redis, self.group = redis, Group(redis, b"jobs", b"workers")

    async def add(self, count):
        async with self.redis.pipeline(transaction=False) as pipeline:
            for n in range(count):
                pipeline.xadd("jobs", {"n": n})
            return await pipeline.execute()

    async def read(self, count):
        await self.redis.xreadgroup("workers", "w-0", {"jobs": ">"}, count=count)

    async def backlog(self):
        return await Backlog().undelivered(self.group, await self.group.observe())


@pytest.fixture
async def stream(server):
    async with Redis.from_url(server.url, protocol=2) as redis:
        await redis.flushall()
        made = Stream(redis)
        await made.group.ensure()
        yield made


async def test_a_deleted_entry_ahead_of_the_cursor(stream):
    ids = await stream.add(4)
    await stream.read(2)
    await stream.redis.xdel("jobs", ids[2])
    assert await stream.backlog() == 1


async def test_a_trim_past_the_cursor(stream):
    await stream.add(5)
    await stream.read(1)
    await stream.redis.xtrim("jobs", 1, approximate=False)
    await stream.read(1)
    assert await stream.backlog() == 0


@pytest.mark.parametrize("history", [0, 3000])
async def test_ten_thousand_wait_for_a_worker_that_reads_one_at_a_time(stream, history):
    ids = await stream.add(history + 10_002)
    await stream.read(history + 1)
    await stream.redis.xdel("jobs", ids[-2])
    assert await stream.backlog() == 10_000


async def test_any_mix_of_adding_reading_trimming_and_deleting(stream):
    chance, redis = random.Random(7), stream.redis
    for _ in range(60):
        ids = await stream.add(chance.choice([1, 40, 400, 1500]))
        await stream.read(chance.choice([1, 30, 700]))
        if chance.random() < 0.2:
            await redis.xtrim("jobs", chance.choice([0, 50, 3000]), approximate=False)
        if chance.random() < 0.2:
            await redis.xdel("jobs", chance.choice(ids))
        cursor = (await stream.group.observe()).cursor
        count = "return #redis.call('XRANGE', KEYS[1], ARGV[1], '+')"
        assert await stream.backlog() == await redis.eval(count, 1, "jobs", f"({cursor}")


async def test_arrivals_are_counted_between_looks(stream):
    backlog = Backlog()
    before = await backlog.added(stream.group, await stream.group.observe())
    await stream.add(1234)
    await stream.read(1234)
    assert await backlog.added(stream.group, await stream.group.observe()) - before == 1234
