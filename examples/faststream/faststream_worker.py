"""An ordinary FastStream subscriber. By default FastStream reads only `>` and recovers nothing."""

import asyncio
import os

from faststream import FastStream
from faststream.redis import RedisBroker, StreamSub
from faststream.redis.annotations import Redis

STREAM, GROUP, NAME = (os.environ[key] for key in ("STREAM_NAME", "CONSUMER_GROUP", "CONSUMER_NAME"))

broker = RedisBroker(os.environ["REDIS_URL"])
app = FastStream(broker)


@broker.subscriber(stream=StreamSub(STREAM, group=GROUP, consumer=NAME, max_records=10))
async def handle(entry: dict[str, str | int], redis: Redis) -> None:
    await asyncio.sleep(int(entry.get("work_ms", 0)) / 1000)
    await redis.hincrby(f"{STREAM}:done:{GROUP}", str(entry["id"]))
