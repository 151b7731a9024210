import asyncio
from contextlib import suppress

from streamherd.streams.tasks import end


async def test_a_task_that_loses_a_cancellation_is_ended_all_the_same():
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(60)
        await asyncio.sleep(60)

    task = asyncio.create_task(stubborn())
    await asyncio.sleep(0)
    await asyncio.wait_for(end(task), 10)
    assert task.cancelled()
