"""A drill's figures must be right, and its verdict must fail for each part of the target."""

from dataclasses import replace

import pytest

from bench.drills.drills import DRILLS, Drill, Target
from bench.drills.figures import Call, Record, figures, misses
from bench.drills.report import as_json, as_markdown

SMALL = Drill(
    name="small", target=Target(over_ideal=1.1, seconds=5), entries=3, work=2, pods=1, poison_share=0.3
)
OUTAGE = replace(DRILLS["outage"], entries=200)


def done(*times):
    return [Call(at, entry, "pod", "done") for entry, at in enumerate(times)]


@pytest.fixture
def record():
    calls = [Call(0, 0, "pod", "accepted"), *done(2, 4.2), Call(5, 2, "pod", "crashed"), *done(9)]
    return Record(poison=frozenset({2}), calls=calls, dead_lettered={2}, pods=[(0, 1)], seconds=9, ended=True)


def test_the_time_ends_when_the_last_good_entry_is_first_done(record):
    found = figures(SMALL, record)
    assert (found.seconds, found.over_ideal, found.duplicates, found.failed_calls) == (4.2, 1.05, 1, 1)
    assert misses(SMALL, found, None) == []


@pytest.mark.parametrize(
    ("change", "missed"),
    [
        ({"dead_lettered": {0, 2}}, ["good entries dead-lettered"]),
        ({"dead_lettered": set()}, ["poison not dead-lettered"]),
        ({"calls": done(2)}, ["good entries not done"]),
        ({"calls": done(2, 4.5)}, ["over 1.1 times the ideal"]),
        ({"calls": done(2, 6)}, ["over 1.1 times the ideal", "over 5 s"]),
    ],
)
def test_each_part_of_a_target_can_be_missed(record, change, missed):
    assert misses(SMALL, figures(SMALL, replace(record, **change)), None) == missed


def after_outage(pods, failed_calls=0):
    """One entry a second for five seconds, 20 a second for five, and then 100 a second."""
    times = [600 + n for n in range(1, 6)] + [606 + n / 20 for n in range(100)]
    times += [611 + n / 100 for n in range(95)]
    calls = [Call(1, 0, "pod", "down")] * failed_calls + done(*times)
    return figures(OUTAGE, Record(calls=calls, pods=[(0, 1), (599, pods), (602, 9)], ended=True))


@pytest.mark.parametrize(("pods", "seconds"), [(1, 6.85), (4, 11.64), (20, 11.94)])
def test_full_speed_is_that_of_the_pods_that_the_outage_left(pods, seconds):
    found = after_outage(pods)
    assert (found.to_full_speed, found.most_pods) == (pytest.approx(seconds), max(pods, 9))
    assert misses(OUTAGE, found, found) == ([] if seconds < 10 else ["over 10 s to full speed"])


def test_failed_calls_are_judged_only_against_a_whole_run_of_the_release():
    earlier = after_outage(1, failed_calls=100)
    assert misses(OUTAGE, after_outage(1, failed_calls=10), earlier) == []
    assert misses(OUTAGE, after_outage(1, failed_calls=11), earlier) == ["over 10 failed calls"]
    for partial in (None, replace(earlier, ended=False)):
        assert misses(OUTAGE, after_outage(1), partial)


def test_the_ideal_leaves_out_the_broken_pod_and_the_poison_and_keeps_to_the_rate():
    assert [drill.ideal for drill in DRILLS.values()] == pytest.approx([607.5, 500, 30, 4.95, 49.5])


def test_a_seed_gives_one_set_of_poison():
    drill = DRILLS["poison-plain"]
    assert len(drill.poison(1)) == 100
    assert drill.poison(1) == drill.poison(1) != drill.poison(2)


def test_a_side_that_was_cut_off_is_reported_as_far_as_it_got(record):
    stopped = replace(record, calls=done(2), dead_lettered=set(), ended=False)
    results = {(SMALL, "source"): figures(SMALL, record), (SMALL, "0.1.0"): figures(SMALL, stopped)}
    *_, source, release = as_markdown(results).splitlines()
    assert source.endswith("| met |")
    assert "1 of 2 done; 0 of 1 poison entries dead-lettered; cut off at 9 s | missed" in release
    assert [row["seconds"] for row in as_json(results)] == [4.2, None]
