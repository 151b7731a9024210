"""The size that the load calls for, before limits and delays."""

import math
from dataclasses import dataclass

from streamherd.api.problem import Reason
from streamherd.policy.scaling.rates import margin
from streamherd.policy.scaling.signals import Load
from streamherd.policy.scaling.throughput import Capacity

# Workers sized exactly to the arrival rate would never catch up with chance.
_HEADROOM = 0.1
# What workers that show no sign of being full are assumed to manage, until a queue says otherwise.
_ROOM = 1.6


@dataclass(frozen=True, slots=True)
class Demand:
    """The gap between the sizes is what keeps noise from moving the group."""

    least: int
    """With fewer than this the group falls behind, so it grows."""
    enough: int
    """What carries the load with nothing to spare. Once that has long been below its size, it shrinks."""
    comfortable: int
    """What it grows to, and the fewest that it shrinks to."""
    reason: Reason


def measured(
    load: Load,
    capacity: Capacity,
    *,
    arrivals: float,
    drain_time: float,
    start_time: float,
    saturated: bool,
    ready: int,
) -> Demand:
    if capacity.turn >= drain_time:
        # No entry can be done within the drain time; the best there is, is to start each at once.
        replicas = math.ceil(load.work / capacity.handful - 1e-9)
        return Demand(replicas if load.backlog else 0, replicas, replicas, Reason.LONG_JOBS)
    per_second = capacity.per_second * (_ROOM if capacity.has_room else 1)
    # Pods asked for now are no use for a backlog that will be gone before they have started.
    horizon = max(drain_time, start_time)
    # Unproven workers may be far from full, so only a queue is a reason to add more.
    least = (load.backlog / horizon + (arrivals if capacity.proven or saturated else 0)) / per_second
    # Counting what will pile up while new pods start makes one step of several.
    piling_up = max(0.0, arrivals - ready * per_second) * start_time if saturated else 0.0
    clearing = load.backlog / drain_time + piling_up / horizon
    spare = max(_HEADROOM * arrivals, margin(arrivals * drain_time, 1) / drain_time)
    # In a steady flow the entries in flight are the arrivals themselves, and must not count twice.
    enough = max(arrivals + clearing, load.work / drain_time) / per_second
    comfortable = max(enough, (arrivals + spare) / per_second)
    reason = Reason.BACKLOG if clearing > arrivals / 2 else Reason.ARRIVAL_RATE
    return Demand(math.ceil(least), math.ceil(enough), math.ceil(comfortable), reason)
