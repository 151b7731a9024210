"""Reads, failures, outages, broken workers, crashes, releases and trims in any order, on two real streams.

The real policy decides and the real scripts act. Nothing is lost or stolen, poison is contained, and no good
entry is dead-lettered.
"""

import asyncio
import json
import time
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from redis.asyncio import Redis

from streamherd.api.duration import Duration
from streamherd.api.spec import Backoff, Recovery, Retry
from streamherd.policy.blame import Cause, Failure, Release
from streamherd.policy.pods import Pod, WorkerState
from streamherd.policy.recovery import Situation, plan_recovery
from streamherd.streams.group import Group, Rules

NAMES, STREAMS = ["w-0", "w-1"], [b"jobs", b"bulk"]
DEAD_LETTERS = b"dead"
workers, streams = st.sampled_from(NAMES), st.sampled_from(STREAMS)
BUDGET = settings(
    derandomize=True,
    deadline=None,
    max_examples=60,
    stateful_step_count=50,
    database=None,
    phases=["generate"],
)


# With fewer failing entries than this and no others, the entries are to blame.
MANY = 5


class Workers(RuleBasedStateMachine):
    """With `library` they report each outcome. Others leave a failed entry pending, and get copies."""

    def __init__(self, url, *, library):
        super().__init__()
        self.library = library
        self.runner = asyncio.Runner()
        self.run = self.runner.run
        self.redis = Redis.from_url(url, protocol=2)
        self.run(self.redis.flushall())
        self.kinds = {}
        self.done, self.trimmed = set(), set()
        self.failures, self.crashes, self.kills = Counter(), Counter(), Counter()
        self.outage, self.broken = False, None
        self.unacknowledged = {name: {} for name in NAMES}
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
        self.make_groups(max_attempts)
        self.add(b"jobs", ["good", "poison", "good"])
        self.add(b"bulk", ["good"])

    def make_groups(self, max_attempts):
        self.max_attempts = max_attempts
        rules = Rules(Retry(max_attempts=max_attempts, backoff=Backoff(initial=Duration("0s"))))
        self.groups = {
            stream: Group(self.redis, stream, b"workers", DEAD_LETTERS, rules, STREAMS) for stream in STREAMS
        }
        for group in self.groups.values():
            self.run(group.ensure())
            self.run(group.scan())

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
        for _, batch in self.run(self.redis.xreadgroup("workers", worker, {stream: ">"}, count=count)):
            self.hands[worker] |= {(stream, entry): int(fields[b"job"]) for entry, fields in batch}

    @rule(worker=workers, stream=streams, count=st.integers(1, 5))
    def claim(self, worker, stream, count):
        taken = self.run(self.groups[stream].take(worker.encode(), count))
        self.hands[worker] |= {(stream, each.entry_id): int(each.fields[1]) for each in taken}

    @rule(worker=workers, newest_first=st.booleans())
    def handle(self, worker, newest_first):
        if not self.hands[worker]:
            return
        held = (max if newest_first else min)(self.hands[worker], key=self.hands[worker].get)
        (stream, entry), job = held, self.hands[worker][held]
        kind = "failing" if self.outage or worker == self.broken else self.kinds[job]
        if kind == "poison":
            self.end(worker, crashed=True)
            return
        del self.hands[worker][held]
        if kind == "good":
            self.run(self.redis.xack(stream, "workers", entry))
            self.done.add(job)
        else:
            self.failures[job] += 1
        if self.library:
            failures = [] if kind == "good" else [(entry, Failure(Cause.HANDLER_ERROR))]
            self.run(self.groups[stream].give_up(worker.encode(), failures, succeeded=int(kind == "good")))
        elif kind != "good":
            self.unacknowledged[worker][held] = job

    def finish(self, worker):
        while self.hands[worker]:
            self.handle(worker, newest_first=False)

    @rule(worker=workers)
    def time_out(self, worker):
        """ackTimeout passes for what a worker has left unacknowledged."""
        self.finish(worker)
        if self.unacknowledged[worker]:
            self.release(whole=True)
            self.unacknowledged[worker] = {}
            for group in self.groups.values():
                order = Release.up_to(self.run(group.observe()).now, worker.encode(), Cause.ACK_TIMEOUT)
                self.run(group.release_all(order))

    @rule(order=st.permutations(STREAMS), count=st.integers(1, 5), rounds=st.integers(1, 6), worker=workers)
    def work(self, order, count, rounds, worker):
        """Single steps alone would seldom get an entry as far as its last attempt."""
        for _ in range(rounds):
            self.release(whole=True)
            for stream in order:
                self.look_after(stream, "advance")
                self.read(worker, stream, count)
                self.claim(worker, stream, count)
            self.time_out(worker)

    def fail_many(self, worker):
        """Enough new entries come, and fail, for their number to show that the fault is not theirs."""
        for stream in STREAMS:
            self.add(stream, ["good"] * MANY)
            self.read(worker, stream, 1000)
        self.time_out(worker)

    def see_successes(self):
        for stream in STREAMS:
            self.look_after(stream, "scan")
        time.sleep(0.002)

    @precondition(lambda self: not self.outage)
    @rule(worker=workers, rounds_first=st.integers(0, 6))
    def begin_outage(self, worker, rounds_first):
        """Before the outage shows, what a worker holds may fail again and again."""
        for name in NAMES:
            self.time_out(name)
        self.mend_worker()
        self.see_successes()
        self.outage = True
        for stream in STREAMS:
            self.read(worker, stream, 2)
            self.add(stream, ["good"])
        for _ in range(rounds_first):
            self.time_out(worker)
            for stream in STREAMS:
                self.look_after(stream, "advance")
                self.claim(worker, stream, 5)
        self.fail_many(worker)

    @rule()
    def end_outage(self):
        for name in NAMES if self.outage else ():
            self.time_out(name)
        self.outage = False

    @precondition(lambda self: self.library and not self.broken)
    @rule(worker=workers)
    def break_worker(self, worker):
        self.broken = worker
        self.fail_many(worker)

    @rule()
    def mend_worker(self):
        self.broken = None

    @rule(worker=workers, killed=st.booleans())
    def stop(self, worker, killed):
        """A rollout or a kill. An entry that is killed at each of its attempts is poison to any observer."""
        held = [*self.hands[worker].values(), *self.unacknowledged[worker].values()]
        limit = max(self.max_attempts, 2)
        if killed and any(0 < self.kills[job] >= limit - 1 - self.failures[job] for job in held):
            return
        self.kills.update(held if killed else ())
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
            self.crashes.update([*self.hands[worker].values(), *self.unacknowledged[worker].values()])
        self.hands[worker], self.unacknowledged[worker] = {}, {}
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
        due = self.groups[stream].keys.key(b"due")
        if step == "advance" and (waiting := self.run(self.redis.zrange(due, 0, -1))):
            self.run(self.redis.zadd(due, dict.fromkeys(waiting, 0)))
        if not (self.library and step == "requeue"):
            self.run(getattr(self.groups[stream], step)())
        if step == "advance":
            self.a_good_entry_is_charged_for_no_crash_of_another()

    @rule(worker=workers)
    def try_to_delete_a_consumer(self, worker):
        for stream, _ in self.hands[worker]:
            assert self.run(self.groups[stream].delete_consumers([worker.encode()])) == []

    @rule(stream=streams, keep=st.integers(2, 8))
    def trim(self, stream, keep):
        before = self.in_streams()
        self.run(self.redis.xtrim(stream, keep, approximate=False))
        self.trimmed |= {before[gone] for gone in before.keys() - self.in_streams().keys()}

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
    def only_the_guilty_are_dead_lettered_and_after_all_their_attempts(self):
        for job in self.dead():
            assert self.kinds[job] != "good"
            assert self.failures[job] + self.crashes[job] >= self.max_attempts

    @invariant()
    def a_good_entry_is_charged_for_no_crash_of_another(self):
        """Unless that other was trimmed, which can look like its being done."""
        if all(self.kinds[job] != "poison" for job in self.trimmed):
            jobs = self.in_streams()
            for stream, group in self.groups.items():
                for entry, note in self.run(self.redis.hgetall(group.keys.key(b"notes"))).items():
                    if self.kinds.get(job := jobs.get((stream, entry))) == "good":
                        assert json.loads(note).get("charged", 0) <= self.kills[job]

    def teardown(self):
        try:
            if self.kinds:
                self.everything_ends_done_or_dead()
        finally:
            self.run(self.redis.aclose())
            self.runner.close()

    def everything_ends_done_or_dead(self):
        self.end_outage()
        self.mend_worker()
        for _ in range(10 * len(self.kinds)):
            self.release(whole=True)
            for stream, group in self.groups.items():
                for step in ("advance", "scan", "dead_letter"):
                    self.look_after(stream, step)
                snapshot = self.run(group.observe())
                failing = [
                    each.failing_since for each in (snapshot.outcomes, *snapshot.worker_outcomes.values())
                ]
                for worker in NAMES:
                    if any(failing) and snapshot.pending and not snapshot.counted:
                        # Many bad entries look like an outage, until good ones come.
                        self.add(stream, ["good"])
                    for fetch in (self.read, self.claim):
                        fetch(worker, stream, 2)
                        self.time_out(worker)
            if all(self.run(group.observe()).is_idle for group in self.groups.values()):
                break
        assert self.pending() == {}
        self.nothing_is_lost()
        self.only_the_guilty_are_dead_lettered_and_after_all_their_attempts()
        assert self.kinds.keys() - self.trimmed <= {*self.done, *self.dead()}
        assert all(self.run(group.observe()).is_idle for group in self.groups.values())


@pytest.mark.parametrize("library", [True, False], ids=["library", "plain"])
def test_nothing_is_lost_or_stolen_and_only_the_guilty_are_dead_lettered(redis_url, library):
    run_state_machine_as_test(lambda: Workers(redis_url, library=library), settings=BUDGET)


@pytest.mark.parametrize("poisoned", STREAMS)
def test_a_plain_worker_on_two_streams_has_only_the_poison_dead_lettered(redis_url, poisoned):
    model = Workers(redis_url, library=False)
    model.make_groups(max_attempts=2)
    for stream in STREAMS:
        model.add(stream, ["poison" if stream == poisoned else "good"])
    for _ in range(10):
        model.release(whole=True)
        for stream in STREAMS:
            for step in ("advance", "requeue", "dead_letter"):
                model.look_after(stream, step)
            model.read("w-0", stream, 10)
        # It acknowledges at the end of a batch, so the poison always takes the good entry with it.
        if "poison" in (model.kinds[job] for job in model.hands["w-0"].values()):
            model.end("w-0", crashed=True)
        model.finish("w-0")
    dead = [model.kinds[job] for job in model.dead()]
    model.teardown()
    assert dead == ["poison"]
