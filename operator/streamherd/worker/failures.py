"""How a handler fails, and what follows for the entry."""

import traceback

from streamherd.policy.release import Blame
from streamherd.streams.group import Verdict
from streamherd.worker.arguments import Span, seconds


class Reject(Exception):
    """The entry can never succeed: it goes to the dead-letter stream at once, with this message."""


class RetryAfter(Exception):
    """Try again after `delay`, in place of the backoff. It uses up an attempt like any other error."""

    def __init__(self, delay: Span, message: str = "") -> None:
        self.delay = seconds("delay", delay, zero_allowed=True)
        super().__init__(message or f"the handler asked for another attempt in {self.delay:g} s")


class InvalidEntry(Reject):
    """The entry does not fit the handler's annotation, or lacks its idempotency key."""


class HandlerTimeout(Exception):
    def __init__(self, timeout: float) -> None:
        super().__init__(f"the handler did not finish within {timeout:g} s")


class Unfinished(Exception):
    """Through no fault of the entry, the handler was not started or was cut short."""


def verdict_for(entry_id: bytes, error: BaseException) -> Verdict:
    if isinstance(error, Unfinished):
        return Verdict(entry_id, Blame.NONE)
    # This survives an exception whose __str__ fails.
    text = "".join(traceback.format_exception_only(error)).strip().removeprefix(f"{__name__}.")
    if isinstance(error, Reject):
        reason = "Invalid" if isinstance(error, InvalidEntry) else "Rejected"
        return Verdict(entry_id, Blame.PERMANENT, reason, text)
    reason = "HandlerTimeout" if isinstance(error, HandlerTimeout) else "HandlerError"
    return Verdict(
        entry_id, Blame.ERROR, reason, text, error.delay if isinstance(error, RetryAfter) else None
    )


def is_final(error: BaseException, attempt: int, max_attempts: float) -> bool:
    """Whether this failure makes a dead letter."""
    return isinstance(error, Reject) or (attempt >= max_attempts and not isinstance(error, Unfinished))
