"""Ending a task that speaks to Redis."""

import asyncio
from typing import Any


async def end(*tasks: asyncio.Task[Any]) -> None:
    """Cancel until they are done: on Python 3.11 redis-py loses a cancellation that comes as a write ends."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=0.1)
