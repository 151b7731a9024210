"""What one pass found, collected on the way and turned into status at its end."""

import math
import time
from dataclasses import dataclass, field

from streamherd.api.problem import Problem
from streamherd.kube.events import Event

# A pass gives long work this many seconds, and then looks again, so that scaling and status keep up.
_SLICE = 0.25


@dataclass(slots=True)
class Findings:
    problem: Problem | None = None
    """The first that keeps the resource from being Ready."""
    warnings: dict[str, Problem] = field(default_factory=dict)
    """By condition type."""
    events: list[Event] = field(default_factory=list)
    would_do: list[str] = field(default_factory=list)
    recheck_in: float = math.inf

    def fail(self, problem: Problem) -> None:
        self.problem = self.problem or problem

    def warn(self, condition: str, problem: Problem | None) -> None:
        if problem:
            self.warnings.setdefault(condition, problem)

    def recheck(self, seconds: float | None) -> None:
        if seconds is not None:
            self.recheck_in = min(self.recheck_in, max(0, seconds))


class Slice:
    """A share of one pass for one kind of long work."""

    def __init__(self, findings: Findings, seconds: float = _SLICE) -> None:
        self._findings = findings
        self._ends = time.monotonic() + seconds

    def used_up(self) -> bool:
        """Asked when there is more to do. If so, the next pass follows at once."""
        if time.monotonic() < self._ends:
            return False
        self._findings.recheck(0)
        return True
