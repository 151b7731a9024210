"""The chaos run's verdict must fail for each way in which a promise can be broken."""

import math
from dataclasses import replace

import pytest

from chaos.audit import audit
from chaos.history import Batch, History, Orphans, Remains, Strike
from chaos.limits import LIMITS
from chaos.plan import FAILED, GROUPS, PROFILES, UNEXPLAINED, Fate, Fault, schedule
from chaos.report import report
from chaos.sabotage import SABOTAGES, operator_image
from dev.shell import ROOT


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


def killed(history, taken_back_after, cause=Fault.WORKER_KILLED, node="node1"):
    history.orphans.append(
        Orphans(cause, "plain", "plain-0", 102, frozenset({0, 1}), node, 102 + taken_back_after)
    )


def test_recovery_times_and_duplicates_go_to_the_fault_that_caused_them(history, remains):
    killed(history, 1)
    history.repeats[0].append(107)
    found = audit(history, remains)
    assert (found.recoveries, found.duplicates) == ({Fault.WORKER_KILLED: [(1, 5)]}, {Fault.WORKER_KILLED: 1})
    assert found.failures == []


@pytest.mark.parametrize(
    ("cause", "seconds", "passes"),
    [
        (Fault.WORKER_KILLED, 20, False),
        (Fault.WORKER_FROZEN, 20, True),
        (Fault.WORKER_FROZEN, 40, False),
        (Fault.GHOST, math.inf, False),
    ],
)
def test_each_kind_of_fault_has_its_own_time_limit(history, remains, cause, seconds, passes):
    killed(history, seconds, cause)
    assert audit(history, remains).failures == (
        [] if passes else [f"1 recoveries took too long: ['{cause}: {seconds:.1f} s']"]
    )


@pytest.mark.parametrize(
    ("other", "node", "excused"),
    [
        ({"outages": [Strike(Fault.REDIS_RESTARTED, "plain", 101, 116)]}, "node1", True),
        ({"outages": [Strike(Fault.REDIS_RESTARTED, "library", 101, 116)]}, "node1", False),
        ({"outages": [Strike(Fault.REDIS_RESTARTED, "plain", 101, 103)] * 5}, "node1", False),
        ({"strikes": [Strike(Fault.API_SERVER_STOPPED, "library", 103, 118)]}, "node1", True),
        ({"strikes": [Strike(Fault.NODE_CUT_OFF, "library", 100, 120)]}, "node2", True),
        ({"strikes": [Strike(Fault.NODE_CUT_OFF, "library", 100, 120)]}, "node1", False),
        ({"renewals": [101, 103, 120, 122]}, "node1", True),
        ({"renewals": list(range(100, 130, 2))}, "node1", False),
    ],
)
def test_only_time_in_which_another_fault_made_recovery_impossible_is_left_out(
    history, remains, other, node, excused
):
    killed(history, 20, node=node)
    assert (audit(replace(history, **other), remains).failures == []) == excused


def test_time_without_an_operator_counts_against_the_operators_own_death(history, remains):
    killed(history, 60, Fault.OPERATOR_KILLED)
    assert audit(replace(history, renewals=[102, 162]), remains).failures


@pytest.mark.parametrize("cause", [Fault.WORKER_KILLED, UNEXPLAINED])
def test_more_duplicates_than_a_fault_explains_fail_the_run(history, remains, cause):
    if cause != UNEXPLAINED:
        killed(history, 1)
    history.repeats[0] = [107] * LIMITS[cause].duplicates
    assert audit(history, remains).failures == []
    history.repeats[0].append(108)
    [failure] = audit(history, remains).failures
    assert f"too many duplicates: ['{cause}" in failure


@pytest.mark.parametrize(
    ("group", "last_process_ended", "cause"),
    [("plain", 102, Fault.POD_FORCE_DELETED), ("plain", 100, UNEXPLAINED), ("library", 102, UNEXPLAINED)],
)
def test_a_force_deleted_pod_explains_duplicates_for_as_long_as_its_processes_live(
    history, remains, group, last_process_ended, cause
):
    history.force_deleted["uid"] = Strike(Fault.POD_FORCE_DELETED, group, 50, last_process_ended)
    history.repeats[0].append(107)
    assert audit(history, remains).duplicates == {cause: 1}


@pytest.mark.parametrize("sabotage", SABOTAGES)
def test_each_sabotage_still_fits_the_source(sabotage):
    file = SABOTAGES[sabotage].file
    with operator_image(sabotage) as image:
        assert (image.root / file).read_text() != (ROOT / file).read_text()


def test_growing_memory_fails_a_soak(history, remains):
    history.memory["steady"] = [(n, 100 + n % 3) for n in range(40)]
    history.memory["leaking"] = [(n, 100 + n) for n in range(40)]
    assert audit(history, remains).failures == ["1 processes grew: ['leaking']"]


def test_a_seed_gives_one_plan_with_every_kind_of_fault():
    steps = schedule(PROFILES["full"], 1)
    assert steps == schedule(PROFILES["full"], 1) != schedule(PROFILES["full"], 2)
    assert len(steps) >= 200
    assert {step.fault for step in steps} == set(Fault)


def test_the_short_run_has_every_kind_of_fault_and_throttles_only_those_who_can_say_so():
    steps = schedule(PROFILES["short"], 1)
    assert {step.fault for step in steps} == set(Fault)
    assert {step.group for step in steps if step.fault is Fault.DEPENDENCY_DOWN} == set(GROUPS)
    assert {step.group for step in steps if step.fault is Fault.THROTTLING} == {"library"}


@pytest.mark.parametrize("fault", [Fault.DEPENDENCY_DOWN, Fault.THROTTLING])
@pytest.mark.parametrize(("crawls_for", "passes"), [(5, True), (40, False)])
def test_after_a_fault_of_the_dependency_work_must_come_back_to_full_speed(
    history, remains, fault, crawls_for, passes
):
    times = [310 + n / 100 for n in range(crawls_for * 100)]
    times += [310 + crawls_for + n / 1000 for n in range(2000)] + [500]
    numbers = range(5, 5 + len(times))
    history.batches.append(Batch("plain", numbers, 300, True))
    history.done |= zip(numbers, times, strict=True)
    history.troubles.append(Strike(fault, "plain", 300, 310))
    assert (audit(history, remains).failures == []) == passes


@pytest.mark.parametrize(
    ("other", "passes"),
    [
        ([], False),
        ([Strike(Fault.DEPENDENCY_DOWN, "plain", 310, 325)], True),
        ([Strike(Fault.DEPENDENCY_DOWN, "library", 310, 325)], False),
    ],
)
def test_a_broken_pod_must_be_replaced_in_the_time_in_which_its_peers_can_succeed(
    history, remains, other, passes
):
    broken = Strike(Fault.WORKER_BROKEN, "plain", 300, 305 + LIMITS[Fault.WORKER_BROKEN].seconds)
    history.troubles += [broken, *other]
    assert any(Fault.WORKER_BROKEN in failure for failure in audit(history, remains).failures) != passes


def test_an_outage_of_the_dependency_excuses_no_dead_letter_duplicate_or_slow_release(history, remains):
    history.troubles.append(Strike(Fault.DEPENDENCY_DOWN, "plain", 100, 106))
    killed(history, 1, FAILED)
    history.repeats[0].append(107)
    assert audit(history, remains).duplicates == {UNEXPLAINED: 1}
    killed(history, 15)
    remains.dead_lettered[1] = "HandlerError"
    dead_letter, slow = audit(history, remains).failures
    assert "without being poison" in dead_letter
    assert Fault.WORKER_KILLED in slow


@pytest.mark.parametrize(("group", "passes"), [("plain", True), ("library", False)])
def test_work_need_not_go_on_while_the_kubelets_start_no_worker_for_it(history, remains, group, passes):
    history.outages.append(Strike(Fault.REDIS_RESTARTED, "plain", 70, 75))
    history.without_workers += [Strike(Fault.API_SERVER_STOPPED, group, at, at + 1) for at in range(80, 95)]
    assert (audit(history, remains).failures == []) == passes
