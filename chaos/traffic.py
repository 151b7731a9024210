"""The harness's own dealings with Redis: it produces entries, and reads the ledger and what remains.

It speaks through the servers' Unix sockets, and shares no connection code with what is under test.
"""

import asyncio
import contextlib
import math
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import RedisError

from chaos.history import Batch, History, Orphans, Remains
from chaos.plan import FATAL, GROUPS, POISONED, STOPPED, Profile, fates
from chaos.stage import Stage, stream_of
from dev.redis_server import RedisServer
from streamherd.streams.keys import default_dead_letter_stream

_TICK = 0.04
_ADD = """
local fates = {}
for i = 3, #ARGV, 2 do fates[ARGV[i]] = ARGV[i + 1] end
for n = tonumber(ARGV[1]), tonumber(ARGV[2]) do
  redis.call('XADD', KEYS[1], '*', 'n', n, 'fate', fates[tostring(n)] or '')
end
"""
_ADD_AND_READ = f"""{_ADD}
local count = ARGV[2] - ARGV[1] + 1
redis.call('XREADGROUP', 'GROUP', fates.group, fates.reader, 'COUNT', count, 'STREAMS', KEYS[1], '>')
"""
_HELD = """
local numbers = {}
for _, row in ipairs(redis.call('XPENDING', KEYS[1], ARGV[1], '-', '+', 10000, ARGV[2])) do
  numbers[#numbers + 1] = redis.call('XRANGE', KEYS[1], row[1], row[1])[1][2][2]
end
return numbers
"""
_HELD_SINCE = """
local clock = redis.call('TIME')
local idle = math.max(0, math.floor(clock[1] * 1000 + clock[2] / 1000 - ARGV[3]))
return #redis.call('XPENDING', KEYS[1], ARGV[1], 'IDLE', idle, '-', '+', 1, ARGV[2])
"""


def _client(server: RedisServer) -> Redis:
    return Redis.from_url(f"unix://{server.socket}", protocol=2, socket_timeout=10)


class Traffic:
    def __init__(self, stage: Stage, history: History) -> None:
        self._history = history
        self._servers = [_client(server) for server in stage.redis.servers]
        self._ledger = _client(stage.ledger)
        self._guesses = dict.fromkeys(GROUPS, 0)
        self._next_number = 0
        self._tokens: set[bytes] = set()

    async def close(self) -> None:
        for client in (*self._servers, self._ledger):
            await client.aclose()

    async def call(self, group: str, *words: Any) -> Any:
        """Run a command on the primary of the group's stream. It moves on only if the command has not run."""
        for _ in self._servers:
            guess = self._guesses[group]
            try:
                return await self._servers[guess].execute_command(*words)  # type: ignore[no-untyped-call]
            except RedisError as error:
                self._guesses[group] = (guess + 1) % len(self._servers)
                if error.status_code != "MOVED" and "connecting to" not in str(error):
                    raise
        raise RedisError(f"No server has the stream of {group}")

    async def produce(self, group: str, profile: Profile, seed: int) -> None:
        """Send at an even pace until Redis has confirmed this group's share."""
        share, special = -(-profile.entries // len(GROUPS)), fates(profile, seed, group)
        per_second, confirmed, started = share / profile.seconds, 0, time.monotonic()
        while confirmed < share:
            await asyncio.sleep(_TICK * (5 if profile.soak else 1))
            count = min(int((time.monotonic() - started) * per_second), share, confirmed + 200) - confirmed
            if count > 0:
                numbers = self._numbers(count)
                marked = {n: special[at] for at, n in enumerate(numbers, confirmed) if at in special}
                self._history.fates.update(marked)
                confirmed += count * await self._send(group, numbers, _ADD, marked)

    async def add(self, group: str, count: int) -> None:
        await self._send(group, self._numbers(count), _ADD, {})

    async def plant(self, group: str, consumer: str, count: int) -> bool:
        """Leave entries pending under a name that no process has."""
        return await self._send(
            group, self._numbers(count), _ADD_AND_READ, {"group": group, "reader": consumer}
        )

    def _numbers(self, count: int) -> range:
        self._next_number += count
        return range(self._next_number - count, self._next_number)

    async def _send(self, group: str, numbers: range, script: str, more: dict[Any, Any]) -> bool:
        at, confirmed = time.time(), False
        with contextlib.suppress(RedisError):
            pairs = [word for pair in more.items() for word in pair]
            await self.call(group, "EVAL", script, 1, stream_of(group), numbers[0], numbers[-1], *pairs)
            confirmed = True
        self._history.batches.append(Batch(group, numbers, at, confirmed))
        return confirmed

    async def note_orphans(self, cause: str | None, group: str, consumer: str, node: str = "") -> None:
        """Without a cause, no fault was aimed at this very process."""
        at = time.time()
        with contextlib.suppress(RedisError):  # With Redis down too, this recovery goes untimed.
            held = await self.call(group, "EVAL", _HELD, 1, stream_of(group), group, consumer)
            numbers = frozenset(map(int, held))
            poisoned = any(self._history.fates.get(n) in FATAL for n in numbers)
            cause = cause or (POISONED if poisoned else STOPPED)
            self._history.orphans.append(Orphans(cause, group, consumer, at, numbers, node))

    async def time_recoveries(self) -> None:
        """Look once at each victim that still held entries from before its fault."""
        for orphans in self._history.orphans:
            if math.isinf(orphans.taken_back_at):
                asked_at, stream = time.time(), stream_of(orphans.group)
                before = (orphans.group, orphans.consumer, round(orphans.at * 1000))
                with contextlib.suppress(RedisError):
                    if not await self.call(orphans.group, "EVAL", _HELD_SINCE, 1, stream, *before):
                        orphans.taken_back_at = asked_at

    async def consumers(self, group: str) -> dict[str, int]:
        rows = await self.call(group, "XINFO CONSUMERS", stream_of(group), group)
        return {row["name"].decode(): row["pending"] for row in rows}

    async def has_unread(self, group: str) -> bool:
        (position,) = await self.call(group, "XINFO GROUPS", stream_of(group))
        after = b"(" + position["last-delivered-id"]
        return bool(await self.call(group, "XRANGE", stream_of(group), after, "+", "COUNT", 1))

    @contextlib.asynccontextmanager
    async def trouble(self, group: str, name: str) -> AsyncIterator[Callable[[], Awaitable[bool]]]:
        """Put a trouble where workers/dependency.py finds it. What it yields asks if a worker has met it."""
        ledger: Any = self._ledger
        token = uuid.uuid4().hex
        await ledger.hset(f"troubles:{group}", name, token)
        try:
            yield lambda: ledger.sismember("met", token)
        finally:
            await ledger.hdel(f"troubles:{group}", name)

    async def read_ledger(self) -> None:
        ledger: Any = self._ledger
        while lines := await ledger.lpop("done", 1000):
            self._history.records += lines
            for token, at, _, numbers in map(bytes.split, lines):
                if token not in self._tokens:
                    self._tokens.add(token)
                    for number in map(int, numbers.split(b",")):
                        self._note_done(number, float(at))

    def _note_done(self, number: int, at: float) -> None:
        if number in self._history.done:
            self._history.repeats[number].append(at)
        else:
            self._history.done[number] = at

    async def remains(self) -> Remains:
        remains = Remains()
        for group in GROUPS:
            stream = stream_of(group)
            for key in (stream, default_dead_letter_stream(stream, group.encode())):
                start = b"-"
                while page := await self.call(group, "XRANGE", key, start, "+", "COUNT", 5000):
                    start = b"(" + page[-1][0]
                    if key == stream:
                        remains.kept.update(int(fields[b"n"]) for _, fields in page)
                    else:
                        remains.dead_lettered |= {
                            int(f[b"n"]): f[b"streamherd-reason"].decode() for _, f in page
                        }
        return remains
