"""Whether the work is getting done, as conditions that hold still."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.status import SHOWN_FOR, Status, WarningType
from streamherd.policy import failures, summary
from streamherd.policy.pods import Pod, WorkerState
from streamherd.policy.progress import ReadyWorker, WorkerProgress
from streamherd.policy.scaling.shares import NEARLY_ALL, Shares
from streamherd.policy.snapshot import Consumer
from streamherd.policy.summary import ObservedStream

_TYPES: tuple[WarningType, ...] = ("WorkFailing", "NotProgressing", "Throttled", "EntriesDestroyed")
# For how many seconds a condition outlasts its cause, so that it does not flap.
_LINGER = 5.0
# The least seconds between two wordings of one reason.
_REWORD_AFTER = 15.0
# The share of failures at which ManyFailures comes, and below which it goes.
_MANY, _FEW = 0.25, 0.1
# The seconds for which it must last, in which an outage or a broken worker would have been recognised.
_MANY_FOR = 7.0

_DESTROYED = Problem(
    Reason.ENTRIES_DESTROYED,
    "Within the last hour entries were trimmed or deleted before they were done; status.totals.destroyed "
    "counts them. Publish them again, and replace any MAXLEN of the producer's with streams[].retention.",
)


@dataclass(slots=True)
class _Shown:
    problem: Problem
    worded_at: float
    seen_at: float


class WorkHistory:
    """What is remembered of one resource's work between passes. `now` is by the pods' clock."""

    def __init__(self) -> None:
        self._shown: dict[WarningType, _Shown] = {}
        self._shares = Shares()
        self._progress: WorkerProgress | None = None
        self._destroyed: int | None = None
        self._many_since: float | None = None

    def warnings(
        self,
        resource: StreamConsumerGroup,
        streams: Sequence[ObservedStream],
        pods: Mapping[str, Pod],
        now: float,
    ) -> dict[WarningType, Problem]:
        progress = self._progress = self._progress or self._resume(resource.status, now)
        found = self._look(resource, streams, pods, progress, now) if streams else {}
        # An idle group's next pass may be a minute away.
        linger = 0 if streams and all(stream.snapshot.is_idle for stream in streams) else _LINGER
        for type in _TYPES:
            shown, problem = self._shown.get(type), found.get(type)
            if not problem:
                if shown and now - shown.seen_at >= (SHOWN_FOR if type == "EntriesDestroyed" else linger):
                    del self._shown[type]
            elif shown and shown.problem.reason is problem.reason and now - shown.worded_at < _REWORD_AFTER:
                shown.seen_at = now
            else:
                self._shown[type] = _Shown(problem, now, now)
        return {type: shown.problem for type, shown in self._shown.items()}

    def _resume(self, status: Status, now: float) -> WorkerProgress:
        """Take over what the last operator had written."""
        self._destroyed = status.totals.destroyed if status.totals else None
        for type in _TYPES:
            if condition := status.condition(type):
                since = datetime.fromisoformat(condition.last_transition_time).timestamp()
                problem = Problem(Reason.of(condition.reason), condition.message)
                self._shown[type] = _Shown(problem, since, since if type == "EntriesDestroyed" else now)
        return WorkerProgress(was_stuck=self._shows("NotProgressing", Reason.WORKERS_STUCK))

    def _shows(self, type: WarningType, reason: Reason) -> bool:
        return type in self._shown and self._shown[type].problem.reason is reason

    def _has_many_failures(self, now: float) -> bool:
        shown = self._shows("WorkFailing", Reason.MANY_FAILURES)
        if self._shares.failed.value < (_FEW if shown else _MANY):
            self._many_since = None
            return False
        self._many_since = self._many_since or now
        return shown or now - self._many_since >= _MANY_FOR

    def _look(
        self,
        resource: StreamConsumerGroup,
        streams: Sequence[ObservedStream],
        pods: Mapping[str, Pod],
        progress: WorkerProgress,
        now: float,
    ) -> dict[WarningType, Problem | None]:
        name, spec, snapshots = resource.metadata.name, resource.spec, [each.snapshot for each in streams]
        load = summary.load(name, streams, pods, replicas=len(pods), at=now, now=now)
        totals = summary.totals(snapshots)
        progress.observe(load, _ready_workers(name, streams, pods, now), released=totals["released"])
        ours = {
            consumer: pod
            for stream in streams
            for consumer in stream.snapshot.worker_outcomes
            if (pod := stream.pod_of(consumer, name)) and pod in pods
        }
        failing = failures.outage(snapshots, spec.retry) or failures.broken_workers(
            snapshots, ours, replaced=spec.recovery.replace_workers
        )
        destroyed, throttled = None, failures.throttling(snapshots)
        # Running totals compare only over the same streams.
        if len(streams) == len(spec.streams):
            self._shares.observe(load, explained=bool(failing) or load.hindrance is Reason.WORK_FAILING)
            if self._destroyed is not None and totals["destroyed"] > self._destroyed:
                destroyed = _DESTROYED
            self._destroyed = totals["destroyed"]
            if self._has_many_failures(now) and not failing:
                failing = failures.many_failures(snapshots, spec.retry)
            least = NEARLY_ALL / 2 if "Throttled" in self._shown else NEARLY_ALL
            if not throttled and load.retrying and self._shares.postponed.value > least:
                throttled = failures.postponing(spec.retry)
        return {
            "WorkFailing": failing,
            "NotProgressing": progress.stuck(spec) or progress.unacknowledged(spec),
            "Throttled": throttled,
            "EntriesDestroyed": destroyed,
        }


def _ready_workers(
    resource: str, streams: Sequence[ObservedStream], pods: Mapping[str, Pod], now: float
) -> dict[str, ReadyWorker]:
    """A pod that has read under no name of its own may be behind any name that is no pod's."""
    consumers: dict[str | None, list[Consumer]] = defaultdict(list)
    leased = {stream.pod_of(name, resource) for stream in streams for name in stream.snapshot.leased}
    for stream in streams:
        for consumer in stream.snapshot.consumers:
            if consumer.name not in stream.foreign_pods:
                consumers[stream.pod_of(consumer.name, resource)].append(consumer)
    workers = {}
    for name, pod in pods.items():
        if pod.state(now) is WorkerState.READY and pod.running_since is not None:
            owner = name if name in consumers or name in leased else None
            workers[name] = ReadyWorker(
                pod.process, now - pod.running_since, consumers.get(owner, ()), owner in leased
            )
    return workers
