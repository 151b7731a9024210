"""Running the work of one idempotency key once, however many entries carry it."""

import hashlib
from collections.abc import Sequence
from enum import IntEnum
from typing import Protocol

from streamherd.streams.group import PAGE, Group, milliseconds

# A claim ends when its entry leaves the worker. This only clears away those of entries that never succeed.
_CLAIM_LIFETIME = 7 * 86_400


class Keyed(Protocol):
    entry_id: bytes
    idempotency_key: bytes | None


class Claim(IntEnum):
    GRANTED = 0
    BUSY = 1
    """Another entry with this key is in a worker's hands."""
    DONE = 2


async def claim(group: Group, entries: Sequence[Keyed]) -> list[Claim]:
    return list(map(Claim, await _run(group, "claim_keys", entries, _CLAIM_LIFETIME)))


async def complete(group: Group, entries: Sequence[Keyed], ttl: float) -> None:
    await _run(group, "complete_keys", entries, ttl)


async def _run(group: Group, name: str, entries: Sequence[Keyed], seconds: float) -> list[int]:
    prefix, lifetime, replies = group.keys.key(b"once:"), max(1, milliseconds(seconds)), []
    for start in range(0, len(entries), PAGE):
        page = entries[start : start + PAGE]
        keys = [prefix + hashlib.sha256(each.idempotency_key or b"").hexdigest().encode() for each in page]
        replies += await group.run_script(name, lifetime, *[each.entry_id for each in page], more_keys=keys)
    return replies
