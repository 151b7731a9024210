"""The transitions of one consumer group on one stream. Each call does bounded work and is safe to repeat."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from streamherd.api.duration import Duration
from streamherd.api.spec import Retry
from streamherd.policy.release import Blame, Release
from streamherd.policy.view import GroupView
from streamherd.streams.connection import Client
from streamherd.streams.keys import GroupKeys, default_dead_letter_stream
from streamherd.streams.observation import parse_view
from streamherd.streams.scripts import Argument, script

# As in lua/prelude.lua: the most that one call takes, and that callers may pass.
PAGE = 200
MAX_ERROR_BYTES = 2000

_STARTS = {None: "", "Beginning": "0", "End": "$"}


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


@dataclass(frozen=True, slots=True)
class Rules:
    retry: Retry
    max_entry_age: Duration | None = None

    def for_scripts(self) -> str:
        backoff = self.retry.backoff
        rules = {
            "initial": _milliseconds(backoff.initial.seconds),
            "factor": backoff.factor,
            "longest": _milliseconds(backoff.max.seconds),
        }
        if self.retry.limit:
            rules["max_attempts"] = self.retry.limit
        if self.max_entry_age:
            rules["max_age"] = _milliseconds(self.max_entry_age.seconds)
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


class Verdict(NamedTuple):
    """Why a worker gives an entry up."""

    entry_id: bytes
    blame: Blame
    reason: str = ""
    error: str = ""
    wait: float | None = None
    """Seconds until the next attempt, in place of the backoff."""


class Settled(NamedTuple):
    again: int
    condemned: int
    """Call `bury` for these."""


class Taken(NamedTuple):
    entry_id: bytes
    fields: list[bytes]
    """Names and values, alternating."""
    attempt: int
    suspect: bool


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
    ) -> None:
        self.client = client
        self.keys = GroupKeys(stream, group, dead_letter_stream or default_dead_letter_stream(stream, group))
        self._script_keys = self.keys.for_scripts()
        self._rules = (rules or Rules(Retry())).for_scripts()

    async def run(self, name: str, *arguments: Argument, more_keys: Sequence[bytes] = ()) -> Any:
        """Run a Lua file that includes the prelude. Its own arguments begin at ARGV[3]."""
        keys = (*self._script_keys, *more_keys)
        return await script(name)(self.client, keys, self.keys.group, self._rules, *arguments)

    async def observe(self, sample_prefix: bytes = b"") -> GroupView:
        """`oldest_held_for` is filled in for the consumers whose name has the prefix."""
        return parse_view(await self.run("observe", sample_prefix))

    async def count(self, start: str, end: str) -> Counted:
        count, last_id, complete = await self.run("count", start, end)
        return Counted(count, last_id.decode(), bool(complete))

    async def ensure(
        self, start_from: str | None = None, *, seen_before: bool = False
    ) -> Literal["existed", "created", "ambiguous"]:
        """Make the group if it is missing. One that was seen before skips nothing unfinished."""
        outcome = await self.run("ensure", _STARTS.get(start_from, start_from or ""), int(seen_before))
        return "existed" if outcome == b"existed" else "created" if outcome == b"created" else "ambiguous"

    async def release(self, order: Release, resume_from: bytes = b"-") -> ReleasedPage:
        count, cursor, spared = await self.run(
            "release",
            order.consumer,
            resume_from,
            _milliseconds(order.delivered_by),
            _milliseconds(order.alive_after),
            order.blame.value,
            order.reason,
            order.process,
        )
        return ReleasedPage(count, cursor, bool(spared))

    async def give_up(self, consumer: bytes, verdicts: Sequence[Verdict]) -> Settled:
        """Retry, condemn or hand back entries. Those that the consumer no longer holds are left alone."""
        again = condemned = 0
        for start in range(0, len(verdicts), PAGE):
            arguments: list[Argument] = []
            for entry_id, blame, reason, error, wait in verdicts[start : start + PAGE]:
                text = error.encode(errors="backslashreplace")[:MAX_ERROR_BYTES]
                arguments += entry_id, blame.value, reason, text, "" if wait is None else _milliseconds(wait)
            settled = await self.run("give_up", consumer, *arguments)
            again, condemned = again + settled[0], condemned + settled[1]
        return Settled(again, condemned)

    async def advance(self) -> Progress:
        """Release entries whose backoff is over, and the next suspect if none is out."""
        count, more = await self.run("advance")
        return Progress(count, bool(more))

    async def publish_due(self) -> Progress:
        """Add delayed entries whose time has come to the stream."""
        count, more = await self.run("publish_due")
        return Progress(count, bool(more))

    async def take(self, consumer: bytes, count: int) -> list[Taken]:
        rows = await self.run("take", consumer, count)
        return [
            Taken(entry_id, fields, attempt, bool(suspect)) for entry_id, fields, attempt, suspect in rows
        ]

    async def requeue(self, *, even_if_shared: bool = False) -> Progress:
        """Add released entries to the stream again."""
        return await self._copy("requeue", self.keys.stream, even_if_shared)

    async def bury(self) -> Progress:
        """Move condemned entries to the dead-letter stream. If it cannot be written, they stay pending."""
        return await self._copy("bury", self.keys.dead_letters, False)

    async def _copy(self, mode: str, destination: bytes, even_if_shared: bool) -> Progress:
        copied, more, *wide = await self.run("copy", mode, int(even_if_shared))
        if wide:
            # Dying between these two steps makes a duplicate, never a loss.
            entry_id, fields = wide
            new_id = await self.client.execute_command("XADD", destination, "*", *fields)
            copied += (await self.run("copy", mode, 0, entry_id, new_id))[0]
        return Progress(copied, bool(more))

    async def scan(self, ack_timeout: float = math.inf) -> Scanned:
        """The next step of the round over all pending entries. Call `bury` afterwards."""
        more, overdue = await self.run("scan", "" if math.isinf(ack_timeout) else _milliseconds(ack_timeout))
        return Scanned(bool(more), overdue)

    async def delete_consumers(self, names: Iterable[bytes]) -> list[bytes]:
        """Delete those that hold nothing and have no live lease, and return them."""
        deleted: list[bytes] = await self.run("delete_consumers", *names)
        return deleted

    async def set_draining(self, pods: Iterable[bytes], seconds: float) -> None:
        await self.run("drain", _milliseconds(seconds), *pods)

    async def tally(self, total: str, amount: int) -> None:
        await self.run("tally", total, amount)

    async def replace_owner(self, expected: bytes | None, owner: bytes | None, seconds: float = 0) -> bool:
        return bool(await self.run("own", expected or b"", owner or b"", _milliseconds(seconds)))

    async def destroy(self, owner: bytes) -> bool:
        return bool(await self.run("destroy", owner))
