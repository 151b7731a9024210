"""Why the size is what it is, in one sentence that noise does not rewrite."""

from streamherd.api.problem import Reason
from streamherd.api.spec import Autoscaling
from streamherd.api.text import two_digits
from streamherd.policy.scaling.signals import Size
from streamherd.policy.scaling.throughput import Capacity

# A new cause for an unchanged size must last this long before it is told.
_SETTLE = 5.0
_MOVED = 1.25

HOLDING = Size(1, Reason.HELD_ENTRIES, "One worker is kept for released entries that nobody has taken.")
IDLE = Size(0, Reason.IDLE, "There is no work; one entry wakes the group.")


class _Figure:
    """A rate as last told, until the truth has moved well away from it."""

    __slots__ = ("_text", "_value")

    def __init__(self) -> None:
        self._value, self._text = 0.0, "0"

    def about(self, value: float) -> str:
        if not self._value / _MOVED <= value <= self._value * _MOVED:
            self._value, self._text = value, _rounded(value)
        return self._text


def _rounded(value: float) -> str:
    return f"{two_digits(value):,.10g}"


def _explains(wanted: Size, replicas: int) -> bool:
    """Whether the cause of a smaller size is still the best account of this one."""
    if wanted.reason == Reason.ARRIVAL_RATE:
        return wanted.replicas >= min(0.7 * replicas, replicas - 1)
    return wanted.reason == Reason.BOTTLENECK


class Messages:
    __slots__ = ("_arrivals", "_differs_since", "_per_worker", "_told")

    def __init__(self) -> None:
        self._arrivals, self._per_worker = _Figure(), _Figure()
        self._told: Size | None = None
        self._differs_since: float | None = None

    def settled(self, wanted: Size, replicas: int, autoscaling: Autoscaling, now: float) -> Size:
        """What to tell for `replicas`, which the scale-down delay may be keeping above what is wanted."""
        size = Size(replicas, wanted.reason, wanted.message)
        if wanted.replicas < replicas and not _explains(wanted, replicas):
            message = f"Keeping {replicas} until fewer have been enough for {autoscaling.scale_down_delay}."
            size = Size(replicas, Reason.SCALE_DOWN_DELAYED, message)
        told = self._told
        if told is not None and told.replicas == replicas and told != size:
            if self._differs_since is None:
                self._differs_since = now
            if now - self._differs_since < _SETTLE:
                return told
        self._told, self._differs_since = size, None
        return size

    def draining(self, replicas: int, target: int) -> Size:
        self._told = None
        message = f"Going down to {target} once the departing workers have finished what they hold."
        return Size(replicas, Reason.DRAINING, message)

    def sized(
        self, replicas: int, reason: Reason, autoscaling: Autoscaling, arrivals: float, capacity: Capacity
    ) -> Size:
        drain_time = autoscaling.target_drain_time
        if reason == Reason.LONG_JOBS:
            return Size(
                replicas, reason, f"Entries take over {drain_time}, so each is given a place at once."
            )
        if reason == Reason.BACKLOG:
            goal = f"to clear the backlog within {drain_time}"
        elif arrivals:
            goal = f"for about {self._arrivals.about(arrivals)} entries/s"
        else:
            goal = "for the odd entry"
        speed = self._per_worker.about(capacity.per_second)
        return Size(replicas, reason, f"Sized {goal}; one worker does about {speed} entries/s.")

    @staticmethod
    def guessed(replicas: int, each: int) -> Size:
        return Size(
            replicas, Reason.ESTIMATED, f"One worker for every {each:,} entries, until throughput is known."
        )

    @staticmethod
    def bottleneck(replicas: int, ceiling: int, throughput: float) -> Size:
        message = (
            f"More than {ceiling} workers did not raise throughput above about "
            f"{_rounded(throughput)} entries/s, so look for a bottleneck downstream."
        )
        return Size(replicas, Reason.BOTTLENECK, message)

    @staticmethod
    def at_maximum(autoscaling: Autoscaling) -> Size:
        most = autoscaling.max_replicas
        return Size(most, Reason.AT_MAXIMUM, f"The load calls for more than maxReplicas, which is {most}.")

    @staticmethod
    def at_minimum(autoscaling: Autoscaling) -> Size:
        least = autoscaling.min_replicas
        return Size(least, Reason.AT_MINIMUM, f"The load calls for fewer than minReplicas, which is {least}.")
