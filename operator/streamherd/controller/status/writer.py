"""Writes one resource's status and Events, on change only, and never in the way of a pass."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.status import Status
from streamherd.controller.context import Context
from streamherd.kube import children
from streamherd.kube.client import Json, KubeError
from streamherd.kube.events import Event, Events
from streamherd.kube.paths import RESOURCES
from streamherd.logs import about

logger = logging.getLogger(__name__)

# The least seconds between two writes: for news, and for figures that merely move.
_NEWS_GAP = 0.5
_FIGURES_GAP = 2.0
_FIGURE_WRITES_PER_SECOND = 20
_RETRY_AFTER = 2.0


def _news(status: Status) -> object:
    conditions = [(condition.type, condition.status, condition.reason) for condition in status.conditions]
    streams = [stream.name for stream in status.streams or ()]
    sizes = (status.replicas, status.ready_replicas, status.desired_replicas)
    return status.observed_generation, sizes, conditions, streams


class StatusWriter:
    def __init__(self, context: Context, resource: StreamConsumerGroup) -> None:
        self._context = context
        self._metadata = resource.metadata
        self._subject = about(resource.metadata.namespace, resource.metadata.name)
        self._events = Events(context.api, resource.metadata.namespace, children.reference(resource))
        self._written = self._wanted = resource.status
        self._written_at = -math.inf
        self._logged: dict[str, int] = {}
        """For each kind of write that is failing, the HTTP status that was logged."""
        self._task: asyncio.Task[None] | None = None

    def publish(self, status: Status, events: Iterable[Event]) -> None:
        self._wanted = status
        for event in events:
            # Here, so that the log has all that was done, whatever becomes of the Event.
            level = logging.WARNING if event.warning else logging.INFO
            logger.log(level, "%s", event.message, extra=self._subject | {"reason": event.reason})
            self._events.add(event)
        if (status != self._written or self._events.waiting) and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._flush())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            with suppress(asyncio.CancelledError):
                await self._task

    def _status_is_due(self) -> bool:
        if self._wanted == self._written:
            return False
        figures_gap = max(_FIGURES_GAP, len(self._context.busy) / _FIGURE_WRITES_PER_SECOND)
        gap = figures_gap if _news(self._wanted) == _news(self._written) else _NEWS_GAP
        return time.monotonic() - self._written_at >= gap

    async def _flush(self) -> None:
        while self._wanted != self._written or self._events.waiting:
            # Each has its turn, so that a refused status does not hold up the Events.
            wrote = not self._status_is_due() or await self._attempt("write the status", self._write_status)
            posted = not self._events.waiting or await self._attempt("post an Event", self._events.post_next)
            if not (wrote and posted):
                await asyncio.sleep(_RETRY_AFTER)
            elif not self._events.waiting and self._wanted != self._written:
                await asyncio.sleep(_NEWS_GAP / 2)

    async def _attempt(self, what: str, write: Callable[[], Awaitable[None]]) -> bool:
        """A failure is logged when it begins, not at every retry."""
        try:
            async with self._context.api_slots:
                await write()
        except KubeError as error:
            self._context.health.errors["kubernetes"] += 1
            if self._logged.get(what) != error.status:
                logger.warning("Cannot %s: %s", what, error, extra=self._subject)
            self._logged[what] = error.status
            return False
        if self._logged.pop(what, None) is not None:
            logger.info("Can %s again", what, extra=self._subject)
        return True

    async def _write_status(self) -> None:
        status = self._wanted
        changes: list[Json] = [
            {"op": "test", "path": "/metadata/uid", "value": self._metadata.uid},
            {"op": "add", "path": "/status", "value": status.model_dump(mode="json", exclude_none=True)},
        ]
        path = RESOURCES.path(self._metadata.namespace, self._metadata.name)
        await self._context.api.patch(f"{path}/status", changes)
        self._written, self._written_at = status, time.monotonic()
