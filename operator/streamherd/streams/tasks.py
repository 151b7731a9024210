"""Ending and waiting, for tasks that speak to Redis."""

import asyncio
from contextlib import suppress
from typing import Any


async def end(*tasks: asyncio.Task[Any], patience: float = 0.1) -> None:
    """Cancel until they are done: on Python 3.11 redis-py loses a cancellation that comes as a write ends.

    `patience` is the seconds that their clean-up gets between two cancellations.
    """
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=patience)


async def sleep_until(event: asyncio.Event, *, at_most: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(at_most):
            await event.wait()
