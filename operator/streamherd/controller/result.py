"""What a pass, or one step of it, came to. The steps' results add up to the pass's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from streamherd.api.problem import Problem, Reason
from streamherd.api.status import WarningType
from streamherd.kube.events import Event
from streamherd.policy.summary import ObservedStream


@dataclass(frozen=True, slots=True)
class Result:
    problem: Problem | None = None
    """The first that keeps the resource from being Ready."""
    warnings: Mapping[WarningType, Problem] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    would_do: tuple[str, ...] = ()
    streams: tuple[ObservedStream, ...] = ()
    """Those that were seen whole."""
    recheck_in: float = math.inf
    changed: bool = False
    """Whether the next step needs a new snapshot."""

    def __add__(self, later: "Result") -> "Result":
        return Result(
            self.problem or later.problem,
            {**self.warnings, **later.warnings},
            self.events + later.events,
            self.would_do + later.would_do,
            self.streams + later.streams,
            min(self.recheck_in, later.recheck_in),
            self.changed or later.changed,
        )


def warning(type: WarningType, problem: Problem | None) -> Result:
    return Result(warnings={type: problem} if problem else {})


def event(reason: Reason, message: str, *, warning: bool = False) -> Result:
    return Result(events=(Event(reason, message, warning),))


def recheck(seconds: float | None) -> Result:
    return Result(recheck_in=math.inf if seconds is None else seconds)
