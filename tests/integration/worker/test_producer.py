"""Publishing, now and later."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis.exceptions import ResponseError

from streamherd.worker import BlockingProducer, Producer


@pytest.fixture
async def producer(redis_url):
    async with Producer(redis_url) as producer:
        yield producer


async def test_an_entry_has_just_the_fields_that_were_given(producer, redis):
    entry_id = await producer.publish("jobs", {"text": "é", b"\xff": b"\x00", "whole": 7, "part": 0.1})
    fields = {b"text": "é".encode(), b"\xff": b"\x00", b"whole": b"7", b"part": b"0.1"}
    assert await redis.xrange("jobs") == [(entry_id.encode(), fields)]


async def test_many_entries_keep_their_order(producer, redis):
    ids = await producer.publish_many("jobs", ({"n": n} for n in range(1200)))
    assert await redis.xrange("jobs") == [(each.encode(), {b"n": b"%d" % n}) for n, each in enumerate(ids)]


async def test_maxlen_keeps_a_stream_near_its_length(redis_url, redis):
    async with Producer(redis_url, maxlen=200) as producer:
        await producer.publish_many("jobs", [{"n": 0}] * 1000)
    assert 200 <= await redis.xlen("jobs") <= 300


async def test_delayed_entries_arrive_in_order_and_not_early(jobs, producer):
    seen = []
    async with jobs.running(lambda message: seen.append((time.time(), message.fields)), lease="1s"):
        began = time.time()
        await producer.publish_many(
            "jobs", [{"n": n // 2, b"\xff": b"\xfe"} for n in range(40)], delay="300ms"
        )
        await jobs.drained()
    assert [fields for _, fields in seen] == [{b"n": b"%d" % (n // 2), b"\xff": b"\xfe"} for n in range(40)]
    assert seen[0][0] - began >= 0.3


@pytest.mark.parametrize(
    ("fields", "delay", "complaint"),
    [
        ({}, 0, "at least one field"),
        ({"n": None}, 0, "'n' must be text, bytes or a number"),
        ({"n": True}, 0, "not bool"),
        ("text", 0, "mapping of fields"),
        ({"streamherd-stream": "jobs"}, 0, "reserved"),
        ({"n": 1}, -1, "delay must be zero or more"),
        ({"n": 1}, "soon", "not a duration"),
        ({f"f{n}": n for n in range(1001)}, 1, "at most 1,000 fields"),
    ],
)
async def test_one_bad_entry_is_refused_before_any_is_sent(producer, redis, fields, delay, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        await producer.publish_many("jobs", [{"good": 1}, fields], delay=delay)
    assert await redis.keys() == []


async def test_a_refusal_is_raised_and_quotes_no_payload(producer, redis):
    await redis.set("jobs", 1)
    with pytest.raises(ResponseError, match="WRONGTYPE") as raised:
        await producer.publish_many("jobs", [{"n": "private"}])
    assert "private" not in str(raised.value)


async def test_threads_share_a_blocking_producer(redis_url, redis):
    with BlockingProducer(redis_url) as producer, ThreadPoolExecutor(20) as threads:
        ids = set(threads.map(lambda n: producer.publish("jobs", {"n": n}), range(100)))
    assert len(ids) == await redis.xlen("jobs") == 100


FORKING = """
import os, sys
from streamherd.worker import BlockingProducer
producer = BlockingProducer(sys.argv[1])
producer.publish("jobs", {"by": "parent"})
if not os.fork():
    producer.publish_many("jobs", [{"by": "child"}])
    os._exit(0)
os.wait()
producer.publish("jobs", {"by": "parent"})
"""


async def test_a_blocking_producer_survives_a_fork(redis_url, redis):
    subprocess.run([sys.executable, "-c", FORKING, redis_url], check=True, timeout=30)  # noqa: ASYNC221
    assert [fields[b"by"] for _, fields in await redis.xrange("jobs")] == [b"parent", b"child", b"parent"]
