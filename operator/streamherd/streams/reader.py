"""Reading new entries, together with the wake-ups that say that entries have been released."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from streamherd.streams.group import Group

RawEntry = tuple[bytes, list[bytes]]
"""An id, and names and values, alternating."""


class Read(NamedTuple):
    entries: list[RawEntry]
    wake_ups: list[RawEntry]


class Reader:
    """For groups of one name that share a client."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self._client, self._name = groups[0].client, groups[0].keys.group
        self._keys = {group: (group.keys.stream, group.keys.key(b"wake")) for group in groups}
        # redis-py would reshape every entry, only for us to take it apart again.
        self._client.set_response_callback("XREADGROUP", lambda response, **kwargs: response or ())

    async def read(self, groups: Sequence[Group], consumer: bytes, count: int, block_ms: int) -> list[Read]:
        """Up to `count` entries for each group. With a `block_ms` of 0 it does not wait."""
        pairs = [self._keys[group] for group in groups]
        options = ("COUNT", count, "BLOCK", block_ms) if block_ms else ("COUNT", count)
        keys = [key for pair in pairs for key in pair]
        words: list[Any] = ["GROUP", self._name, consumer, *options, "STREAMS", *keys, *">" * len(keys)]
        found = dict(await self._client.execute_command("XREADGROUP", *words))
        return [Read(found.get(stream, []), found.get(wake, [])) for stream, wake in pairs]

    async def acknowledge_wake_ups(self, group: Group, read: Read) -> None:
        ids = [entry_id for entry_id, _ in read.wake_ups]
        await self._client.execute_command("XACK", self._keys[group][1], self._name, *ids)
