"""The tasks or threads that call the handler: as many as its concurrency."""

import asyncio
import threading
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from queue import SimpleQueue
from typing import Any, cast

from streamherd.api.problem import Problem, Reason
from streamherd.engine.job_queue import JobQueue
from streamherd.policy.blame import INTERRUPTED
from streamherd.worker.failures import failure_of
from streamherd.worker.handler import Handler

# A handler that never really waits would otherwise keep the loop from every other task.
_YIELD_EVERY = 0.002


async def run_handlers(handler: Handler, queue: JobQueue) -> None:
    """Runs until cancelled. That cancels async handlers; a sync one goes on until it returns.

    Each call sees the context variables of our caller, and none that an earlier call has set.
    """
    await (_run_tasks if handler.is_async else _run_threads)(handler, queue, copy_context())


async def _run_tasks(handler: Handler, queue: JobQueue, baseline: Context) -> None:
    """A task for each call would cost more than all the rest, so a runner serves until a call changes it."""
    loop, host = asyncio.get_running_loop(), _this_task()
    turns = asyncio.Semaphore(0)
    runners: set[asyncio.Task[None]] = set()
    lost_one = asyncio.Event()
    bound = list(baseline.items())
    closing = False

    def release(count: int) -> None:
        for _ in range(count):
            turns.release()

    def wake(count: int) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(release, count)

    def add_runner() -> None:
        context = baseline.copy()
        runner = asyncio.create_task(run(context), context=context)
        runners.add(runner)
        runner.add_done_callback(ended)

    def ended(runner: asyncio.Task[None]) -> None:
        runners.remove(runner)
        if runner.cancelled() or runner.exception():
            lost_one.set()

    async def run(context: Context) -> None:
        runner, yield_at = _this_task(), 0.0
        while not closing:
            job = queue.start()
            if job is None:
                await turns.acquire()
                continue
            try:
                await handler.call_async(job.entries)
            except BaseException as error:
                # The count alone proves nothing: before Python 3.13 a TaskGroup that fails leaves it raised.
                cancelled = runner.cancelling() and isinstance(error, asyncio.CancelledError)
                if cancelled or closing or host.cancelling():
                    queue.finish(job, INTERRUPTED)
                    raise asyncio.CancelledError from None
                # Also SystemExit, and a CancelledError of the handler's own: neither may cost us the runner.
                now = queue.finish(job, failure_of(error))
            else:
                now = queue.finish(job, None)
            if runner.cancelling() or not _holds_only(context, bound):
                if not (closing or host.cancelling()):
                    add_runner()
                return
            if now > yield_at:
                yield_at = now + _YIELD_EVERY
                await asyncio.sleep(0)

    queue.wake_runners = wake
    for _ in range(handler.concurrency):
        add_runner()
    try:
        # The worker must not limp on without a runner that someone else has cancelled.
        await lost_one.wait()
        raise Problem(Reason.FAILED, "Something cancelled a task on which the worker runs its handler.")
    finally:
        closing = True
        for runner in runners:
            runner.cancel()
        if runners:
            await asyncio.wait(runners)


def _this_task() -> asyncio.Task[Any]:
    return cast(asyncio.Task[Any], asyncio.current_task())


def _holds_only(context: Context, bound: list[tuple[ContextVar[Any], Any]]) -> bool:
    """By identity: comparing contexts with == would run the values' own __eq__, and believe it."""
    for variable, value in bound:
        if context.get(variable) is not value:
            return False
    return len(context) == len(bound)


async def _run_threads(handler: Handler, queue: JobQueue, baseline: Context) -> None:
    turns: SimpleQueue[bool] = SimpleQueue()

    def wake(count: int, go_on: bool = True) -> None:
        for _ in range(count):
            turns.put(go_on)

    def run() -> None:
        while True:
            while job := queue.start():
                try:
                    baseline.copy().run(handler.call, job.entries)
                except BaseException as error:
                    queue.finish(job, failure_of(error))
                else:
                    queue.finish(job, None)
            if not turns.get():
                return

    queue.wake_runners = wake
    try:
        for number in range(handler.concurrency):
            # Daemons, because a handler that outlasts the grace period must not keep the process alive.
            threading.Thread(target=run, name=f"streamherd-handler-{number}", daemon=True).start()
        await asyncio.Future()
    finally:
        wake(handler.concurrency, go_on=False)
