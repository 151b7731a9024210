"""Adding entries to a stream, now or later."""

import secrets
import time
from collections.abc import Sequence
from itertools import chain

from streamherd.streams.client.connect import Client
from streamherd.streams.group import milliseconds
from streamherd.streams.keys import delayed_key
from streamherd.streams.scripts import Argument, script

# A delayed entry is added by a script, and Lua passes on no more than this safely.
MAX_DELAYED_FIELDS = 1000
_PIPELINE = 500


async def publish(
    client: Client, stream: bytes, entries: Sequence[dict[bytes, bytes]], delay: float, maxlen: int | None
) -> list[str | None]:
    """Returns each entry's id, or None if it is delayed. All are checked before any is sent."""
    commands = _commands(stream, entries, milliseconds(delay), maxlen)
    if len(commands) == 1:
        return [_entry_id(await client.execute_command(*commands[0]))]
    ids: list[str | None] = []
    for start in range(0, len(commands), _PIPELINE):
        pipeline = client.pipeline(transaction=False)
        for command in commands[start : start + _PIPELINE]:
            pipeline.execute_command(*command)
        ids += map(_entry_id, await pipeline.execute(raise_on_error=False))
    return ids


def _commands(
    stream: bytes, entries: Sequence[dict[bytes, bytes]], delay_ms: int, maxlen: int | None
) -> list[tuple[Argument, ...]]:
    if any(fields.get(b"streamherd-stream") == stream for fields in entries):
        raise ValueError("The field streamherd-stream is reserved: it marks a copy, which other groups skip.")
    flat = (chain.from_iterable(fields.items()) for fields in entries)
    if not delay_ms:
        trim = () if maxlen is None else ("MAXLEN", "~", maxlen)
        return [("XADD", stream, *trim, "*", *words) for words in flat]
    if any(len(fields) > MAX_DELAYED_FIELDS for fields in entries):
        raise ValueError(f"A delayed entry may have at most {MAX_DELAYED_FIELDS:,} fields.")
    # Entries that fall due in the same millisecond are ordered by their tokens.
    first, unique = time.time_ns(), secrets.token_hex(8)
    head = ("EVAL", script("delay").source, 1, delayed_key(stream))
    return [(*head, f"{first + n:016x}{unique}", delay_ms, *words) for n, words in enumerate(flat)]


def _entry_id(reply: bytes | int | Exception) -> str | None:
    if isinstance(reply, Exception):
        raise reply  # Raised by the pipeline, it would quote the payload.
    return reply.decode() if isinstance(reply, bytes) else None
