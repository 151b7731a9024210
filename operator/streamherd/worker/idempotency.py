"""Running the work of one key once, however many entries carry it."""

import hashlib
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from itertools import chain

from streamherd.streams.group import PAGE, Group
from streamherd.streams.scripts import Argument
from streamherd.worker.arguments import as_bytes
from streamherd.worker.decoding import required_field
from streamherd.worker.failures import InvalidEntry
from streamherd.worker.message import Message

KeySource = str | bytes | Callable[[Message], str | bytes | int]

# A claim ends when its entry leaves the worker. This only clears away those of entries that never succeed.
_CLAIM_LIFETIME_MS = 7 * 86_400_000


class Claim(IntEnum):
    GRANTED = 0
    BUSY = 1
    """Another entry with this key is in a worker's hands."""
    DONE = 2


class Idempotency:
    def __init__(self, source: KeySource, ttl: float) -> None:
        self._key_of = source if callable(source) else partial(required_field, name=as_bytes(source))
        self._ttl_ms = max(1, round(ttl * 1000))

    def identify(self, message: Message) -> None:
        key = self._key_of(message)
        if isinstance(key, int):
            key = str(key)
        # All the entries without a key would pass for one another's duplicates.
        if not key or not isinstance(key, str | bytes):
            raise InvalidEntry("the idempotency key must be text, bytes or a whole number, and not empty")
        message.idempotency_key = as_bytes(key)

    async def claim(self, group: Group, messages: Sequence[Message]) -> list[Claim]:
        return list(map(Claim, await _run(group, "claim_keys", messages, _CLAIM_LIFETIME_MS)))

    async def complete(self, group: Group, messages: Sequence[Message]) -> None:
        await _run(group, "complete_keys", messages, self._ttl_ms)


async def _run(group: Group, name: str, messages: Sequence[Message], lifetime: Argument) -> list[int]:
    prefix, replies = group.keys.key(b"once:"), []
    for start in range(0, len(messages), PAGE):
        page = messages[start : start + PAGE]
        keys = [prefix + hashlib.sha256(each.idempotency_key or b"").hexdigest().encode() for each in page]
        replies.append(await group.run(name, lifetime, *[each.entry_id for each in page], more_keys=keys))
    return list(chain.from_iterable(replies))
