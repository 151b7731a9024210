"""A library worker that does to itself what an entry's `work_ms` names."""

import ctypes
import os
import time
from pathlib import Path

import redis

from streamherd.worker import Worker

app = Worker()
client = redis.Redis.from_url(os.environ["REDIS_URL"])
DONE = f"{os.environ['STREAM_NAME']}:done:{os.environ['CONSUMER_GROUP']}"
IS_BROKEN = bool(client.srem("broken-once", os.environ["CONSUMER_NAME"]))


@app.handler
def handle(entry: dict[str, str]) -> None:
    if IS_BROKEN:
        raise RuntimeError("the process pool is broken")
    match entry["work_ms"]:
        case "crash":
            Path("/dev/termination-log").write_text(f"cannot stomach {entry['id']}")
            os._exit(3)
        case "keep the GIL":
            ctypes.PyDLL(None).sleep(3600)
        case "fill the disk":
            Path("/scratch/large").write_bytes(bytes(4_000_000))
            time.sleep(3600)
        case "fail the probe":
            Path("/scratch/unwell").touch()
            time.sleep(3600)
        case milliseconds:
            time.sleep(int(milliseconds) / 1000)
    client.hincrby(DONE, entry["id"])
