"""The tasks or threads that call the handler: as many as its concurrency."""

import asyncio
import threading
from contextlib import suppress
from queue import SimpleQueue

from streamherd.api.problem import Problem, Reason
from streamherd.engine.job_queue import JobQueue
from streamherd.policy.blame import HANDED_BACK
from streamherd.worker.failures import failure_of
from streamherd.worker.handler import Handler

# A handler that never really waits would otherwise keep the loop from every other task.
_YIELD_EVERY = 0.002


async def run_handlers(handler: Handler, queue: JobQueue) -> None:
    """Runs until cancelled. That cancels async handlers; a sync one goes on until it returns."""
    await (_run_tasks if handler.is_async else _run_threads)(handler, queue)


async def _run_tasks(handler: Handler, queue: JobQueue) -> None:
    loop = asyncio.get_running_loop()
    turns = asyncio.Semaphore(0)
    closing = False

    def release(count: int) -> None:
        for _ in range(count):
            turns.release()

    def wake(count: int) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(release, count)

    async def run() -> None:
        yield_at = 0.0
        while not closing:
            job = queue.start()
            if job is None:
                await turns.acquire()
                continue
            try:
                await handler.call_async(job.entries)
            except BaseException as error:
                # Also SystemExit, and a cancellation that was not ours: neither may cost us the runner.
                now = queue.finish(job, HANDED_BACK if closing else failure_of(error))
            else:
                now = queue.finish(job, None)
            if now > yield_at:
                yield_at = now + _YIELD_EVERY
                await asyncio.sleep(0)

    queue.wake_runners = wake
    runners = [asyncio.create_task(run()) for _ in range(handler.concurrency)]
    try:
        # A runner ends only if someone else cancels it, and then the worker must not limp on without it.
        await asyncio.wait(runners, return_when=asyncio.FIRST_COMPLETED)
        raise Problem(Reason.FAILED, "Something cancelled a task on which the worker runs its handler.")
    finally:
        closing = True
        for runner in runners:
            runner.cancel()
        await asyncio.wait(runners)


async def _run_threads(handler: Handler, queue: JobQueue) -> None:
    turns: SimpleQueue[bool] = SimpleQueue()

    def wake(count: int, go_on: bool = True) -> None:
        for _ in range(count):
            turns.put(go_on)

    def run() -> None:
        while True:
            while job := queue.start():
                try:
                    handler.call(job.entries)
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
