"""All of a worker's dealings with Redis, on a thread and an event loop that no job can block."""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from time import monotonic

from streamherd.api.problem import Problem, Reason
from streamherd.engine.acknowledger import Acknowledger
from streamherd.engine.fetcher import Fetcher
from streamherd.engine.front_end import FrontEnd
from streamherd.engine.job_queue import JobQueue
from streamherd.engine.lease import LeaseHolder
from streamherd.engine.logs import ProblemLog, log
from streamherd.engine.maintenance import Maintenance
from streamherd.engine.metrics import WorkerCollector
from streamherd.engine.pacing import PATIENCE
from streamherd.engine.probes import serving
from streamherd.engine.settings import Settings
from streamherd.engine.stream import ConsumedStream
from streamherd.engine.threads import in_thread
from streamherd.policy.snapshot import Move
from streamherd.streams.client.connect import connect
from streamherd.streams.client.errors import REDIS_ERRORS, explain
from streamherd.streams.tasks import end

STUCK_LIMIT = 30
"""Seconds for which a job may run on after its timeout, before the process gives up on itself."""
_TICK = 0.1
_SILENT_LIMIT = 60
_CANCELLATION_ALLOWANCE = 1
_LONGEST_HAND_BACK = 5


class Engine:
    def __init__(self, front_end: FrontEnd, settings: Settings) -> None:
        self.queue = JobQueue()
        self.finished: Future[None] = Future()
        self.finished.add_done_callback(lambda _: self.stop())
        self._started = False
        self._front_end, self._settings = front_end, settings
        self._problems = ProblemLog()
        # One connection each for reading, acknowledging and renewing, which so never wait for maintenance.
        self._client = connect(settings.endpoint, max_connections=3 + len(settings.config.streams))
        self._streams = [ConsumedStream(self._client, stream, settings) for stream in settings.config.streams]
        self._lease = LeaseHolder(settings, self._streams, self.queue, self._problems)
        shared = (self._streams, self.queue, self._lease)
        self._acknowledger = Acknowledger(front_end, settings.max_attempts, *shared, self._problems)
        self._fetcher = Fetcher(front_end, *shared, self._acknowledger, self._problems)
        self._maintenance = [Maintenance(stream, self._lease, self._problems) for stream in self._streams]
        # The end of the grace period is kept for handing back.
        self._hand_back_time = min(_LONGEST_HAND_BACK, settings.config.grace_period_seconds / 3)
        self._finish_by = self._exit_by = math.inf
        self._ticked = monotonic()
        self._fault: Problem | None = None
        self._jobs_cancelled = self._crashed = False

    def start(self, cancel_jobs: Callable[[], object]) -> None:
        self._started = True
        in_thread("streamherd-engine", self._run(cancel_jobs), self.finished)

    def stop(self, *, at_once: bool = False) -> None:
        """Safe from any thread, and from a signal handler."""
        patience = 0 if at_once else self._settings.config.grace_period_seconds - self._hand_back_time
        self._finish_by = min(self._finish_by, monotonic() + patience)
        self._exit_by = min(self._exit_by, monotonic() + patience + self._hand_back_time)
        self.queue.closed = True

    def front_end_ended(self) -> None:
        """Unless we cancelled its jobs, that is a crash, however orderly."""
        self._crashed = not self._jobs_cancelled
        self.stop(at_once=self._crashed)

    @property
    def stopping(self) -> bool:
        return self.queue.closed

    @property
    def overdue(self) -> bool:
        """Nothing is left for the engine to do, and the front end has had its time."""
        return (self.finished.done() or not self._started) and monotonic() > self._exit_by

    @property
    def prefetched(self) -> int:
        """The entries that may wait for a runner at present."""
        return self._acknowledger.prefetch.jobs * self._front_end.batch_size

    def _why_not_alive(self) -> str | None:
        """Redis has no part in this: a restart would not bring it back."""
        return "the engine has stalled" if monotonic() - self._ticked > _SILENT_LIMIT else None

    def _why_not_ready(self) -> str | None:
        if self.stopping:
            return "stopping"
        return self._why_not_alive() if self._lease.valid else "holding no lease: see the log"

    async def _run(self, cancel_jobs: Callable[[], object]) -> None:
        loop = asyncio.get_running_loop()

        def wake() -> None:
            with suppress(RuntimeError):  # A job has outlived the engine.
                loop.call_soon_threadsafe(self._acknowledger.due.set)

        self.queue.wake_engine = wake
        async with AsyncExitStack() as resources:
            resources.push_async_callback(self._client.aclose)
            resources.callback(self._lease.close)
            if self._settings.port:
                checks = {"/healthz": self._why_not_alive, "/readyz": self._why_not_ready}
                collector = WorkerCollector(self._settings.group, self._streams, self._acknowledger.timings)
                resources.enter_context(serving(self._settings.host, self._settings.port, checks, collector))
            await self._work(cancel_jobs)
            await self._leave()
        if self._fault:
            raise self._fault

    async def _work(self, cancel_jobs: Callable[[], object]) -> None:
        fetching = asyncio.create_task(self._fetcher.run())
        endless = [self._lease.keep(), self._acknowledger.run(), *(each.run() for each in self._maintenance)]
        tasks = [fetching, *map(asyncio.create_task, endless)]
        try:
            while not self.stopping:
                await self._tick(tasks)
            log.info("Stopping: finishing what has been started, and handing back the rest.")
            while (self.queue.unfinished or not fetching.done()) and monotonic() < self._finish_by:
                await self._tick(tasks)
            self._jobs_cancelled = True
            cancel_jobs()
            self._finish_by = monotonic() + min(_CANCELLATION_ALLOWANCE, self._hand_back_time / 2)
            while monotonic() < self._finish_by and (
                (self.queue.unfinished and self._front_end.cancellable) or not fetching.done()
            ):
                await self._tick(tasks)
        finally:
            await end(*tasks)

    async def _tick(self, tasks: list[asyncio.Task[None]]) -> None:
        self._ticked = monotonic()
        for task in tasks:
            if task.done():
                task.result()
        if self.stopping or self.queue.longest_wait() > PATIENCE:
            self.queue.withdraw_waiting(math.inf if self.stopping else monotonic())
            self._acknowledger.prefetch.reset()
        if timeout := self._front_end.timeout:
            allowance = _CANCELLATION_ALLOWANCE if self._front_end.cancellable else 0
            self.queue.abandon_overdue(timeout + allowance, self._front_end.timed_out())
            if self.queue.stuck_for() > STUCK_LIMIT and not self._fault:
                message = f"A handler still ran {STUCK_LIMIT} s after its timeout. Only a restart can end it."
                self._fault = Problem(Reason.FAILED, message)
                self.stop()
        if self._acknowledger.unsettled():
            self._acknowledger.due.set()
        self.queue.changed.set()
        await asyncio.sleep(_TICK / 5 if self.stopping else _TICK)

    async def _leave(self) -> None:
        failure: BaseException = TimeoutError()
        with suppress(TimeoutError):
            async with asyncio.timeout(max(self._hand_back_time / 2, 0.5)):
                while True:
                    try:
                        await self._acknowledger.flush()
                        await self._lease.leave(crashed=self._crashed)
                        for maintenance in self._maintenance if self._lease.name else ():
                            await maintenance.move([Move.ADVANCE, Move.DEAD_LETTER])
                        return
                    except REDIS_ERRORS as error:
                        failure = error
                        await asyncio.sleep(_TICK)
        log.warning("Could not sign off. What is held is released when the lease ends. %s", explain(failure))
