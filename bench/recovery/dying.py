"""The work of both benchmark workers: die on an entry's first delivery, and note when the second comes.

Run as a program, it is a worker that reads only `>`.
"""

import os
import signal
import sys
from typing import Any

import redis

STREAM, GROUP, NAME = (os.environ[key] for key in ("STREAM_NAME", "CONSUMER_GROUP", "CONSUMER_NAME"))
client = redis.Redis.from_url(os.environ["REDIS_URL"])
# Redis's clock times both ends.
stamp = client.register_script("""
    local now = redis.call('TIME')
    return redis.call('RPUSH', KEYS[1], ARGV[1] .. ' ' .. now[1] .. string.format('%06d', now[2]))
""")


def work(entry: bytes) -> None:
    if stamp([b"deliveries:%s:%s" % (STREAM.encode(), entry)], [NAME]) == 1:
        # As abrupt as SIGKILL, which a container's first process cannot send to itself.
        os._exit(137)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    while True:
        streams: Any = client.xreadgroup(GROUP, NAME, {STREAM: ">"}, count=10, block=2000)
        for _, entries in streams:
            for entry_id, fields in entries:
                work(fields[b"id"])
                client.xack(STREAM, GROUP, entry_id)
