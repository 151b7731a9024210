"""The reply of lua/observe.lua, as a GroupSnapshot."""

import json
from typing import Any

from streamherd.api.status import Totals
from streamherd.policy.snapshot import (
    HOLDING,
    RELEASED,
    Consumer,
    GroupSnapshot,
    Lease,
    Move,
    Outcomes,
    Throttle,
)

_TIMES = ("now", "next_due_in", "oldest_waiting_age")
_OUTCOME_TIMES = ("succeeded_at", "failed_at", "crashed_at", "failing_since", "excused_at")
_TOTALS = tuple(Totals.model_fields)


def _decode(document: bytes) -> Any:
    # Lua's encoder passes on bytes that are no UTF-8, and names may hold any.
    return json.loads(document.decode(errors="surrogateescape"))


def _raw(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def parse_lease(stored: bytes | str) -> Lease:
    lease = json.loads(stored)
    return Lease(lease["renewed"] / 1000, lease["expires"] / 1000)


def _parse_outcomes(stored: str) -> Outcomes:
    record = json.loads(stored)
    moments = {name: record[name] / 1000 for name in _OUTCOME_TIMES if name in record}
    return Outcomes(succeeded=record["succeeded"], failed=record["failed"], **moments)


def _outcomes_by_name(state: dict[str, str], prefix: str) -> dict[str, Outcomes]:
    fields = (field for field in state if field.startswith(prefix))
    return {field.removeprefix(prefix): _parse_outcomes(state[field]) for field in fields}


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
    throttle = "throttle" in state and json.loads(state["throttle"])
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
        outcomes=_parse_outcomes(state["outcomes"]) if "outcomes" in state else Outcomes(),
        worker_outcomes={
            _raw(name): each for name, each in _outcomes_by_name(state, "outcomes:worker:").items()
        },
        revision_outcomes=_outcomes_by_name(state, "outcomes:revision:"),
        commonest_error=json.loads(state["errors"])[0]["text"] if "errors" in state else "",
        throttle=Throttle(throttle["at"] / 1000, throttle["rate"]) if throttle else None,
        **seen,
    )
