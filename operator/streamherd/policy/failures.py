"""What the record of outcomes says: an outage, a broken worker, throttling, the commonest error."""

import math
from collections.abc import Iterable, Mapping, Sequence

from streamherd.api.problem import Problem, Reason
from streamherd.api.spec import Retry
from streamherd.api.text import printable
from streamherd.policy.snapshot import GroupSnapshot

# For how many seconds a failure, and a Throttled, still speak of the present.
RECENT = 60.0
_THROTTLED_FOR = 30.0
# As an outage begins or ends, the workers notice one after another, and the odd one out is not broken.
_ALONE_FOR = 5.0
# A broken worker's first failures come faster than its peers report their successes.
OUTAGE_AFTER = 3.0


def some(names: Sequence[str] | Sequence[bytes]) -> str:
    """The first few, for a message."""
    return ", ".join(printable(name, 70) for name in names[:3]) + ", ..." * (len(names) > 3)


def _failed_lately(snapshot: GroupSnapshot) -> bool:
    return bool(snapshot.outcomes.failed_at) and snapshot.now - snapshot.outcomes.failed_at < RECENT


def outage_lasted(snapshots: Iterable[GroupSnapshot]) -> float | None:
    """Only successes end an outage in Redis, so one that has run out of entries is over for us."""
    lasted = (
        each.now - each.outcomes.failing_since
        for each in snapshots
        if each.outcomes.failing_since is not None and (not each.is_idle or _failed_lately(each))
    )
    return max(lasted, default=None)


def is_throttled(snapshots: Sequence[GroupSnapshot]) -> bool:
    """Workers drop the record when their pace has no limit left, but only while they have work."""
    at = max((each.throttle.at for each in snapshots if each.throttle), default=None)
    return at is not None and any(
        each.now - at < _THROTTLED_FOR
        or (each.leased and (not each.is_idle or each.now - each.outcomes.succeeded_at < _THROTTLED_FOR))
        for each in snapshots
    )


def hindrance(snapshots: Sequence[GroupSnapshot]) -> Reason | None:
    """Why the workers do less than they could, so that neither their speed nor their silence says much."""
    if outage_lasted(snapshots) is not None:
        return Reason.WORK_FAILING
    return Reason.THROTTLED if is_throttled(snapshots) else None


def is_fading(snapshots: Sequence[GroupSnapshot]) -> bool:
    """Whether status may still tell of trouble that time alone will clear."""
    return is_throttled(snapshots) or any(map(_failed_lately, snapshots))


def commonest_error(snapshots: Iterable[GroupSnapshot]) -> str | None:
    """Of the first stream that is in an outage, or else the first that has failed lately."""
    seen = list(snapshots)
    failing = [each for each in seen if outage_lasted([each]) is not None]
    errors = (each.commonest_error for each in (*failing, *filter(_failed_lately, seen)))
    return next((printable(error, 200) for error in errors if error), None)


def _error(snapshots: Iterable[GroupSnapshot]) -> str:
    error = commonest_error(snapshots)
    return f', most often with "{error}"' if error else ""


def _about(seconds: float) -> str:
    """Coarse, since each change of a message is a write."""
    return f"{round(seconds / 3600)}h" if seconds > 5400 else f"{math.ceil(seconds / 60)}m"


def outage(snapshots: Sequence[GroupSnapshot], retry: Retry) -> Problem | None:
    lasted = outage_lasted(snapshots)
    if lasted is None or lasted < OUTAGE_AFTER:
        return None
    left = retry.max_outage.seconds - lasted
    if left <= 0:
        cost = f"That has outlasted retry.maxOutage ({retry.max_outage}), so failures cost attempts again."
    else:
        cost = f"The failures cost no attempts for about {_about(left)} more (retry.maxOutage)."
    return Problem(
        Reason.OUTAGE,
        f"Almost every delivery fails{_error(snapshots)}. {cost} "
        "Mend what the workers call, or roll their release back. Work resumes by itself.",
    )


def broken_workers(
    snapshots: Sequence[GroupSnapshot], pods: Mapping[bytes, str], *, replaced: bool
) -> Problem | None:
    """`pods` has the pod of each consumer name that has one."""
    broken = {
        pods[name]
        for snapshot in snapshots
        for name, outcomes in snapshot.worker_outcomes.items()
        if name in pods
        and outcomes.failing_since is not None
        and outcomes.failed_at - max(outcomes.failing_since, snapshot.outcomes.excused_at) > _ALONE_FOR
        and snapshot.outcomes.succeeded_at > outcomes.failing_since
        and snapshot.now - outcomes.failed_at < RECENT
    }
    if not broken:
        return None
    remedy = "Such a pod is replaced." if replaced else "Delete the pod: recovery.replaceWorkers is off."
    return Problem(
        Reason.WORKER_BROKEN,
        f"Almost every delivery to {some(sorted(broken))} fails while other workers succeed"
        f"{_error(snapshots)}. {remedy} If it comes back, look at the pod's node.",
    )


def many_failures(snapshots: Sequence[GroupSnapshot], retry: Retry) -> Problem:
    cost = " An entry is given up after retry.maxAttempts, or at once if rejected. See kubectl scg dlq list."
    return Problem(
        Reason.MANY_FAILURES,
        f"A large share of deliveries fail{_error(snapshots)}.{cost if retry.limit else ''}",
    )


def throttling(snapshots: Sequence[GroupSnapshot]) -> Problem | None:
    if not is_throttled(snapshots):
        return None
    return Problem(
        Reason.THROTTLED,
        "A handler raised Throttled, so the group waits and then keeps to the rate that is accepted. "
        "That costs no attempts. To go faster, raise the limit of what the handler calls.",
    )


def postponing(retry: Retry) -> Problem:
    return Problem(
        Reason.THROTTLED,
        "Almost every delivery is put off, as by RetryAfter, which costs an entry no attempts within "
        f"retry.maxOutage ({retry.max_outage}). For a rate limit, raise Throttled, which paces the group.",
    )
