"""What each kind of fault may cost: what the settings in stage.py lead to, with room for a busy machine."""

from typing import NamedTuple

from chaos.plan import FAILED, POISONED, STOPPED, UNEXPLAINED, Fault

BATCH = 50
"""What a worker works on at once. A library worker has up to three times as many in hand."""
FULL_SPEED = 400
"""Entries a second: less than a group is sent, and over twice what a throttling dependency accepts."""


class Limit(NamedTuple):
    seconds: float
    """Until the victim's entries are taken back, or a broken pod is deleted. After an outage of Redis, until
    work goes on, and after a fault of the dependency, until it does so at full speed."""
    duplicates: int
    """For each time that it strikes."""


# Kubernetes reports an exit within about a second, and where a pod's status lags it takes 10 s of silence.
# This is well below ackTimeout, which would also do the job.
_EXIT = Limit(13, 3 * BATCH)
# No exit is seen, so it takes a lease of 15 s or the ackTimeout of 20 s.
_SILENCE = Limit(30, 3 * BATCH)
_OUTAGE = Limit(20, 10 * BATCH)

LIMITS: dict[str, Limit] = {
    Fault.WORKER_KILLED: _EXIT,
    Fault.WORKER_OUT_OF_MEMORY: _EXIT,
    Fault.POD_DELETED: _EXIT,
    Fault.WORKER_TERMINATED: _EXIT,
    POISONED: _EXIT,
    STOPPED: _EXIT,
    Fault.WORKER_FROZEN: _SILENCE,
    Fault.NODE_CUT_OFF: _SILENCE,
    Fault.GHOST: Limit(30, 0),
    # Its process works on without a pod, and loses one batch after another.
    Fault.POD_FORCE_DELETED: Limit(30, 20 * BATCH),
    # Nothing that fails has been done, so these four explain no duplicate.
    FAILED: Limit(_EXIT.seconds, 0),
    Fault.DEPENDENCY_DOWN: Limit(20, 0),
    # The rate that was accepted is kept for 60 waits of 0.1 s, and has doubled five times after 11 s.
    Fault.THROTTLING: Limit(20, 0),
    # A pod is replaced after failing for 10 s, but not within a minute of its name's last replacement.
    Fault.WORKER_BROKEN: Limit(70, 0),
    # A standby waits out the Lease of 15 s.
    Fault.OPERATOR_KILLED: Limit(25, 0),
    Fault.API_SERVER_STOPPED: Limit(25, 0),
    Fault.REDIS_RESTARTED: _OUTAGE,
    Fault.REDIS_RESHARDED: _OUTAGE,
    Fault.REDIS_OUT_OF_MEMORY: _OUTAGE,
    # It undoes the acknowledgements of its last moments.
    Fault.REDIS_FAILED_OVER: Limit(20, 100 * BATCH),
    # Entries taken from a living worker would show here.
    UNEXPLAINED: Limit(0, BATCH),
}
