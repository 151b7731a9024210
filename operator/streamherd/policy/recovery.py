"""Who is dead, and so whose entries are released and which consumers are deleted."""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property

from streamherd.api.spec import Recovery
from streamherd.policy.blame import Cause, Release
from streamherd.policy.pods import Pod, WorkerState, longest_running, pod_name_of
from streamherd.policy.snapshot import Consumer, GroupSnapshot

LOST_NODE_SILENCE = 60.0
# After an outage of Redis everyone is silent and every lease has expired. The living need a moment to say so.
SETTLING_TIME = 10.0
# The longest that a pod's status is taken to lag behind its process.
STATUS_LAG = 10.0
# Where the clocks cannot tell whose an entry is, the new process gets this long to finish it.
BENEFIT_OF_DOUBT = 2.0


@dataclass(frozen=True, kw_only=True)
class Situation:
    resource: str
    recovery: Recovery
    workers_retry: bool = False
    snapshot: GroupSnapshot
    now: float
    """By the pods' clock, just before the snapshot was asked for."""
    pods: Mapping[str, Pod]
    wanted_replicas: int
    foreign_pods: Set[bytes] = frozenset()
    """The names of pods in the namespace that are not ours."""
    former_foreign_pods: Set[bytes] = frozenset()
    """Names that were such pods' and are no longer, as when the Deployment that we replace is deleted."""
    overdue: Set[bytes] = frozenset()
    """The consumers that were seen to hold an entry beyond ackTimeout."""
    in_touch_for: float
    """For how long Redis has answered without a break."""

    def on_redis_clock(self, moment: float) -> float:
        return moment + self.snapshot.now - self.now

    @cached_property
    def oldest_worker_age(self) -> float:
        return longest_running(self.pods.values(), self.now)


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
            consumers[name] = Consumer(name, pending=0, silent_for=0)

    for consumer in consumers.values():
        pod_name = pod_name_of(consumer.name, situation.resource)
        pod = situation.pods.get(pod_name) if pod_name else None
        if pod:
            release, delete = _judge_pod(situation, consumer, pod)
        elif pod_name and pod_name.encode() not in situation.foreign_pods:
            release, delete = _judge_missing_pod(situation, consumer, pod_name)
        else:
            release, delete = _judge_unknown(situation, consumer)
        release = release or _lease_expired(situation, consumer, pod) or _held_too_long(situation, consumer)
        if release:
            plan.releases.append(release)
        if delete:
            plan.deletions.append(consumer.name)
    return plan


def _judge_pod(situation: Situation, consumer: Consumer, pod: Pod) -> tuple[Release | None, bool]:
    snapshot = situation.snapshot
    is_extra_process = consumer.name != pod.name.encode()
    delete = is_extra_process and not consumer.pending and consumer.name not in snapshot.leases
    if snapshot.processes.get(consumer.name) != pod.process:
        return _previous_process_ended(situation, consumer, pod), False
    if not consumer.pending:
        return None, delete
    last_heard = snapshot.now - consumer.silent_for
    if not pod.running and consumer.silent_for > STATUS_LAG:
        return Release.up_to(last_heard, consumer.name, Cause.NOT_RUNNING), False
    silence = min(consumer.silent_for, situation.in_touch_for + LOST_NODE_SILENCE - SETTLING_TIME)
    if pod.state(situation.now) is WorkerState.LOST and silence >= LOST_NODE_SILENCE:
        return Release.up_to(last_heard, consumer.name, Cause.NODE_LOST), False
    return None, False


def _previous_process_ended(situation: Situation, consumer: Consumer, pod: Pod) -> Release | None:
    now, ended_by = situation.snapshot.now, situation.on_redis_clock(pod.previous_process_ended_by)
    name, cause = consumer.name, Cause.CRASHED if pod.previous_process_crashed else Cause.REPLACED
    if pod.running_since is None:
        return Release.up_to(min(ended_by, now), name, cause, pod.process if ended_by <= now else "")
    if pod.previous_process_ended_by < pod.running_since or ended_by + BENEFIT_OF_DOUBT <= now:
        return Release.up_to(ended_by, name, cause, pod.process)
    # The two may have overlapped. Release now what the timestamps, cut to whole seconds, give to the old one.
    surely_old = min(pod.previous_process_ended_at + 1, pod.previous_process_ended_by, situation.now)
    return Release.up_to(situation.on_redis_clock(surely_old), name, cause) if consumer.pending else None


def _judge_missing_pod(situation: Situation, consumer: Consumer, pod: str) -> tuple[Release | None, bool]:
    unwanted = int(pod.rpartition("-")[2]) >= situation.wanted_replicas
    if consumer.pending or consumer.name in situation.snapshot.leases:
        return Release.up_to(situation.snapshot.now, consumer.name, Cause.POD_GONE), unwanted
    return None, unwanted


def _judge_unknown(situation: Situation, consumer: Consumer) -> tuple[Release | None, bool]:
    timeout = situation.recovery.unknown_consumer_timeout.seconds
    if consumer.name in situation.former_foreign_pods and math.isfinite(timeout):
        return Release.up_to(situation.snapshot.now, consumer.name, Cause.POD_GONE), True
    if consumer.name in situation.foreign_pods or consumer.silent_for < timeout:
        return None, False
    lease = situation.snapshot.leases.get(consumer.name)
    if lease and lease.expires > situation.snapshot.now:
        return None, False
    if not consumer.pending:
        return None, True
    # A name that spoke while one of our workers ran may be that worker's own, and busy.
    if consumer.silent_for > situation.oldest_worker_age:
        return Release.up_to(situation.snapshot.now - consumer.silent_for, consumer.name, Cause.GHOST), True
    return None, False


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
