"""What all three kinds of worker share: the work itself, and its record in a Redis that no fault touches."""

import contextlib
import os
import signal
import time
import uuid

import redis

WORK_SECONDS = 0.03

_ledger = redis.Redis.from_url(os.environ["LEDGER_URL"], protocol=2)


def insist(*command):
    while True:
        with contextlib.suppress(redis.RedisError):
            return _ledger.execute_command(*command)
        time.sleep(0.2)


def record(numbers):
    # The token lets the audit tell a record that was sent twice from work that was done twice.
    line = f"{uuid.uuid4().hex} {time.time():.3f} {os.environ['CONSUMER_NAME']} {','.join(map(str, numbers))}"
    insist("RPUSH", "done", line)


def count_try(fields):
    """How often an entry has got this far. Its attempts do not say, since some failures cost none."""
    return insist("HINCRBY", "tries", fields[b"n"], 1)


def crash_if_poison(fields):
    if fields.get(b"fate") in (b"crash", b"exit"):
        os._exit(0 if fields[b"fate"] == b"exit" else 1)


def _exhaust_memory(*_):
    # Bounded, in case the container has no limit. The audit then sees a worker that did not die.
    return [b"x" * 2**24 for _ in range(32)]


signal.signal(signal.SIGUSR1, _exhaust_memory)
