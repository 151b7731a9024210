"""One cheap look at many idle groups on one Redis."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from redis.asyncio.cluster import RedisCluster
from redis.crc import key_slot
from redis.exceptions import NoScriptError

from streamherd.policy import ownership
from streamherd.policy.view import GroupView
from streamherd.streams.connection import Client
from streamherd.streams.keys import GroupKeys, delayed_key
from streamherd.streams.scripts import Argument, script

# A call on this many groups takes about a millisecond.
_BATCH = 100


@dataclass(frozen=True, slots=True, eq=False)
class Rest:
    """A group with nothing to do, and the line that lua/pulse.lua gives while that lasts."""

    keys: tuple[bytes, ...]
    arguments: tuple[bytes, bytes]
    line: bytes
    slot: int

    @classmethod
    def of(cls, keys: GroupKeys, owner: bytes, view: GroupView) -> "Rest":
        consumers = len(view.consumers) + len(view.holding)
        line = f"{view.cursor} {consumers} {view.delayed} {view.dead_letters}".encode()
        script_keys = (keys.stream, keys.key(b"owner"), delayed_key(keys.stream), keys.dead_letters)
        return cls(script_keys, (keys.group, owner), line, key_slot(keys.stream))


async def stirred(client: Client, resting: Sequence[Rest]) -> list[Rest]:
    """Renew the ownership of all, and return those that need a full look."""
    batches = _batches(resting, by_slot=isinstance(client, RedisCluster))
    pulse, lifetime = script("pulse"), round(ownership.LIFETIME * 1000)
    calls: list[tuple[list[bytes], list[Argument]]] = [
        (
            list(chain.from_iterable(rest.keys for rest in batch)),
            [lifetime, *chain.from_iterable(rest.arguments for rest in batch)],
        )
        for batch in batches
    ]
    pipeline = client.pipeline(transaction=False)
    for keys, arguments in calls:
        pipeline.execute_command("EVALSHA", pulse.sha, len(keys), *keys, *arguments)
    replies = await pipeline.execute(raise_on_error=False)

    found: list[Rest] = []
    for batch, (keys, arguments), reply in zip(batches, calls, replies, strict=True):
        if isinstance(reply, NoScriptError):
            reply = await pulse(client, keys, *arguments)
        if isinstance(reply, Exception):
            found += batch
        else:
            found += [rest for rest, line in zip(batch, reply.split(b"\n"), strict=True) if line != rest.line]
    return found


def _batches(resting: Sequence[Rest], *, by_slot: bool) -> list[Sequence[Rest]]:
    slots = defaultdict(list)
    for rest in resting:
        slots[rest.slot if by_slot else 0].append(rest)
    return [same[start : start + _BATCH] for same in slots.values() for start in range(0, len(same), _BATCH)]
