"""One group on a fake clock: entries, pods and workers, sized by the operator's own `Scaler`."""

import heapq
import itertools
import math
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bench.scaling.outcome import Outcome, Sample
from bench.scaling.traces import Trace
from streamherd.api.problem import Reason
from streamherd.api.spec import Autoscaling
from streamherd.policy.pods import WorkerState
from streamherd.policy.scaling import Decision, Load, Scaler, WorkerLoad

_POLL = 0.5
_RESYNC = 60.0


@dataclass
class Workload:
    """How the workers and their pods behave. A scenario may change it part way through."""

    job: float = 0.05
    """Mean seconds for an entry, or for a whole batch."""
    spread: float = 0.0
    """The standard deviation of a job's length, as a share of its mean."""
    fetch: int = 1
    """Entries read at a time. They are handled one after another, unless `batch`."""
    batch: bool = False
    concurrency: int = 1
    round_trip: float = 0.0
    """Seconds after each acknowledgement in which the worker holds nothing."""
    downstream: float = math.inf
    """Jobs a second that something shared by all workers lets through."""
    start: float = 2.0
    connect: float = 0.0
    """Seconds for which a pod is ready but not yet reading."""
    room_for: float = math.inf
    """How many pods can be scheduled."""
    crashing: bool = False
    failing: float = 0.0
    """The share of jobs that fail. Their entries are given up."""
    hindrance: Reason | None = None
    """What the record of outcomes says. The scenario itself makes the workers behave so."""
    recycle_after: float = math.inf
    """Jobs after which a worker with one lane exits with 0, and starts again."""
    obeys_draining: bool = True
    grace: float = 30.0


@dataclass(eq=False)
class _Pod:
    ordinal: int
    state: WorkerState
    # For each busy lane, when it read and the arrival times of what it still holds.
    lanes: dict[int, tuple[float, deque[float]]] = field(default_factory=dict)
    gone: bool = False
    jobs: int = 0
    restarts: int = 0

    def view(self, now: float) -> WorkerLoad:
        holding = sum(len(entries) for _, entries in self.lanes.values())
        oldest = min((read for read, _ in self.lanes.values()), default=now)
        return WorkerLoad(self.ordinal, self.state, holding, now - oldest, str(self.restarts))


class Simulation:
    """Calls the scaler as the operator does: on a change, when it asks, and otherwise once a minute."""

    def __init__(
        self, autoscaling: Autoscaling, workload: Workload, trace: Trace, *, replicas: int = 0, seed: int = 0
    ) -> None:
        self.autoscaling, self.workload = autoscaling, workload
        self.scaler = Scaler()
        self.outcome = Outcome()
        self.decisions: list[tuple[float, Decision]] = []
        self.now = 0.0
        self.replicas = replicas
        self.held = 0
        self.reachable = True
        """While false, the operator cannot see Redis."""
        self.done = self.failed = self.interrupted = 0
        self.drained_at = 0.0
        self.queue: deque[float] = deque()
        self._trace = iter(trace)
        self._added = 0
        self._chance = random.Random(seed)
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._pods: dict[int, _Pod] = {}
        self._readers: deque[tuple[_Pod, int]] = deque()
        self._draining_from = math.inf
        self._downstream_free = self._due = 0.0
        self._seen: object = None
        for ordinal in range(replicas):
            self._pods[ordinal] = pod = _Pod(ordinal, WorkerState.STARTING)
            self._become_ready(pod)
        self._expect_entry()
        self.at(self._chance.uniform(0, _POLL), self._poll)

    def at(self, when: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (when, next(self._order), action))

    def run(self, until: float) -> Outcome:
        while self._events[0][0] <= until:
            self.now, _, action = heapq.heappop(self._events)
            action()
        self.now = until
        return self.outcome

    def restart_operator(self) -> None:
        self.scaler, self._due = Scaler(self.scaler.rates.per_worker), 0.0

    def make_due(self, entries: int) -> None:
        """Entries come back from a backoff, without being added to the stream."""
        self.queue.extend([self.now] * entries)
        self._deliver()

    @property
    def decision(self) -> Decision:
        return self.decisions[-1][1]

    def _expect_entry(self) -> None:
        if (arrival := next(self._trace, None)) is not None:
            self.at(arrival, self._arrive)

    def _arrive(self) -> None:
        self._added += 1
        self._expect_entry()
        self.make_due(1)

    def _deliver(self) -> None:
        while self.queue and self._readers:
            pod, lane = self._readers.popleft()
            if pod.state is not WorkerState.READY:
                continue
            if self.workload.obeys_draining and pod.ordinal >= self._draining_from:
                self.at(self.now + _POLL, lambda pod=pod, lane=lane: self._read(pod, lane))  # type: ignore[misc]
                continue
            count = min(self.workload.fetch, len(self.queue))
            pod.lanes[lane] = self.now, deque(self.queue.popleft() for _ in range(count))
            self._begin_job(pod, lane)

    def _read(self, pod: _Pod, lane: int) -> None:
        self._readers.append((pod, lane))
        self._deliver()

    def _begin_job(self, pod: _Pod, lane: int) -> None:
        workload, entries = self.workload, pod.lanes[lane][1]
        count = len(entries) if workload.batch else 1
        self.outcome.waits.extend(self.now - arrival for arrival in itertools.islice(entries, count))
        begins = max(self.now, self._downstream_free)
        self._downstream_free = begins + 1 / workload.downstream
        length = workload.job
        if workload.spread:
            length *= self._chance.gammavariate(workload.spread**-2, workload.spread**2)
        self.at(begins + length, lambda: self._end_job(pod, lane, count))

    def _end_job(self, pod: _Pod, lane: int, count: int) -> None:
        if pod.gone:
            return
        entries = pod.lanes[lane][1]
        for _ in range(count):
            entries.popleft()
        if self.workload.failing and self._chance.random() < self.workload.failing:
            self.failed += count
        else:
            self.done += count
        pod.jobs += 1
        self.drained_at = self.now
        if entries:
            self._begin_job(pod, lane)
            return
        del pod.lanes[lane]
        if pod.state is WorkerState.TERMINATING and not pod.lanes:
            self._remove(pod)
        elif pod.jobs >= self.workload.recycle_after:
            pod.state, pod.jobs, pod.restarts = WorkerState.STARTING, 0, pod.restarts + 1
            self.at(self.now + self.workload.start, lambda: self._become_ready(pod))
        elif self.workload.round_trip:
            self.at(self.now + self.workload.round_trip, lambda: self._read(pod, lane))
        else:
            self._read(pod, lane)

    def _become_ready(self, pod: _Pod) -> None:
        if pod.state is WorkerState.TERMINATING:
            return
        if pod.ordinal >= self.workload.room_for or self.workload.crashing:
            pod.state = WorkerState.CRASHING if self.workload.crashing else WorkerState.UNSCHEDULABLE
            self.at(self.now + 10, lambda: self._become_ready(pod))
            return
        pod.state = WorkerState.READY
        for lane in range(self.workload.concurrency):
            self.at(self.now + self.workload.connect, lambda lane=lane: self._read(pod, lane))  # type: ignore[misc]

    def _create(self, ordinal: int) -> None:
        fits = ordinal < self.workload.room_for
        self._pods[ordinal] = pod = _Pod(ordinal, WorkerState.STARTING if fits else WorkerState.UNSCHEDULABLE)
        self.at(
            self.now + self.workload.start * self._chance.uniform(0.9, 1.1), lambda: self._become_ready(pod)
        )

    def _terminate(self, pod: _Pod) -> None:
        pod.state = WorkerState.TERMINATING
        self.at(self.now + (self.workload.grace if pod.lanes else _POLL), lambda: self._remove(pod))

    def _remove(self, pod: _Pod) -> None:
        if pod.gone:
            return
        pod.gone = True
        del self._pods[pod.ordinal]
        for _, entries in pod.lanes.values():
            self.interrupted += len(entries)
            self.queue.extendleft(entries)
        self._deliver()

    def _poll(self) -> None:
        self.at(self.now + _POLL, self._poll)
        workers = tuple(pod.view(self.now) for pod in self._pods.values())
        in_flight = sum(worker.holding for worker in workers)
        seen = self._added, len(self.queue), self.held, [(w.ordinal, w.state, w.holding) for w in workers]
        if self.reachable and (seen != self._seen or self.now >= self._due):
            self._seen = seen
            load = Load(self.now, self._added, len(self.queue), in_flight, self.held, self.replicas, workers)
            load = replace(
                load,
                given_up=self.failed,
                failed=self.failed,
                reported=self.done,
                hindrance=self.workload.hindrance,
            )
            self._follow(self.scaler.decide(self.autoscaling, load))
        for ordinal in range(self.replicas):
            if ordinal not in self._pods:
                self._create(ordinal)
        for pod in self._pods.values():
            if pod.ordinal >= self.replicas and pod.state is not WorkerState.TERMINATING:
                self._terminate(pod)
        self.outcome.samples.append(Sample(self.now, len(self.queue), self.replicas))

    def _follow(self, decision: Decision) -> None:
        self.decisions.append((self.now, decision))
        self.replicas = decision.replicas
        self._draining_from = math.inf if decision.draining_from is None else decision.draining_from
        self._due = self.now + (_RESYNC if decision.recheck_in is None else decision.recheck_in)
