"""A worker on the library of any release."""

import asyncio
import os

import dependency
from redis.asyncio import Redis

from streamherd import worker

app = worker.Worker()
redis = Redis.from_url(os.environ["REDIS_URL"], protocol=2)
slow_down = getattr(worker, os.environ["THROTTLING_EXCEPTION"])


@app.handler(concurrency=int(os.environ["CONCURRENCY"]))
async def handle(message: worker.Message) -> None:
    outcome = await dependency.begin(redis, message.fields)
    if outcome == b"throttled":
        raise slow_down("1s")
    dependency.check(outcome)
    await asyncio.sleep(dependency.SECONDS)
    await dependency.finish(redis, message.fields)
