"""Who is dead, and so whose entries are released and which consumers are deleted."""

import math
import re
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property

from streamherd.api.spec import Recovery
from streamherd.policy.pods import Pod, longest_running
from streamherd.policy.release import Blame, Release
from streamherd.policy.scaling import WorkerState
from streamherd.policy.view import Consumer, GroupView

LOST_NODE_SILENCE = 60.0
# After an outage of Redis everyone is silent and every lease has expired. The living need a moment to say so.
SETTLING_TIME = 10.0
# The longest that a pod's status is taken to lag behind its process.
STATUS_LAG = 10.0
# Where the clocks cannot tell whose an entry is, the new process gets this long to finish it.
BENEFIT_OF_DOUBT = 2.0


def pod_name_of(consumer: bytes, resource: str) -> str | None:
    """The pod to which we would have given this name. A second process in a pod adds `~2`."""
    match = re.fullmatch(rb"(%s-(?:0|[1-9][0-9]{0,8}))(?:~[0-9]+)?" % re.escape(resource.encode()), consumer)
    return match[1].decode() if match else None


@dataclass(frozen=True, kw_only=True)
class Situation:
    resource: str
    recovery: Recovery
    workers_retry: bool = False
    view: GroupView
    now: float
    """By the pods' clock, just before the view was asked for."""
    pods: Mapping[str, Pod]
    wanted_replicas: int
    strangers: Set[bytes] = frozenset()
    """The names of pods in the namespace that are not ours."""
    former_strangers: Set[bytes] = frozenset()
    """Names that were such pods' and are no longer, as when the Deployment that we replace is deleted."""
    overdue: Set[bytes] = frozenset()
    """The consumers that were seen to hold an entry beyond ackTimeout."""
    in_touch_for: float
    """For how long Redis has answered without a break."""

    def on_redis_clock(self, moment: float) -> float:
        return moment + self.view.now - self.now

    @cached_property
    def oldest_worker_age(self) -> float:
        return longest_running(self.pods.values(), self.now)


@dataclass(slots=True)
class Plan:
    releases: list[Release] = field(default_factory=list)
    deletions: list[bytes] = field(default_factory=list)
    """Each is deleted only if it is empty by then."""


def plan_recovery(situation: Situation) -> Plan:
    view, plan = situation.view, Plan()
    consumers = {consumer.name: consumer for consumer in view.consumers}
    # A pod that has read nothing yet needs its process recorded, and a record may outlive its consumer.
    for name in (*(name.encode() for name in situation.pods), *view.processes, *view.leases):
        if name not in consumers:
            consumers[name] = Consumer(name, pending=0, silent_for=0)

    for consumer in consumers.values():
        pod_name = pod_name_of(consumer.name, situation.resource)
        pod = situation.pods.get(pod_name) if pod_name else None
        if pod:
            release, delete = _judge_pod(situation, consumer, pod)
        elif pod_name and pod_name.encode() not in situation.strangers:
            release, delete = _judge_missing_pod(situation, consumer, pod_name)
        else:
            release, delete = _judge_unknown(situation, consumer)
        release = release or _lease_expired(situation, consumer, pod) or _held_too_long(situation, consumer)
        if release:
            plan.releases.append(release)
        if delete:
            plan.deletions.append(consumer.name)
    return plan


def _up_to(moment: float, consumer: Consumer, blame: Blame, reason: str, process: str = "") -> Release:
    return Release(
        consumer=consumer.name,
        delivered_by=moment,
        alive_after=moment,
        blame=blame,
        reason=reason,
        process=process,
    )


def _judge_pod(situation: Situation, consumer: Consumer, pod: Pod) -> tuple[Release | None, bool]:
    view = situation.view
    is_extra_process = consumer.name != pod.name.encode()
    delete = is_extra_process and not consumer.pending and consumer.name not in view.leases
    if view.processes.get(consumer.name) != pod.process:
        return _forerunner_ended(situation, consumer, pod), False
    if not consumer.pending:
        return None, delete
    last_heard = view.now - consumer.silent_for
    if not pod.running and consumer.silent_for > STATUS_LAG:
        return _up_to(last_heard, consumer, Blame.NONE, "NotRunning"), False
    silence = min(consumer.silent_for, situation.in_touch_for + LOST_NODE_SILENCE - SETTLING_TIME)
    if pod.state(situation.now) is WorkerState.LOST and silence >= LOST_NODE_SILENCE:
        return _up_to(last_heard, consumer, Blame.NONE, "NodeLost"), False
    return None, False


def _forerunner_ended(situation: Situation, consumer: Consumer, pod: Pod) -> Release | None:
    now, ended_by = situation.view.now, situation.on_redis_clock(pod.forerunner_ended_by)
    blame, reason = (Blame.CRASH, "Crashed") if pod.forerunner_crashed else (Blame.NONE, "Replaced")
    if pod.running_since is None:
        return _up_to(min(ended_by, now), consumer, blame, reason, pod.process if ended_by <= now else "")
    if pod.forerunner_ended_by < pod.running_since or ended_by + BENEFIT_OF_DOUBT <= now:
        return _up_to(ended_by, consumer, blame, reason, pod.process)
    # The two may have overlapped. Release now what the timestamps, cut to whole seconds, give to the old one.
    surely_old = min(pod.forerunner_ended_at + 1, pod.forerunner_ended_by, situation.now)
    return _up_to(situation.on_redis_clock(surely_old), consumer, blame, reason) if consumer.pending else None


def _judge_missing_pod(situation: Situation, consumer: Consumer, pod: str) -> tuple[Release | None, bool]:
    unwanted = int(pod.rpartition("-")[2]) >= situation.wanted_replicas
    if consumer.pending or consumer.name in situation.view.leases:
        return _up_to(situation.view.now, consumer, Blame.NONE, "PodGone"), unwanted
    return None, unwanted


def _judge_unknown(situation: Situation, consumer: Consumer) -> tuple[Release | None, bool]:
    timeout = situation.recovery.unknown_consumer_timeout.seconds
    if consumer.name in situation.former_strangers and math.isfinite(timeout):
        return _up_to(situation.view.now, consumer, Blame.NONE, "PodGone"), True
    if consumer.name in situation.strangers or consumer.silent_for < timeout:
        return None, False
    lease = situation.view.leases.get(consumer.name)
    if lease and lease.expires > situation.view.now:
        return None, False
    if not consumer.pending:
        return None, True
    # A name that spoke while one of our workers ran may be that worker's own, and busy.
    if consumer.silent_for > situation.oldest_worker_age:
        return _up_to(situation.view.now - consumer.silent_for, consumer, Blame.NONE, "Ghost"), True
    return None, False


def _lease_expired(situation: Situation, consumer: Consumer, pod: Pod | None) -> Release | None:
    lease, now = situation.view.leases.get(consumer.name), situation.view.now
    if not lease or lease.expires > now or situation.in_touch_for < SETTLING_TIME:
        return None
    excused = pod and pod.state(situation.now) in (WorkerState.TERMINATING, WorkerState.LOST)
    blame = Blame.NONE if excused else Blame.CRASH
    return Release(
        consumer=consumer.name,
        delivered_by=now,
        alive_after=lease.renewed,
        blame=blame,
        reason="LeaseExpired",
    )


def _held_too_long(situation: Situation, consumer: Consumer) -> Release | None:
    if consumer.name not in situation.overdue or consumer.name in situation.view.leases:
        return None
    timeout = situation.recovery.ack_timeout.seconds
    # A consumer that has not spoken since is hung on one of its entries, and we cannot tell which.
    hung = consumer.silent_for >= timeout
    blame = Blame.CRASH if hung or situation.workers_retry else Blame.ERROR
    return _up_to(situation.view.now - timeout, consumer, blame, "AckTimeout")
