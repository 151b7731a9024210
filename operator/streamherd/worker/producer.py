"""Adding entries to a stream, now or later."""

import asyncio
import os
import threading
from collections.abc import Coroutine, Iterable
from functools import partial
from typing import Any, Self, TypeVar

from streamherd.api.duration import Span, seconds
from streamherd.api.text import as_bytes
from streamherd.streams import publishing
from streamherd.streams.client.connect import connect
from streamherd.streams.client.endpoint import Endpoint
from streamherd.worker.arguments import Fields, count, encode_fields

Result = TypeVar("Result")


class Producer:
    """`redis` is a URL or an Endpoint; without it the REDIS_ variables are read.

    `maxlen` trims each stream to about that length, whether or not its entries have been handled.
    No command is sent twice: after a connection error an entry may or may not have been added.
    """

    def __init__(self, redis: str | Endpoint | None = None, *, maxlen: int | None = None) -> None:
        if isinstance(redis, str):
            redis = Endpoint.from_url(redis)
        self._maxlen = None if maxlen is None else count("maxlen", maxlen, 1, 2**63 - 1)
        self._client = connect(redis or Endpoint.from_environment(os.environ))

    async def publish(self, stream: str | bytes, fields: Fields, *, delay: Span = 0) -> str | None:
        """Returns the entry's id, or None for a delayed entry, which gets its id when it is due."""
        return (await self.publish_many(stream, [fields], delay=delay))[0]

    async def publish_many(
        self, stream: str | bytes, entries: Iterable[Fields], *, delay: Span = 0
    ) -> list[str | None]:
        """Adds them in order, in few round trips. All are checked first, but it is no transaction."""
        if not stream:
            raise ValueError("The stream's name is empty.")
        wait, encoded = seconds("delay", delay, zero_allowed=True), list(map(encode_fields, entries))
        return await publishing.publish(self._client, as_bytes(stream), encoded, wait, self._maxlen)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class BlockingProducer:
    """A Producer for code without an event loop. Threads may share one, and it survives a fork."""

    def __init__(self, redis: str | Endpoint | None = None, *, maxlen: int | None = None) -> None:
        self._make = partial(Producer, redis, maxlen=maxlen)
        self._make()  # Bad arguments are reported now.
        self._lock = threading.Lock()
        # A parent's connections stay referenced: collecting them would disturb the parent's own loop.
        self._by_process: dict[int, tuple[Producer, asyncio.AbstractEventLoop]] = {}

    def publish(self, stream: str | bytes, fields: Fields, *, delay: Span = 0) -> str | None:
        producer, loop = self._running()
        return _wait(producer.publish(stream, fields, delay=delay), loop)

    def publish_many(
        self, stream: str | bytes, entries: Iterable[Fields], *, delay: Span = 0
    ) -> list[str | None]:
        producer, loop = self._running()
        return _wait(producer.publish_many(stream, list(entries), delay=delay), loop)

    def close(self) -> None:
        if running := self._by_process.pop(os.getpid(), None):
            producer, loop = running
            _wait(producer.aclose(), loop)
            loop.call_soon_threadsafe(loop.stop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _running(self) -> tuple[Producer, asyncio.AbstractEventLoop]:
        if running := self._by_process.get(os.getpid()):
            return running
        with self._lock:
            if os.getpid() not in self._by_process:
                loop = asyncio.new_event_loop()
                threading.Thread(target=_spin, args=(loop,), name="streamherd-producer", daemon=True).start()
                self._by_process[os.getpid()] = self._make(), loop
            return self._by_process[os.getpid()]


def _spin(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    loop.close()


def _wait(work: Coroutine[Any, Any, Result], loop: asyncio.AbstractEventLoop) -> Result:
    return asyncio.run_coroutine_threadsafe(work, loop).result()
