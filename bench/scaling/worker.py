"""The worker of every side: it reads one entry, sleeps, and records how long the entry had waited."""

import asyncio
import os
import signal
import time
from collections.abc import Mapping
from typing import Any

from redis.asyncio import Redis


async def work(redis: Redis, env: Mapping[str, str], stop: asyncio.Event) -> None:
    stream, group, name = env["STREAM_NAME"], env["CONSUMER_GROUP"], env["CONSUMER_NAME"]
    read = ("XREADGROUP", "GROUP", group, name, "COUNT", 1, "BLOCK", 500, "STREAMS", stream, ">")
    # A bare connection, and each acknowledgement sent with the next read: hundreds of these share a core.
    pool: Any = redis.connection_pool
    connection = await pool.get_connection()

    async def call(*commands: tuple[Any, ...]) -> Any:
        await connection.send_packed_command(connection.pack_commands(commands))
        return [await connection.read_response() for _ in commands][-1]

    finish: list[tuple[Any, ...]] = []
    while not stop.is_set():
        found, finish = await call(*finish, read), []
        if found:
            entry, (_, seconds) = found[0][1][0]
            waited = time.time() - int(entry.split(b"-")[0]) / 1000
            await asyncio.sleep(float(seconds))
            finish = [("RPUSH", f"{stream}:waits", waited), ("XACK", stream, group, entry)]
    if finish:
        await call(*finish)
    await pool.release(connection)


async def main() -> None:
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    await work(Redis.from_url(os.environ["REDIS_URL"], protocol=2), os.environ, stop)


if __name__ == "__main__":
    asyncio.run(main())
