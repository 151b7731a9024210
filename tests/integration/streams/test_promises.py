"""Reads, acknowledgements, failures, crashes, releases and trims in any order, on a real Redis.

The real policy decides and the real scripts act. Nothing is lost, nothing is stolen, and poison is contained.
"""

import asyncio
import time
from collections import Counter
from dataclasses import replace

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from redis.asyncio import Redis

from streamherd.api.duration import Duration
from streamherd.api.spec import Backoff, Recovery, Retry
from streamherd.policy.blame import Cause, Failure
from streamherd.policy.pods import Pod, WorkerState
from streamherd.policy.recovery import Situation, plan_recovery
from streamherd.streams.group import Group, Rules

NAMES = ["w-0", "w-1"]
workers = st.sampled_from(NAMES)


class Herd(RuleBasedStateMachine):
    def __init__(self, url):
        super().__init__()
        self.runner = asyncio.Runner()
        self.run = self.runner.run
        self.redis = Redis.from_url(url, protocol=2)
        self.run(self.redis.flushall())
        self.kinds = {}
        self.done, self.trimmed = set(), set()
        self.failures, self.crashes_while_out = Counter(), Counter()
        self.hands = {name: {} for name in NAMES}
        """What each living process holds: entry id to the number of the job."""
        self.pods = {
            name: Pod(
                name=name,
                uid=name,
                ordinal=ordinal,
                reported_state=WorkerState.READY,
                running_since=1,
                process="0",
                previous_process_ended_at=0,
            )
            for ordinal, name in enumerate(NAMES)
        }

    @initialize(max_attempts=st.integers(1, 4))
    def start(self, max_attempts):
        self.max_attempts = max_attempts
        retry = Retry(max_attempts=max_attempts, backoff=Backoff(initial=Duration("0s")))
        self.group = Group(self.redis, b"jobs", b"workers", rules=Rules(retry))
        self.run(self.group.ensure())
        self.add(["good", "poison", "good"])

    @rule(kinds=st.lists(st.sampled_from(["good", "good", "failing", "poison"]), min_size=1, max_size=4))
    def add(self, kinds):
        for kind in kinds:
            self.run(self.redis.xadd("jobs", {"job": len(self.kinds)}))
            self.kinds[len(self.kinds)] = kind

    @rule(worker=workers, count=st.integers(1, 5))
    def read(self, worker, count):
        for _, batch in self.run(self.redis.xreadgroup("workers", worker, {"jobs": ">"}, count=count)):
            self.hands[worker] |= {entry: int(fields[b"job"]) for entry, fields in batch}

    @rule(worker=workers, count=st.integers(1, 5))
    def claim(self, worker, count):
        taken = self.run(self.group.take(worker.encode(), count))
        self.hands[worker] |= {each.entry_id: int(each.fields[1]) for each in taken}

    @rule(worker=workers, newest_first=st.booleans())
    def handle(self, worker, newest_first):
        if not self.hands[worker]:
            return
        entry = (max if newest_first else min)(self.hands[worker])
        job = self.hands[worker][entry]
        if self.kinds[job] == "poison":
            self.end(worker, crashed=True)
            return
        del self.hands[worker][entry]
        if self.kinds[job] == "good":
            self.run(self.redis.xack("jobs", "workers", entry))
            self.done.add(job)
        else:
            self.failures[job] += 1
            self.run(self.group.give_up(worker.encode(), [(entry, Failure(Cause.HANDLER_ERROR))]))

    @rule(worker=workers, crashed=st.booleans())
    def end(self, worker, crashed):
        """A crash or a rollout. The next process starts at once, before the operator has looked."""
        if self.pods[worker].process != self.run(self.group.observe()).processes.get(worker.encode()):
            # Of two ends between two looks Kubernetes shows only the last, which would blur the blame.
            self.release(whole=True)
        out = self.run(self.redis.hget(self.group.keys.key(b"state"), "suspect"))
        if crashed and out in self.hands[worker]:
            self.crashes_while_out[self.hands[worker][out]] += 1
        self.hands[worker] = {}
        time.sleep(0.002)
        now = time.time()
        time.sleep(0.003)
        self.pods[worker] = replace(
            self.pods[worker],
            process=f"{int(self.pods[worker].process) + 1}",
            running_since=now + 0.001,
            previous_process_ended_by=now,
            previous_process_crashed=crashed,
        )

    @rule(whole=st.booleans())
    def release(self, whole):
        """The operator's pass. If not whole, it dies after its first order."""
        snapshot = self.run(self.group.observe())
        # Redis runs on this machine, so the clocks are one.
        situation = Situation(
            resource="w",
            recovery=Recovery(),
            snapshot=snapshot,
            now=snapshot.now,
            pods=self.pods,
            wanted_replicas=2,
            in_touch_for=60,
        )
        for order in plan_recovery(situation).releases[: None if whole else 1]:
            self.run(self.group.release(order))
            self.run(self.group.release(order))

    @rule(step=st.sampled_from(["advance", "scan", "requeue", "dead_letter"]))
    def tend(self, step):
        self.run(getattr(self.group, step)())

    @rule(worker=workers)
    def try_to_delete_a_consumer(self, worker):
        if self.hands[worker]:
            assert self.run(self.group.delete_consumers([worker.encode()])) == []

    @rule(keep=st.integers(2, 8))
    def trim(self, keep):
        before = self.in_stream()
        self.run(self.redis.xtrim("jobs", keep, approximate=False))
        self.trimmed |= {job for entry, job in before.items() if entry not in self.in_stream()}

    def in_stream(self):
        return {entry: int(fields[b"job"]) for entry, fields in self.run(self.redis.xrange("jobs"))}

    def pending(self):
        rows = self.run(self.redis.xpending_range("jobs", "workers", "-", "+", 1000))
        return {row["message_id"]: row["consumer"].decode() for row in rows}

    def dead(self):
        return [
            int(fields[b"job"]) for _, fields in self.run(self.redis.xrange(self.group.keys.dead_letters))
        ]

    @invariant()
    def nothing_is_lost(self):
        cursor = self.run(self.group.observe()).cursor.encode()
        undelivered = {entry for entry, _ in self.run(self.redis.xrange("jobs", b"(" + cursor))}
        outstanding = undelivered | self.pending().keys()
        waiting = [job for entry, job in self.in_stream().items() if entry in outstanding]
        accounted = Counter([*waiting, *self.done, *self.dead()])
        assert set(accounted.values()) <= {1}
        assert accounted.keys() | self.trimmed == self.kinds.keys()

    @invariant()
    def nothing_is_stolen(self):
        pending = self.pending()
        assert all(pending.get(entry) == worker for worker, held in self.hands.items() for entry in held)

    @invariant()
    def poison_is_contained(self):
        assert all(count <= self.max_attempts for count in (self.failures + self.crashes_while_out).values())
        for job in self.dead():
            assert self.failures[job] or self.crashes_while_out[job]

    def teardown(self):
        try:
            if self.kinds:
                self.everything_ends_done_or_dead()
        finally:
            self.run(self.redis.aclose())
            self.runner.close()

    def everything_ends_done_or_dead(self):
        for _ in range(40 * len(self.kinds)):
            self.release(whole=True)
            for step in ("advance", "scan", "dead_letter"):
                self.tend(step)
            for worker in NAMES:
                if not any(self.hands.values()):
                    self.claim(worker, 1)
                if not any(self.hands.values()):
                    self.read(worker, 1)
                self.handle(worker, newest_first=False)
            if self.run(self.group.observe()).is_idle:
                break
        assert self.pending() == {}
        self.nothing_is_lost()
        self.poison_is_contained()
        good = {job for job, kind in self.kinds.items() if kind == "good"}
        assert good - self.trimmed - set(self.crashes_while_out) <= self.done


def test_nothing_is_lost_or_stolen_and_poison_is_contained(redis_url):
    budget = settings(derandomize=True, deadline=None, max_examples=60, stateful_step_count=50, database=None)
    run_state_machine_as_test(lambda: Herd(redis_url), settings=budget)
