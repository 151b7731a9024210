"""One client for each Redis and login, shared by its groups, and the pulse that watches the idle ones."""

import asyncio
import time
from collections.abc import Callable, Sequence

from streamherd.api.problem import Problem
from streamherd.streams import durability
from streamherd.streams.connection import connect
from streamherd.streams.endpoint import Endpoint
from streamherd.streams.errors import REDIS_ERRORS
from streamherd.streams.pulse import Rest, stirred
from streamherd.streams.tasks import end

PULSE_INTERVAL = 0.25
_DURABILITY_AGE = 30.0


class Link:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.client = connect(endpoint)
        self.users = 0
        self._resting: dict[Rest, Callable[[], None]] = {}
        self._durability: dict[bytes, tuple[float, Problem | None]] = {}
        self._pulse = asyncio.create_task(self._keep_pulse(), name=f"pulse of {endpoint}")

    def rest(self, groups: Sequence[Rest], wake: Callable[[], None]) -> None:
        """Call `wake` when something happens to any of them."""
        self._resting.update(dict.fromkeys(groups, wake))

    def rise(self, groups: Sequence[Rest]) -> None:
        for group in groups:
            self._resting.pop(group, None)

    async def durability(self, stream: bytes) -> Problem | None:
        server = stream if self.endpoint.cluster else b""
        checked_at, risk = self._durability.get(server, (None, None))
        if checked_at is None or time.monotonic() - checked_at > _DURABILITY_AGE:
            risk = await durability.check(self.client, stream)
            self._durability[server] = (time.monotonic(), risk)
        return risk

    async def close(self) -> None:
        await end(self._pulse)
        await self.client.aclose()

    async def _keep_pulse(self) -> None:
        while True:
            await asyncio.sleep(PULSE_INTERVAL)
            if not self._resting:
                continue
            resting = list(self._resting)
            try:
                woken = await stirred(self.client, resting)
            except (*REDIS_ERRORS, Problem, ValueError, AttributeError):
                # Each group finds out for itself. The last two come of a reply that is not ours.
                woken = resting
            for group in woken:
                if wake := self._resting.pop(group, None):
                    wake()


class Links:
    def __init__(self) -> None:
        self._links: dict[Endpoint, Link] = {}
        self._lingering: set[asyncio.Task[None]] = set()

    def acquire(self, endpoint: Endpoint) -> Link:
        if endpoint not in self._links:
            self._links[endpoint] = Link(endpoint)
        link = self._links[endpoint]
        link.users += 1
        return link

    async def release(self, link: Link) -> None:
        link.users -= 1
        if not link.users:
            del self._links[link.endpoint]
            await link.close()

    def release_after(self, link: Link, seconds: float) -> None:
        async def later() -> None:
            await asyncio.sleep(seconds)
            await self.release(link)

        task = asyncio.create_task(later())
        self._lingering.add(task)
        task.add_done_callback(self._lingering.discard)
