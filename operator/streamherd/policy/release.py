"""An order to take entries back from one consumer."""

from dataclasses import dataclass
from enum import StrEnum


class Blame(StrEnum):
    NONE = "none"
    """Nothing failed: the attempt is refunded."""
    CRASH = "crash"
    """The process died or hung, and any entry that it held may be the cause."""
    ERROR = "error"
    """This entry failed, and is tried again after a backoff."""
    PERMANENT = "permanent"
    """This entry can never succeed."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Release:
    """Times are seconds on Redis's clock. The script checks both again, so a stale order steals nothing."""

    consumer: bytes
    delivered_by: float
    """Later deliveries are left alone."""
    alive_after: float
    """A lease renewed later than this cancels the order."""
    blame: Blame
    reason: str
    """PascalCase. A dead letter that follows from this release carries it."""
    process: str = ""
    """Recorded in Redis once the order is carried out, so that it is not given twice."""
