"""The exceptions by which a handler fails, and what each tells the engine."""

import traceback

from streamherd.api.duration import Span, seconds
from streamherd.policy.blame import Cause, Failure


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


def failure_of(error: BaseException) -> Failure:
    # This survives an exception whose __str__ fails.
    text = "".join(traceback.format_exception_only(error)).strip().removeprefix(f"{__name__}.")
    if isinstance(error, Reject):
        cause = Cause.INVALID if isinstance(error, InvalidEntry) else Cause.REJECTED
    else:
        cause = Cause.HANDLER_TIMEOUT if isinstance(error, HandlerTimeout) else Cause.HANDLER_ERROR
    return Failure(cause, text, error.delay if isinstance(error, RetryAfter) else None, error)
