"""Trimming on request. Each call does bounded work; the resources' wishes meet in Redis."""

import json
from typing import NamedTuple

from streamherd.policy.retention import Wish, cuts
from streamherd.streams.connection import Client
from streamherd.streams.keys import GroupKeys, stream_key
from streamherd.streams.scripts import script

SETTLING_SECONDS = 3.0
"""How long a resource waits before its first trim, so that others applied with it can have their say."""

_NO_RULES = "{}"


class Trimmed(NamedTuple):
    removed: int = 0
    blocked_by: bytes | None = None
    """The group that still needs entries which would otherwise go."""
    more: bool = False


async def trim(
    client: Client, keys: GroupKeys, *, above_length: int | None, after_seconds: float | None
) -> Trimmed:
    """Trim the group's stream. With neither limit it withdraws an earlier wish, and has no say any more."""
    wish = Wish(above_length, after_seconds)
    return await _trim(client, keys, keys.stream, keys.group, None if wish == Wish() else wish)


async def trim_dead_letters(
    client: Client, keys: GroupKeys, *, above_length: int | None, after_seconds: float | None
) -> Trimmed:
    """With neither limit, the dead letters are kept, also from other resources that write to that stream."""
    wish = Wish(above_length, after_seconds)
    withdrawn = wish == Wish() and keys.owns_dead_letters
    who = b"%s on %s" % (keys.group, keys.stream)
    return await _trim(client, keys, keys.dead_letters, who, None if withdrawn else wish)


async def _trim(client: Client, keys: GroupKeys, target: bytes, who: bytes, wish: Wish | None) -> Trimmed:
    script_keys = (*keys.for_scripts(), target)
    stood_for, standing = await script("wish")(
        client,
        (*script_keys, stream_key(target, b"retention")),
        *(keys.group, _NO_RULES, who, "" if wish is None else json.dumps(wish)),
    )
    if wish in (None, Wish()) or stood_for < SETTLING_SECONDS * 1000:
        return Trimmed()
    wishes = {name: Wish(*json.loads(text)) for name, text in zip(standing[::2], standing[1::2], strict=True)}
    trimmed = Trimmed(blocked_by=min((name for name in wishes if wishes[name] == Wish()), default=None))
    for keep, older_than in cuts(wishes.values()):
        age = "" if older_than is None else round(older_than * 1000)
        removed, more, *blocker = await script("trim")(client, script_keys, keys.group, _NO_RULES, keep, age)
        blocked_by = blocker[0] if blocker else trimmed.blocked_by
        trimmed = Trimmed(trimmed.removed + removed, blocked_by, trimmed.more or bool(more))
    return trimmed
