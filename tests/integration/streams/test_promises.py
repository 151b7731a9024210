"""Reads, acknowledgements, failures, crashes, releases and trims in any order, on two real streams.

The real policy decides and the real scripts act. Nothing is lost, nothing is stolen, and poison is contained.
"""

import asyncio
import time
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from redis.asyncio import Redis

from streamherd.api.duration import Duration
from streamherd.api.spec import Backoff, Recovery, Retry
from streamherd.policy.blame import HANDED_BACK, Cause, Failure
from streamherd.policy.pods import Pod, WorkerState
from streamherd.policy.recovery import Situation, plan_recovery
from streamherd.streams.group import Group, Rules

NAMES, STREAMS = ["w-0", "w-1"], [b"jobs", b"bulk"]
DEAD_LETTERS = b"dead"
workers, streams = st.sampled_from(NAMES), st.sampled_from(STREAMS)
BUDGET = settings(derandomize=True, deadline=None, max_examples=60, stateful_step_count=50, database=None)


class GoodEntryDeadLettered(AssertionError):
    pass


class Workers(RuleBasedStateMachine):
    """With `isolating` they treat a suspect as the library does. Others read on, and get copies."""

    def __init__(self, url, *, isolating, judge_dead_letters):
        super().__init__()
        self.isolating, self.judge_dead_letters = isolating, judge_dead_letters
        self.runner = asyncio.Runner()
        self.run = self.runner.run
        self.redis = Redis.from_url(url, protocol=2)
        self.run(self.redis.flushall())
        self.kinds = {}
        self.done, self.trimmed = set(), set()
        self.failures, self.crashes_while_out = Counter(), Counter()
        self.hands = {name: {} for name in NAMES}
        """What each living process holds: (stream, entry id) to the number of the job."""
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

    @initialize(max_attempts=st.integers(1, 5))
    def start(self, max_attempts):
        self.max_attempts = max_attempts
        rules = Rules(Retry(max_attempts=max_attempts, backoff=Backoff(initial=Duration("0s"))))
        self.groups = {
            stream: Group(self.redis, stream, b"workers", DEAD_LETTERS, rules) for stream in STREAMS
        }
        for group in self.groups.values():
            self.run(group.ensure())
        self.add(b"jobs", ["good", "poison", "good"])
        self.add(b"bulk", ["good"])

    @rule(
        stream=streams,
        kinds=st.lists(st.sampled_from(["good", "good", "failing", "poison"]), min_size=1, max_size=4),
    )
    def add(self, stream, kinds):
        for kind in kinds:
            self.run(self.redis.xadd(stream, {"job": len(self.kinds)}))
            self.kinds[len(self.kinds)] = kind

    @rule(worker=workers, stream=streams, count=st.integers(1, 5))
    def read(self, worker, stream, count):
        if not (self.isolating and self.suspects_with(worker)):
            for _, batch in self.run(self.redis.xreadgroup("workers", worker, {stream: ">"}, count=count)):
                self.hands[worker] |= {(stream, entry): int(fields[b"job"]) for entry, fields in batch}

    @rule(worker=workers, stream=streams, count=st.integers(1, 5))
    def claim(self, worker, stream, count):
        if self.isolating and self.suspects_with(worker):
            return
        taken = self.run(self.groups[stream].take(worker.encode(), count))
        self.hands[worker] |= {(stream, each.entry_id): int(each.fields[1]) for each in taken}
        for each in taken:
            last_attempt = each.suspect and each.attempt >= self.max_attempts
            if self.isolating and last_attempt and len(self.hands[worker]) > 1:
                self.give_up(worker, (stream, each.entry_id), HANDED_BACK)

    @rule(worker=workers, newest_first=st.booleans())
    def handle(self, worker, newest_first):
        if not self.hands[worker]:
            return
        held = (max if newest_first else min)(self.hands[worker], key=self.hands[worker].get)
        job = self.hands[worker][held]
        if self.kinds[job] == "poison":
            self.end(worker, crashed=True)
        elif self.kinds[job] == "good":
            self.run(self.redis.xack(held[0], "workers", held[1]))
            self.done.add(self.hands[worker].pop(held))
        else:
            self.failures[job] += 1
            self.give_up(worker, held, Failure(Cause.HANDLER_ERROR))

    @rule(order=st.permutations(STREAMS), count=st.integers(1, 5), rounds=st.integers(1, 6))
    def work(self, order, count, rounds):
        """Single steps alone would seldom get an entry as far as its last attempt."""
        for _ in range(rounds):
            self.release(whole=True)
            for stream in order:
                self.look_after(stream, "advance")
                self.read("w-0", stream, count)
                self.claim("w-0", stream, count)
            self.handle("w-0", newest_first=False)

    @rule(worker=workers, killed=st.booleans())
    def stop(self, worker, killed):
        """A rollout or a kill, but no kill in a good suspect's turn: nothing tells that from its crash."""
        if not killed or all(self.kinds[job] != "good" for job in self.suspects_with(worker)):
            self.end(worker, crashed=killed)

    def end(self, worker, crashed):
        """The next process starts at once, before the operator has looked."""
        recorded = {
            self.run(group.observe()).processes.get(worker.encode()) for group in self.groups.values()
        }
        if recorded != {self.pods[worker].process}:
            # Of two ends between two looks Kubernetes shows only the last, which would blur the blame.
            self.release(whole=True)
        if crashed:
            self.crashes_while_out.update(self.suspects_with(worker))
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
        for group in self.groups.values():
            snapshot = self.run(group.observe())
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
            for order in plan_recovery(situation).releases:
                self.run(group.release(order))
                self.run(group.release(order))
                if not whole:
                    return

    @rule(stream=streams, step=st.sampled_from(["advance", "scan", "requeue", "dead_letter"]))
    def look_after(self, stream, step):
        if not (self.isolating and step == "requeue"):
            self.run(getattr(self.groups[stream], step)())

    @rule(worker=workers)
    def try_to_delete_a_consumer(self, worker):
        for stream, _ in self.hands[worker]:
            assert self.run(self.groups[stream].delete_consumers([worker.encode()])) == []

    @rule(stream=streams, keep=st.integers(2, 8))
    def trim(self, stream, keep):
        before = self.in_streams()
        self.run(self.redis.xtrim(stream, keep, approximate=False))
        self.trimmed |= {before[gone] for gone in before.keys() - self.in_streams().keys()}

    def give_up(self, worker, held, failure):
        del self.hands[worker][held]
        self.run(self.groups[held[0]].give_up(worker.encode(), [(held[1], failure)]))

    def suspects_with(self, worker):
        out = {
            (stream, self.run(self.redis.hget(group.keys.key(b"state"), "suspect")))
            for stream, group in self.groups.items()
        }
        return [job for held, job in self.hands[worker].items() if held in out]

    def in_streams(self):
        return {
            (stream, entry): int(fields[b"job"])
            for stream in STREAMS
            for entry, fields in self.run(self.redis.xrange(stream))
        }

    def pending(self):
        return {
            (stream, row["message_id"]): row["consumer"].decode()
            for stream in STREAMS
            for row in self.run(self.redis.xpending_range(stream, "workers", "-", "+", 1000))
        }

    def dead(self):
        return [int(fields[b"job"]) for _, fields in self.run(self.redis.xrange(DEAD_LETTERS))]

    @invariant()
    def nothing_is_lost(self):
        outstanding = set(self.pending())
        for stream, group in self.groups.items():
            after = f"({self.run(group.observe()).cursor}"
            outstanding |= {(stream, entry) for entry, _ in self.run(self.redis.xrange(stream, after))}
        waiting = [job for held, job in self.in_streams().items() if held in outstanding]
        accounted = Counter([*waiting, *self.done, *self.dead()])
        assert set(accounted.values()) <= {1}
        assert accounted.keys() | self.trimmed == self.kinds.keys()

    @invariant()
    def nothing_is_stolen(self):
        pending = self.pending()
        assert all(pending.get(held) == worker for worker, hand in self.hands.items() for held in hand)

    @invariant()
    def poison_is_contained(self):
        # A crash in company convicts only the third time.
        most = self.max_attempts if self.isolating else max(self.max_attempts, 3)
        assert all(count <= most for count in (self.failures + self.crashes_while_out).values())
        assert all(self.failures[job] or self.crashes_while_out[job] for job in self.dead())

    @invariant()
    def no_good_entry_is_dead_lettered(self):
        if self.judge_dead_letters and (good := [job for job in self.dead() if self.kinds[job] == "good"]):
            raise GoodEntryDeadLettered(good)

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
            for stream in STREAMS:
                for step in ("advance", "scan", "dead_letter"):
                    self.look_after(stream, step)
                for worker in NAMES:
                    for fetch in (self.claim, self.read):
                        if not any(self.hands.values()):
                            fetch(worker, stream, 1)
                    self.handle(worker, newest_first=False)
            if all(self.run(group.observe()).is_idle for group in self.groups.values()):
                break
        assert self.pending() == {}
        self.nothing_is_lost()
        self.poison_is_contained()
        self.no_good_entry_is_dead_lettered()
        assert self.kinds.keys() - self.trimmed <= {*self.done, *self.dead()}


def test_workers_that_isolate_suspects_lose_nothing_and_no_good_entry_is_dead_lettered(redis_url):
    run_state_machine_as_test(
        lambda: Workers(redis_url, isolating=True, judge_dead_letters=True), settings=BUDGET
    )


def test_workers_that_read_on_lose_nothing_and_poison_is_contained(redis_url):
    run_state_machine_as_test(
        lambda: Workers(redis_url, isolating=False, judge_dead_letters=False), settings=BUDGET
    )


@pytest.mark.xfail(
    strict=True,
    raises=GoodEntryDeadLettered,
    reason="A suspect counts as alone on its own stream, whatever its worker holds of another.",
)
def test_workers_that_read_on_have_no_good_entry_dead_lettered(redis_url):
    unshrunk = settings(BUDGET, phases=[Phase.generate])
    run_state_machine_as_test(
        lambda: Workers(redis_url, isolating=False, judge_dead_letters=True), settings=unshrunk
    )
