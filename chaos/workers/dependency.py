"""What the workers' code depends on. It fails when the harness says so in the ledger."""

import collections
import os
import threading
import time

import ledger

CALLS_WHILE_THROTTLING = 25
"""A second, for each worker."""

_KEY = f"troubles:{os.environ['CONSUMER_GROUP']}"
_troubles = ledger.insist("HGETALL", _KEY)
_met = set()
_accepted = collections.deque([0], maxlen=CALLS_WHILE_THROTTLING)


def call():
    if _meets(os.environ["POD_UID"]):
        raise RuntimeError("This pod is broken")
    if _meets("down"):
        raise ConnectionError("The dependency is down")


def throttles():
    if time.monotonic() - _accepted[0] < 1 and _meets("throttling"):
        return True
    _accepted.append(time.monotonic())
    return False


def _meets(trouble):
    token = _troubles.get(trouble.encode())
    if token and token not in _met:
        _met.add(token)
        ledger.insist("SADD", "met", token)
    return bool(token)


def _follow():
    global _troubles
    while True:
        time.sleep(0.25)
        _troubles = ledger.insist("HGETALL", _KEY)


threading.Thread(target=_follow, daemon=True).start()
