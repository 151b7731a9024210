"""What all three kinds of worker share: the work itself, and its record in a Redis that no fault touches."""

import contextlib
import os
import signal
import time
import uuid

import redis

WORK_SECONDS = 0.03

_ledger = redis.Redis.from_url(os.environ["LEDGER_URL"], protocol=2)


def record(numbers):
    # The token lets the audit tell a record that was sent twice from work that was done twice.
    line = f"{uuid.uuid4().hex} {time.time():.3f} {os.environ['CONSUMER_NAME']} {','.join(map(str, numbers))}"
    while True:
        with contextlib.suppress(redis.RedisError):
            return _ledger.rpush("done", line)
        time.sleep(0.2)


def crash_if_poison(fields):
    if fields.get(b"fate") == b"crash":
        os._exit(1)


def _exhaust_memory(*_):
    # Bounded, in case the container has no limit. The audit then sees a worker that did not die.
    return [b"x" * 2**24 for _ in range(32)]


signal.signal(signal.SIGUSR1, _exhaust_memory)
