"""Reading replies: redis-py's `parser_class` hook, with two differences from its own parser.

The socket feeds hiredis directly, where asyncio's stream would copy each byte three more times. And the
timeout bounds a stall, not the whole reply, which may be a batch of large entries on a slow network.
"""

import asyncio
import threading
from collections.abc import Callable
from typing import Any

import hiredis
from redis import exceptions
from redis.asyncio.connection import BaseParser  # type: ignore[attr-defined]

PROGRESS = 64 * 1024
"""The bytes that must pass within each timeout. A server cannot keep us waiting with a byte now and then."""
_BUFFER_SIZE = 512 * 1024
_INCOMPLETE = object()


class ReplyParser(BaseParser):
    """For RESP2, without decoding."""

    def __init__(self, socket_read_size: int) -> None:
        self._connected = False

    def on_connect(self, connection: Any) -> None:
        # A parser has no public way to the socket. These two names are all that we use of redis-py's own.
        self._stream: asyncio.StreamReader = connection._reader
        self._transport: asyncio.Transport = connection._writer.transport
        self._timeout: float | None = connection.stall_timeout
        self._address = f"{connection.host}:{connection.port}"
        self._replies = hiredis.Reader(
            protocolError=exceptions.InvalidResponse, replyError=self.parse_error, notEnoughData=_INCOMPLETE
        )
        self._receiver: _Receiver | None = None
        self._connected = True

    def on_disconnect(self) -> None:
        self._connected = False

    async def can_read(self) -> bool:
        """The pool asks this of an idle connection, and replaces one that has data or is closed."""
        self._check_open()
        return self._replies.has_data()

    async def read_response(self, disable_decoding: bool = False) -> Any:
        if not self._connected:
            raise _closed()
        reply = await self._next_reply()
        # Such as LOADING or NOAUTH, after which redis-py must drop the connection.
        first = reply[0] if isinstance(reply, list) and reply else reply
        if isinstance(first, exceptions.ConnectionError):
            raise first
        return reply

    async def _next_reply(self) -> Any:
        while True:
            received = 0
            try:
                async with asyncio.timeout(self._timeout):
                    while (reply := self._replies.gets()) is _INCOMPLETE:
                        received += await self._receive()
                    return reply
            except TimeoutError:
                if received < PROGRESS:
                    raise exceptions.TimeoutError(f"Timeout reading from {self._address}") from None

    async def _receive(self) -> int:
        """Waits for more bytes to reach hiredis, and returns how many did."""
        self._check_open()
        if self._receiver:
            return await self._receiver.wait()
        # The stream may hold what the server said on accepting us, so it is emptied before we take over.
        data = await self._stream.read(2**30)
        self._replies.feed(data)
        if not self._transport.is_closing():
            self._receiver = _Receiver(self._transport, self._replies.feed)
        return len(data)

    def _check_open(self) -> None:
        if error := self._connected and self._stream.exception():
            raise error
        if not self._connected or self._stream.at_eof():
            raise _closed()


def _closed() -> exceptions.ConnectionError:
    return exceptions.ConnectionError("Connection closed by server.")


class _PerThread(threading.local):
    """A loop fills the buffer and has it emptied in one step, so all its connections can share one."""

    def __init__(self) -> None:
        self.buffer = memoryview(bytearray(_BUFFER_SIZE))


_per_thread = _PerThread()


class _Receiver(asyncio.BufferedProtocol):
    """Takes a transport's incoming bytes. The stream's protocol still hears of everything else."""

    def __init__(self, transport: asyncio.Transport, feed: Callable[[Any], None]) -> None:
        self._transport, self._feed = transport, feed
        self._stream_protocol: Any = transport.get_protocol()
        self._changed = asyncio.Event()
        self._unseen = 0
        transport.set_protocol(self)

    async def wait(self) -> int:
        if self._unseen > _BUFFER_SIZE:
            self._transport.resume_reading()
        self._unseen = 0
        self._changed.clear()
        await self._changed.wait()
        return self._unseen

    def get_buffer(self, sizehint: int) -> memoryview:
        return _per_thread.buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._feed(_per_thread.buffer[:nbytes])
        self._unseen += nbytes
        self._changed.set()
        if self._unseen > _BUFFER_SIZE:
            self._transport.pause_reading()  # Nobody is reading, and a server must not fill our memory.

    def eof_received(self) -> bool | None:
        self._changed.set()
        return self._stream_protocol.eof_received()  # type: ignore[no-any-return]

    def connection_lost(self, exc: Exception | None) -> None:
        self._changed.set()
        self._stream_protocol.connection_lost(exc)

    def pause_writing(self) -> None:
        self._stream_protocol.pause_writing()

    def resume_writing(self) -> None:
        self._stream_protocol.resume_writing()
