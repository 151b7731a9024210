"""Saying what is wrong in few lines, and waiting before the next try."""

import asyncio
import logging
import random
from collections import Counter
from time import monotonic

from streamherd.api.problem import Reason
from streamherd.api.text import printable
from streamherd.engine.front_end import Entry
from streamherd.policy.blame import Blame, Failure
from streamherd.streams.client.errors import explain

log = logging.getLogger("streamherd.worker")

_REMIND_AFTER = 300
_FAILURE_LINE_EVERY = 10


class ProblemLog:
    """One line when a problem begins and one when it is over, however many activities run into it."""

    def __init__(self) -> None:
        self._reasons: dict[str, str] = {}
        self._failures: Counter[str] = Counter()
        self._logged: dict[str, float] = {}

    def failed(self, activity: str, error: BaseException) -> Reason:
        problem = explain(error)
        self._reasons[activity] = problem.reason
        self._failures[activity] += 1
        if monotonic() >= self._logged.get(problem.reason, 0):
            self._logged[problem.reason] = monotonic() + _REMIND_AFTER
            log.warning("Cannot %s, and will keep trying. %s", activity, problem.message)
        return problem.reason

    def succeeded(self, activity: str) -> None:
        if self._reasons.pop(activity, None) is None:
            return
        del self._failures[activity]
        if not self._reasons:
            self._logged.clear()
            log.info("Redis works again.")

    async def back_off(self, activity: str) -> None:
        longest = min(0.025 * 2 ** min(self._failures[activity], 10), 1)
        await asyncio.sleep(random.uniform(longest / 2, longest))


class FailureLog:
    """The first failure of each kind, and then one every few seconds with a count of the others."""

    def __init__(self) -> None:
        self._quiet_until: dict[type, float] = {}
        self._unlogged: Counter[type] = Counter()

    def failed(self, entry: Entry, failure: Failure, final: bool) -> None:
        kind = type(failure.exception)
        if monotonic() < self._quiet_until.get(kind, 0):
            self._unlogged[kind] += 1
            return
        self._quiet_until[kind] = monotonic() + _FAILURE_LINE_EVERY
        others = self._unlogged.pop(kind, 0)
        on_purpose = failure.cause.blame is Blame.PERMANENT or failure.wait is not None
        log.log(
            logging.ERROR if final else logging.WARNING,
            "Entry %s of %s failed on attempt %d, and %s: %s%s",
            printable(entry.id),
            printable(entry.stream),
            entry.attempt,
            "becomes a dead letter" if final else "will be tried again",
            printable(failure.error, 500),
            f" ({others:,} more like it since the last such line)" if others else "",
            exc_info=None if on_purpose else failure.exception,
        )
