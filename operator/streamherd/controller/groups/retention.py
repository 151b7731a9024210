"""Applying one retention setting every few seconds."""

import math
import time
from collections.abc import Awaitable, Callable
from functools import partial

from streamherd.api.problem import Problem
from streamherd.api.spec import Retention
from streamherd.api.text import printable
from streamherd.controller.plan import Action
from streamherd.controller.result import Result, recheck, warning
from streamherd.policy.retention import KEEP_ALL, RetentionRule
from streamherd.streams.client.errors import Refusal, explain
from streamherd.streams.group import SLICE, Group
from streamherd.streams.retention import Trimmed

_EVERY = 3.0
# Having no retention is a rule too, which other resources on the stream must keep hearing.
_EVERY_WITHOUT_RETENTION = 50.0


class StreamRetention:
    def __init__(self, trim: Callable[[Group, RetentionRule], Awaitable[Trimmed]]) -> None:
        self._trim, self._rule, self._due_at = trim, KEEP_ALL, -math.inf
        self._problem: Problem | None = None
        self.blocked_by: bytes | None = None

    def plan(self, group: Group, retention: Retention | None, what: str) -> Action | None:
        rule = RetentionRule.of(retention)
        if time.monotonic() < self._due_at and rule == self._rule:
            return None
        description = [f"Trim {printable(what)}, as far as retention allows."] if retention else []
        return Action(partial(self._trim_a_while, group, rule), description)

    def report(self) -> Result:
        if self._rule == KEEP_ALL:
            return Result()
        due_in = self._due_at - time.monotonic()
        return warning("RetentionFailing", self._problem) + recheck(due_in if due_in > 0 else _EVERY)

    async def _trim_a_while(self, group: Group, rule: RetentionRule) -> Result:
        started, self._rule, self._problem = time.monotonic(), rule, None
        try:
            more = True
            while more and time.monotonic() < started + SLICE:
                _, self.blocked_by, more = await self._trim(group, rule)
        except Refusal as error:
            more, self._problem = False, explain(error)
        self._due_at = started + (0 if more else _EVERY_WITHOUT_RETENTION if rule == KEEP_ALL else _EVERY)
        return recheck(0 if more else None)
