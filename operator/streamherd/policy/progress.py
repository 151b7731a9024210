"""Tells ready workers that have stopped, or that leave entries unacknowledged, from those on long jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from streamherd.api.problem import Problem, Reason
from streamherd.api.spec import Spec
from streamherd.policy.failures import some
from streamherd.policy.scaling import Load
from streamherd.policy.snapshot import Consumer

# The least seconds that a worker may leave waiting entries unread, and may spend on a job.
_LEAST_REST = 30.0
_LEAST_JOB = 60.0
# Until a job has been seen to end, a hung call and a long one look alike.
_FIRST_JOB = 900.0
# How many times the longest that has ended well is suspicious, and the seconds in which that memory halves.
_FACTOR = 3
_HALF_LIFE = 86_400.0
# An ackTimeout this short was chosen as the wait before a retry.
_PROMPT_RETRY = 300.0


@dataclass(frozen=True, slots=True)
class ReadyWorker:
    """A ready pod, with its consumers on all streams."""

    process: str
    running_for: float
    consumers: Sequence[Consumer]
    leased: bool

    @property
    def holding(self) -> int:
        return sum(each.pending for each in self.consumers)

    @property
    def held_for(self) -> float:
        return min(self.running_for, max((each.oldest_held_for for each in self.consumers), default=0))

    @property
    def silent_for(self) -> float:
        """Since it read. Renewing a lease is no progress."""
        return min([self.running_for, *(each.silent_for for each in self.consumers)])


class WorkerProgress:
    def __init__(self, *, was_stuck: bool) -> None:
        """`was_stuck` carries an earlier operator's finding over a restart."""
        self._jobs_end = was_stuck
        self._waiting_since: float | None = 0 if was_stuck else None
        self._longest_job = self._longest_rest = 0.0
        self._workers: Mapping[str, ReadyWorker] = {}
        self._still_for: dict[str, float] = {}
        """For how long each worker has neither read nor finished anything, though it had reason to."""
        self._last: Load | None = None
        self._released = 0

    def observe(self, load: Load, workers: Mapping[str, ReadyWorker], *, released: int) -> None:
        """`released` is the running total of entries taken back, whose ends teach nothing about jobs."""
        last, still_for = self._last or load, {}
        elapsed = max(0, load.at - last.at)
        self._jobs_end |= load.succeeded > last.succeeded
        self._longest_job *= 0.5 ** (elapsed / _HALF_LIFE)
        self._longest_rest *= 0.5 ** (elapsed / _HALF_LIFE)
        if not load.backlog:
            self._waiting_since = None
        elif self._waiting_since is None:
            self._waiting_since = load.at
        for name, worker in workers.items():
            still = worker.silent_for if worker.holding else min(worker.silent_for, self._waited(load))
            before = self._workers.get(name)
            if before and before.process == worker.process:
                finished = worker.holding < before.holding
                still = 0 if finished else min(still, self._still_for[name] + elapsed)
                if released == self._released:
                    self._learn(before, worker, self._still_for[name])
            # The library rests when it is draining, throttled or probing, and ends if its read loop does.
            resting = worker.leased and (load.hindrance or not worker.holding)
            still_for[name] = 0 if resting else still
        self._last, self._workers, self._still_for, self._released = load, workers, still_for, released

    def _waited(self, load: Load) -> float:
        return 0 if self._waiting_since is None else load.at - self._waiting_since

    def _learn(self, before: ReadyWorker, worker: ReadyWorker, was_still_for: float) -> None:
        if worker.held_for < before.held_for:
            self._longest_job = max(self._longest_job, before.held_for)
        # Its first read says nothing, since it was starting.
        if not before.consumers or worker.silent_for >= before.silent_for:
            return
        if before.holding:
            self._longest_job = max(self._longest_job, was_still_for)
        else:
            # A worker may poll seldom, or acknowledge before it does the job.
            self._longest_rest = max(self._longest_rest, was_still_for)

    def _long_for_a_job(self, spec: Spec) -> float:
        return max(_LEAST_JOB, spec.template.grace_period_seconds, _FACTOR * self._longest_job)

    def stuck(self, spec: Spec) -> Problem | None:
        if self._waiting_since is None:
            return None
        job = max(self._long_for_a_job(spec), 0 if self._jobs_end else _FIRST_JOB)
        rest = max(_LEAST_REST, _FACTOR * self._longest_rest)
        stopped, hung = list[str](), list[str]()
        for name, worker in sorted(self._workers.items()):
            if self._still_for[name] > (job if worker.holding else rest):
                (hung if worker.holding else stopped).append(name)
        findings = []
        if stopped:
            findings.append(f"nothing is read by {some(stopped)}")
        if hung:
            findings.append(f"nothing is finished by {some(hung)}")
        if not findings:
            return None
        return Problem(
            Reason.WORKERS_STUCK,
            f"Entries wait, but {' and '.join(findings)}. Look in the pod's log for a read loop that has "
            "ended or a call that hangs, then delete the pod."
            + " If jobs do take this long, raise terminationGracePeriodSeconds to cover one."
            * bool(hung),
        )

    def unacknowledged(self, spec: Spec) -> Problem | None:
        timeout, job = spec.recovery.ack_timeout, self._long_for_a_job(spec)
        names = [
            name
            for name, worker in sorted(self._workers.items())
            if not worker.leased and worker.held_for > max(job, 2 * worker.silent_for)
        ]
        if not names or timeout.seconds <= _PROMPT_RETRY:
            return None
        when = "never retried" if timeout == "Never" else f"retried {timeout} after it was delivered"
        return Problem(
            Reason.UNACKNOWLEDGED,
            f"Entries are left unacknowledged by {some(names)}, while reading goes on. Each is {when}. "
            "To have that sooner, set recovery.ackTimeout to a little over the longest job. "
            "If they are still being worked on, raise terminationGracePeriodSeconds to cover a job.",
        )
