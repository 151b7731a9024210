"""Applies one retention setting every few seconds."""

import math
import time
from collections.abc import Awaitable, Callable

from redis.exceptions import ResponseError

from streamherd.api.problem import Problem
from streamherd.api.spec import Retention
from streamherd.controller.findings import Findings, Slice
from streamherd.streams.errors import explain
from streamherd.streams.group import Group
from streamherd.streams.retention import Trimmed

_EVERY = 3.0
# Having no retention is a wish too, which other resources on the stream must keep hearing.
_EVERY_WITHOUT_RETENTION = 50.0


class Trimmer:
    def __init__(self, trim: Callable[..., Awaitable[Trimmed]]) -> None:
        self._trim = trim
        self._retention: Retention | None = None
        self._due_at = -math.inf
        self._problem: Problem | None = None
        self.blocked_by: bytes | None = None

    async def run(self, group: Group, retention: Retention | None, findings: Findings) -> None:
        if time.monotonic() >= self._due_at or retention != self._retention:
            self._retention, self._problem = retention, None
            self._due_at = time.monotonic() + (_EVERY if retention else _EVERY_WITHOUT_RETENTION)
            try:
                await self._trim_a_while(group, retention, Slice(findings))
            except ResponseError as error:
                self._problem = explain(error)
        if retention:
            findings.warn("RetentionFailing", self._problem)
            findings.recheck(self._due_at - time.monotonic())

    async def _trim_a_while(self, group: Group, retention: Retention | None, share: Slice) -> None:
        above_length = retention.trim_above_length if retention else None
        after_seconds = retention.trim_after.seconds if retention and retention.trim_after else None
        while True:
            trimmed = await self._trim(
                group.client, group.keys, above_length=above_length, after_seconds=after_seconds
            )
            self.blocked_by = trimmed.blocked_by
            if not trimmed.more:
                return
            if share.used_up():
                self._due_at = -math.inf
                return
