"""The simplest worker: it reads ten new entries, and works on and acknowledges each in turn."""

import os
import signal
import sys
import time

import dependency
from redis import Redis

STREAM, GROUP, NAME = (os.environ[key] for key in ("STREAM_NAME", "CONSUMER_GROUP", "CONSUMER_NAME"))

signal.signal(signal.SIGTERM, lambda *_: sys.exit())
redis = Redis.from_url(os.environ["REDIS_URL"], protocol=2)
while True:
    for _, entries in redis.xreadgroup(GROUP, NAME, {STREAM: ">"}, count=10, block=2000):
        for entry_id, fields in entries:
            dependency.check(dependency.begin(redis, fields))
            time.sleep(dependency.SECONDS)
            dependency.finish(redis, fields)
            redis.xack(STREAM, GROUP, entry_id)
