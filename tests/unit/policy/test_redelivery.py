import pytest

from streamherd.api.spec import Recovery
from streamherd.policy.redelivery import MEMORY, ClaimHistory
from streamherd.policy.snapshot import RELEASED, Consumer, GroupSnapshot, Lease

NOW = 2_000_000_000


class Watcher:
    def __init__(self, **recovery):
        self.recovery, self.claims = Recovery(**recovery), ClaimHistory()

    def at(self, second, released=3, ready=True, **snapshot):
        fields = {"holding": {RELEASED: released}} | snapshot
        return self.claims.decide(
            self.recovery, "jobs", GroupSnapshot(now=NOW + second, **fields), worker_ready=ready
        )


def test_auto_requeues_once_nobody_has_claimed_for_long_enough():
    watcher = Watcher()
    assert [watcher.at(second).requeue for second in (0, 44, 45)] == [False, False, True]


def test_auto_remembers_for_a_while_that_the_workers_do_not_claim():
    watcher = Watcher()
    for second, released in ((0, 3), (45, 3), (46, 0)):
        watcher.at(second, released)
    assert watcher.at(100).requeue
    watcher.at(101, 0)
    assert not watcher.at(101 + MEMORY).requeue


def test_a_claim_starts_the_wait_again_and_makes_the_entries_count_as_work():
    watcher = Watcher()
    assert not watcher.at(0).takeable
    assert watcher.at(40, claimed=1).takeable
    assert [watcher.at(second, claimed=1).requeue for second in (84, 85)] == [False, True]


def test_only_time_with_a_ready_worker_counts_and_crashes_do_not_restart_it():
    watcher = Watcher()
    timeline = ((0, False), (500, True), (530, False), (900, True), (914, True), (915, True))
    assert [watcher.at(second, ready=ready).requeue for second, ready in timeline] == [False] * 5 + [True]


def test_auto_never_requeues_for_library_workers():
    watcher, leases = Watcher(), {b"w-0": Lease(NOW, NOW + 1000)}
    watcher.at(0, leases=leases)
    late = watcher.at(500, leases=leases)
    assert (late.requeue, late.takeable, late.held) == (False, True, None)


def test_library_workers_that_have_all_just_crashed_get_no_copies_but_plain_successors_do():
    watcher = Watcher()
    watcher.at(0, leases={b"w-0": Lease(NOW, NOW + 15)})
    assert not watcher.at(100, consumers=[Consumer(b"w-0", 0, 100)]).requeue
    assert watcher.at(101, consumers=[Consumer(b"w-0", 0, 1)]).requeue


def test_requeue_does_not_wait():
    assert Watcher(redelivery="Requeue").at(0, ready=False).requeue


@pytest.mark.parametrize("redelivery", ["Auto", "Requeue"])
@pytest.mark.parametrize(
    ("refusal", "reason", "remedy"),
    [
        ("ClaimOnly", "NobodyClaims", "XAUTOCLAIM"),
        ("SharedStream", "SharedStream", "requeueSharedStream"),
        ("ProducerIds", "ProducerPicksIds", "Requeue"),
    ],
)
def test_held_entries_are_reported_with_their_remedy(redelivery, refusal, reason, remedy):
    watcher = Watcher(redelivery=redelivery)
    watcher.at(0, copy_refusal=refusal)
    late = watcher.at(45, copy_refusal=refusal)
    assert (late.requeue, late.takeable, late.held.reason) == (False, False, reason)
    assert remedy in late.held.message
