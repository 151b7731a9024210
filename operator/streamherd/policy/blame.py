"""Whose fault it is that a delivery did not finish. The operator and the engine name only the cause.

What a blame then does to an entry must be atomic, and is in streams/lua/lib/settle.lua.
"""

from dataclasses import dataclass
from enum import Enum, StrEnum
from typing import NamedTuple, Self

from streamherd.policy.snapshot import Lease


class Blame(StrEnum):
    NONE = "none"
    """Nothing failed: the attempt is refunded."""
    LATER = "later"
    """The worker asks for it again after a wait, which costs no attempt within maxOutage."""
    CRASH = "crash"
    """The process died or hung, and any entry that it held may be the cause."""
    SILENCE = "silence"
    """The same, unless its node was lost, which cannot be known yet."""
    ERROR = "error"
    """This entry failed, and is tried again after a backoff."""
    PERMANENT = "permanent"
    """This entry can never succeed."""


class Cause(Enum):
    """Each has its blame, its words in an Event, and what a dead letter would give as its reason."""

    HANDED_BACK = Blame.NONE, "handed back"
    REPLACED = Blame.NONE, "its process ended"
    POD_GONE = Blame.NONE, "its pod is gone"
    NOT_RUNNING = Blame.NONE, "its container is not running"
    NODE_LOST = Blame.NONE, "its node is lost"
    GHOST = Blame.NONE, "no such pod, and long silent"
    LEASE_EXPIRED_ON_LEAVING = Blame.NONE, "its lease expired"
    LEASE_EXPIRED = Blame.SILENCE, "its lease expired", "LeaseExpired"
    CRASHED = Blame.CRASH, "crashed", "Crashed"
    HUNG = Blame.CRASH, "held beyond ackTimeout", "AckTimeout"
    ACK_TIMEOUT = Blame.ERROR, "held beyond ackTimeout", "AckTimeout"
    HANDLER_ERROR = Blame.ERROR, "failed", "HandlerError"
    HANDLER_TIMEOUT = Blame.ERROR, "timed out", "HandlerTimeout"
    POSTPONED = Blame.LATER, "postponed", "HandlerError"
    THROTTLED = Blame.LATER, "throttled", "HandlerError"
    INTERRUPTED = Blame.NONE, "cancelled"
    REJECTED = Blame.PERMANENT, "rejected", "Rejected"
    INVALID = Blame.PERMANENT, "invalid", "Invalid"

    def __init__(self, blame: Blame, words: str, letter_reason: str = "") -> None:
        self.blame, self.words, self.letter_reason = blame, words, letter_reason


class Failure(NamedTuple):
    """Why a worker gives up an entry that it holds."""

    cause: Cause
    error: str = ""
    wait: float | None = None
    """Seconds until the next attempt, in place of the backoff."""
    exception: BaseException | None = None

    def is_final(self, attempt: int, max_attempts: float) -> bool:
        """Whether it makes a dead letter, unless the worker is failing. A test holds this to settle.lua."""
        blame = self.cause.blame
        return blame is Blame.PERMANENT or (blame is Blame.ERROR and attempt >= max_attempts)


HANDED_BACK = Failure(Cause.HANDED_BACK)
INTERRUPTED = Failure(Cause.INTERRUPTED)
"""For a job that was cut short. What it costs depends on why the worker is stopping."""


@dataclass(frozen=True, slots=True)
class Release:
    """An order to take entries back. The script checks both times, so a stale order steals nothing."""

    consumer: bytes
    cause: Cause
    delivered_by: float
    """In seconds on Redis's clock. Later deliveries are left alone."""
    alive_after: float
    """A lease renewed later than this cancels the order."""
    process: str = ""
    """Recorded in Redis once the order is carried out, so that it is not given twice."""
    revision: str = ""
    """The template revision of that process, under which its outcomes are counted."""

    @classmethod
    def up_to(
        cls, moment: float, consumer: bytes, cause: Cause, process: str = "", revision: str = ""
    ) -> Self:
        return cls(consumer, cause, moment, moment, process, revision)

    @classmethod
    def of_expired(cls, consumer: bytes, lease: Lease, now: float, *, pod_leaving: bool = False) -> Self:
        cause = Cause.LEASE_EXPIRED_ON_LEAVING if pod_leaving else Cause.LEASE_EXPIRED
        return cls(consumer, cause, delivered_by=now, alive_after=lease.renewed)
