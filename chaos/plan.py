"""What a run is made of, and when each fault strikes. All of it follows from the seed."""

import random
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum


class Fault(StrEnum):
    WORKER_KILLED = "worker killed"
    WORKER_FROZEN = "worker frozen"
    WORKER_OUT_OF_MEMORY = "worker out of memory"
    WORKER_TERMINATED = "worker sent SIGTERM"
    WORKER_BROKEN = "worker broken"
    DEPENDENCY_DOWN = "dependency down"
    THROTTLING = "dependency throttles"
    POD_DELETED = "pod deleted"
    POD_FORCE_DELETED = "pod force-deleted"
    ROLLOUT = "rollout"
    RESCALE = "rescale"
    GHOST = "ghost consumer"
    OPERATOR_KILLED = "operator killed in mid-recovery"
    NODE_CUT_OFF = "node cut off"
    API_SERVER_STOPPED = "API server stopped"
    REDIS_RESTARTED = "Redis restarted"
    REDIS_FAILED_OVER = "Redis failed over"
    REDIS_RESHARDED = "Redis resharded"
    REDIS_OUT_OF_MEMORY = "Redis out of memory"


# What else an entry's repeat, or a worker's end, is put down to.
POISONED = "worker crashed by poison"
FAILED = "worker crashed by an outage or its broken pod"
STOPPED = "worker stopped by a rollout, rescale or replacement"
UNEXPLAINED = "no fault"


class Fate(StrEnum):
    """What an entry does to its worker, if anything."""

    CRASH = "crash"
    EXIT = "exit"
    """With 0, as if all were well."""
    FAIL = "fail"
    FAIL_ONCE = "fail-once"
    POSTPONE = "postpone"
    """More often than it has attempts."""


FATAL = (Fate.CRASH, Fate.EXIT)
POISON = (*FATAL, Fate.FAIL)
CUT_NODE = "node2"
GROUPS = ("library", "claiming", "plain")
REDIS_FAULTS = (
    Fault.REDIS_RESTARTED,
    Fault.REDIS_FAILED_OVER,
    Fault.REDIS_RESHARDED,
    Fault.REDIS_OUT_OF_MEMORY,
)


@dataclass(frozen=True, kw_only=True)
class Profile:
    entries: int
    seconds: float
    faults: Mapping[Fault, int]
    crashing_entries: int
    """In each group."""
    workers: int
    node_cut_for: float = 0
    soak: bool = False
    """Spare the operator and the library's workers, so that their memory can be followed."""


PROFILES = {
    "full": Profile(
        entries=1_000_000,
        seconds=300,
        faults={
            Fault.WORKER_KILLED: 60,
            Fault.WORKER_FROZEN: 20,
            Fault.WORKER_OUT_OF_MEMORY: 20,
            Fault.WORKER_TERMINATED: 9,
            Fault.WORKER_BROKEN: 6,
            Fault.DEPENDENCY_DOWN: 6,
            Fault.THROTTLING: 3,
            Fault.POD_DELETED: 20,
            Fault.POD_FORCE_DELETED: 12,
            Fault.ROLLOUT: 9,
            Fault.RESCALE: 18,
            Fault.GHOST: 9,
            Fault.OPERATOR_KILLED: 8,
            Fault.NODE_CUT_OFF: 1,
            Fault.API_SERVER_STOPPED: 3,
            Fault.REDIS_RESTARTED: 6,
            Fault.REDIS_FAILED_OVER: 6,
            Fault.REDIS_RESHARDED: 9,
            Fault.REDIS_OUT_OF_MEMORY: 6,
        },
        crashing_entries=3,
        workers=4,
        node_cut_for=90,
    ),
    "short": Profile(
        entries=60_000,
        seconds=45,
        faults=dict.fromkeys(Fault, 1)
        | dict.fromkeys((Fault.POD_DELETED, Fault.RESCALE, Fault.DEPENDENCY_DOWN, Fault.WORKER_BROKEN), 3)
        | {Fault.WORKER_KILLED: 9},
        crashing_entries=1,
        workers=3,
        node_cut_for=20,
    ),
    "soak": Profile(
        entries=540_000,
        seconds=3600,
        faults={Fault.WORKER_KILLED: 60, Fault.POD_DELETED: 60, Fault.RESCALE: 30, Fault.GHOST: 60}
        | dict.fromkeys(REDIS_FAULTS, 6),
        crashing_entries=3,
        workers=2,
        soak=True,
    ),
}


@dataclass(frozen=True, order=True)
class Step:
    at: float
    fault: Fault
    group: str
    seed: int
    """For the fault's own choices."""


def schedule(profile: Profile, seed: int) -> list[Step]:
    chance, steps = random.Random(seed), []
    for fault, count in profile.faults.items():
        groups = _groups(profile, fault)
        latest = profile.seconds - (profile.node_cut_for if fault is Fault.NODE_CUT_OFF else 0)
        first = chance.randrange(len(groups))
        for turn in range(count):
            group = groups[(first + turn) % len(groups)]
            steps.append(Step(chance.uniform(2, latest), fault, group, chance.getrandbits(32)))
    return sorted(steps)


def _groups(profile: Profile, fault: Fault) -> tuple[str, ...]:
    if fault is Fault.THROTTLING:
        return GROUPS[:1]  # The others have no way to report it.
    return GROUPS[1:] if profile.soak and fault not in (*REDIS_FAULTS, Fault.GHOST) else GROUPS


def fates(profile: Profile, seed: int, group: str) -> dict[int, Fate]:
    """By an entry's position in its group's traffic. Only the library's handlers can report a failure."""
    chance, share = random.Random(f"{seed} {group}"), profile.entries // len(GROUPS)
    counts = dict(Counter(chance.choices(FATAL, k=profile.crashing_entries)))
    if group == "library":
        reported = {Fate.FAIL_ONCE: share // 200, Fate.POSTPONE: share // 1000, Fate.FAIL: share // 5000}
        counts = reported | ({} if profile.soak else counts)
    # Poison comes early enough to meet the faults on its way to the dead-letter stream.
    return {n: fate for fate, count in counts.items() for n in chance.sample(range(share * 2 // 3), count)}
