"""Load shapes. A trace is the sorted times, in seconds, at which entries arrive."""

import math
import random
from collections.abc import Callable

Trace = list[float]
# The load at a time, as a number of fully busy workers.
Curve = Callable[[float], float]

LENGTH = 900.0
MAX_REPLICAS = 16


def poisson(rate: Callable[[float], float], seconds: float, seed: int = 0) -> Trace:
    """Independent arrivals at a rate, in entries a second, that may change ten times a second."""
    chance = random.Random(seed)
    trace = []
    for tenth in range(round(seconds * 10)):
        at, end = tenth / 10, (tenth + 1) / 10
        if per_second := rate(at):
            while (at := at + chance.expovariate(per_second)) < end:
                trace.append(at)
    return trace


def lump(entries: int, at: float = 1.0) -> Trace:
    return [at] * entries


def _bursts(chance: random.Random) -> Curve:
    """Three bursts of up to a minute, over a trickle."""
    bursts = []
    for third in range(3):
        start = (third + chance.uniform(0.05, 0.4)) * LENGTH / 3
        bursts.append((start, start + chance.uniform(30, 60), chance.uniform(6, 11)))
    return lambda at: next((load for start, end, load in bursts if start <= at < end), 0.3)


def _ramp(chance: random.Random) -> Curve:
    """A straight climb from nothing, and then a trickle."""
    top, end = chance.uniform(9, 12), chance.uniform(0.6, 0.7) * LENGTH
    return lambda at: top * at / end if at < end else 0.3


def _steady(chance: random.Random) -> Curve:
    load = chance.uniform(4, 7)
    return lambda _: load


def _daily(chance: random.Random) -> Curve:
    """A quiet night, a morning peak, a dip and a higher evening peak."""
    peaks = [
        (chance.uniform(0.25, 0.35), chance.uniform(6, 8)),
        (chance.uniform(0.6, 0.7), chance.uniform(9, 11)),
    ]
    return lambda at: 0.3 + sum(top * math.exp(-(((at / LENGTH - when) / 0.11) ** 2)) for when, top in peaks)


SHAPES = {"bursts": _bursts, "ramp": _ramp, "steady": _steady, "daily": _daily}


def _curve(shape: str, seed: int) -> Curve:
    return SHAPES[shape](random.Random(f"{shape} {seed}"))


def shaped(shape: str, seed: int, *, job_seconds: float) -> Trace:
    """A quarter of an hour of a shape."""
    curve = _curve(shape, seed)
    return poisson(lambda at: curve(at) / job_seconds, LENGTH, seed)


def ideal_cost(shape: str, seed: int, *, delay: float) -> float:
    """Replica-seconds of a scaler that knows the load and keeps none spare, but honours the delay."""
    curve, size, needed_at, cost = _curve(shape, seed), 0, 0, 0
    for second in range(round(LENGTH)):
        need = math.ceil(curve(second))
        if need >= size or second - needed_at >= delay:
            size, needed_at = need, second
        cost += size
    return cost
