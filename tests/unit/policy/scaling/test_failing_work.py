"""The real policy against simulated workers that fail, are throttled, or recycle themselves."""

import math

import pytest

from bench.scaling.simulator import Workload
from bench.scaling.traces import lump
from streamherd.api.problem import Reason
from streamherd.api.spec import Autoscaling
from streamherd.policy.pods import WorkerState
from streamherd.policy.scaling import Load, Scaler, WorkerLoad
from tests.unit.policy.scaling.test_load_shapes import change, simulate, steady

OUTAGE = {"failing": 1, "downstream": 0.5, "hindrance": Reason.WORK_FAILING}
THROTTLED = {"downstream": 5, "hindrance": Reason.THROTTLED}
WELL = {"failing": 0, "downstream": math.inf, "hindrance": None}


@pytest.mark.parametrize("trouble", [OUTAGE, THROTTLED], ids=["outage", "throttled"])
def test_ten_minutes_of_trouble_add_no_pods_and_leave_the_measured_throughput_alone(trouble):
    group = simulate(Workload(job=0.02), steady(100, 900), replicas=3, max_replicas=500)
    change(group, 100, **trouble)
    group.run(99)
    size, measured = group.replicas, group.scaler.rates.per_worker
    assert group.run(699).sizes(100) == [size]
    assert group.decision.reason == trouble["hindrance"]
    assert group.scaler.rates.per_worker == pytest.approx(measured, rel=0.05)

    change(group, 700, **WELL)
    needed = (100 + len(group.queue) / 10) / 50
    assert max(group.run(730).sizes(700)) == pytest.approx(needed, rel=0.15)
    assert len(group.queue) < 100


def test_a_sleeping_group_wakes_with_one_worker_while_it_is_failing():
    assert simulate(Workload(**OUTAGE), lump(3000)).run(600).sizes() == [0, 1]


def test_entries_that_are_given_up_are_failures_and_not_completions():
    group = simulate(Workload(failing=0.3), steady(100, 60), replicas=8)
    group.run(60)
    rates = group.scaler.rates
    assert (rates.completions, rates.failures, rates.per_worker) == pytest.approx((70, 30, 14), rel=0.2)


def test_a_group_that_fails_most_entries_does_not_grow_though_no_breaker_opens():
    group = simulate(Workload(), steady(100, 400), replicas=6)
    change(group, 100, failing=0.95)
    size = max(group.run(100).sizes())
    assert max(group.run(400).sizes(100)) <= 1.5 * size
    assert group.decision.reason == "WorkFailing"


def test_a_group_that_fails_some_entries_still_grows():
    group = simulate(Workload(failing=0.3), steady(200, 120), replicas=1, backlog_per_replica=10_000)
    group.run(120)
    assert len(group.queue) < 100


def test_a_group_that_puts_every_entry_off_does_not_grow():
    scaler, workers = Scaler(), (WorkerLoad(0, WorkerState.READY, 1),)
    for at in range(60):
        load = Load(at, 600, 99, 1, 0, 1, workers, retrying=500, postponed=100 * at)
        assert scaler.decide(Autoscaling(backlog_per_replica=50 if at else 100), load).replicas == 1


def test_a_group_that_goes_idle_is_looked_at_until_its_failures_are_forgotten():
    scaler = Scaler()
    for at in range(70):
        scaler.observe(Load(at, 50 * bool(at), 0, 0, 0, 1, (), given_up=50 * bool(at)))
        assert scaler.is_fading(at) == (1 <= at < 66)


def test_what_a_producer_trims_during_an_outage_is_not_work_done():
    scaler, workers = Scaler(), (WorkerLoad(0, WorkerState.READY),)
    for at in range(30):
        scaler.observe(Load(at, 200 * at, 5000, 0, 0, 1, workers, hindrance=Reason.WORK_FAILING))
    assert (scaler.rates.arrivals, scaler.rates.completions) == (200, 0)


@pytest.mark.parametrize("job", [0.001, 0.1], ids=["never seen ready", "seen ready"])
def test_workers_that_recycle_themselves_grow_to_what_their_restarts_call_for(job):
    group = simulate(Workload(job=job, recycle_after=10, start=3), steady(40, 400), replicas=1)
    group.run(400)
    needed = 40 * (10 * job + 3) / 10
    assert needed <= group.replicas <= 1.8 * needed
    assert len(group.queue) < 100
    assert "PodsNotStarting" not in {decision.reason for _, decision in group.decisions}
