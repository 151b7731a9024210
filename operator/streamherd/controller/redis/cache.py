"""Answers of slow services, remembered for a while."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from streamherd.api.problem import Problem

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

RETRY_AFTER = 1.0
"""Seconds for which a failure is remembered, so that a thousand groups do not each ask again."""
PATIENCE = 1.0
"""Seconds to wait for a new answer while an old one is at hand."""
UNUSED_AFTER = 600.0


@dataclass
class _Entry(Generic[Value]):
    loading: asyncio.Task[None] | None = None
    loaded_at: float = 0.0
    answer: tuple[Value] | None = None
    problem: Problem | None = None


class Cache(Generic[Key, Value]):
    """Callers of one key share one load. When it raises a Problem, the last good answer stands."""

    def __init__(self, load: Callable[[Key], Awaitable[Value]]) -> None:
        self._load = load
        self._entries: dict[Key, _Entry[Value]] = {}
        self._swept_at = time.monotonic()

    async def get(self, key: Key, *, max_age: float) -> Value:
        now = time.monotonic()
        self._sweep(now)
        entry = self._entries.setdefault(key, _Entry())
        if entry.problem:
            max_age = min(max_age, RETRY_AFTER)
        if entry.loading is None and (
            now - entry.loaded_at >= max_age or not (entry.answer or entry.problem)
        ):
            entry.loading = asyncio.create_task(self._fill(key, entry))
        if loading := entry.loading:
            await asyncio.wait([loading], timeout=PATIENCE if entry.answer else None)
            if loading.done():
                loading.result()
        if entry.answer:
            return entry.answer[0]
        assert entry.problem
        raise Problem(entry.problem.reason, entry.problem.message)  # Re-raising one grows its traceback.

    async def _fill(self, key: Key, entry: _Entry[Value]) -> None:
        try:
            entry.answer, entry.problem = (await self._load(key),), None
        except Problem as problem:
            entry.problem = problem
        finally:
            entry.loading, entry.loaded_at = None, time.monotonic()

    def _sweep(self, now: float) -> None:
        if now - self._swept_at > UNUSED_AFTER:
            self._swept_at = now
            self._entries = {
                key: entry
                for key, entry in self._entries.items()
                if entry.loading or now - entry.loaded_at < UNUSED_AFTER
            }
