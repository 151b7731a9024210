"""A worker's lease on its consumer name. Times are seconds on Redis's clock."""

from typing import NamedTuple

from streamherd.streams.group import Group, milliseconds
from streamherd.streams.health import WorkerHealth


class Joined(NamedTuple):
    now: float
    has_entries: bool


class Renewed(NamedTuple):
    now: float
    draining: bool
    owned: bool
    """Whether an operator looks after the group."""
    health: WorkerHealth


async def join(group: Group, consumer: bytes, token: str, seconds: float, takes_over: str) -> Joined | None:
    """None if another process has the lease, unless its token begins with `takes_over`."""
    reply = await group.run_script("join", consumer, token, milliseconds(seconds), takes_over)
    return Joined(reply[0] / 1000, bool(reply[1])) if reply else None


async def renew(
    group: Group, consumer: bytes, token: str, seconds: float, pod: bytes, succeeded: int = 0
) -> Renewed | None:
    """None if the lease is lost. `succeeded` is the entries done since they were last reported."""
    reply = await group.run_script("renew", consumer, token, milliseconds(seconds), pod, succeeded)
    return (
        Renewed(reply[0] / 1000, bool(reply[1]), bool(reply[2]), WorkerHealth.parse(reply[3]))
        if reply
        else None
    )
