"""What a worker learns from the record of outcomes, each time that it adds to it."""

from collections.abc import Sequence
from typing import NamedTuple, Self


class WorkerHealth(NamedTuple):
    """In the order of `health_of` in lua/lib/outcomes.lua."""

    in_doubt: bool = False
    """Failures here or in the group have yet to be outweighed, so a success is news."""
    failing: bool = False
    streak: int = 0
    """This worker's failures since its last success."""
    since_any_success: float = 0
    """Seconds since any worker reported one."""
    successes_since_crash: int | None = None
    workers: int = 0
    throttled: bool = False

    @classmethod
    def parse(cls, reply: Sequence[int]) -> Self:
        score, failing, streak, since_success, since_crash, workers, throttled = reply
        calm = None if since_crash < 0 else since_crash
        return cls(score > 0, bool(failing), streak, since_success / 1000, calm, workers, bool(throttled))
