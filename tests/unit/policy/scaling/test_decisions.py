"""The scaler alone, given looks by hand and at random."""

import pickle
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamherd.api.spec import Autoscaling
from streamherd.policy.pods import WorkerState
from streamherd.policy.scaling import Load, Scaler, WorkerLoad

READY = WorkerState.READY


def look(at, workers=(), *, added=0, backlog=0, held=0, replicas=None):
    in_flight = sum(worker.holding for worker in workers)
    replicas = len(workers) if replicas is None else replicas
    return Load(at, added, backlog, in_flight, held, replicas, tuple(workers))


def four_workers(top):
    return [*(WorkerLoad(ordinal, READY) for ordinal in range(3)), top]


def test_going_from_four_to_two_waits_for_the_top_ordinals_long_job():
    scaler, autoscaling = Scaler(), Autoscaling(min_replicas=2)
    for at in range(600):
        decision = scaler.decide(autoscaling, look(at, four_workers(WorkerLoad(3, READY, 1, at))))
        assert decision.replicas == 4
        assert decision.draining_from == (2 if at >= 60 else None)
    assert decision.reason == "Draining"
    assert scaler.decide(autoscaling, look(600, four_workers(WorkerLoad(3, READY)))).replicas == 2


def test_a_worker_that_keeps_fetching_leaves_once_it_has_finished_what_it_held():
    scaler, autoscaling = Scaler(), Autoscaling(max_replicas=2)
    sizes = [
        scaler.decide(autoscaling, look(at, four_workers(WorkerLoad(3, READY, 1, (at + 5) % 30)))).replicas
        for at in range(26)
    ]
    assert sizes == [4] * 25 + [2]


def test_idle_workers_are_told_to_stop_fetching_before_they_are_removed():
    scaler, autoscaling, workers = Scaler(), Autoscaling(max_replicas=2), four_workers(WorkerLoad(3, READY))
    first = scaler.decide(autoscaling, look(0, workers))
    assert (first.replicas, first.draining_from) == (4, 2)
    assert scaler.decide(autoscaling, look(2, workers)).replicas == 2


@pytest.mark.parametrize("state", [WorkerState.LOST, WorkerState.CRASHING])
def test_a_dead_worker_does_not_hold_up_a_scale_down(state):
    scaler, autoscaling = Scaler(), Autoscaling(max_replicas=3)
    assert scaler.decide(autoscaling, look(0, four_workers(WorkerLoad(3, state, 5, 100)))).replicas == 3


def test_new_work_calls_off_a_departure():
    scaler, autoscaling = Scaler(), Autoscaling()
    for at in range(70):
        decision = scaler.decide(autoscaling, look(at, four_workers(WorkerLoad(3, READY, 1, at))))
    assert decision.draining_from == 1
    decision = scaler.decide(
        autoscaling, look(70, four_workers(WorkerLoad(3, READY, 1, 70)), added=5, backlog=5)
    )
    assert (decision.replicas, decision.draining_from) == (6, None)


def test_a_counter_that_starts_again_is_no_rate():
    scaler = Scaler()
    for at in range(30):
        scaler.observe(look(at, [WorkerLoad(0, READY, 1)], added=10**9 + 20 * at if at < 22 else 20 * at))
    assert (scaler.rates.arrivals, scaler.rates.completions, scaler.rates.per_worker) == pytest.approx(
        (20, 20, 20), rel=0.03
    )


def test_memory_does_not_grow_with_time():
    scaler, autoscaling, sizes = Scaler(), Autoscaling(scale_down_delay="24h"), []
    for tick in range(10_000):
        workers = [WorkerLoad(ordinal, READY, 1) for ordinal in range(1 + tick // 50 % 9)]
        scaler.decide(autoscaling, look(tick / 2, workers, added=tick * 50, backlog=100 + tick % 40))
        if tick % 2000 == 1999:
            sizes.append(len(pickle.dumps(scaler)))
    assert max(sizes) < 5000


counts = st.one_of(st.integers(0, 3), st.integers(0, 10**7))
pods = st.lists(st.tuples(st.sampled_from(WorkerState), counts, st.floats(0, 4000)), max_size=6)
histories = st.lists(
    st.tuples(st.sampled_from([0, 0.01, 0.5, 0.5, 3, 11, 60, 4000]), counts, counts, counts, pods),
    max_size=30,
)


@st.composite
def autoscalings(draw):
    least = draw(st.integers(0, 3))
    return Autoscaling(
        min_replicas=least,
        max_replicas=max(1, least + draw(st.integers(0, 40))),
        target_drain_time=draw(st.sampled_from(["1ms", "10s", "1h"])),
        backlog_per_replica=draw(st.sampled_from([1, 100])),
        scale_down_delay=draw(st.sampled_from(["0s", "60s"])),
    )


def replay(autoscaling, replicas, history):
    scaler, at = Scaler(), 0.0
    for seconds, added, backlog, held, workers in history:
        at += seconds
        workers = [WorkerLoad(ordinal, *worker) for ordinal, worker in enumerate(workers)]
        load = look(at, workers, added=added, backlog=backlog, held=held, replicas=replicas)
        decision = scaler.decide(autoscaling, load)
        yield load, decision
        replicas = decision.replicas


any_history = given(autoscalings(), st.integers(0, 8), histories)
seeded = settings(derandomize=True, deadline=None, max_examples=120, database=None)


@seeded
@any_history
def test_every_decision_is_within_bounds_and_explained(autoscaling, replicas, history):
    for load, decision in replay(autoscaling, replicas, history):
        target = decision.replicas if decision.draining_from is None else decision.draining_from
        assert autoscaling.min_replicas <= target <= autoscaling.max_replicas
        assert target == decision.replicas or target < decision.replicas <= load.replicas
        assert target >= 1 or not (load.work or load.held)
        assert re.fullmatch(r"([A-Z][a-z]+)+", decision.reason)
        assert re.fullmatch(r"[A-Z].{10,150}\.", decision.message)
        assert decision.recheck_in is None or decision.recheck_in > 0


@seeded
@any_history
def test_nothing_shrinks_within_the_delay_of_a_start_or_a_rise(autoscaling, replicas, history):
    rose_at = None
    for load, decision in replay(autoscaling, min(replicas, autoscaling.max_replicas), history):
        if rose_at is None or decision.replicas > load.replicas:
            rose_at = load.at
        if decision.replicas < load.replicas:
            assert load.at - rose_at >= autoscaling.scale_down_delay.seconds


@seeded
@any_history
def test_no_ready_worker_is_removed_with_an_entry_from_before_it_was_told(autoscaling, replicas, history):
    told = {}
    for load, decision in replay(autoscaling, replicas, history):
        for worker in load.workers[decision.replicas : load.replicas]:
            if worker.state is READY:
                assert worker.ordinal in told
                assert not worker.holding or load.at - worker.oldest_held_for > told[worker.ordinal]
        leaving = () if decision.draining_from is None else range(decision.draining_from, decision.replicas)
        told = {ordinal: told.get(ordinal, load.at) for ordinal in leaving}
