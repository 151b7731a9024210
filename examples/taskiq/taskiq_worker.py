"""An ordinary taskiq worker. Its broker is given the pod's name, in place of a random one."""

import asyncio
import os

from redis.asyncio import Redis
from taskiq_redis import RedisStreamBroker

STREAM, GROUP, NAME = (os.environ[key] for key in ("STREAM_NAME", "CONSUMER_GROUP", "CONSUMER_NAME"))

broker = RedisStreamBroker(
    os.environ["REDIS_URL"], queue_name=STREAM, consumer_group_name=GROUP, consumer_name=NAME, xread_count=10
)
redis = Redis.from_url(os.environ["REDIS_URL"])


@broker.task(task_name="notify")
async def notify(id: str, work_ms: int = 0) -> None:
    await asyncio.sleep(work_ms / 1000)
    await redis.hincrby(f"{STREAM}:done:{GROUP}", id)
