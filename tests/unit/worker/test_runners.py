"""How a job ends when its task is cancelled."""

import asyncio
import math
import sys
from contextlib import suppress

import pytest

from streamherd.api.problem import Problem
from streamherd.engine.job_queue import Job, JobQueue
from streamherd.policy.blame import INTERRUPTED, Cause
from streamherd.worker import Message
from streamherd.worker.handler import Handler
from streamherd.worker.runners import run_handlers


def queue_of(count):
    queue = JobQueue()
    queue.open_until = math.inf
    queue.offer([Job(None, [Message("jobs", b"%d-0" % n, {})], 0) for n in range(count)])
    return queue


def failures(queue):
    return [job.failure for job in queue.collect()]


async def wait():
    await asyncio.Future()


async def wait_and_fail_to_clean_up():
    try:
        await asyncio.Future()
    finally:
        raise ConnectionError("the transaction could not be rolled back")


@pytest.mark.parametrize("work", [wait, wait_and_fail_to_clean_up])
async def test_a_job_that_our_closing_cuts_short_is_interrupted(work):
    async def handle(message):
        hosting.cancel()
        await work()

    queue = queue_of(2)
    hosting = asyncio.create_task(run_handlers(Handler(handle), queue))
    await asyncio.wait([hosting])
    assert failures(queue) == [INTERRUPTED]


async def test_a_job_whose_task_someone_else_cancels_is_interrupted_and_the_worker_ends():
    async def handle(message):
        asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
        await wait()

    queue = queue_of(2)
    with pytest.raises(Problem, match="Something cancelled a task"):
        await asyncio.wait_for(run_handlers(Handler(handle), queue), 5)
    assert failures(queue) == [INTERRUPTED]


@pytest.mark.parametrize("work", [wait, wait_and_fail_to_clean_up])
def test_jobs_are_interrupted_when_another_task_exits_and_the_loop_is_torn_down(work):
    async def leave():
        sys.exit(3)

    async def handle(message):
        if message.id == "9-0":
            leaving.append(asyncio.create_task(leave()))
        await work()

    queue, leaving = queue_of(12), []
    with pytest.raises(SystemExit):
        asyncio.run(run_handlers(Handler(handle, concurrency=10), queue))
    assert leaving[0].exception().code == 3
    assert failures(queue) == [INTERRUPTED] * 10


async def test_cancellations_inside_a_handler_are_its_own_errors():
    async def fail():
        raise ValueError

    async def in_a_task_group():
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())

    async def await_a_cancelled_task():
        task = asyncio.create_task(wait())
        task.cancel()
        await task

    async def finish():
        done.set()

    async def handle(message):
        await steps.pop(0)()

    steps = [in_a_task_group, await_a_cancelled_task, wait, await_a_cancelled_task, finish]
    queue, done = queue_of(len(steps)), asyncio.Event()
    hosting = asyncio.create_task(run_handlers(Handler(handle, timeout=0.05), queue))
    await asyncio.wait_for(done.wait(), 5)
    hosting.cancel()
    with suppress(asyncio.CancelledError):
        await hosting
    error, timeout = Cause.HANDLER_ERROR, Cause.HANDLER_TIMEOUT
    assert [each and each.cause for each in failures(queue)] == [error, error, timeout, error, None]
