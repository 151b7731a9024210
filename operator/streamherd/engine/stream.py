"""One stream that a worker reads, and what the worker has of it."""

import asyncio
from collections import Counter

from streamherd.api.problem import Problem, Reason
from streamherd.api.text import as_bytes, printable
from streamherd.api.worker_config import WeightedStream
from streamherd.engine.breaker import STREAK_AT_OPENING, Breaker
from streamherd.engine.front_end import Entry
from streamherd.engine.logs import log
from streamherd.engine.settings import Settings
from streamherd.policy.blame import Blame, Cause, Failure
from streamherd.streams.client.connect import Client
from streamherd.streams.group import Group
from streamherd.streams.health import WorkerHealth

_OUTCOMES = {
    Cause.HANDLER_ERROR: "failed",
    Cause.HANDLER_TIMEOUT: "timed_out",
    Cause.POSTPONED: "postponed",
    Cause.THROTTLED: "throttled",
    Cause.REJECTED: "rejected",
    Cause.INVALID: "invalid",
}


class ConsumedStream:
    def __init__(self, client: Client, stream: WeightedStream, settings: Settings) -> None:
        self.name, self.weight = stream.name, stream.weight
        self.key = as_bytes(stream.name)
        group, streams = as_bytes(settings.group), [as_bytes(each.name) for each in settings.config.streams]
        self.group = Group(client, self.key, group, settings.dead_letters, settings.rules, streams)
        self._settings = settings
        self._seen = settings.in_managed_pod

        self.held: set[bytes] = set()
        """Every entry that this process knows to be pending under its name."""
        self.succeeded: list[Entry] = []
        self.skipped: list[bytes] = []
        self.failures: list[tuple[bytes, Failure]] = []
        """These three have yet to reach Redis."""
        self.outcomes: Counter[str] = Counter()
        self._reported = 0
        self._failed_after: list[int] = []
        """For the latest errors, how many entries had succeeded before each."""
        self.breaker = Breaker()

        self.has_backlog = True
        self.has_released = True
        self.needs_maintenance = asyncio.Event()

    async def ensure_group(self) -> bool:
        """Returns whether the group had to be made."""
        outcome = await self.group.ensure(self._settings.start_from, seen_before=self._seen)
        if outcome == "ambiguous":
            raise Problem(
                Reason.START_FROM_REQUIRED,
                f"Stream {self.name!r} has entries, but no group {self._settings.group!r}. If the name is "
                "right, pass --start-from Beginning to handle them, or --start-from End to skip them.",
            )
        self._seen = True
        return outcome == "created"

    def successes_to_report(self) -> int:
        """Each is given out once: a report that gets lost is not sent again."""
        before, self._reported = self._reported, self.outcomes["succeeded"]
        return self._reported - before

    @property
    def ends_in_errors(self) -> bool:
        """Whether enough calls have failed since the last success to open the breaker by themselves."""
        return self._failed_after == [self.outcomes["succeeded"]] * STREAK_AT_OPENING

    def hear(self, health: WorkerHealth) -> None:
        if health.failing and not self.breaker.is_open:
            log.warning(
                "Almost every entry of %s fails. Only probing, at no cost in attempts.", printable(self.name)
            )
        elif self.breaker.is_open and not health.failing:
            log.info("Taking the entries of %s at full speed again.", printable(self.name))
            self.has_backlog = self.has_released = True
        self.breaker.hear(health)

    def skip(self, entry_id: bytes, outcome: str) -> None:
        self.skipped.append(entry_id)
        self.outcomes[outcome] += 1

    def give_up(self, entry_id: bytes, failure: Failure) -> None:
        self.failures.append((entry_id, failure))
        if failure.cause.blame is Blame.ERROR:
            self._failed_after.append(self.outcomes["succeeded"] + len(self.succeeded))
            del self._failed_after[:-STREAK_AT_OPENING]
        self.outcomes[_OUTCOMES.get(failure.cause, "handed_back")] += 1
