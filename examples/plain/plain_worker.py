"""The loop from the Redis tutorial: it reads only `>`, and has no recovery code at all.

An entry has an `id`, and `work_ms`, which stands in for real work. One that is no number crashes the process.
"""

import os
import signal
import sys
import time

import redis

STREAM, GROUP, NAME = (os.environ[key] for key in ("STREAM_NAME", "CONSUMER_GROUP", "CONSUMER_NAME"))

# As a container's first process it would otherwise ignore SIGTERM. It leaves in mid-batch, too.
signal.signal(signal.SIGTERM, lambda *_: sys.exit())

client = redis.Redis.from_url(os.environ["REDIS_URL"], password=os.environ.get("REDIS_PASSWORD", "").strip())
while True:
    for _, entries in client.xreadgroup(GROUP, NAME, {STREAM: ">"}, count=10, block=2000):
        for entry_id, fields in entries:
            time.sleep(int(fields.get(b"work_ms", 0)) / 1000)
            client.hincrby(f"{STREAM}:done:{GROUP}", fields[b"id"])
            client.xack(STREAM, GROUP, entry_id)
