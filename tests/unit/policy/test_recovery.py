"""Who is dead: one test for each row, and properties over all of them."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamherd.api.duration import Timeout
from streamherd.api.spec import Recovery
from streamherd.policy.blame import Blame, Cause
from streamherd.policy.lost_nodes import replicas_for, workers_among
from streamherd.policy.pods import (
    CLOCK_ALLOWANCE,
    Pod,
    WorkerState,
    follow,
    gone,
    pod_among,
    pod_name_of,
    pod_name_within,
)
from streamherd.policy.recovery import Situation, plan_recovery
from streamherd.policy.snapshot import Consumer, GroupSnapshot, Lease
from streamherd.policy.workers import foreign_names

NOW = 2_000_000_000.0
RUNNING = Pod(
    name="w-0",
    uid="a",
    ordinal=0,
    reported_state=WorkerState.READY,
    running_since=NOW - 99,
    process="a/0",
    previous_process_ended_at=NOW - 100,
    previous_process_ended_by=NOW - 100,
)
CRASHED = replace(
    RUNNING,
    running_since=None,
    process="a/1",
    revision="w-5d4",
    has_predecessor=True,
    previous_process_crashed=True,
    previous_process_ended_at=NOW - 1,
    previous_process_ended_by=NOW - 0.1,
)


def plan(*consumers, pods=(RUNNING,), skew=0, leases=None, recorded="a/0", **more):
    snapshot = GroupSnapshot(
        now=NOW + skew, consumers=list(consumers), leases=leases or {}, processes={b"w-0": recorded}
    )
    fields = {"recovery": Recovery(), "wanted_replicas": 1, "in_touch_for": 1000} | more
    return plan_recovery(
        Situation(resource="w", snapshot=snapshot, now=NOW, pods={p.name: p for p in pods}, **fields)
    )


def only(planned):
    (release,) = planned.releases
    return release


@pytest.mark.parametrize(("wanted", "deleted"), [(1, [b"w-1"]), (2, [])])
def test_a_missing_pods_entries_are_released_and_its_name_kept_while_wanted(wanted, deleted):
    planned = plan(Consumer(b"w-1", 3, 0), wanted_replicas=wanted)
    assert (only(planned).delivered_by, only(planned).cause.blame, planned.deletions) == (
        NOW,
        Blame.NONE,
        deleted,
    )


@pytest.mark.parametrize("skew", [0, -3600, 3600])
def test_a_crash_releases_what_was_read_until_we_heard_of_it_whatever_redis_clock_says(skew):
    release = only(plan(Consumer(b"w-0", 3, 0), pods=[CRASHED], skew=skew))
    assert (release.cause.blame, release.process, release.revision) == (Blame.CRASH, "a/1", "w-5d4")
    assert release.delivered_by == pytest.approx(NOW + skew - 0.1, abs=0.001)


def test_a_new_process_is_cleared_once():
    restarted = replace(CRASHED, running_since=NOW)
    assert only(plan(Consumer(b"w-0", 3, 0), pods=[restarted])).process == "a/1"
    assert plan(Consumer(b"w-0", 3, 0), pods=[restarted], recorded="a/1").releases == []


def test_a_force_deleted_pods_process_is_given_time_to_end():
    successor = replace(
        RUNNING, uid="b", process="b/0", previous_process_ended_at=NOW - 3, running_since=NOW - 2
    )
    successor = follow(RUNNING, successor, NOW - 3)
    assert successor.previous_process_ended_by == NOW - 3 + CLOCK_ALLOWANCE
    early = only(plan(Consumer(b"w-0", 3, 0), pods=[successor]))
    assert (early.delivered_by, early.process) == (NOW - 2, "")
    settled = replace(successor, previous_process_ended_by=NOW - 2)
    assert only(plan(Consumer(b"w-0", 3, 0), pods=[settled])).process == "b/0"


def test_an_operator_that_was_away_goes_by_the_pods_timestamps():
    assert (
        follow(None, RUNNING, NOW).previous_process_ended_by
        == RUNNING.previous_process_ended_at + CLOCK_ALLOWANCE
    )


def test_a_draining_pod_is_left_alone():
    draining = replace(RUNNING, reported_state=WorkerState.TERMINATING, deletion_deadline=NOW + 20)
    assert plan(Consumer(b"w-0", 3, 500), pods=[draining], wanted_replicas=0).releases == []


@pytest.mark.parametrize(
    "lost", [replace(RUNNING, reported_state=WorkerState.LOST), replace(RUNNING, deletion_deadline=NOW - 30)]
)
def test_a_lost_nodes_entries_go_after_a_minute_of_silence(lost):
    assert plan(Consumer(b"w-0", 3, 59), pods=[lost]).releases == []
    assert plan(Consumer(b"w-0", 3, 61), pods=[lost], in_touch_for=1).releases == []
    assert only(plan(Consumer(b"w-0", 3, 61), pods=[lost])).cause is Cause.NODE_LOST


def test_an_expired_lease_is_released_unless_redis_has_only_just_come_back():
    leases = {b"w-0": Lease(renewed=NOW - 16, expires=NOW - 1)}
    release = only(plan(Consumer(b"w-0", 3, 16), leases=leases))
    assert (release.cause.blame, release.alive_after) == (Blame.SILENCE, NOW - 16)
    assert plan(Consumer(b"w-0", 3, 16), leases=leases, in_touch_for=2).releases == []


def test_ack_timeout_blames_the_entry_unless_the_worker_hangs_and_spares_a_lease():
    assert only(plan(Consumer(b"w-0", 3, 1), overdue={b"w-0"})).cause.blame is Blame.ERROR
    hung = only(plan(Consumer(b"w-0", 3, 1801), overdue={b"w-0"}))
    assert (hung.cause.blame, hung.delivered_by) == (Blame.CRASH, NOW - 1800)
    assert (
        plan(Consumer(b"w-0", 3, 1801), overdue={b"w-0"}, leases={b"w-0": Lease(NOW, NOW + 15)}).releases
        == []
    )


def test_an_unknown_name_is_a_ghost_only_if_silent_since_before_our_workers_and_podless():
    ghost = Consumer(b"old-7d9f", 3, 301)
    assert (only(plan(ghost)).cause, plan(ghost).deletions) == (Cause.GHOST, [ghost.name])
    for spared in (
        plan(replace(ghost, silent_for=299)),
        plan(ghost, foreign_pods={ghost.name}),
        plan(ghost, pods=[replace(RUNNING, running_since=NOW - 400)]),
        plan(ghost, recovery=Recovery(unknown_consumer_timeout=Timeout("Never"))),
    ):
        assert (spared.releases, spared.deletions) == ([], [])


def test_just_after_redis_returns_a_ghosts_silence_does_not_count():
    ghost = Consumer(b"old-7d9f", 3, 301)
    assert plan(ghost, in_touch_for=9).releases == []
    assert only(plan(ghost, in_touch_for=10)).cause is Cause.GHOST


def test_a_running_worker_whose_pod_still_shows_container_creating_keeps_its_entries():
    unstarted, busy = replace(RUNNING, running_since=None), Consumer(b"w-0", 1, 60)
    assert plan(busy, pods=[replace(unstarted, may_run_unseen=True)]).releases == []
    assert only(plan(busy, pods=[unstarted])).cause is Cause.NOT_RUNNING


def test_an_evicted_pods_entries_are_blamed_after_it_is_gone():
    for last, blame in ((CRASHED, Blame.CRASH), (RUNNING, Blame.NONE)):
        planned = plan(Consumer(b"w-0", 1, 0), pods=[], former_pods={"w-0": gone(last, NOW)})
        assert only(planned).cause.blame is blame


def test_a_pod_that_the_kubelet_stopped_is_judged_once_it_says_why_or_after_ten_seconds():
    stopped = replace(CRASHED, awaits_reason=True)
    assert plan(Consumer(b"w-0", 1, 0), pods=[stopped]).releases == []
    stopped = replace(stopped, previous_process_ended_by=NOW - 11)
    assert only(plan(Consumer(b"w-0", 1, 0), pods=[stopped])).cause is Cause.CRASHED


def test_a_name_made_from_a_pods_is_released_with_its_process_unless_it_is_anothers():
    derived = Consumer(b"other-w-0", 1, 0)
    release = only(plan(derived, pods=[CRASHED], recorded="a/1"))
    assert (release.consumer, release.cause, release.process) == (derived.name, Cause.CRASHED, "a/1")
    assert plan(derived, pods=[CRASHED], recorded="a/1", foreign_pods={derived.name}).releases == []
    assert plan(replace(derived, pending=0)).deletions == []


def test_a_name_that_looks_like_a_pods_is_released_only_if_we_had_that_pod():
    derived = Consumer(b"w-1.mailer", 1, 20)
    assert plan(derived).releases == []
    former = gone(replace(RUNNING, name="w-1", running_since=None), NOW - 1)
    assert only(plan(derived, former_pods={"w-1": former})).delivered_by == NOW - 1


RESTARTED = replace(
    CRASHED, running_since=NOW - 69, previous_process_ended_at=NOW - 71, previous_process_ended_by=NOW - 70
)


@pytest.mark.parametrize("crashed", [True, False])
@pytest.mark.parametrize("silent_for", [0, 75], ids=["shared with its successor", "its own"])
def test_any_other_name_is_released_a_minute_after_all_who_could_hold_it_ended(crashed, silent_for):
    def planned(**more):
        pod = replace(RESTARTED, previous_process_crashed=crashed)
        return plan(Consumer(b"3f2a", 1, silent_for), pods=[pod], recorded="a/1", **more)

    release = only(planned())
    assert (release.delivered_by, release.cause is Cause.CRASHED) == (NOW - 70, crashed)
    assert planned(released_up_to={b"3f2a": release.delivered_by}).releases == []
    assert planned(foreign_pods={b"3f2a"}).releases == []
    assert planned(leases={b"3f2a": Lease(NOW, NOW + 15)}).releases == []
    assert planned(recovery=Recovery(unknown_consumer_timeout=Timeout("Never"))).releases == []


def test_any_other_name_keeps_what_a_living_process_may_hold():
    def reach(*pods):
        planned = plan(Consumer(b"3f2a", 1, 75), pods=pods, recorded="a/1")
        return [each.delivered_by for each in planned.releases if each.consumer == b"3f2a"]

    assert reach(RESTARTED, replace(RUNNING, name="w-1")) == [NOW - 100]
    assert reach(RESTARTED, replace(RUNNING, name="w-1", running_since=None, may_run_unseen=True)) == [
        NOW - 100
    ]
    assert reach(CRASHED) == [NOW - 60]
    assert reach(RUNNING) == []


def test_a_name_that_speaks_while_none_of_our_processes_runs_is_not_ours():
    waiting = replace(RESTARTED, running_since=None)
    assert plan(Consumer(b"a-vm", 1, 30), pods=[waiting], recorded="a/1").releases == []


@pytest.mark.parametrize(
    ("name", "pod"),
    [
        (b"w-1.mailer", "w-1"),
        (b"w-10-17", "w-10"),
        (b"celery@w-1:\xff", "w-1"),
        (b"w-1f7d9-x2k", None),
        (b"ww-1", None),
        (b"w-01", None),
        (b"w-1+w-2", None),
    ],
)
def test_a_pods_name_is_found_only_between_separators(name, pod):
    assert pod_name_within(name, "w") == pod_among(name, {"w-1", "w-10"} if pod else {"w-0"}) == pod


def test_workers_that_ignore_their_name_are_pointed_out():
    def warning(*consumers, foreign_pods=frozenset()):
        return foreign_names(
            "w", [GroupSnapshot(now=NOW, consumers=list(consumers))], {"w-0": RUNNING}, foreign_pods, NOW
        )

    assert "3f2a" in warning(Consumer(b"3f2a", 0, 1)).message
    assert warning(Consumer(b"3f2a", 0, 500)) is None
    assert warning(Consumer(b"3f2a", 0, 1), foreign_pods={b"3f2a"}) is None
    assert warning(Consumer(b"3f2a", 0, 1), Consumer(b"w-0", 0, 1)) is None


@pytest.mark.parametrize(
    ("name", "pod"),
    [
        (b"w-0", "w-0"),
        (b"w-12~2", "w-12"),
        (b"w-01", None),
        (b"w-0-1", None),
        (b"ww-0", None),
        (b"w-0\n", None),
    ],
)
def test_only_our_own_form_of_name_is_taken_for_ours(name, pod):
    assert pod_name_of(name, "w") == pod


@settings(derandomize=True)
@given(
    pending=st.integers(0, 10**6),
    silent_for=st.floats(0, 10**7),
    skew=st.floats(-1e5, 1e5),
    wanted=st.integers(0, 3),
)
def test_silence_alone_takes_nothing_from_a_running_pod(pending, silent_for, skew, wanted):
    """On Redis 7.0 a healthy worker's idle time grows while it polls a quiet stream."""
    planned = plan(Consumer(b"w-0", pending, silent_for), skew=skew, wanted_replicas=wanted)
    assert (planned.releases, planned.deletions) == ([], [])


@settings(derandomize=True)
@given(ended=st.floats(1, 10**5), heard=st.floats(0, 1), started=st.none() | st.floats(0, 1))
def test_an_ended_process_is_always_released_up_to_its_end_and_never_into_the_future(ended, heard, started):
    ended_at = NOW - ended
    seen = replace(
        CRASHED,
        previous_process_ended_at=int(ended_at),
        running_since=None if started is None else int(ended_at + ended * started),
    )
    pod = follow(RUNNING, seen, ended_at + ended * heard)
    release = only(plan(Consumer(b"w-0", 1, 0), pods=[pod]))
    assert ended_at - 0.001 <= release.delivered_by <= min(NOW, ended_at + CLOCK_ALLOWANCE) + 0.001


@settings(derandomize=True)
@given(workers=st.integers(0, 20), lost=st.sets(st.integers(0, 40)))
def test_lost_pods_are_made_up_for_at_most_once_each(workers, lost):
    replicas = replicas_for(workers, lost)
    working = set(range(replicas)) - lost
    assert len(working) == workers or (replicas == 2 * workers and len(working) < workers)
    assert workers_among(replicas, lost) == workers
