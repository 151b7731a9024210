"""Which worker pods only a new pod can mend, and how soon each may be deleted."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from streamherd.policy.pods import CLOCK_ALLOWANCE, Pod, Termination, WorkerState, pod_name_within
from streamherd.policy.recovery import BENEFIT_OF_DOUBT
from streamherd.policy.snapshot import Consumer, GroupSnapshot, Outcomes, merged_consumers
from streamherd.policy.summary import ObservedStream

# Of one resource's pods, at most this many are replaced in as many seconds.
BURST = 5
# Between two replacements where there is no sign that the first one helped.
SELDOM = 60.0
# A process that was only paused gets this long to speak again.
FROZEN_AFTER = 5.0
BROKEN_AFTER = 10.0
# A new pod may find no node, quota or image, where the old one would have restarted. So at most half of
# the pods, or this many, wait for theirs. One that never comes is forgotten.
AWAITED_AT_LEAST, AWAITED_FOR = 2, 300.0


class Ailment(Enum):
    CRASHED = "an entry crashed it, and Kubernetes would delay its restart"
    EXITED = "entries are waiting, and Kubernetes would delay its restart"
    FROZEN = "it has been silent since its entries were taken from it"
    BROKEN = "its calls keep failing while other workers succeed"


@dataclass(frozen=True, slots=True)
class Replacement:
    pod: Pod
    ailment: Ailment
    due: float
    """By the pods' clock."""

    @property
    def grace_period(self) -> int | None:
        """A frozen process cannot handle SIGTERM. Never 0, which would not wait for the process to end."""
        return 1 if self.ailment is Ailment.FROZEN else None


class _Evidence:
    """One stream's snapshot, with its names sorted by pod. Those of no pod are under None."""

    def __init__(self, resource: str, stream: ObservedStream, pods: Mapping[str, Pod], now: float) -> None:
        self.stream, self.snapshot = stream, stream.snapshot
        self.skew = self.snapshot.now - now
        """Added to a time on the pods' clock, gives Redis's."""
        self.in_outage = self.snapshot.outcomes.failing_since is not None
        self.consumers: defaultdict[str | None, list[Consumer]] = defaultdict(list)
        self.outcomes: defaultdict[str | None, list[Outcomes]] = defaultdict(list)

        def pod_of(name: bytes) -> str | None:
            pod = pod_name_within(name, resource)
            return pod if pod in pods else None

        for consumer in merged_consumers([self.snapshot]):
            if consumer.name not in stream.foreign_pods:
                self.consumers[pod_of(consumer.name)].append(consumer)
        for name, outcomes in self.snapshot.worker_outcomes.items():
            if name not in stream.foreign_pods:
                self.outcomes[pod_of(name)].append(outcomes)

    def crashed_at(self, pod: str | None) -> float:
        return max((each.crashed_at for each in self.outcomes[pod]), default=0) - self.skew

    def is_failing(self, pod: str | None) -> bool:
        return self.in_outage or any(each.failing_since is not None for each in self.outcomes[pod])


class Replacements:
    """Remembers when pods were replaced, on the pods' clock."""

    def __init__(self, resource: str) -> None:
        self._resource = resource
        self._latest = deque([-math.inf] * BURST, maxlen=BURST)
        self._replaced_at: dict[str, float] = {}
        self._awaited: set[str] = set()

    def record(self, pod: str, now: float) -> None:
        self._awaited.add(pod)
        self._latest.append(now)
        self._replaced_at[pod] = now

    def wanted(
        self, streams: Sequence[ObservedStream], pods: Mapping[str, Pod], now: float
    ) -> list[Replacement]:
        """At most one for each pod, the soonest first. Recording one may put off the others."""
        evidence = [_Evidence(self._resource, stream, pods, now) for stream in streams]
        self._awaited = {name for name in self._awaited if self._is_awaited(name, pods.get(name), now)}
        if len(self._awaited) >= max(AWAITED_AT_LEAST, len(pods) // 2):
            return []
        wanted = []
        for pod in pods.values():
            if _may_be_replaced(pod, [stream.snapshot for stream in streams], now):
                found = min(self._judge(pod, evidence, now), key=lambda each: each.due, default=None)
                if found:
                    wanted.append(replace(found, due=max(found.due, self._latest[0] + BURST)))
        # Where more are due than the rate allows, they take turns.
        return sorted(wanted, key=lambda each: (max(each.due, now), self._last_replaced(each.pod)))

    def _is_awaited(self, name: str, pod: Pod | None, now: float) -> bool:
        has_run = pod and not pod.asked_to_stop and (pod.running or pod.backing_off_after)
        return not has_run and now - self._replaced_at[name] < AWAITED_FOR

    def _last_replaced(self, pod: Pod) -> float:
        return self._replaced_at.get(pod.name, -math.inf)

    def _judge(self, pod: Pod, evidence: Sequence[_Evidence], now: float) -> Iterator[Replacement]:
        ended = pod.backing_off_after
        for stream in evidence:
            for ailment, due in (
                (Ailment.CRASHED, self._crashed(pod, ended, stream, now) if ended else None),
                (Ailment.EXITED, self._exited(pod, stream, now) if ended and ended.clean else None),
                (Ailment.FROZEN, self._frozen(pod, stream, evidence, now)),
                (Ailment.BROKEN, self._broken(pod, stream)),
            ):
                if due is not None:
                    yield Replacement(pod, ailment, due)

    def _crashed(self, pod: Pod, ended: Termination, stream: _Evidence, now: float) -> float | None:
        if stream.is_failing(pod.name):
            return None
        if stream.crashed_at(pod.name) >= ended.started_at:
            return now
        # A worker that reads under its pod's name has no other.
        if stream.consumers[pod.name] or stream.is_failing(None):
            return None
        heard = [now - each.silent_for for each in stream.consumers[None] if each.pending]
        if stream.crashed_at(None) >= ended.started_at or any(
            ended.started_at <= moment <= pod.previous_process_ended_by for moment in heard
        ):
            return now
        # A name that has spoken since may be shared by all our workers, or be none of theirs.
        return self._last_replaced(pod) + SELDOM if max(heard, default=0) >= ended.started_at else None

    def _exited(self, pod: Pod, stream: _Evidence, now: float) -> float | None:
        if stream.is_failing(pod.name) or not stream.stream.backlog:
            return None
        succeeded_at = stream.snapshot.outcomes.succeeded_at - stream.skew
        return now if succeeded_at > self._last_replaced(pod) else self._last_replaced(pod) + SELDOM

    def _frozen(self, pod: Pod, stream: _Evidence, evidence: Sequence[_Evidence], now: float) -> float | None:
        taken_at = stream.crashed_at(pod.name)
        if pod.running_since is None or taken_at <= pod.running_since:
            return None
        if pod.previous_process_crashed and taken_at < pod.previous_process_ended_by + BENEFIT_OF_DOUBT + 1:
            return None  # Those were its predecessor's entries.
        consumers = [consumer for each in evidence for consumer in each.consumers[pod.name]]
        last_heard = max((now - each.silent_for for each in consumers), default=pod.running_since)
        if not pod.running_since <= last_heard < taken_at or any(each.pending for each in consumers):
            return None
        # In an outage all may hang. But frozen pods cannot probe, so unless one is replaced it never ends.
        return max(taken_at + FROZEN_AFTER, self._latest[-1] + SELDOM if stream.in_outage else -math.inf)

    def _broken(self, pod: Pod, stream: _Evidence) -> float | None:
        failing = [each for each in stream.outcomes[pod.name] if each.failing_since is not None]
        if stream.in_outage or not failing:
            return None
        # When an outage ends, each worker is still failing until its own probes have succeeded.
        recovered_at = stream.snapshot.outcomes.excused_at - stream.skew + CLOCK_ALLOWANCE
        since = max(min(each.failing_since or 0 for each in failing) - stream.skew, recovered_at)
        failed_at = max(max(each.failed_at, each.crashed_at) for each in failing) - stream.skew
        peers = (
            each
            for name, each in stream.snapshot.worker_outcomes.items()
            if pod_name_within(name, self._resource) != pod.name
        )
        # A name that was the last pod's may still be on record as failing.
        if failed_at < max(recovered_at, self._last_replaced(pod)):
            return None
        if not any(each.succeeded_at - stream.skew > since for each in peers):
            return None
        return max(since + BROKEN_AFTER, self._last_replaced(pod) + SELDOM)


def _may_be_replaced(pod: Pod, snapshots: Sequence[GroupSnapshot], now: float) -> bool:
    """Not before its last process has been judged, since the evidence goes with the pod."""
    going = pod.finished or pod.state(now) in (WorkerState.TERMINATING, WorkerState.LOST)
    return not going and all(each.processes.get(pod.name.encode()) == pod.process for each in snapshots)
