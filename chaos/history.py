"""What happened in a run. Times are seconds since the epoch; an entry is known by its number."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from chaos.plan import Fate, Fault


@dataclass(frozen=True)
class Batch:
    group: str
    numbers: range
    at: float
    confirmed: bool
    """False if Redis refused it, or the reply was lost."""


@dataclass(frozen=True)
class Strike:
    fault: Fault
    group: str
    began: float
    ended: float
    node: str = ""
    """A broken pod's."""


@dataclass
class Orphans:
    """What a consumer held at the moment that it died, froze or was cut off."""

    cause: str
    group: str
    consumer: str
    at: float
    numbers: frozenset[int]
    node: str = ""
    taken_back_at: float = math.inf
    """When the consumer was first seen to hold none of them."""


@dataclass
class History:
    batches: list[Batch] = field(default_factory=list)
    fates: dict[int, Fate] = field(default_factory=dict)
    strikes: list[Strike] = field(default_factory=list)
    outages: list[Strike] = field(default_factory=list)
    """Of Redis: one for each group on the shard that was hit."""
    troubles: list[Strike] = field(default_factory=list)
    """Of the application. A broken worker's lasts from its first failure until its pod is deleted."""
    without_workers: list[Strike] = field(default_factory=list)
    """Just after the API server was back, each second in which a group had processes only in deleted pods."""
    force_deleted: dict[str, Strike] = field(default_factory=dict)
    """By the pod's uid. Each ends with the pod's last process, which works on until the kubelet hears."""
    leaderless: list[float] = field(default_factory=list)
    """For how long no operator renewed the Lease, each time that the API server was back."""
    renewals: list[float] = field(default_factory=list)
    """When the operator's Lease was seen to have been renewed."""
    missed: list[str] = field(default_factory=list)
    """Faults that were planned and could not be brought about."""
    orphans: list[Orphans] = field(default_factory=list)
    records: list[bytes] = field(default_factory=list)
    """The ledger's lines: token, time, pod and numbers."""
    done: dict[int, float] = field(default_factory=dict)
    """When the ledger first saw each entry."""
    repeats: defaultdict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    memory: defaultdict[str, list[tuple[float, int]]] = field(default_factory=lambda: defaultdict(list))

    def until_done(self, orphans: Orphans) -> float:
        """Seconds until the last of them was done, leaving out those that were made to fail."""
        done = [self.done[n] for n in orphans.numbers if n in self.done and n not in self.fates]
        return max([*done, orphans.at]) - orphans.at


@dataclass
class Remains:
    """What is in the Redis under test at the end."""

    kept: set[int] = field(default_factory=set)
    dead_lettered: dict[int, str] = field(default_factory=dict)
    """With the reason given."""
    pending: dict[str, int] = field(default_factory=dict)
    """By consumer."""
    ghosts: list[str] = field(default_factory=list)
