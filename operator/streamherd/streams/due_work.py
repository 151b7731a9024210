"""Moving on the entries that no worker holds. The operator and every library worker do it alike."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from streamherd.api.problem import Problem
from streamherd.policy.snapshot import Lease, Move
from streamherd.streams.client.errors import Refusal, explain
from streamherd.streams.group import SLICE, Group
from streamherd.streams.snapshot import parse_lease

_STEPS = {
    Move.PUBLISH_DUE: Group.publish_due,
    Move.ADVANCE: Group.advance,
    Move.RESCUE: Group.rescue,
    Move.DEAD_LETTER: Group.dead_letter,
    Move.REQUEUE: Group.requeue,
}


class DueWork(NamedTuple):
    now: float
    moves: list[Move]
    next_due_in: float
    owned: bool
    leases_from: bytes
    expired: dict[bytes, Lease]


class Moved(NamedTuple):
    entries: int
    more: bool
    refusal: Problem | None


async def find(group: Group, leases_from: bytes) -> DueWork:
    """Far cheaper than a snapshot. It looks at one page of the leases."""
    now, names, next_in, owned, cursor, expired = await group.run_script("due_work", leases_from)
    moves = [Move(name.decode()) for name in names]
    leases = {name: parse_lease(text) for name, text in expired}
    return DueWork(now / 1000, moves, next_in / 1000, bool(owned), cursor, leases)


async def make(group: Group, moves: Iterable[Move]) -> dict[Move, Moved]:
    """Each move gets a slice of time. One that Redis refuses holds up no other."""
    made = {}
    for move in moves:
        entries, more, refusal, until = 0, True, None, time.monotonic() + SLICE
        try:
            while more and time.monotonic() < until:
                count, more = await _STEPS[move](group)
                entries += count
        except Refusal as error:
            more, refusal = False, explain(error)
        made[move] = Moved(entries, more, refusal)
    return made
