"""Which pods are replaced, and how soon. Redis's clock is an hour ahead of the pods' throughout."""

from dataclasses import replace

import pytest

from streamherd.policy.pods import Termination, WorkerState
from streamherd.policy.replacement import BURST, SELDOM, Ailment, Replacements
from streamherd.policy.snapshot import Consumer, GroupSnapshot, Lease, Outcomes
from streamherd.policy.summary import ObservedStream
from tests.unit.policy.test_recovery import NOW, RUNNING

REDIS_NOW = NOW + 3600
BACKING_OFF = replace(
    RUNNING,
    reported_state=WorkerState.CRASHING,
    running_since=None,
    backing_off_after=Termination(code=1, started_at=NOW - 5),
    previous_process_crashed=True,
    previous_process_ended_by=NOW - 1,
)
RECYCLING = replace(BACKING_OFF, backing_off_after=Termination(code=0, started_at=NOW - 5))


def ago(**seconds):
    return Outcomes(**{field: REDIS_NOW - value for field, value in seconds.items()})


def stream(workers=(), *consumers, backlog=0, foreign=frozenset(), **fields):
    fields.setdefault("processes", {b"w-0": "a/0"})
    snapshot = GroupSnapshot(
        now=REDIS_NOW, worker_outcomes=dict(workers), consumers=list(consumers), **fields
    )
    return ObservedStream(
        name="jobs", snapshot=snapshot, undelivered=backlog, added=0, takeable=True, foreign_pods=foreign
    )


def verdict(pod, *streams, replaced_ago=None, memory=None):
    """The ailment, and in how many seconds the pod may go."""
    memory = memory or Replacements("w")
    if replaced_ago is not None:
        memory.record(pod.name, NOW - replaced_ago)
    wanted = memory.wanted(streams, {pod.name: pod}, NOW)
    return (wanted[0].ailment, max(0, wanted[0].due - NOW)) if wanted else None


@pytest.mark.parametrize("name", [b"w-0", b"w-0~2", b"w-0.mailer", b"app"])
def test_a_pod_that_an_entry_crashed_does_not_sit_out_its_back_off(name):
    crashed = stream({name: ago(crashed_at=0.5)})
    assert verdict(BACKING_OFF, stream(), crashed, replaced_ago=6) == (Ailment.CRASHED, 0)


@pytest.mark.parametrize(
    "seen",
    [
        pytest.param([stream()], id="by itself"),
        pytest.param([stream({b"w-0": ago(crashed_at=30)})], id="an earlier process"),
        pytest.param([stream({b"w-0": ago(crashed_at=0)}, processes={b"w-0": "old"})], id="not yet released"),
        pytest.param([stream({b"w-0": ago(crashed_at=0, failing_since=1)})], id="it is failing"),
        pytest.param([stream({b"w-0": ago(crashed_at=0)}, outcomes=ago(failing_since=1))], id="an outage"),
        pytest.param([stream({b"old-w-0": ago(crashed_at=0)}, foreign={b"old-w-0"})], id="another's crash"),
        pytest.param([], id="Redis cannot be seen"),
    ],
)
def test_other_crashes_are_left_to_back_off(seen):
    assert verdict(BACKING_OFF, *seen) is None


def test_entries_held_under_an_unknown_name_explain_a_crash():
    def judged(*consumers):
        return verdict(BACKING_OFF, stream({}, *consumers), replaced_ago=10)

    assert judged(Consumer(b"app", 3, 2)) == (Ailment.CRASHED, 0)
    assert judged(Consumer(b"app", 3, 0)) == (Ailment.CRASHED, SELDOM - 10)
    assert judged(Consumer(b"app", 3, 30)) is None
    assert judged(Consumer(b"app", 0, 2)) is None
    assert judged(Consumer(b"app", 3, 2), Consumer(b"w-0", 0, 2)) is None


def test_a_worker_that_exits_with_0_is_replaced_when_entries_wait_and_seldom_if_nothing_gets_done():
    assert verdict(RECYCLING, stream()) is None
    working = stream(backlog=1, outcomes=ago(succeeded_at=2))
    assert verdict(RECYCLING, working, replaced_ago=6) == (Ailment.EXITED, 0)
    assert verdict(RECYCLING, stream(backlog=1), replaced_ago=6) == (Ailment.EXITED, SELDOM - 6)
    assert verdict(BACKING_OFF, working) is None


def test_a_worker_that_stays_silent_after_losing_its_entries_is_frozen():
    taken, silent = {b"w-0": ago(crashed_at=2)}, Consumer(b"w-0", 0, 17)
    assert verdict(RUNNING, stream(taken, silent)) == (Ailment.FROZEN, 3)
    assert verdict(RUNNING, stream(taken, silent), stream({}, Consumer(b"w-0", 0, 1))) is None
    assert verdict(RUNNING, stream(taken, silent, leases={b"w-0": Lease(REDIS_NOW, REDIS_NOW + 15)})) is None
    assert verdict(RUNNING, stream(taken, silent), stream({}, Consumer(b"w-0", 1, 17))) is None


def test_a_predecessors_crash_does_not_make_a_quiet_worker_frozen():
    restarted = replace(RUNNING, previous_process_crashed=True)
    assert verdict(restarted, stream({b"w-0": ago(crashed_at=98)}, Consumer(b"w-0", 0, 98.5))) is None
    # The operator was late, and the new process has not read yet.
    assert verdict(restarted, stream({b"w-0": ago(crashed_at=20)}, Consumer(b"w-0", 0, 101))) is None


def test_in_an_outage_one_frozen_pod_is_replaced_in_a_minute():
    memory = Replacements("w")
    memory.record("w-1", NOW - 10)
    hung = stream({b"w-0": ago(crashed_at=9)}, Consumer(b"w-0", 0, 30), outcomes=ago(failing_since=9))
    assert verdict(RUNNING, hung, memory=memory) == (Ailment.FROZEN, SELDOM - 10)


@pytest.mark.parametrize(
    "going",
    [
        replace(RUNNING, reported_state=WorkerState.LOST),
        replace(RUNNING, reported_state=WorkerState.TERMINATING),
    ],
)
def test_a_pod_on_a_lost_node_or_on_its_way_out_is_never_deleted(going):
    assert verdict(going, stream({b"w-0": ago(crashed_at=9)}, Consumer(b"w-0", 0, 30))) is None


BROKEN = {b"w-0": ago(failing_since=8, failed_at=1), b"w-1": ago(succeeded_at=1)}


def test_a_worker_that_fails_while_a_peer_succeeds_is_replaced_once_a_minute():
    assert verdict(RUNNING, stream(BROKEN)) == (Ailment.BROKEN, 2)
    assert verdict(RUNNING, stream(BROKEN), replaced_ago=20) == (Ailment.BROKEN, SELDOM - 20)
    assert verdict(RUNNING, stream(BROKEN), replaced_ago=0.5) is None
    assert verdict(RUNNING, stream(BROKEN | {b"w-1": ago(succeeded_at=9)})) is None
    assert verdict(RUNNING, stream(BROKEN, outcomes=ago(failing_since=1))) is None


def test_a_worker_that_has_yet_to_notice_the_end_of_an_outage_is_not_broken():
    straggler = BROKEN | {b"w-0": ago(failing_since=600, failed_at=30)}
    assert verdict(RUNNING, stream(straggler, outcomes=ago(excused_at=30))) is None


def test_no_more_than_half_of_the_pods_are_given_up_for_new_ones_that_do_not_start():
    pods = {f"w-{n}": replace(BACKING_OFF, name=f"w-{n}") for n in range(8)}
    names = [name.encode() for name in pods]
    memory = Replacements("w")
    seen = stream(dict.fromkeys(names, ago(crashed_at=0)), processes=dict.fromkeys(names, "a/0"))
    for now in range(100):
        for first in memory.wanted([seen], pods, NOW + now)[:1]:
            memory.record(first.pod.name, NOW + now)
            pods[first.pod.name] = replace(first.pod, uid="b", backing_off_after=None)
    assert [pod.uid for pod in pods.values()] == [*"bbbbaaaa"]
    pods["w-0"] = replace(RUNNING, uid="b")
    assert memory.wanted([seen], pods, NOW + 100)


def test_the_rate_is_bounded_and_pods_take_turns():
    pods = {f"w-{n}": replace(BACKING_OFF, name=f"w-{n}") for n in range(20)}
    names = [name.encode() for name in pods]
    memory, replaced = Replacements("w"), []
    seen = stream(dict.fromkeys(names, ago(crashed_at=0)), processes=dict.fromkeys(names, "a/0"))
    for now in (NOW + tenth / 10 for tenth in range(200)):
        if (first := memory.wanted([seen], pods, now)[0]).due <= now:
            memory.record(first.pod.name, now)
            replaced.append((first.pod.name, now))
    assert [name for name, _ in replaced] == list(pods)
    assert sum(at < NOW + BURST for _, at in replaced) == BURST
