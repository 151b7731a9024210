"""What a run of one group came to, whether simulated or real."""

import itertools
import math
from dataclasses import dataclass, field
from typing import NamedTuple


class Sample(NamedTuple):
    at: float
    backlog: int
    replicas: int


@dataclass
class Outcome:
    samples: list[Sample] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)
    """For each entry, the seconds from its arrival until a worker began on it."""

    def wait(self, quantile: float) -> float:
        return sorted(self.waits)[math.ceil(quantile * len(self.waits)) - 1]

    @property
    def replica_seconds(self) -> float:
        return sum(one.replicas * (two.at - one.at) for one, two in itertools.pairwise(self.samples))

    def sizes(self, start: float = 0, end: float = math.inf) -> list[int]:
        """The sizes that the group went through, in order."""
        replicas = (sample.replicas for sample in self.samples if start <= sample.at <= end)
        return [size for size, _ in itertools.groupby(replicas)]

    def reached(self, replicas: int) -> float:
        """When at least this many were first asked for."""
        return next((sample.at for sample in self.samples if sample.replicas >= replicas), math.inf)
