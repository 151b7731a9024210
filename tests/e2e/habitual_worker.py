"""Workers without the library that have habits of their own. The argument names one."""

import os
import sys
import time

import redis

STREAM, GROUP, POD = (os.environ[key] for key in ("STREAM_NAME", "CONSUMER_GROUP", "CONSUMER_NAME"))
client = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True, protocol=2)


def read(name, count=1):
    reply = client.xreadgroup(GROUP, name, {STREAM: ">"}, count=count, block=500)
    return reply[0][1] if reply else []


def work(entries):
    for entry_id, fields in entries:
        if fields["work_ms"] == "crash":
            time.sleep(0.3)
            os._exit(1)
        # Only the first try is slow, so that a test need not wait for the second.
        if client.sadd(f"{STREAM}:tried", fields["id"]):
            time.sleep(int(fields["work_ms"]) / 1000)
        client.hincrby(f"{STREAM}:done:{GROUP}", fields["id"])
        client.xack(STREAM, GROUP, entry_id)
    return len(entries)


habit, done, random_name = sys.argv[1], 0, os.urandom(8).hex()
while habit != "recycles" or done < 10:
    if habit == "reclaims":
        work(client.xautoclaim(STREAM, GROUP, "app", 2000, count=10)[1] or read("app", 10))
    else:
        done += work(read({"recycles": POD, "derived": f"{POD}.mailer", "random": random_name}[habit]))
