"""One resource's loop: make a pass, report it, wait."""

import asyncio
import logging
import random
import time

from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.controller.context import Context
from streamherd.controller.deletion import clean_up
from streamherd.controller.http.metrics import Report
from streamherd.controller.passes import Passes
from streamherd.controller.status.build import next_status
from streamherd.controller.status.writer import StatusWriter
from streamherd.kube.inventory import Key
from streamherd.logs import about
from streamherd.streams.tasks import sleep_until

logger = logging.getLogger(__name__)

# Seconds between passes. An idle group is watched by the idle poll instead.
_BUSY_INTERVAL = 0.5
_LONGEST_BUSY_INTERVAL = 8.0
_IDLE_INTERVAL = 60.0
_LONGEST_RETRY = 4.0
_BUSY_PASSES_PER_SECOND = 300


class Reconciler:
    def __init__(self, context: Context, key: Key, resource: StreamConsumerGroup) -> None:
        self._context, self._key = context, key
        self.resource, self.departed = resource, False
        self._status = resource.status
        self._passes = Passes(context, key, resource)
        self._groups = self._passes.groups
        self._writer = StatusWriter(context, resource)
        self._woken = asyncio.Event()
        self._failures = 0

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        context, loop = self._context, "/".join(self._key)
        try:
            while not self.departed:
                self._woken.clear()
                context.health.expect(loop, within=600)
                wait = await self._pass_and_report(self.resource)
                context.health.done(loop)
                await sleep_until(self._woken, at_most=wait)
                self._groups.unwatch()
            await self._stop_reporting()
            await clean_up(context, self._key, self.resource, self._groups, self._woken)
        finally:
            context.health.done(loop)
            await self._stop_reporting()
            await self._groups.close()

    async def _pass_and_report(self, resource: StreamConsumerGroup) -> float:
        """Returns how long to wait for the next."""
        health, started, passes = self._context.health, time.monotonic(), self._passes
        try:
            await passes.run(resource, after_failure=self._failures > 0)
            self._failures = self._failures + 1 if passes.failure else 0
            if passes.failure is Reason.REDIS_UNREACHABLE and self._failures == 1:
                self._writer.publish(self._status, passes.result.events)  # One dropped connection is no news.
                return 0.1
            self._report(resource)
            return min(passes.result.recheck_in, self._interval())
        except Exception as error:
            health.errors["internal"] += 1
            logger.exception("A pass failed", extra=about(*self._key))
            # The error's own text may quote an entry or a Secret.
            message = f"The operator met an unexpected {type(error).__name__}. Its log has the traceback."
            passes.abandon(Problem(Reason.INTERNAL_ERROR, message))
            self._report(resource)
            return _LONGEST_RETRY
        finally:
            health.passes += 1
            health.pass_seconds += time.monotonic() - started

    def _report(self, resource: StreamConsumerGroup) -> None:
        pods = self._context.inventory.pods(self._key)
        self._status, events = next_status(self._status, resource, self._passes, pods, self._context.operator)
        self._writer.publish(self._status, events)
        snapshots = {stream.name: stream.snapshot for stream in self._passes.result.streams}
        self._context.reports[self._key] = Report(resource.spec, self._status, snapshots)

    async def _stop_reporting(self) -> None:
        report = self._context.reports.get(self._key)
        # A new resource of the same name may already have its own.
        if report and report.status is self._status:
            del self._context.reports[self._key]
            self._context.busy.discard(self._key)
        await self._writer.close()

    def _interval(self) -> float:
        busy = self._context.busy
        busy.discard(self._key)
        retry = min(_LONGEST_RETRY, 0.25 * 2 ** min(self._failures, 8)) * random.uniform(0.8, 1)
        if not self._passes.saw_all:
            return retry
        if self._groups.watch_idle(self._passes.result.streams, self.wake):
            return retry if self._failures else _IDLE_INTERVAL * random.uniform(0.7, 1)
        busy.add(self._key)
        return min(max(_BUSY_INTERVAL, len(busy) / _BUSY_PASSES_PER_SECOND), _LONGEST_BUSY_INTERVAL)
