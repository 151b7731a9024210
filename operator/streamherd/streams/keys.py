"""The key layout, version 1. Every key of a group lies in its stream's cluster slot."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from redis.crc import key_slot

from streamherd.api.problem import Problem, Reason
from streamherd.api.text import printable

_PREFIX = b"streamherd:v1:"


@cache
def _numeric_tag(slot: int) -> bytes:
    return next(tag for tag in (b"%d" % n for n in itertools.count()) if key_slot(tag) == slot)


def _located(stream: bytes) -> bytes:
    """The stream's name behind a hash tag that has the stream's slot."""
    if b"}" not in stream:
        return b"{%s}" % stream
    tag, closed, _ = stream.partition(b"{")[2].partition(b"}")
    return b"{%s}:%s" % (tag if tag and closed else _numeric_tag(key_slot(stream)), stream)


def _escaped(group: bytes) -> bytes:
    # Without this, stream a:b with group c would share its keys with stream a and group b:c.
    return group.replace(b"%", b"%25").replace(b":", b"%3A")


def stream_key(stream: bytes, purpose: bytes) -> bytes:
    """A key that all groups of a stream share."""
    return b"%s%s:%%%s" % (_PREFIX, _located(stream), purpose)


def delayed_key(stream: bytes) -> bytes:
    return stream_key(stream, b"delayed")


def default_dead_letter_stream(stream: bytes, group: bytes) -> bytes:
    return b"streamherd:%s:%s:dead-letters" % (_located(stream), _escaped(group))


def require_one_slot(keys: Sequence[bytes]) -> None:
    for key in keys:
        if key_slot(key) != key_slot(keys[0]):
            raise Problem(
                Reason.KEYS_IN_SEVERAL_SLOTS,
                f"In Redis Cluster, {printable(keys[0])} and {printable(key)} lie in different slots. "
                "Give them one hash tag, as {a}:x and {a}:y have.",
            )


@dataclass(frozen=True, slots=True)
class GroupKeys:
    """The keys of one consumer group on one stream. docs/key-layout.md says what each holds."""

    stream: bytes
    group: bytes
    dead_letters: bytes

    @property
    def owns_dead_letters(self) -> bool:
        """Other resources may write to a dead-letter stream that the user named."""
        return self.dead_letters == default_dead_letter_stream(self.stream, self.group)

    @property
    def has_default_dead_letters(self) -> bool:
        """Of any stream, since the key stays when the stream that it was named for is moved or removed."""
        ending = b":%s:dead-letters" % _escaped(self.group)
        return self.dead_letters.startswith(b"streamherd:{") and self.dead_letters.endswith(ending)

    def key(self, purpose: bytes) -> bytes:
        return b"%s%s:%s:%s" % (_PREFIX, _located(self.stream), _escaped(self.group), purpose)

    def for_scripts(self) -> tuple[bytes, ...]:
        """KEYS, in the order in which lua/lib/prelude.lua names them."""
        own = b"state notes due suspects leases processes wake draining owner crashes".split()
        return (self.stream, self.dead_letters, delayed_key(self.stream), *map(self.key, own))
