"""The exceptions by which a handler fails, and what each tells the engine."""

import traceback

from streamherd.api.duration import Span, seconds
from streamherd.policy.blame import Cause, Failure


class Reject(Exception):
    """The entry can never succeed: it goes to the dead-letter stream at once, with this message."""


class RetryAfter(Exception):
    """Try this entry again after `delay`. It is no failure, and costs no attempt within `retry.maxOutage`."""

    def __init__(self, delay: Span, message: str = "") -> None:
        self.delay = seconds("delay", delay, zero_allowed=True)
        super().__init__(message or f"the handler asked to wait {self.delay:g} s")


class Throttled(RetryAfter):
    """The whole group waits for `delay`, and then finds the rate of calls that is accepted."""


class InvalidEntry(Reject):
    """The entry does not fit the handler's annotation, or lacks its idempotency key."""


class HandlerTimeout(Exception):
    def __init__(self, timeout: float) -> None:
        super().__init__(f"the handler did not finish within {timeout:g} s")


_CAUSES = {
    InvalidEntry: Cause.INVALID,
    Reject: Cause.REJECTED,
    Throttled: Cause.THROTTLED,
    RetryAfter: Cause.POSTPONED,
    HandlerTimeout: Cause.HANDLER_TIMEOUT,
}


def failure_of(error: BaseException) -> Failure:
    # This survives an exception whose __str__ fails.
    text = "".join(traceback.format_exception_only(error)).strip().removeprefix(f"{__name__}.")
    cause = next((cause for kind, cause in _CAUSES.items() if isinstance(error, kind)), Cause.HANDLER_ERROR)
    return Failure(cause, text, error.delay if isinstance(error, RetryAfter) else None, error)
