"""A hand-written worker on redis-py's defaults. It reads only `>`, or with `claiming` also runs XAUTOCLAIM.

After an error of Redis it forgets what it had read, and on SIGTERM it leaves in mid-batch. When its
dependency is down the claiming one goes on without acknowledging, and the other crashes. In a broken pod both
crash.
"""

import os
import signal
import sys
import time

import dependency
import ledger
import redis

STREAM, GROUP, NAME = (os.environ[key] for key in ("STREAM_NAME", "CONSUMER_GROUP", "CONSUMER_NAME"))
BATCH = 50
# Longer than any run, so that it finds only what the operator has released.
CLAIM_AFTER_MS = 86_400_000


def process(client, entries):
    if entries:
        dependency.call()
        time.sleep(ledger.WORK_SECONDS)
        for _, fields in entries:
            ledger.crash_if_poison(fields)
        ledger.record(int(fields[b"n"]) for _, fields in entries)
        client.xack(STREAM, GROUP, *(entry_id for entry_id, _ in entries))


def work(client):
    while True:
        if sys.argv[1] == "claiming":
            process(client, client.xautoclaim(STREAM, GROUP, NAME, CLAIM_AFTER_MS, count=BATCH)[1])
        for _, entries in client.xreadgroup(GROUP, NAME, {STREAM: ">"}, count=BATCH, block=250):
            process(client, entries)


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
while True:
    try:
        with redis.RedisCluster.from_url(os.environ["REDIS_URL"], protocol=2) as cluster:
            work(cluster)
    except (redis.RedisError, redis.exceptions.RedisClusterException) as error:
        print(repr(error), flush=True)
        time.sleep(0.5)
    except ConnectionError:
        if sys.argv[1] != "claiming":
            raise
        time.sleep(0.5)
