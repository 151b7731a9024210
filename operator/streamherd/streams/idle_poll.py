"""One cheap look at many idle groups on one Redis."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

from redis.asyncio.cluster import RedisCluster
from redis.crc import key_slot
from redis.exceptions import NoScriptError

from streamherd.policy import ownership
from streamherd.policy.snapshot import GroupSnapshot
from streamherd.streams.client.connect import Client
from streamherd.streams.group import milliseconds
from streamherd.streams.keys import GroupKeys, delayed_key
from streamherd.streams.scripts import Argument, script

# A call on this many groups takes about a millisecond.
_BATCH = 100


@dataclass(frozen=True, slots=True, eq=False)
class IdleGroup:
    """A group with nothing to do, and the line that lua/idle_poll.lua gives while that lasts."""

    keys: tuple[bytes, ...]
    arguments: tuple[bytes, bytes]
    line: bytes
    slot: int

    @classmethod
    def of(cls, keys: GroupKeys, owner: bytes, snapshot: GroupSnapshot) -> Self:
        consumers = len(snapshot.consumers) + len(snapshot.holding)
        line = f"{snapshot.cursor} {consumers} {snapshot.delayed} {snapshot.dead_letters}".encode()
        script_keys = (keys.stream, keys.key(b"owner"), delayed_key(keys.stream), keys.dead_letters)
        return cls(script_keys, (keys.group, owner), line, key_slot(keys.stream))


async def changed(client: Client, groups: Sequence[IdleGroup]) -> list[IdleGroup]:
    """Renew the ownership of all, and return those that need a full look."""
    batches = _batches(groups, by_slot=isinstance(client, RedisCluster))
    poll, pipeline = script("idle_poll"), client.pipeline(transaction=False)
    for keys, arguments in map(_call, batches):
        pipeline.execute_command("EVALSHA", poll.sha, len(keys), *keys, *arguments)
    found: list[IdleGroup] = []
    for batch, reply in zip(batches, await pipeline.execute(raise_on_error=False), strict=True):
        if isinstance(reply, NoScriptError):
            keys, arguments = _call(batch)
            reply = await poll(client, keys, *arguments)
        lines = [None] * len(batch) if isinstance(reply, Exception) else reply.split(b"\n")
        found += [group for group, line in zip(batch, lines, strict=True) if line != group.line]
    return found


def _call(batch: Sequence[IdleGroup]) -> tuple[list[bytes], list[Argument]]:
    keys = list(chain.from_iterable(group.keys for group in batch))
    arguments = chain.from_iterable(group.arguments for group in batch)
    return keys, [milliseconds(ownership.LIFETIME), *arguments]


def _batches(groups: Sequence[IdleGroup], *, by_slot: bool) -> list[Sequence[IdleGroup]]:
    slots = defaultdict(list)
    for group in groups:
        slots[group.slot if by_slot else 0].append(group)
    return [same[start : start + _BATCH] for same in slots.values() for start in range(0, len(same), _BATCH)]
