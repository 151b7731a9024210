"""The real policy against simulated workers. Expected sizes come from each scenario's own numbers."""

import itertools

import pytest

from bench.scaling import traces
from bench.scaling.simulator import Simulation, Workload
from bench.scaling.traces import lump, poisson
from streamherd.api.spec import Autoscaling


def simulate(workload, trace, *, replicas=0, seed=0, **autoscaling):
    settings = Autoscaling(**{"min_replicas": 0, "max_replicas": 50, **autoscaling})
    return Simulation(settings, workload, trace, replicas=replicas, seed=seed)


def steady(rate, seconds, seed=0):
    return poisson(lambda _: rate, seconds, seed)


def stepped(before, after, *, at, seconds):
    return poisson(lambda now: before if now < at else after, seconds)


def change(simulation, when, **workload):
    simulation.at(when, lambda: vars(simulation.workload).update(workload))


def test_one_entry_wakes_a_group_at_the_next_look():
    outcome = simulate(Workload(), [100.0]).run(110)
    assert 100 <= outcome.reached(1) <= 100.5


def test_a_burst_is_met_in_one_step_up_and_one_step_down():
    group = simulate(Workload(), lump(6000), max_replicas=16)
    outcome = group.run(200)
    assert outcome.sizes() == [0, 16, 0]
    assert outcome.reached(16) <= 1.5
    assert (group.done, group.decision.reason) == (6000, "Idle")


def test_a_second_burst_is_sized_by_measurement_and_not_by_the_guess():
    group = simulate(Workload(job=0.005), lump(6000) + lump(6000, at=200), backlog_per_replica=500)
    outcome = group.run(230)
    # 6,000 entries in 10 s at 200 a second each; the guess would be 12.
    assert 3 <= max(outcome.sizes(190)) <= 5
    assert group.drained_at < 200 + 10 + 3


@pytest.mark.parametrize("drain_time", [5, 20, 60])
def test_a_backlog_is_gone_within_the_drain_time(drain_time):
    trace = lump(400) + lump(3000, at=200)
    group = simulate(Workload(start=1), trace, target_drain_time=f"{drain_time}s", scale_down_delay="90s")
    outcome = group.run(300)
    assert group.done == len(trace)
    assert group.drained_at < 200 + drain_time + 2
    assert max(outcome.sizes(199)) <= 3000 / 20 / drain_time * 1.25 + 1


@pytest.mark.parametrize(
    ("workload", "rate", "needed"),
    [
        pytest.param(Workload(job=0.001, round_trip=0.0005), 1500, 2.25, id="1 ms jobs"),
        pytest.param(Workload(spread=1), 100, 5, id="50 ms jobs"),
        pytest.param(Workload(job=0.5, spread=1), 40, 20, id="half second jobs"),
        pytest.param(Workload(job=5, spread=0.5), 1, 5, id="5 s jobs"),
        pytest.param(Workload(job=0.5, spread=0.2, fetch=100, batch=True), 700, 3.5, id="batches"),
        pytest.param(Workload(job=0.5, spread=1, concurrency=20), 130, 3.25, id="concurrent"),
        pytest.param(Workload(spread=1, fetch=10), 100, 5, id="prefetching"),
        pytest.param(Workload(spread=1, fetch=10**6), 100, 5, id="reading without a count"),
        pytest.param(Workload(connect=5), 100, 5, id="ready before it reads"),
    ],
)
def test_steady_load_settles_just_above_what_it_needs(workload, rate, needed):
    seconds = 130 if rate > 500 else 300
    outcome = simulate(workload, steady(rate, seconds)).run(seconds)
    settled = outcome.sizes(seconds * 0.7)
    assert needed <= min(settled) <= max(settled) <= needed * 1.25 + 2
    assert max(outcome.waits[-len(outcome.waits) // 4 :]) < 10


def test_workers_that_keep_up_are_not_scaled_away():
    outcome = simulate(Workload(), [n / 90 for n in range(90 * 400)], replicas=5).run(400)
    assert max(sample.backlog for sample in outcome.samples) == 0
    assert outcome.sizes() == [5]


def test_a_trickle_that_no_look_ever_sees_keeps_the_group_awake():
    group = simulate(Workload(job=0.001), [1.0 + 20 * n for n in range(30)])
    assert group.run(600).sizes() == [0, 1]
    assert group.run(800).sizes() == [0, 1, 0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rate", [30, 75, 108])
def test_noise_moves_neither_the_size_nor_the_sentence(rate, seed):
    group = simulate(Workload(spread=1), steady(rate, 700, seed), seed=seed)
    sizes = group.run(700).sizes(100)
    assert len(sizes) <= 3
    assert max(sizes) - min(sizes) <= 1
    assert len(list(itertools.groupby(d.message for at, d in group.decisions if at > 100))) <= 6


def test_ten_minute_jobs_each_get_a_worker_without_waiting_for_one_to_finish():
    group = simulate(Workload(job=600, spread=0.2), lump(8))
    outcome = group.run(1200)
    assert max(outcome.sizes()) == 8
    assert outcome.wait(1) < 20
    assert (group.done, group.interrupted, group.replicas) == (8, 0, 0)


def test_long_jobs_are_shared_among_the_places_of_concurrent_workers():
    outcome = simulate(Workload(job=600, concurrency=10), lump(35)).run(100)
    assert outcome.sizes() == [0, 1, 4]


def test_a_stream_of_ten_minute_jobs_is_never_interrupted():
    group = simulate(Workload(job=600, spread=0.2), steady(1 / 120, 7200))
    outcome = group.run(7200)
    assert group.interrupted == 0
    assert outcome.wait(1) < 15
    assert outcome.replica_seconds < 1.6 * 600 * len(outcome.waits)


def test_slow_pods_are_not_asked_for_again_while_they_start():
    outcome = simulate(Workload(start=60), stepped(30, 100, at=300, seconds=600)).run(600)
    # 5 carry the load. Sizing for the 3,600 entries that pile up meanwhile would make it 23.
    assert 6 <= max(outcome.sizes(300)) <= 10
    assert outcome.samples[-1].backlog < 50


@pytest.mark.parametrize("workload", [Workload(0.5, 1, concurrency=20), Workload(0.5, 0.2, 100, batch=True)])
def test_workers_with_room_to_spare_are_found_out(workload):
    outcome = simulate(workload, steady(80, 800), replicas=20).run(800)
    assert outcome.sizes()[-1] <= 4
    assert outcome.wait(0.99) < 5


@pytest.mark.parametrize(("before", "after", "needed"), [(0.05, 0.2, 20), (0.2, 0.05, 5)])
def test_the_size_follows_a_change_in_the_length_of_jobs(before, after, needed):
    group = simulate(Workload(job=before, spread=0.5), steady(100, 320))
    change(group, 150, job=after)
    outcome = group.run(320)
    assert needed < group.replicas <= needed * 1.25 + 1
    assert outcome.wait(1) < 10


@pytest.mark.parametrize(
    "trace",
    [stepped(30, 150, at=100, seconds=400), poisson(lambda now: min(130, now / 2), 400)],
    ids=["step", "ramp"],
)
def test_pods_that_add_no_throughput_are_taken_away_again(trace):
    group = simulate(Workload(downstream=100, spread=0.5), trace, max_replicas=200)
    outcome = group.run(330)
    assert max(outcome.sizes()) < 40
    assert 5 <= group.replicas <= 12
    assert group.decision.reason == "Bottleneck"
    done = group.done
    group.run(360)
    assert group.done - done > 0.95 * 100 * 30


@pytest.mark.parametrize("downstream", [100, 10_000])
def test_a_group_that_jumps_to_its_maximum_stays_there_while_the_backlog_lasts(downstream):
    group = simulate(Workload(job=0.2, downstream=downstream, spread=0.5), lump(50_000), max_replicas=20)
    assert group.run(300).sizes() == [0, 20]
    assert group.decision.reason == "AtMaximum"


def test_the_group_grows_again_once_the_bottleneck_is_gone():
    group = simulate(Workload(downstream=100, spread=0.5), stepped(30, 150, at=100, seconds=500))
    group.run(250)
    assert group.decision.reason == "Bottleneck"
    change(group, 250, downstream=10_000)
    assert group.run(500).samples[-1].backlog < 50


@pytest.mark.parametrize(
    ("fault", "mended", "reason"),
    [
        ({"crashing": True}, {"crashing": False}, "PodsCrashing"),
        ({"room_for": 3}, {"room_for": 99}, "PodsUnschedulable"),
    ],
)
def test_pods_that_cannot_work_are_not_multiplied(fault, mended, reason):
    group = simulate(Workload(**fault), steady(100, 300))
    assert max(group.run(200).sizes()) <= 4
    assert group.decision.reason == reason
    change(group, 200, **mended)
    assert group.run(260).samples[-1].backlog < 50


@pytest.mark.parametrize(
    ("workload", "reason"),
    [(Workload(start=10**6), "PodsNotStarting"), (Workload(connect=10**6), "WorkersNotReading")],
)
def test_pods_that_never_get_to_work_are_not_multiplied(workload, reason):
    group = simulate(workload, steady(5, 900))
    assert max(group.run(900).sizes()) <= 4
    assert group.decision.reason == reason


@pytest.mark.parametrize("delay", ["5s", "60s"])
@pytest.mark.parametrize(
    ("workload", "trace"), [(Workload(), steady(105, 230)), (Workload(job=600), lump(6))]
)
def test_an_operator_restart_causes_no_scale_down(workload, trace, delay):
    group = simulate(workload, trace, scale_down_delay=delay)
    group.run(150)
    group.restart_operator()
    assert min(group.run(230).sizes(150)) >= 6


def test_after_an_operator_restart_a_burst_is_sized_by_what_was_measured_before():
    group = simulate(Workload(job=0.005), lump(6000) + lump(6000, at=200), backlog_per_replica=500)
    group.run(150)
    group.restart_operator()
    assert 3 <= max(group.run(230).sizes(190)) <= 5


def test_an_operator_restart_causes_no_rise_for_slow_jobs_that_share_workers():
    group = simulate(Workload(job=20, concurrency=10), lump(35) + lump(35, at=50))
    group.run(52)
    before = group.replicas
    group.restart_operator()
    assert group.run(59).sizes(52) == [before]


def test_a_new_group_does_not_wait_out_the_drain_time_to_see_that_its_guess_is_too_low():
    assert simulate(Workload(job=0.6), steady(10, 30)).run(30).reached(3) < 8


@pytest.mark.parametrize("seed", range(3))
def test_noise_seldom_moves_a_large_group_and_never_below_its_need(seed):
    sizes = simulate(Workload(job=0.5, spread=1), steady(40, 700, seed), seed=seed).run(700).sizes(120)
    assert len(sizes) <= 7
    assert min(sizes) > 20


def test_time_without_sight_of_redis_does_not_count_towards_the_delay():
    group = simulate(Workload(), steady(100, 101))
    group.run(100)
    before, group.reachable = group.replicas, False
    group.run(400)
    group.reachable = True
    assert group.run(455).sizes(100) == [before]
    assert group.run(520).sizes()[-1] == 0


def test_a_purge_is_not_taken_for_fast_workers():
    group = simulate(Workload(), lump(50_000), max_replicas=4)
    group.run(30)
    while len(group.queue) > 2000:
        group.queue.pop()
    group.run(33)
    assert group.scaler.rates.per_worker < 30


def test_held_entries_keep_one_replica_and_add_no_more():
    group = simulate(Workload(), [])
    group.held = 10_000
    assert group.run(600).sizes() == [1]
    assert group.decision.reason == "HeldEntries"


def test_a_group_sleeps_through_a_long_backoff_and_wakes_when_it_is_due():
    group = simulate(Workload(), [1.0])
    group.at(300, lambda: group.make_due(1))
    assert group.run(299).sizes() == [0, 1, 0]
    group.run(304)
    assert group.done == 2


def test_an_idle_group_asks_for_no_looks_and_reports_nothing_new():
    group = simulate(Workload(), lump(500))
    group.run(200)
    decision, rates, calls = group.decision, group.scaler.rates, len(group.decisions)
    group.run(800)
    assert (group.decision, group.scaler.rates) == (decision, rates)
    assert (rates.arrivals, rates.completions) == (0, 0)
    assert len(group.decisions) - calls == 10


@pytest.mark.parametrize("shape", traces.SHAPES)
def test_the_benchmark_shapes_are_served_within_the_drain_time(shape):
    trace = traces.shaped(shape, 7, job_seconds=0.6)
    group = simulate(Workload(job=0.6), trace, max_replicas=16)
    outcome = group.run(traces.LENGTH)
    assert outcome.wait(0.99) < 10
    assert outcome.replica_seconds < 0.6 * len(trace) * (3 if shape == "bursts" else 1.7)
