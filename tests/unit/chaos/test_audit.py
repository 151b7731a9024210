"""The chaos run's verdict must fail for each way in which a promise can be broken."""

from dataclasses import replace

import pytest

from chaos.audit import audit
from chaos.history import Batch, History, Orphans, Remains, Strike
from chaos.plan import PROFILES, Fate, Fault, schedule
from chaos.report import report


@pytest.fixture
def history():
    batches = [Batch("plain", range(3), 100, True), Batch("plain", range(3, 5), 200, False)]
    return History(batches=batches, fates={2: Fate.CRASH}, done={0: 101, 1: 107})


@pytest.fixture
def remains():
    return Remains(kept={0, 1, 2}, dead_lettered={2: "Crashed"}, pending={"plain-0": 0})


def test_a_run_passes_when_all_is_done_but_the_poison(history, remains):
    assert report(audit(history, remains)).endswith("PASSED")


@pytest.mark.parametrize(
    ("change", "failure"),
    [
        ({"dead_lettered": {}}, "1 lost"),
        ({"kept": {0, 1}, "dead_lettered": {}}, "1 lost"),
        ({"kept": {0, 1, 2, 3}}, "1 lost"),
        ({"dead_lettered": {1: "Crashed", 2: "Crashed"}}, "without being poison"),
        ({"pending": {"plain-0": 1}}, "still hold"),
        ({"ghosts": ["plain-9"]}, "ghosts"),
    ],
)
def test_each_broken_promise_fails_the_run(history, remains, change, failure):
    (found,) = audit(history, replace(remains, **change)).failures
    assert failure in found


@pytest.mark.parametrize(
    ("outage", "kept", "excused"),
    [
        (Strike(Fault.REDIS_FAILED_OVER, "plain", 99, 104), {0, 2}, True),
        (Strike(Fault.REDIS_FAILED_OVER, "plain", 99, 104), {0, 1, 2}, False),
        (Strike(Fault.REDIS_FAILED_OVER, "plain", 150, 155), {0, 2}, False),
        (Strike(Fault.REDIS_FAILED_OVER, "library", 99, 104), {0, 2}, False),
        (Strike(Fault.REDIS_RESHARDED, "plain", 99, 104), {0, 2}, False),
    ],
)
def test_only_an_entry_that_vanished_in_its_own_failover_is_put_down_to_redis(
    history, remains, outage, kept, excused
):
    del history.done[1]
    history.outages.append(outage)
    found = audit(history, replace(remains, kept=kept))
    assert (found.dropped, found.lost) == (([1], []) if excused else ([], [1]))


def test_recovery_times_and_duplicates_go_to_the_fault_that_caused_them(history, remains):
    history.orphans.append(Orphans(Fault.WORKER_KILLED, "plain-0", 102, frozenset({0, 1})))
    history.repeats[0].append(107)
    found = audit(history, remains)
    assert (found.recoveries, found.duplicates) == ({Fault.WORKER_KILLED: [5]}, {Fault.WORKER_KILLED: 1})


def test_growing_memory_fails_a_soak(history, remains):
    history.memory["steady"] = [(n, 100 + n % 3) for n in range(40)]
    history.memory["leaking"] = [(n, 100 + n) for n in range(40)]
    assert audit(history, remains).failures == ["1 processes grew: ['leaking']"]


def test_a_seed_gives_one_plan_with_every_kind_of_fault():
    steps = schedule(PROFILES["full"], 1)
    assert steps == schedule(PROFILES["full"], 1) != schedule(PROFILES["full"], 2)
    assert len(steps) >= 200
    assert {step.fault for step in steps} == set(Fault)
