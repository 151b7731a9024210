"""Which failures cost an entry an attempt, on a real Redis."""

import asyncio
import random

import pytest

from streamherd.api.duration import Duration
from streamherd.policy.blame import Cause, Failure
from streamherd.policy.retention import RetentionRule
from streamherd.policy.snapshot import RELEASED, SUSPECTS, WAITING
from streamherd.streams import due_work, leases, retention
from tests.integration.streams.test_transitions import NO_BACKOFF, Scene

DOWN = Failure(Cause.HANDLER_ERROR, "ConnectionError: no route to 10.0.0.7")


async def started(redis, **retry):
    made = Scene(redis, **{"backoff": NO_BACKOFF} | retry)
    await made.group.ensure()
    await made.group.scan()
    return made


@pytest.fixture
async def scene(redis):
    return await started(redis)


async def fail(scene, consumer, count, failure=DOWN, succeeded=0):
    ids = await scene.add(count)
    await scene.read(consumer)
    await scene.group.give_up(consumer, [(entry, failure) for entry in ids], succeeded)
    return ids


async def take(scene, consumer=b"w-0"):
    await scene.group.advance()
    return [each.entry_id for each in await scene.group.take(consumer, 200)]


async def done(scene, ids):
    if ids:
        await scene.redis.xack("jobs", "workers", *ids)


# Outages and broken workers


async def test_many_failures_without_a_success_cost_nothing_until_successes_return(scene):
    ids = await fail(scene, b"w-0", 20)
    for _ in range(10):
        await scene.group.give_up(b"w-0", [(entry, DOWN) for entry in await take(scene)], 0)
    snapshot = await scene.group.observe()
    assert await scene.held(RELEASED) == dict.fromkeys(ids, 0)
    assert (snapshot.outcomes.failed, snapshot.commonest_error) == (220, DOWN.error)
    assert snapshot.outcomes.failing_since
    assert (await scene.group.give_up(b"w-0", [], 1)).health.failing
    assert not (await scene.group.give_up(b"w-0", [], 1)).health.failing
    (bad,) = await fail(scene, b"w-0", 1)
    assert (await scene.held(RELEASED))[bad] == 1


async def test_an_outage_is_seen_though_each_of_many_workers_has_failed_only_once(scene):
    for worker in range(20):
        await fail(scene, b"w-%d" % worker, 1)
    assert list((await scene.held(RELEASED)).values()) == [1] * 4 + [0] * 16


async def test_many_failures_among_more_successes_are_the_entries_own(scene):
    await fail(scene, b"w-0", 500, succeeded=400)
    assert set((await scene.held(RELEASED)).values()) == {1}


async def test_a_broken_workers_failures_cost_nothing_while_its_peers_still_do(scene):
    await leases.join(scene.group, b"w-1", "token", 15, "")
    excused = await fail(scene, b"w-0", 5)
    await scene.group.give_up(b"w-1", [], 2)
    excused += await fail(scene, b"w-0", 10)
    charged = await fail(scene, b"w-1", 1)
    assert await scene.held(RELEASED) == dict.fromkeys(excused, 0) | dict.fromkeys(charged, 1)
    snapshot = await scene.group.observe()
    assert snapshot.outcomes.failing_since is None
    assert [name for name, each in snapshot.worker_outcomes.items() if each.failing_since] == [b"w-0"]


async def test_one_lucky_success_does_not_turn_an_outage_into_broken_workers(scene):
    for worker in (b"w-0", b"w-1"):
        await leases.join(scene.group, worker, "token", 15, "")
        await fail(scene, worker, 10)
    await scene.group.give_up(b"w-1", [], 2)
    for worker in (b"w-1", b"w-0", b"w-0", b"w-0", b"w-0"):
        await fail(scene, worker, 1)
    assert (await scene.group.observe()).outcomes.failing_since


async def test_a_new_pod_starts_with_a_clean_record_and_counts_for_its_revision(scene):
    await scene.release(b"w-0", Cause.REPLACED, process="old/0", revision="r1")
    await fail(scene, b"w-0", 5)
    await scene.release(b"w-0", Cause.REPLACED, process="old/1", revision="r1")
    assert (await scene.group.observe()).worker_outcomes[b"w-0"].failing_since
    await scene.release(b"w-0", Cause.REPLACED, process="new/0", revision="r2")
    assert not (await scene.group.give_up(b"w-0", [], 3)).health.failing
    revisions = (await scene.group.observe()).revision_outcomes
    assert {name: (each.succeeded, each.failed) for name, each in revisions.items()} == {
        "r1": (0, 5),
        "r2": (3, 0),
    }


@pytest.mark.parametrize(
    "failure", [DOWN, Failure(Cause.POSTPONED, wait=0), Failure(Cause.THROTTLED, wait=0)]
)
@pytest.mark.parametrize("max_outage", [0, 0.3])
async def test_max_outage_bounds_what_is_free(redis, failure, max_outage):
    scene = await started(redis, max_attempts=1, max_outage=Duration(f"{max_outage}s"))
    await fail(scene, b"w-0", 10, failure)
    assert len(await scene.dead_letters()) == (0 if max_outage else 10)
    await asyncio.sleep(max_outage)
    await scene.group.give_up(b"w-0", [(entry, failure) for entry in await take(scene)], 0)
    assert len(await scene.dead_letters()) == 10


@pytest.mark.parametrize("outage", [False, True])
async def test_a_last_attempt_counts_only_once_the_entries_behind_it_have_shown_what_it_was(redis, outage):
    scene = await started(redis, max_attempts=1)
    first, *others = await scene.add(6)
    await scene.read("w-0")
    await scene.group.give_up(b"w-0", [(first, DOWN)], 0)
    assert await scene.dead_letters() == []
    await asyncio.sleep(0.26)
    await scene.group.give_up(b"w-0", [(entry, DOWN) for entry in others if outage], 0)
    await scene.group.give_up(b"w-0", [], 5)
    assert [letter[b"streamherd-error"].decode() for letter in await scene.dead_letters()] == [DOWN.error] * (
        not outage
    )


async def test_rejections_are_failures_but_no_outage_and_postponing_is_neither(scene):
    await fail(scene, b"w-0", 20, Failure(Cause.REJECTED, "Reject: void"))
    await fail(scene, b"w-0", 30, Failure(Cause.POSTPONED, "RetryAfter", wait=60))
    snapshot = await scene.group.observe()
    assert (snapshot.totals, snapshot.commonest_error) == ({"failed": 20, "postponed": 30}, "Reject: void")
    assert (snapshot.outcomes.failing_since, snapshot.condemned) == (None, 20)


async def test_the_commonest_error_is_found_among_texts_that_differ_in_their_numbers(scene):
    errors = [f"KeyError: {n}" for n in range(3)] + ["\udcff" * 400, "ValueError", "ValueError"]
    for error in errors:
        await fail(scene, b"w-0", 1, Failure(Cause.HANDLER_ERROR, error))
    assert (await scene.group.observe()).commonest_error == "KeyError: 0"


# Workers that report nothing


@pytest.mark.parametrize("deletes", [False, True])
async def test_the_acknowledgements_of_a_plain_worker_are_its_successes(scene, deletes):
    await scene.group.scan()
    ids = await scene.add(30)
    await scene.read("w-1", 10)
    await scene.read("w-0")
    await done(scene, ids[10:])
    if deletes:
        await scene.redis.xdel("jobs", *ids[10:])
    await scene.group.scan()
    snapshot = await scene.group.observe()
    assert list(snapshot.worker_outcomes) == [b"w-0"]
    assert 1 <= snapshot.outcomes.succeeded <= 20 if deletes else snapshot.outcomes.succeeded == 20


@pytest.mark.parametrize("others_acknowledged", [0, 1000])
async def test_timeouts_are_charged_only_if_other_entries_were_acknowledged(redis, others_acknowledged):
    scene = await started(redis)
    ids = await scene.add(50 + others_acknowledged)
    await scene.read("w-0")
    await done(scene, ids[50:])
    await asyncio.sleep(0.005)
    await scene.group.scan()
    await scene.release(b"w-0", Cause.ACK_TIMEOUT)
    assert await scene.held(RELEASED) == dict.fromkeys(ids[:50], 1 if others_acknowledged else 0)


@pytest.mark.parametrize("poison", [0, 6])
async def test_delivery_counts_convict_no_neighbour_of_an_entry_that_fails_its_batch(redis, poison):
    scene = await started(redis, max_attempts=3)
    ids = await scene.add(10)
    for _ in range(60):
        # The worker claims what has been idle for an hour. Only the operator keeps suspects from that.
        if held := list(await scene.held("app")):
            await redis.xclaim("jobs", "workers", "app", 0, held, idle=3_600_000, justid=True)
        claimed = (await redis.xautoclaim("jobs", "workers", "app", 3_600_000, count=10))[1]
        batch = [entry for entry, _ in claimed or await scene.read("app", 10)]
        await done(scene, [] if ids[poison] in batch else batch)
        await scene.group.scan()
        letters = await scene.dead_letters()
    assert [letter[b"streamherd-id"] for letter in letters] == [ids[poison]]
    assert (await scene.group.observe()).pending == 0
    assert [field for field in await redis.hkeys(scene.group.keys.key(b"state")) if b"crash:" in field] == []


async def test_a_worker_that_reclaims_for_itself_uses_no_attempts_in_an_outage(redis):
    scene = await started(redis)
    ids = await scene.add(8)
    for _ in range(20):
        for entry in ids:
            await scene.read("app", 1)
            await redis.xclaim("jobs", "workers", "app", 0, [entry])
            await asyncio.sleep(0.002)
        await scene.group.scan()
        assert await scene.dead_letters() == []
    assert set((await scene.held("app")).values()) == {1}


# Crashes


async def test_a_crash_is_charged_to_the_oldest_entry_once_the_others_are_done(scene):
    oldest, *others = await scene.add(450)
    await scene.read("w-0")
    assert await scene.release(b"w-0") == 450
    assert await scene.held(RELEASED) == dict.fromkeys(others, 0)
    await done(scene, others[1:])
    await due_work.make(scene.group, (await scene.group.observe()).due)
    assert await scene.held(SUSPECTS) == {oldest: 0}
    await done(scene, others[:1])
    await due_work.make(scene.group, (await scene.group.observe()).due)
    assert await scene.held(RELEASED) == {oldest: 1}


@pytest.mark.parametrize("poison", [0, 1, 37, 63])
async def test_suspects_are_narrowed_down_by_halves_while_new_entries_flow(redis, poison):
    scene = await started(redis, max_attempts=2)
    ids, crashes = await scene.add(64), 0
    for _ in range(200):
        await scene.add(3)
        batch = await take(scene) + [entry for entry, _ in await scene.read("w-0")]
        if ids[poison] in batch:
            crashes += 1
            await scene.release(b"w-0")
        else:
            await done(scene, batch)
        await scene.group.scan()
        await asyncio.sleep(0.002)
        if letters := await scene.dead_letters():
            break
    assert [letter[b"streamherd-id"] for letter in letters] == [ids[poison]]
    assert crashes <= (2 if poison == 0 else 8)


async def test_with_quick_jobs_poison_anywhere_in_a_batch_costs_two_crashes_before_the_rest_are_done(scene):
    ids, crashes = await scene.add(1000), 0
    poison, left = set(ids[49::50]), set(ids) - set(ids[49::50])
    while left:
        batch = await take(scene)
        batch += [entry for entry, _ in await scene.read("w-0", 10)] if len(batch) < 5 else []
        if poison & set(batch):
            crashes += 1
            await scene.release(b"w-0")
        else:
            await done(scene, batch)
            left -= set(batch)
    assert crashes <= 2 * len(poison) + 10


async def test_poison_that_is_left_over_when_the_good_entries_are_done_is_no_outage(scene):
    poison = set(random.Random(1).sample(range(600), 40))
    await scene.add(600)
    for _ in range(2000):
        await look_after(scene)
        await scene.group.requeue()
        for entry, fields in await scene.read("w-0", 10):
            if int(fields[b"n"]) in poison:
                await scene.release(b"w-0")
                break
            await done(scene, [entry])
        if (await scene.group.observe()).is_idle:
            break
    assert sorted(int(letter[b"n"]) for letter in await scene.dead_letters()) == sorted(poison)


async def test_a_workers_own_sweep_cannot_take_the_suspects_together(scene):
    await scene.add(9)
    await scene.read("w-0")
    await scene.release(b"w-0")
    await take(scene)
    await scene.release(b"w-0")
    ids = list(await scene.held(SUSPECTS))
    await scene.redis.xclaim("jobs", "workers", SUSPECTS, 0, ids, idle=60_000, justid=True)
    await scene.group.advance()
    claimed = (await scene.redis.xautoclaim("jobs", "workers", "w-0", 30_000))[1]
    assert (len(claimed), len(await scene.held(SUSPECTS))) == (5, 4)


async def test_a_suspect_is_tried_uncharged_when_its_company_takes_long(scene):
    oldest, slow = await scene.add(2)
    await scene.read("w-0")
    await scene.release(b"w-0")
    assert await take(scene) == [slow]
    assert await take(scene) == []
    await scene.redis.xclaim("jobs", "workers", "w-0", 0, [slow], idle=6000, justid=True)
    await scene.group.advance()
    assert await scene.held(RELEASED) == {oldest: 0}


async def test_requeued_suspects_do_not_take_turns_behind_a_standing_backlog(scene):
    for worker in range(10):
        await scene.add(kind="suspect")
        await scene.read(b"w-%d" % worker)
    for _ in range(2):
        for worker in range(10):
            await scene.release(b"w-%d" % worker, Cause.LEASE_EXPIRED)
            await scene.group.give_up(b"w-%d" % worker, [], 1)
            await scene.group.take(b"w-%d" % worker, 1)
    assert len(await scene.held(SUSPECTS)) == 10
    for _ in range(20):
        await scene.add(60, kind="new")
        await scene.group.advance()
        await scene.group.requeue()
    backlog = [fields[b"kind"] for _, fields in await scene.read("w-0")]
    places = [at for at, kind in enumerate(backlog) if kind == b"suspect"]
    assert places == list(range(60, 1210, 121))


async def test_a_retry_that_crashes_again_leaves_the_workers_to_the_backlog_for_a_while(scene):
    (poison,) = await scene.add()
    await scene.read("w-0")
    await scene.add()
    await scene.release(b"w-0")
    assert await take(scene) == [poison]
    await scene.release(b"w-0")
    assert await take(scene) == []
    await scene.read("w-1")
    assert await take(scene) == [poison]


async def test_a_first_silence_may_be_a_lost_node_and_costs_nothing(scene):
    (entry,) = await scene.add()
    await scene.read("w-0")
    for attempt in (1, 2):
        await scene.release(b"w-0", Cause.LEASE_EXPIRED)
        await scene.group.advance()
        assert [each[::2] for each in await scene.group.take(b"w-0", 1)] == [(entry, attempt)]


async def test_a_release_that_crashes_on_any_entry_dead_letters_none(redis):
    scene = await started(redis)
    await scene.add(30)
    for _ in range(150):
        if await scene.read("w-0", 1) or await take(scene):
            await scene.release(b"w-0")
        assert await scene.dead_letters() == []
    assert (await scene.group.observe()).outcomes.failed > 100


# Trimming


async def look_after(scene):
    await scene.group.scan()
    await due_work.make(scene.group, (await scene.group.observe()).due)


@pytest.mark.parametrize("trimmer", ["producer", "retention", "careful"])
async def test_only_a_trimmer_that_would_destroy_waiting_entries_has_them_dead_lettered(
    redis, trimmer, monkeypatch
):
    monkeypatch.setattr(retention, "SETTLING_SECONDS", 0)
    scene, second = await started(redis), iter(range(1_700_000_000_000, 1_800_000_000_000, 1000))

    async def produce(count):
        return [await redis.xadd("jobs", {"n": 1}, id=f"{next(second)}-0") for _ in range(count)]

    ids = await produce(60)
    await scene.read("w-0")
    await done(scene, ids[:55])
    await scene.group.give_up(b"w-0", [(entry, DOWN._replace(wait=600)) for entry in ids[55:]], 0)
    for _ in range(50):
        await produce(3)
        if trimmer == "producer":
            await redis.xtrim("jobs", 60, approximate=False)
        elif trimmer == "retention":
            await retention.trim(scene.group, RetentionRule(60, None))
        else:
            await redis.xtrim("jobs", minid=min(await scene.held(WAITING)), approximate=False)
        await look_after(scene)
    snapshot, letters = await scene.group.observe(), await scene.dead_letters()
    assert "destroyed" not in snapshot.totals
    assert len(letters) + snapshot.pending + len(await scene.read("w-0")) == 5 + 150
    assert {letter[b"streamherd-reason"] for letter in letters} == (
        {b"AboutToBeTrimmed"} if trimmer == "producer" else set()
    )


async def test_turning_the_group_back_after_our_own_trimming_loses_nothing(redis, monkeypatch):
    monkeypatch.setattr(retention, "SETTLING_SECONDS", 0)
    scene = await started(redis)
    ids = await scene.add(1000)
    await scene.read("w-0")
    await done(scene, ids)
    await retention.trim(scene.group, RetentionRule(100, None))
    await scene.group.scan()
    await redis.xgroup_setid("jobs", "workers", "0")
    for _ in range(2):
        await scene.group.scan()
    assert "destroyed" not in await scene.totals()


# Throttling


async def test_a_throttled_group_waits_and_then_shares_a_rate(scene):
    assert await scene.group.take_turns(10) is None
    granted, next_in = await scene.group.take_turns(10, throttled=(0.2, 0))
    assert (granted, next_in) == (0, 0.2)
    await leases.join(scene.group, b"w-1", "token", 15, "")
    assert (await leases.renew(scene.group, b"w-1", "token", 15, b"w-1")).health.throttled
    await asyncio.sleep(0.21)
    assert 1 <= (await scene.group.take_turns(1000)).granted < 100
