"""Unfinished entries on a stream, or a Redis, that the spec no longer names."""

from collections.abc import Sequence

from streamherd.api.problem import Problem, Reason
from streamherd.api.status import LeftBehind
from streamherd.api.text import entries, printable
from streamherd.policy.snapshot import GroupSnapshot

_MOST_NAMED = 3


def unfinished(snapshot: GroupSnapshot, undelivered: int) -> int:
    return 0 if snapshot.cursor is None else undelivered + snapshot.pending + snapshot.delayed


def warning(left: Sequence[LeftBehind], server: str | None) -> Problem | None:
    """`server` is the digest of the Redis that the spec names now."""
    if not left:
        return None
    places = [
        f"{entries(each.entries)} of {printable(each.stream)}"
        + ("" if each.server == server else f" on {each.address or 'the earlier Redis'}")
        + (" when last seen" if each.shown_until else "")
        for each in left[:_MOST_NAMED]
    ]
    more = ", and more in status.leftBehind" if left[_MOST_NAMED:] else ""
    what = f"Left unfinished, with no worker: {', '.join(places)}{more}."
    if any(each.server != server for each in left):
        remedy = "Unless the data was moved too, finish them with a second resource that names that Redis."
        return Problem(Reason.REDIS_CHANGED, f"{what} {remedy}")
    remedy = "Put the stream back in spec.streams, or give them up with XGROUP DESTROY."
    return Problem(Reason.STREAM_REMOVED, f"{what} {remedy}")
