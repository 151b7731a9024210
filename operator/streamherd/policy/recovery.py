"""Who is dead, and so whose entries are released and which consumers are deleted."""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property

from streamherd.api.spec import Recovery
from streamherd.policy.blame import Cause, Release
from streamherd.policy.pods import (
    CLOCK_ALLOWANCE,
    Pod,
    WorkerState,
    longest_running,
    pod_name_of,
    pod_name_within,
)
from streamherd.policy.snapshot import Consumer, GroupSnapshot

LOST_NODE_SILENCE = 60.0
# After an outage of Redis everyone is silent and every lease has expired. The living need a moment to say so.
SETTLING_TIME = 10.0
# The longest that a pod's status is taken to lag behind its process.
STATUS_LAG = 10.0
# Where the clocks cannot tell whose an entry is, the new process gets this long to finish it.
BENEFIT_OF_DOUBT = 2.0
# A name that is no pod's may be a worker's outside the cluster. So an entry that only ended processes of ours
# could hold must also have been held for this share of unknownConsumerTimeout: a minute, by default.
UNKNOWN_NAME_PATIENCE = 0.2
# How much a moment on Redis's clock may differ between two passes, by the time that a snapshot takes.
_JITTER = 0.1


@dataclass(frozen=True, kw_only=True)
class Situation:
    resource: str
    recovery: Recovery
    workers_retry: bool = False
    snapshot: GroupSnapshot
    now: float
    """By the pods' clock, just before the snapshot was asked for."""
    pods: Mapping[str, Pod]
    former_pods: Mapping[str, Pod] = field(default_factory=dict)
    wanted_replicas: int
    foreign_pods: Set[bytes] = frozenset()
    """The consumers that are named after a pod in the namespace that is not ours."""
    former_foreign_pods: Set[bytes] = frozenset()
    """Names that were such pods' and are no longer, as when the Deployment that we replace is deleted."""
    overdue: Set[bytes] = frozenset()
    """The consumers that were seen to hold an entry beyond ackTimeout."""
    released_up_to: Mapping[bytes, float] = field(default_factory=dict)
    """For each name, the moment that its last release for an ended process reached, on Redis's clock."""
    in_touch_for: float
    """For how long Redis has answered without a break."""

    def on_redis_clock(self, moment: float) -> float:
        return moment + self.snapshot.now - self.now

    @cached_property
    def oldest_worker_age(self) -> float:
        return longest_running(self.pods.values(), self.now)

    @cached_property
    def pods_with_an_end(self) -> list[Pod]:
        return [pod for pod in (*self.pods.values(), *self.former_pods.values()) if pod.has_predecessor]

    @cached_property
    def living_since(self) -> float:
        """No living process of ours can have read an entry before this. Infinite if there is none."""
        living = (pod for pod in self.pods.values() if pod.may_be_running)
        starts = (max(_surely_old(pod), (pod.running_since or 0) - CLOCK_ALLOWANCE) for pod in living)
        return min(starts, default=math.inf)


@dataclass(slots=True)
class RecoveryPlan:
    releases: list[Release] = field(default_factory=list)
    deletions: list[bytes] = field(default_factory=list)
    """Each is deleted only if it is empty by then."""


def plan_recovery(situation: Situation) -> RecoveryPlan:
    snapshot, plan = situation.snapshot, RecoveryPlan()
    consumers = {consumer.name: consumer for consumer in snapshot.consumers}
    # A pod that has read nothing yet needs its process recorded, and a record may outlive its consumer.
    for name in (*(name.encode() for name in situation.pods), *snapshot.processes, *snapshot.leases):
        if name not in consumers:
            consumers[name] = Consumer(name, pending=0, silent_for=math.inf)

    for consumer in consumers.values():
        pod_name = pod_name_of(consumer.name, situation.resource)
        pod = situation.pods.get(pod_name) if pod_name else None
        if pod:
            release, delete = _judge_pod(situation, consumer, pod)
        elif pod_name and pod_name.encode() not in situation.foreign_pods:
            release, delete = _judge_missing_pod(situation, consumer, pod_name)
        elif consumer.pending and (pod := _namesake(situation, consumer)):
            release, delete = _judge_pod(situation, consumer, pod)
        else:
            release, delete = _judge_unknown(situation, consumer)
        release = release or _lease_expired(situation, consumer, pod) or _held_too_long(situation, consumer)
        if release:
            plan.releases.append(release)
        if delete:
            plan.deletions.append(consumer.name)
    return plan


def _namesake(situation: Situation, consumer: Consumer) -> Pod | None:
    """The pod that a worker made this name from. A name that only looks so must not pass for a dead pod's."""
    name = pod_name_within(consumer.name, situation.resource)
    if (
        name is None
        or consumer.name in situation.foreign_pods
        or consumer.name in situation.former_foreign_pods
    ):
        return None
    if former := situation.former_pods.get(name):
        return None if situation.snapshot.processes.get(consumer.name) == former.process else former
    return situation.pods.get(name)


def _judge_pod(situation: Situation, consumer: Consumer, pod: Pod) -> tuple[Release | None, bool]:
    snapshot = situation.snapshot
    is_extra_process = consumer.name != pod.name.encode()
    delete = is_extra_process and not consumer.pending and consumer.name not in snapshot.leases
    if snapshot.processes.get(consumer.name) != pod.process:
        return _previous_process_ended(situation, consumer, pod), False
    if not consumer.pending:
        return None, delete
    last_heard = snapshot.now - consumer.silent_for
    silence = min(consumer.silent_for, situation.in_touch_for + LOST_NODE_SILENCE - SETTLING_TIME)
    if pod.state(situation.now) is WorkerState.LOST and silence >= LOST_NODE_SILENCE:
        return Release.up_to(last_heard, consumer.name, Cause.NODE_LOST), False
    if pod.may_run_unseen or situation.in_touch_for < SETTLING_TIME:
        return None, False
    if not pod.running and consumer.silent_for > STATUS_LAG:
        return Release.up_to(last_heard, consumer.name, Cause.NOT_RUNNING), False
    return None, False


def _previous_process_ended(situation: Situation, consumer: Consumer, pod: Pod) -> Release | None:
    now, ended_by = situation.snapshot.now, situation.on_redis_clock(pod.previous_process_ended_by)
    name, cause = consumer.name, Cause.CRASHED if pod.previous_process_crashed else Cause.REPLACED
    if pod.awaits_reason and now < ended_by + STATUS_LAG:
        return None
    if pod.running_since is None and ended_by > now:
        return Release.up_to(now, name, cause)
    if pod.previous_process_ended_by < (pod.running_since or math.inf) or ended_by + BENEFIT_OF_DOUBT <= now:
        return Release.up_to(ended_by, name, cause, pod.process, pod.revision)
    # The two may have overlapped. Release now what is surely the old one's.
    surely_old = situation.on_redis_clock(min(_surely_old(pod), situation.now))
    return Release.up_to(surely_old, name, cause) if consumer.pending else None


def _surely_old(pod: Pod) -> float:
    """Up to when the timestamps, cut to whole seconds, give an entry to the previous process."""
    return min(pod.previous_process_ended_at + 1, pod.previous_process_ended_by)


def _judge_missing_pod(situation: Situation, consumer: Consumer, pod: str) -> tuple[Release | None, bool]:
    unwanted = int(pod.rpartition("-")[2]) >= situation.wanted_replicas
    if consumer.pending or consumer.name in situation.snapshot.leases:
        former = situation.former_pods.get(pod)
        cause = Cause.CRASHED if former and former.previous_process_crashed else Cause.POD_GONE
        return Release.up_to(situation.snapshot.now, consumer.name, cause), unwanted
    return None, unwanted


def _judge_unknown(situation: Situation, consumer: Consumer) -> tuple[Release | None, bool]:
    snapshot, timeout = situation.snapshot, situation.recovery.unknown_consumer_timeout.seconds
    if consumer.name in situation.foreign_pods or math.isinf(timeout):
        return None, False
    if consumer.name in situation.former_foreign_pods:
        return Release.up_to(snapshot.now, consumer.name, Cause.POD_GONE), True
    lease = snapshot.leases.get(consumer.name)
    if lease and lease.expires > snapshot.now:
        return None, False
    if not consumer.pending:
        return None, consumer.silent_for >= timeout
    if situation.in_touch_for < SETTLING_TIME:
        return None, False
    if release := _possible_holders_ended(situation, consumer, timeout * UNKNOWN_NAME_PATIENCE):
        return release, False
    # A name that spoke while one of our workers ran may be that worker's own, and busy.
    if consumer.silent_for >= timeout and consumer.silent_for > situation.oldest_worker_age:
        return Release.up_to(snapshot.now - consumer.silent_for, consumer.name, Cause.GHOST), True
    return None, False


def _possible_holders_ended(situation: Situation, consumer: Consumer, patience: float) -> Release | None:
    """Takes what was read before a process of ours ended, and before any living one began."""
    if not situation.pods_with_an_end:
        return None
    last_end = max(pod.previous_process_ended_by for pod in situation.pods_with_an_end)
    if last_end + CLOCK_ALLOWANCE < situation.now - consumer.silent_for < situation.living_since:
        return None  # It spoke while no process of ours ran.
    target = situation.on_redis_clock(min(last_end, situation.living_since))
    done, due = situation.released_up_to.get(consumer.name, -math.inf), situation.snapshot.now - patience
    # In a few steps, so that it is neither ordered on every pass nor put off by each further end.
    if done > target - _JITTER or due < done + patience / 4:
        return None
    crashed = any(
        pod.previous_process_crashed and situation.on_redis_clock(pod.previous_process_ended_by) > done
        for pod in situation.pods_with_an_end
    )
    return Release.up_to(min(target, due), consumer.name, Cause.CRASHED if crashed else Cause.REPLACED)


def _lease_expired(situation: Situation, consumer: Consumer, pod: Pod | None) -> Release | None:
    lease, now = situation.snapshot.leases.get(consumer.name), situation.snapshot.now
    if not lease or lease.expires > now or situation.in_touch_for < SETTLING_TIME:
        return None
    leaving = pod is not None and pod.state(situation.now) in (WorkerState.TERMINATING, WorkerState.LOST)
    return Release.of_expired(consumer.name, lease, now, pod_leaving=leaving)


def _held_too_long(situation: Situation, consumer: Consumer) -> Release | None:
    if consumer.name not in situation.overdue or consumer.name in situation.snapshot.leases:
        return None
    timeout = situation.recovery.ack_timeout.seconds
    # A consumer that has not spoken since is hung on one of its entries, and we cannot tell which.
    hung = consumer.silent_for >= timeout
    cause = Cause.HUNG if hung or situation.workers_retry else Cause.ACK_TIMEOUT
    return Release.up_to(situation.snapshot.now - timeout, consumer.name, cause)
