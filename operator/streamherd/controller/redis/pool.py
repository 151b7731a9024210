"""One client for each Redis and login, shared by its groups, and the poll that watches the idle ones."""

import asyncio
import time
from collections.abc import Callable, Sequence

from streamherd.api.problem import Problem
from streamherd.streams import durability
from streamherd.streams.client.connect import connect
from streamherd.streams.client.endpoint import Endpoint
from streamherd.streams.client.errors import REDIS_ERRORS
from streamherd.streams.group import Group
from streamherd.streams.idle_poll import IdleGroup, changed
from streamherd.streams.tasks import end

POLL_INTERVAL = 0.25
_DURABILITY_AGE = 30.0


class SharedClient:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.client = connect(endpoint)
        self.users = 0
        self._idle: dict[IdleGroup, Callable[[], None]] = {}
        self._durability: dict[bytes, tuple[float, Problem | None]] = {}
        self._polling = asyncio.create_task(self._poll(), name=f"idle poll of {endpoint}")

    def watch(self, groups: Sequence[IdleGroup], wake: Callable[[], None]) -> None:
        """Call `wake` when something happens to any of them."""
        self._idle.update(dict.fromkeys(groups, wake))

    def unwatch(self, groups: Sequence[IdleGroup]) -> None:
        for group in groups:
            self._idle.pop(group, None)

    async def durability(self, group: Group) -> Problem | None:
        server = group.keys.stream if self.endpoint.cluster else b""
        checked_at, risk = self._durability.get(server, (None, None))
        if checked_at is None or time.monotonic() - checked_at > _DURABILITY_AGE:
            risk = await durability.check(group)
            self._durability[server] = (time.monotonic(), risk)
        return risk

    async def close(self) -> None:
        await end(self._polling)
        await self.client.aclose()

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_INTERVAL)
            if not self._idle:
                continue
            idle = list(self._idle)
            try:
                woken = await changed(self.client, idle)
            except (*REDIS_ERRORS, Problem, ValueError, AttributeError):
                # Each group finds out for itself. The last two come of a reply that is not ours.
                woken = idle
            for group in woken:
                if wake := self._idle.pop(group, None):
                    wake()


class ClientPool:
    def __init__(self) -> None:
        self._clients: dict[Endpoint, SharedClient] = {}
        self._lingering: set[asyncio.Task[None]] = set()

    def acquire(self, endpoint: Endpoint) -> SharedClient:
        if endpoint not in self._clients:
            self._clients[endpoint] = SharedClient(endpoint)
        shared = self._clients[endpoint]
        shared.users += 1
        return shared

    async def release(self, shared: SharedClient) -> None:
        shared.users -= 1
        if not shared.users:
            del self._clients[shared.endpoint]
            await shared.close()

    def release_after(self, shared: SharedClient, seconds: float) -> None:
        async def later() -> None:
            await asyncio.sleep(seconds)
            await self.release(shared)

        task = asyncio.create_task(later())
        self._lingering.add(task)
        task.add_done_callback(self._lingering.discard)
