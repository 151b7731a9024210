"""The transitions of one consumer group on one stream. Each call does bounded work and is safe to repeat."""

import json
import math
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from streamherd.api.duration import Duration
from streamherd.api.spec import Copies, Retry
from streamherd.policy.blame import Failure, Release
from streamherd.policy.snapshot import GroupSnapshot
from streamherd.streams.client.connect import Client
from streamherd.streams.health import WorkerHealth
from streamherd.streams.keys import GroupKeys, default_dead_letter_stream, stream_key
from streamherd.streams.scripts import Argument, script
from streamherd.streams.snapshot import parse_snapshot

# As in lua/lib/prelude.lua: the most that one call takes, and that callers may pass.
PAGE = 200
MAX_ERROR_BYTES = 2000
SLICE = 0.25
"""Seconds for which a caller repeats one kind of call, before it sees to its other work."""

_STARTS = {None: "", "Beginning": "0", "End": "$"}


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


@dataclass(frozen=True, slots=True)
class Rules:
    retry: Retry
    max_entry_age: Duration | None = None
    copies: Copies = "Unshared"
    despite_producer_ids: bool = False
    stamp_copies: bool = False

    def for_scripts(self) -> str:
        backoff = self.retry.backoff
        rules = {
            "copies": self.copies,
            "despite_producer_ids": self.despite_producer_ids,
            "stamp_copies": self.stamp_copies,
            "max_outage": milliseconds(self.retry.max_outage.seconds),
            "initial": milliseconds(backoff.initial.seconds),
            "factor": backoff.factor,
            "longest": milliseconds(backoff.max.seconds),
        }
        if self.retry.limit:
            rules["max_attempts"] = self.retry.limit
        if self.max_entry_age:
            rules["max_age"] = milliseconds(self.max_entry_age.seconds)
        return json.dumps(rules)


class Progress(NamedTuple):
    entries: int
    more: bool


class ReleasedPage(NamedTuple):
    entries: int
    resume_from: bytes
    """Empty once the order is carried out."""
    spared: bool
    """The consumer renewed its lease after all."""


class Settled(NamedTuple):
    again: int
    condemned: int
    """Call `advance`, which confirms them, and then `dead_letter`."""
    health: WorkerHealth | None = None


class Taken(NamedTuple):
    entry_id: bytes
    fields: list[bytes]
    """Names and values, alternating."""
    attempt: int


class Turns(NamedTuple):
    granted: int
    next_in: float


class Scanned(NamedTuple):
    more: bool
    overdue: list[bytes]


class Counted(NamedTuple):
    entries: int
    last_id: str
    complete: bool


class Group:
    def __init__(
        self,
        client: Client,
        stream: bytes,
        group: bytes,
        dead_letter_stream: bytes | None = None,
        rules: Rules | None = None,
        streams: Sequence[bytes] = (),
    ) -> None:
        """`streams` are all that the same workers read."""
        self.client = client
        self.keys = GroupKeys(stream, group, dead_letter_stream or default_dead_letter_stream(stream, group))
        self._script_keys = self.keys.for_scripts()
        others = (replace(self.keys, stream=other) for other in streams if other != stream)
        self._other_streams = [key for other in others for key in other.for_scripts()]
        self._rules = (rules or Rules(Retry())).for_scripts()

    async def run_script(self, name: str, *arguments: Argument, more_keys: Sequence[bytes] = ()) -> Any:
        """For `streams` alone: run a Lua file that includes the prelude. Its arguments begin at ARGV[3]."""
        keys = (*self._script_keys, *more_keys)
        return await script(name)(self.client, keys, self.keys.group, self._rules, *arguments)

    async def observe(self, sample_prefix: bytes = b"") -> GroupSnapshot:
        """`oldest_held_for` is filled in for the consumers whose name has the prefix."""
        return parse_snapshot(await self.run_script("observe", sample_prefix))

    async def count(self, start: str, end: str) -> Counted:
        count, last_id, complete = await self.run_script("count", start, end)
        return Counted(count, last_id.decode(), bool(complete))

    async def ensure(
        self, start_from: str | None = None, *, seen_before: bool = False
    ) -> Literal["existed", "created", "ambiguous"]:
        """Make the group if it is missing. One that was seen before skips nothing unfinished."""
        outcome = await self.run_script("ensure", _STARTS.get(start_from, start_from or ""), int(seen_before))
        return "existed" if outcome == b"existed" else "created" if outcome == b"created" else "ambiguous"

    async def release(self, order: Release, resume_from: bytes = b"-") -> ReleasedPage:
        moments = milliseconds(order.delivered_by), milliseconds(order.alive_after)
        why = order.cause.blame.value, order.cause.letter_reason
        arguments = order.consumer, resume_from, *moments, *why, order.process, order.revision
        page = await self.run_script("release", *arguments, more_keys=self._other_streams)
        return ReleasedPage(page[0], page[1], bool(page[2]))

    async def release_all(self, order: Release) -> int:
        released, cursor = 0, b"-"
        while cursor:
            count, cursor, _ = await self.release(order, cursor)
            released += count
        return released

    async def acknowledge(self, ids: Sequence[bytes]) -> None:
        await self.client.execute_command("XACK", self.keys.stream, self.keys.group, *ids)

    async def pending_ids(self, consumer: bytes) -> AsyncIterator[list[bytes]]:
        stream, group, start = self.keys.stream, self.keys.group, b"-"
        while rows := await self.client.xpending_range(stream, group, start, "+", 5 * PAGE, consumer):
            ids: list[Any] = [row["message_id"] for row in rows]
            yield ids
            start = b"(" + ids[-1]

    async def give_up(
        self, consumer: bytes, failures: Sequence[tuple[bytes, Failure]], succeeded: int | None = None
    ) -> Settled:
        """Retry, condemn or hand back entries. Those that the consumer no longer holds are left alone.

        `succeeded` reports the entries done since the last report, and asks for the worker's health.
        """
        again, condemned, health = 0, 0, None
        starts = range(0, len(failures) or succeeded is not None, PAGE)
        for number, start in enumerate(starts):
            arguments: list[Argument] = []
            for entry_id, (cause, error, wait, _) in failures[start : start + PAGE]:
                text = error.encode(errors="backslashreplace")[:MAX_ERROR_BYTES]
                wait_ms = "" if wait is None else milliseconds(wait)
                arguments += entry_id, cause.blame.value, cause.letter_reason, text, wait_ms
            if succeeded is not None:
                # Each page has its share, or the later ones would look like an outage.
                arguments.append((succeeded + number) // len(starts))
            reply = await self.run_script("give_up", consumer, *arguments)
            again, condemned = again + reply[0], condemned + reply[1]
            health = None if succeeded is None else WorkerHealth.parse(reply[2])
        return Settled(again, condemned, health)

    async def advance(self) -> Progress:
        """Release entries whose backoff is over, confirm last attempts, and send the next suspects out."""
        count, more = await self.run_script("advance", more_keys=self._other_streams)
        return Progress(count, bool(more))

    async def rescue(self) -> Progress:
        """Condemn the waiting entries that a scan found about to be trimmed."""
        count, more = await self.run_script("rescue")
        return Progress(count, bool(more))

    async def take_turns(self, wanted: int, throttled: tuple[float, float] | None = None) -> Turns | None:
        """None if the group is not throttled. `throttled` is a call's wait, and how long ago it started."""
        reply = await self.run_script("pace", wanted, *map(milliseconds, throttled or ()))
        return Turns(reply[0], reply[1] / 1000) if reply else None

    async def publish_due(self) -> Progress:
        """Add delayed entries whose time has come to the stream."""
        count, more = await self.run_script("publish_due")
        return Progress(count, bool(more))

    async def take(self, consumer: bytes, count: int, place: tuple[bytes, int] | None = None) -> list[Taken]:
        """The oldest released entries; or from a `place`: an id, and how many after it to pass over."""
        rows = await self.run_script("take", consumer, count, *place or ())
        return [Taken(entry_id, fields, attempt) for entry_id, fields, attempt, _ in rows]

    async def pass_over(self, count: int) -> bytes | None:
        """Release new entries untried, but never the last. Returns the id before them, if there were any."""
        before: bytes | None = await self.run_script("pass_over", count)
        return before

    async def requeue(self) -> Progress:
        """Add released entries to the stream again, if the rules allow a copy."""
        return await self._copy("requeue", self.keys.stream)

    async def dead_letter(self) -> Progress:
        """Move condemned entries to the dead-letter stream. If it cannot be written, they stay pending."""
        return await self._copy("dead_letter", self.keys.dead_letters)

    async def _copy(self, mode: str, destination: bytes) -> Progress:
        copied, more, *wide = await self.run_script("copy", mode)
        if wide:
            # Dying between these two steps makes a duplicate, never a loss.
            entry_id, fields = wide
            new_id = await self.client.execute_command("XADD", destination, "*", *fields)
            copied += (await self.run_script("copy", mode, entry_id, new_id))[0]
        return Progress(copied, bool(more))

    async def scan(self, ack_timeout: float = math.inf) -> Scanned:
        """The next step of the round over all pending entries. Call `dead_letter` afterwards."""
        limit = "" if math.isinf(ack_timeout) else milliseconds(ack_timeout)
        keys = [*self._other_streams, stream_key(self.keys.stream, b"trimmed")]
        more, overdue = await self.run_script("scan", limit, more_keys=keys)
        return Scanned(bool(more), overdue)

    async def delete_consumers(self, names: Iterable[bytes]) -> list[bytes]:
        """Delete those that hold nothing and have no live lease, and return them."""
        deleted: list[bytes] = await self.run_script("delete_consumers", *names)
        return deleted

    async def set_draining(self, pods: Iterable[bytes], seconds: float) -> None:
        await self.run_script("set_draining", milliseconds(seconds), *pods)

    async def add_to_total(self, total: str, amount: int) -> None:
        await self.run_script("add_to_total", total, amount)

    async def owner(self) -> bytes | None:
        owner: bytes | None = await self.client.execute_command("GET", self.keys.key(b"owner"))
        return owner

    async def replace_owner(self, expected: bytes | None, owner: bytes | None, seconds: float = 0) -> bool:
        return bool(await self.run_script("set_owner", expected or b"", owner or b"", milliseconds(seconds)))

    async def destroy(self, owner: bytes) -> bool:
        return bool(await self.run_script("destroy", owner))
