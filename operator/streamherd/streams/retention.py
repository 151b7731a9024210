"""Trimming, a bounded batch at a time. Each resource's rule is kept in Redis, and all must agree."""

import json
from typing import NamedTuple

from streamherd.policy.retention import KEEP_ALL, RetentionRule, cuts
from streamherd.streams.group import Group, milliseconds
from streamherd.streams.keys import stream_key

SETTLING_SECONDS = 3.0
"""How long a resource waits before its first trim, so that others applied with it can have their say."""


class Trimmed(NamedTuple):
    removed: int = 0
    blocked_by: bytes | None = None
    """The group that still needs entries which would otherwise go."""
    more: bool = False


async def trim(group: Group, rule: RetentionRule) -> Trimmed:
    """Trim the group's stream. With KEEP_ALL it withdraws an earlier rule, and has no say any more."""
    return await _trim(group, group.keys.stream, group.keys.group, None if rule == KEEP_ALL else rule)


async def trim_dead_letters(group: Group, rule: RetentionRule) -> Trimmed:
    """With KEEP_ALL the dead letters are kept, also from other resources that write to that stream."""
    keys = group.keys
    withdrawn = rule == KEEP_ALL and keys.owns_dead_letters
    who = b"%s on %s" % (keys.group, keys.stream)
    return await _trim(group, keys.dead_letters, who, None if withdrawn else rule)


async def _trim(group: Group, target: bytes, who: bytes, rule: RetentionRule | None) -> Trimmed:
    text, keys = "" if rule is None else json.dumps(rule), (target, stream_key(target, b"retention"))
    stood_for, standing = await group.run_script("set_retention", who, text, more_keys=keys)
    if rule in (None, KEEP_ALL) or stood_for < SETTLING_SECONDS * 1000:
        return Trimmed()
    rules = {name: RetentionRule(*json.loads(text)) for name, text in standing}
    trimmed = Trimmed(blocked_by=min((name for name in rules if rules[name] == KEEP_ALL), default=None))
    for keep, older_than in cuts(rules.values()):
        age = "" if older_than is None else milliseconds(older_than)
        keys = (target, stream_key(target, b"trimmed"))
        removed, more, *blocker = await group.run_script("trim", keep, age, more_keys=keys)
        blocked_by = blocker[0] if blocker else trimmed.blocked_by
        trimmed = Trimmed(trimmed.removed + removed, blocked_by, trimmed.more or bool(more))
    return trimmed
