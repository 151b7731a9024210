"""The worker of every side: it reads one entry, sleeps, and records how long the entry had waited."""

import asyncio
import os
import signal
import time
from collections.abc import Mapping

from redis.asyncio import Redis


async def work(redis: Redis, env: Mapping[str, str], stop: asyncio.Event) -> None:
    stream, group, name = env["STREAM_NAME"], env["CONSUMER_GROUP"], env["CONSUMER_NAME"]
    # Each acknowledgement travels with the next read, to keep the machine's load low.
    pipeline = redis.pipeline(transaction=False)
    while not stop.is_set():
        *_, found = await pipeline.xreadgroup(group, name, {stream: ">"}, count=1, block=500).execute()
        if found:
            entry, fields = found[0][1][0]
            waited = time.time() - int(entry.split(b"-")[0]) / 1000
            await asyncio.sleep(float(fields[b"seconds"]))
            pipeline.rpush(f"{stream}:waits", waited).xack(stream, group, entry)
    await pipeline.execute()


async def main() -> None:
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    await work(Redis.from_url(os.environ["REDIS_URL"], protocol=2), os.environ, stop)


if __name__ == "__main__":
    asyncio.run(main())
