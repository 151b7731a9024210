"""A worker written with the library, which brings retries, dead letters, leases and a clean stop."""

import asyncio
import os

from pydantic import BaseModel
from redis.asyncio import Redis

from streamherd.worker import Worker

app = Worker()
redis = Redis.from_url(os.environ["REDIS_URL"], password=os.environ.get("REDIS_PASSWORD", "").strip())
DONE = f"{os.environ['STREAM_NAME']}:done:{os.environ['CONSUMER_GROUP']}"


class Order(BaseModel):
    """An entry that does not fit goes straight to the dead-letter stream."""

    id: str
    work_ms: int = 0


@app.handler(concurrency=10)
async def fulfil(order: Order) -> None:
    await asyncio.sleep(order.work_ms / 1000)
    await redis.hincrby(DONE, order.id)
