"""Conditions after kstatus: Ready always; Reconciling and Stalled only while true, and never together."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal

from streamherd.api.problem import Problem, Reason, ReasonKind
from streamherd.api.status import Condition, WarningType
from streamherd.api.text import printable

MAX_MESSAGE = 1000


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def conditions(
    previous: Sequence[Condition],
    *,
    problem: Problem | None,
    otherwise: tuple[Reason, str],
    warnings: Mapping[WarningType, Problem],
    generation: int,
    now: float,
) -> list[Condition]:
    """`otherwise` is Ready's reason and message if there is no problem."""
    since = {(condition.type, condition.status): condition.last_transition_time for condition in previous}

    def condition(type: str, status: Literal["True", "False"], reason: Reason, message: str) -> Condition:
        return Condition(
            type=type,
            status=status,
            reason=reason,
            message=printable(message, MAX_MESSAGE),
            observed_generation=generation,
            last_transition_time=since.get((type, status)) or timestamp(now),
        )

    found = [condition("Ready", "True", *otherwise)]
    if problem:
        kind = "Reconciling" if problem.reason.kind is ReasonKind.RECONCILING else "Stalled"
        found = [condition("Ready", "False", *problem.args), condition(kind, "True", *problem.args)]
    return found + [condition(type, "True", *each.args) for type, each in sorted(warnings.items())]
