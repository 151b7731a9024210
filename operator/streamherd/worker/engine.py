"""All of a worker's dealings with Redis, on a thread and an event loop that no handler can block."""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from time import monotonic

from streamherd.api.problem import Problem
from streamherd.streams.connection import connect
from streamherd.streams.errors import REDIS_ERRORS, explain
from streamherd.streams.tasks import end
from streamherd.worker.desk import Desk
from streamherd.worker.fetcher import Fetcher
from streamherd.worker.handler import Handler
from streamherd.worker.lease import Lease
from streamherd.worker.logs import Troubles, log
from streamherd.worker.metrics import WorkerCollector
from streamherd.worker.pacing import PATIENCE
from streamherd.worker.probes import serving
from streamherd.worker.settings import Settings
from streamherd.worker.settler import Settler
from streamherd.worker.source import Source
from streamherd.worker.threads import in_thread
from streamherd.worker.upkeep import Upkeep

STUCK_LIMIT = 30
"""Seconds for which a handler may run on after its timeout, before the process gives up on itself."""
_TICK = 0.1
_SILENT_LIMIT = 60
_CANCELLATION_ALLOWANCE = 1
_LONGEST_FAREWELL = 5


class Engine:
    def __init__(self, handler: Handler, settings: Settings) -> None:
        self.desk = Desk()
        self.finished: Future[None] = Future()
        self.finished.add_done_callback(lambda _: self.stop())
        self._started = False
        self._handler, self._settings = handler, settings
        self._troubles = Troubles()
        # One connection each for reading, acknowledging and renewing, which so never wait for upkeep.
        self._client = connect(settings.endpoint, max_connections=3 + len(settings.config.streams))
        self._sources = [Source(self._client, stream, settings) for stream in settings.config.streams]
        self._lease = Lease(settings, self._sources, self.desk, self._troubles)
        shared = (handler, settings.max_attempts, self._sources, self.desk, self._lease)
        self._settler = Settler(*shared, self._troubles)
        self._fetcher = Fetcher(*shared, self._settler, self._troubles)
        self._upkeep = [Upkeep(source, self._lease, self._troubles) for source in self._sources]
        # The end of the grace period is kept for handing back.
        self._farewell = min(_LONGEST_FAREWELL, settings.config.grace_period_seconds / 3)
        self._finish_by = self._exit_by = math.inf
        self._ticked = monotonic()
        self._fault: Problem | None = None

    def start(self, cancel_handlers: Callable[[], object]) -> None:
        self._started = True
        in_thread("streamherd-engine", self._run(cancel_handlers), self.finished)

    def stop(self, *, at_once: bool = False) -> None:
        """Safe from any thread, and from a signal handler."""
        patience = 0 if at_once else self._settings.config.grace_period_seconds - self._farewell
        self._finish_by = min(self._finish_by, monotonic() + patience)
        self._exit_by = min(self._exit_by, monotonic() + patience + self._farewell)
        self.desk.closed = True

    @property
    def stopping(self) -> bool:
        return self.desk.closed

    @property
    def overdue(self) -> bool:
        """Nothing is left for the engine to do, and the handlers and the lifespan have had their time."""
        return (self.finished.done() or not self._started) and monotonic() > self._exit_by

    @property
    def prefetched(self) -> int:
        """The entries that may wait for a runner at present."""
        return self._settler.prefetch.jobs * self._handler.batch_size

    def _why_not_alive(self) -> str | None:
        """Redis has no part in this: a restart would not bring it back."""
        return "the engine has stalled" if monotonic() - self._ticked > _SILENT_LIMIT else None

    def _why_not_ready(self) -> str | None:
        if self.stopping:
            return "stopping"
        return self._why_not_alive() if self._lease.valid else "holding no lease: see the log"

    async def _run(self, cancel_handlers: Callable[[], object]) -> None:
        loop = asyncio.get_running_loop()

        def wake() -> None:
            with suppress(RuntimeError):  # A handler has outlived the engine.
                loop.call_soon_threadsafe(self._settler.due.set)

        self.desk.wake_engine = wake
        async with AsyncExitStack() as resources:
            resources.push_async_callback(self._client.aclose)
            resources.callback(self._lease.close)
            if self._settings.port:
                checks = {"/healthz": self._why_not_alive, "/readyz": self._why_not_ready}
                collector = WorkerCollector(self._settings.group, self._sources, self._settler.timings)
                resources.enter_context(serving(self._settings.host, self._settings.port, checks, collector))
            await self._work(cancel_handlers)
            await self._leave()
        if self._fault:
            raise self._fault

    async def _work(self, cancel_handlers: Callable[[], object]) -> None:
        fetching = asyncio.create_task(self._fetcher.run())
        endless = [self._lease.keep(), self._settler.run(), *(upkeep.run() for upkeep in self._upkeep)]
        tasks = [fetching, *map(asyncio.create_task, endless)]
        try:
            while not self.stopping:
                await self._tick(tasks)
            log.info("Stopping: finishing what has been started, and handing back the rest.")
            while (self.desk.unfinished or not fetching.done()) and monotonic() < self._finish_by:
                await self._tick(tasks)
            cancel_handlers()
            self._finish_by = monotonic() + min(_CANCELLATION_ALLOWANCE, self._farewell / 2)
            while monotonic() < self._finish_by and (
                (self.desk.unfinished and self._handler.is_async) or not fetching.done()
            ):
                await self._tick(tasks)
        finally:
            await end(*tasks)

    async def _tick(self, tasks: list[asyncio.Task[None]]) -> None:
        self._ticked = monotonic()
        for task in tasks:
            if task.done():
                task.result()
        if self.stopping or self.desk.longest_wait() > PATIENCE:
            self.desk.withdraw_waiting()
            self._settler.prefetch.reset()
        if timeout := self._handler.timeout:
            self.desk.abandon_overdue(timeout, _CANCELLATION_ALLOWANCE if self._handler.is_async else 0)
            if self.desk.stuck_for() > STUCK_LIMIT and not self._fault:
                self._fault = Problem(
                    "HandlerStuck",
                    f"A handler still ran {STUCK_LIMIT} s after its timeout. Only a restart can end it.",
                )
                self.stop()
        if self._settler.unsettled():
            self._settler.due.set()
        self.desk.changed.set()
        await asyncio.sleep(_TICK / 5 if self.stopping else _TICK)

    async def _leave(self) -> None:
        failure: BaseException = TimeoutError()
        with suppress(TimeoutError):
            async with asyncio.timeout(max(self._farewell / 2, 0.5)):
                while True:
                    try:
                        await self._settler.flush()
                        await self._lease.leave()
                        break
                    except REDIS_ERRORS as error:
                        failure = error
                        await asyncio.sleep(_TICK)
                for upkeep in self._upkeep if self._lease.name else ():
                    await upkeep.bury()
                return
        log.warning("Could not sign off. What is held is released when the lease ends. %s", explain(failure))
