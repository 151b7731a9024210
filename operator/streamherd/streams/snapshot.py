"""The reply of lua/observe.lua, as a GroupSnapshot."""

import json
from typing import Any

from streamherd.api.status import Totals
from streamherd.policy.snapshot import HOLDING, RELEASED, Consumer, GroupSnapshot, Lease, Move

_TIMES = ("now", "next_due_in", "oldest_waiting_age")
_TOTALS = tuple(Totals.model_fields)


def _decode(document: bytes) -> Any:
    # Lua's encoder passes on bytes that are no UTF-8, and names may hold any.
    return json.loads(document.decode(errors="surrogateescape"))


def _raw(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def parse_lease(stored: bytes | str) -> Lease:
    lease = json.loads(stored)
    return Lease(lease["renewed"] / 1000, lease["expires"] / 1000)


def parse_snapshot(reply: bytes) -> GroupSnapshot:
    seen = _decode(reply)
    state = seen.pop("state")
    consumers, holding = [], {}
    for text, pending, idle, held_for in seen.pop("consumers", ()):
        name = _raw(text)
        if name in HOLDING:
            holding[name] = pending
        else:
            consumers.append(Consumer(name, pending, idle / 1000, held_for / 1000))
    for moment in _TIMES:
        if moment in seen:
            seen[moment] /= 1000
    owner = seen.pop("owner", None)
    return GroupSnapshot(
        owner=None if owner is None else _raw(owner),
        managed="managed_since" in state,
        consumers=consumers,
        holding=holding,
        claimed=int(state.get("offered", 0)) - holding.get(RELEASED, 0),
        leases={_raw(name): parse_lease(stored) for name, stored in seen.pop("leases", {}).items()},
        processes={_raw(name): process for name, process in seen.pop("processes", {}).items()},
        due=[Move(name) for name in seen.pop("due", ())],
        totals={total: int(state[total]) for total in _TOTALS if total in state},
        **seen,
    )
