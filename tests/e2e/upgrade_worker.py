"""A library worker for every release. An entry's `fate` applies until the stream's `mended` key is set."""

import asyncio
import os

from redis.asyncio import Redis

from streamherd.worker import Message, Reject, Worker

app = Worker()
redis = Redis.from_url(os.environ["REDIS_URL"])


@app.handler(concurrency=10, idempotency_key="id")
async def handle(message: Message) -> None:
    fate = message.fields.get(b"fate")
    while fate and not await redis.exists(f"{message.stream}:mended"):
        if fate == b"fail":
            raise ConnectionError("The database is away")
        if fate == b"reject":
            raise Reject("No such customer")
        if fate == b"crash":
            os._exit(1)
        await asyncio.sleep(0.1)
    await redis.hincrby(f"{message.stream}:done:{os.environ['CONSUMER_GROUP']}", message.fields[b"id"])
    await redis.hset(f"{message.stream}:attempts", message.fields[b"id"], message.attempt)
