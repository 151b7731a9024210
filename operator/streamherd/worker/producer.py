"""Adding entries to a stream, now or later."""

import asyncio
import os
import secrets
import threading
import time
from collections.abc import Coroutine, Iterable
from functools import partial
from itertools import chain
from typing import Any, Self, TypeVar

from streamherd.streams.connection import connect
from streamherd.streams.endpoint import Endpoint
from streamherd.streams.keys import delayed_key
from streamherd.streams.scripts import Argument, script
from streamherd.worker.arguments import Fields, Span, as_bytes, count, encode_fields, seconds

Result = TypeVar("Result")

# A delayed entry is added by a script, and Lua passes on no more than this safely.
MAX_DELAYED_FIELDS = 1000
_PIPELINE = 500


class Producer:
    """`redis` is a URL or an Endpoint; without it the REDIS_ variables are read.

    `maxlen` trims each stream to about that length, whether or not its entries have been handled.
    No command is sent twice: after a connection error an entry may or may not have been added.
    """

    def __init__(self, redis: str | Endpoint | None = None, *, maxlen: int | None = None) -> None:
        if isinstance(redis, str):
            redis = Endpoint.from_url(redis)
        self._trim = () if maxlen is None else ("MAXLEN", "~", count("maxlen", maxlen, 1, 2**63 - 1))
        self._client = connect(redis or Endpoint.from_environment(os.environ))

    async def publish(self, stream: str | bytes, fields: Fields, *, delay: Span = 0) -> str | None:
        """Returns the entry's id, or None for a delayed entry, which gets its id when it is due."""
        [command] = self._commands(stream, [fields], delay)
        return _entry_id(await self._client.execute_command(*command))

    async def publish_many(
        self, stream: str | bytes, entries: Iterable[Fields], *, delay: Span = 0
    ) -> list[str | None]:
        """Adds them in order, in few round trips. All are checked first, but it is no transaction."""
        commands = self._commands(stream, entries, delay)
        ids: list[str | None] = []
        for start in range(0, len(commands), _PIPELINE):
            pipeline = self._client.pipeline(transaction=False)
            for command in commands[start : start + _PIPELINE]:
                pipeline.execute_command(*command)
            for reply in await pipeline.execute(raise_on_error=False):
                if isinstance(reply, Exception):
                    raise reply  # Raised by the pipeline, it would quote the payload.
                ids.append(_entry_id(reply))
        return ids

    async def aclose(self) -> None:
        await self._client.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _commands(
        self, stream: str | bytes, entries: Iterable[Fields], delay: Span
    ) -> list[tuple[Argument, ...]]:
        key = as_bytes(stream)
        if not key:
            raise ValueError("The stream's name is empty.")
        delay_ms = round(1000 * seconds("delay", delay, zero_allowed=True))
        encoded = [_words(key, fields) for fields in entries]
        if not delay_ms:
            return [("XADD", key, *self._trim, "*", *words) for words in encoded]
        if any(len(words) > 2 * MAX_DELAYED_FIELDS for words in encoded):
            raise ValueError(f"A delayed entry may have at most {MAX_DELAYED_FIELDS:,} fields.")
        # Entries that fall due in the same millisecond are ordered by their tokens.
        first, unique = time.time_ns(), secrets.token_hex(8)
        head = ("EVAL", script("delay").source, 1, delayed_key(key))
        return [(*head, f"{first + n:016x}{unique}", delay_ms, *words) for n, words in enumerate(encoded)]


def _words(stream: bytes, fields: Fields) -> list[bytes]:
    encoded = encode_fields(fields)
    if encoded.get(b"streamherd-stream") == stream:
        raise ValueError("The field streamherd-stream is reserved: it marks a copy, which other groups skip.")
    return list(chain.from_iterable(encoded.items()))


def _entry_id(reply: bytes | int) -> str | None:
    return reply.decode() if isinstance(reply, bytes) else None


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
