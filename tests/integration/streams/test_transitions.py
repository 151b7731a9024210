"""The Lua transitions, on a real Redis."""

import asyncio
import itertools

import pytest
from redis.exceptions import ResponseError

from streamherd.api.duration import Duration
from streamherd.api.spec import Backoff, Retry, Spec
from streamherd.controller.groups.from_spec import groups_of
from streamherd.policy.blame import Blame, Cause, Failure, Release
from streamherd.policy.snapshot import CONDEMNED, RELEASED, WAITING, Move
from streamherd.streams import due_work, publishing
from streamherd.streams.group import Group, Rules

NO_BACKOFF = Backoff(initial=Duration("0s"))


class Scene:
    def __init__(self, redis, max_entry_age=None, **retry):
        self.redis = redis
        self.group = Group(redis, b"jobs", b"workers", rules=Rules(Retry(**retry), max_entry_age))

    async def add(self, count=1, **fields):
        async with self.redis.pipeline(transaction=False) as pipeline:
            for n in range(count):
                pipeline.xadd("jobs", fields or {"n": n})
            return await pipeline.execute()

    async def read(self, consumer, count=10_000):
        reply = await self.redis.xreadgroup("workers", consumer, {"jobs": ">"}, count=count)
        return reply[0][1] if reply else []

    async def held(self, consumer):
        rows = await self.redis.xpending_range("jobs", "workers", "-", "+", 100_000, consumer)
        return {row["message_id"]: row["times_delivered"] for row in rows}

    async def order(self, consumer, cause=Cause.CRASHED, **more):
        now = (await self.group.observe()).now
        fields = {"delivered_by": now, "alive_after": now} | more
        return Release(consumer=consumer, cause=cause, **fields)

    async def release(self, consumer, cause=Cause.CRASHED, **more):
        order, cursor, total = await self.order(consumer, cause, **more), b"-", 0
        while cursor:
            count, cursor, _ = await self.group.release(order, cursor)
            total += count
        return total

    async def dead_letters(self):
        await self.group.advance()
        while (await self.group.dead_letter()).more:
            pass
        return [fields for _, fields in await self.redis.xrange(self.group.keys.dead_letters)]

    async def totals(self):
        return (await self.group.observe()).totals


@pytest.fixture
async def scene(redis):
    made = Scene(redis, backoff=NO_BACKOFF)
    await made.group.ensure()
    return made


async def test_more_than_a_page_is_released_and_any_claim_takes_it(scene):
    ids = await scene.add(450)
    await scene.read("w-0")
    assert await scene.release(b"w-0", Cause.POD_GONE) == 450
    _, claimed, *_ = await scene.redis.xautoclaim("jobs", "workers", "w-1", 86_400_000, count=1000)
    assert [entry_id for entry_id, _ in claimed] == ids
    assert (await scene.group.observe()).claimed == 450


async def test_an_ordinal_that_returns_in_mid_clean_up_keeps_what_it_read_and_loses_nothing(scene):
    old = await scene.add(450)
    await scene.read("w-0")
    order = await scene.order(b"w-0", Cause.REPLACED)
    first = await scene.group.release(order)
    await asyncio.sleep(0.005)
    new = await scene.add(3)
    await scene.read("w-0")
    assert await scene.group.delete_consumers([b"w-0"]) == []
    cursor = first.resume_from
    while cursor:
        cursor = (await scene.group.release(order, cursor)).resume_from
    assert list(await scene.held(RELEASED)) == old
    assert list(await scene.held("w-0")) == new
    assert await scene.group.delete_consumers([b"w-0"]) == []


async def test_a_recovery_killed_half_way_is_finished_by_the_next(scene):
    await scene.add(450)
    await scene.read("w-0")
    await scene.group.release(await scene.order(b"w-0", Cause.REPLACED, process="uid:1"))
    assert (await scene.group.observe()).processes == {}
    assert await scene.release(b"w-0", Cause.REPLACED, process="uid:1") == 250
    snapshot = await scene.group.observe()
    assert (snapshot.released, snapshot.totals["released"], snapshot.processes) == (
        450,
        450,
        {b"w-0": "uid:1"},
    )


async def test_a_lease_renewed_after_the_decision_cancels_it(scene):
    await scene.add()
    await scene.read("w-0")
    order = await scene.order(b"w-0")
    renewed = round(order.alive_after * 1000) + 1
    lease = f'{{"token": "t", "renewed": {renewed}, "expires": {renewed + 15000}}}'
    await scene.redis.hset(scene.group.keys.key(b"leases"), "w-0", lease)
    assert (await scene.group.release(order)).spared
    assert len(await scene.held("w-0")) == 1


async def test_rollouts_use_no_attempts(scene):
    (entry,) = await scene.add()
    await scene.read("w-0")
    for _ in range(20):
        await scene.release(b"w-0", Cause.HANDED_BACK)
        (taken,) = await scene.group.take(b"w-0", 10)
        assert (taken.entry_id, taken.attempt) == (entry, 1)


@pytest.mark.parametrize("requeue", [False, True])
@pytest.mark.parametrize("max_attempts", [1, 2, 3, 5])
async def test_poison_is_dead_lettered_and_its_nine_neighbours_are_processed(redis, requeue, max_attempts):
    scene = Scene(redis, backoff=NO_BACKOFF, max_attempts=max_attempts)
    await scene.group.ensure()
    (poison,) = await scene.add(n="poison")
    await scene.add(9)
    done, crashes = [], 0
    for _ in range(60):
        await scene.group.advance()
        await scene.group.scan()
        if requeue:
            await scene.group.requeue()
        batch = await scene.read("w-0") or (await redis.xautoclaim("jobs", "workers", "w-0", 60_000))[1]
        if any(fields[b"n"] == b"poison" for _, fields in batch):
            crashes += 1
            await scene.release(b"w-0")
        for entry_id, fields in batch:
            if entry_id in await scene.held("w-0"):
                done.append(int(fields[b"n"]))
                await redis.xack("jobs", "workers", entry_id)
    (letter,) = await scene.dead_letters()
    assert sorted(done) == list(range(9))
    assert (letter[b"n"], letter[b"streamherd-id"]) == (b"poison", poison)
    # One crash may be a kill from outside.
    assert crashes == max(max_attempts, 2)
    snapshot = await scene.group.observe()
    assert (snapshot.pending, snapshot.notes) == (0, 0)


async def test_backoff_grows_with_jitter_to_its_limit_and_lives_in_redis(redis):
    scene = Scene(redis, max_attempts=10, max_outage=Duration("0s"))
    await scene.group.ensure()
    ids = await scene.add(100)
    await scene.read("w-0")
    for expected in (5, 20, 80, 300, 300):
        before = (await scene.group.observe()).now
        await scene.group.give_up(b"w-0", [(entry, Failure(Cause.HANDLER_ERROR)) for entry in ids])
        after = (await scene.group.observe()).now
        due = [
            at / 1000 for _, at in await redis.zrange(scene.group.keys.key(b"due"), 0, -1, withscores=True)
        ]
        assert before + 0.8 * expected - 0.002 <= min(due) < before + 0.9 * expected
        assert after + 1.2 * expected >= max(due) > before + 1.1 * expected
        assert (await Scene(redis).group.advance()).entries == 0
        assert len(await scene.held(WAITING)) == 100
        await redis.xclaim("jobs", "workers", "w-0", 0, ids)


async def test_an_entry_claimed_during_its_backoff_is_not_taken_back_when_due(scene):
    (entry,) = await scene.add()
    await scene.read("w-0")
    await scene.group.give_up(b"w-0", [(entry, Failure(Cause.HANDLER_ERROR, wait=0.001))])
    await scene.redis.xclaim("jobs", "workers", "w-1", 0, [entry])
    await asyncio.sleep(0.01)
    assert (await scene.group.advance()).entries == 0
    assert list(await scene.held("w-1")) == [entry]


async def test_large_retries_are_taken_about_a_megabyte_at_a_time(scene):
    await scene.add(8, body=b"x" * 600_000)
    await scene.read("w-0")
    await scene.release(b"w-0", Cause.POD_GONE)
    assert [len(await scene.group.take(b"w-1", 200)) for _ in range(5)] == [2, 2, 2, 2, 0]


async def test_a_worker_cannot_give_up_what_another_holds(scene):
    (entry,) = await scene.add()
    await scene.read("w-1")
    assert await scene.group.give_up(b"w-0", [(entry, Failure(Cause.REJECTED))]) == (0, 0, None)
    assert list(await scene.held("w-1")) == [entry]


@pytest.mark.parametrize("pairs", [2, 4000])
async def test_a_dead_letter_keeps_its_fields_byte_for_byte(scene, pairs):
    fields = [b"\xff\x00", b"\x80\r\n"] * pairs
    entry = await scene.redis.execute_command("XADD", "jobs", "*", *fields)
    await scene.read(b"w-\xfe")
    await scene.group.give_up(b"w-\xfe", [(entry, Failure(Cause.REJECTED, "no “good”"))])
    await scene.dead_letters()
    raw = "return redis.call('XRANGE', KEYS[1], '-', '+')"
    ((_, letter),) = await scene.redis.eval(raw, 1, scene.group.keys.dead_letters)
    assert letter[: len(fields)] == fields
    ours = dict(zip(letter[len(fields) :: 2], letter[len(fields) + 1 :: 2], strict=True))
    assert int(ours.pop(b"streamherd-time")) >= int(entry.split(b"-")[0])
    assert ours == {
        b"streamherd-id": entry,
        b"streamherd-stream": b"jobs",
        b"streamherd-group": b"workers",
        b"streamherd-attempts": b"1",
        b"streamherd-source": b"jobs",
        b"streamherd-source-id": entry,
        b"streamherd-consumer": b"w-\xfe",
        b"streamherd-reason": b"Rejected",
        b"streamherd-error": "no “good”".encode(),
    }
    assert (await scene.group.observe()).pending == 0


async def test_a_dead_letter_stream_of_the_wrong_type_leaves_the_entry_pending(scene):
    (entry,) = await scene.add()
    await scene.read("w-0")
    await scene.redis.set(scene.group.keys.dead_letters, "taken")
    await scene.group.give_up(b"w-0", [(entry, Failure(Cause.REJECTED))])
    with pytest.raises(ResponseError, match="WRONGTYPE"):
        await scene.group.dead_letter()
    assert list(await scene.held(CONDEMNED)) == [entry]
    await scene.redis.delete(scene.group.keys.dead_letters)
    assert len(await scene.dead_letters()) == 1


async def test_with_memory_full_entries_are_released_but_not_copied(scene):
    ids = await scene.add(2)
    await scene.read("w-0")
    await scene.redis.config_set("maxmemory", 1)
    try:
        await scene.group.give_up(b"w-0", [(ids[0], Failure(Cause.REJECTED))])
        assert await scene.release(b"w-0", process="uid:1") == 1
        for copy in (scene.group.dead_letter, scene.group.requeue):
            with pytest.raises(ResponseError, match="memory"):
                await copy()
        assert (await scene.group.observe()).pending == 2
    finally:
        await scene.redis.config_set("maxmemory", 0)


async def test_a_copy_is_the_entry_byte_for_byte_and_its_dead_letter_knows_the_first_id(scene):
    fields = {b"\xff": b"\x00", b"streamherd-id": b"the producer's own"}
    first = await scene.redis.xadd("jobs", fields)
    for _ in range(5):
        ((held, copy),) = await scene.read("w-0")
        assert list(copy.items()) == list(fields.items())
        await scene.group.give_up(b"w-0", [(held, Failure(Cause.HANDLER_ERROR))])
        await scene.group.requeue()
    (letter,) = await scene.dead_letters()
    assert (letter[b"streamherd-id"], letter[b"streamherd-attempts"]) == (first, b"5")


@pytest.mark.parametrize("shared", [False, True])
async def test_a_stamped_copy_carries_its_first_id_and_attempts_once(redis, shared):
    rules = Rules(Retry(backoff=NO_BACKOFF), copies="Always", stamp_copies=not shared)
    scene = Scene(redis)
    scene.group = Group(redis, b"jobs", b"workers", rules=rules)
    await scene.group.ensure()
    if shared:
        await redis.xgroup_create("jobs", "others", "$")
    (first,) = await scene.add(body="x")
    await scene.read("w-0")
    for attempts in (b"1", b"2", b"3"):
        (held,) = await scene.held("w-0")
        await scene.group.give_up(b"w-0", [(held, Failure(Cause.HANDLER_ERROR))])
        await scene.group.requeue()
        ((_, fields),) = await scene.read("w-0")
        assert fields == {
            b"body": b"x",
            b"streamherd-id": first,
            b"streamherd-stream": b"jobs",
            b"streamherd-group": b"workers",
            b"streamherd-attempts": attempts,
        }


@pytest.mark.parametrize(
    ("recovery", "shared", "entry_id", "refusal"),
    [
        ({}, False, "*", None),
        ({"redelivery": "Claim", "requeueSharedStream": True}, False, "*", "ClaimOnly"),
        ({}, True, "*", "SharedStream"),
        ({"redelivery": "Requeue"}, True, "*", "SharedStream"),
        ({"requeueSharedStream": True}, True, "*", None),
        ({}, False, "0-17", "ProducerIds"),
        ({}, False, "2000000000000000-0", "ProducerIds"),
        ({"redelivery": "Requeue"}, False, "17-0", None),
    ],
)
async def test_a_copy_is_added_exactly_where_the_snapshot_says_that_it_may_be(
    scene, recovery, shared, entry_id, refusal
):
    fields = {"redis": {}, "streams": [{"name": "jobs"}], "group": "workers", "template": {"spec": {}}}
    [group] = groups_of(Spec.model_validate(fields | {"recovery": recovery}), scene.group.client)
    await scene.redis.xadd("jobs", {"n": 1}, id=entry_id)
    await scene.read("w-0")
    await scene.release(b"w-0")
    if shared:
        await scene.redis.xgroup_create("jobs", "others", "$")
    assert (await group.observe()).copy_refusal == refusal
    assert (await group.requeue()).entries == (refusal is None)


@pytest.mark.parametrize(
    ("entry_id", "age"), [("1600000000000-0", 1), ("17-0", 0), ("2000000000000000-0", 0)]
)
async def test_only_an_id_that_is_a_time_gives_an_entry_an_age(scene, entry_id, age):
    await scene.redis.xadd("jobs", {"n": 1}, id=entry_id)
    snapshot = await scene.group.observe()
    assert snapshot.oldest_waiting_age == pytest.approx(age * (snapshot.now - 1_600_000_000), abs=0.01)


async def test_the_engine_foresees_which_failures_make_a_dead_letter(redis):
    scene = Scene(redis, max_attempts=2)
    await scene.group.ensure()
    given_up = (cause for cause in Cause if cause.blame not in (Blame.CRASH, Blame.SILENCE))
    for cause, attempt in itertools.product(given_up, (1, 2, 3)):
        (entry,) = await scene.add()
        await scene.read("w-0")
        await redis.xclaim("jobs", "workers", "w-0", 0, [entry], retrycount=attempt, justid=True)
        settled = await scene.group.give_up(b"w-0", [(entry, Failure(cause))], succeeded=1)
        assert settled.condemned == Failure(cause).is_final(attempt, 2), (cause, attempt)


async def test_the_operator_and_a_worker_find_the_same_moves_due(scene):
    async def due():
        snapshot, work = await scene.group.observe(), await due_work.find(scene.group, b"0")
        assert snapshot.due == work.moves
        return work.moves

    retried, rejected, later = await scene.add(3)
    await scene.read("w-0")
    await scene.group.give_up(b"w-0", [(later, Failure(Cause.HANDLER_ERROR, wait=50))])
    assert await due() == []
    assert 40 < (await scene.group.observe()).next_due_in <= 50
    failures = [(retried, Failure(Cause.HANDLER_ERROR, wait=0.001)), (rejected, Failure(Cause.REJECTED))]
    await scene.group.give_up(b"w-0", failures)
    await publishing.publish(scene.group.client, b"jobs", [{b"n": b"delayed"}], 0.001, None)
    await asyncio.sleep(0.01)
    assert await due() == [Move.PUBLISH_DUE, Move.ADVANCE, Move.DEAD_LETTER]
    assert list((await due_work.make(scene.group, await due())).values()) == [(1, False, None)] * 3
    assert await due() == []


async def test_a_worker_that_reclaims_for_itself_is_bounded_too(scene):
    (entry,) = await scene.add()
    await scene.read("w-0")
    for _ in range(4):
        await scene.redis.xclaim("jobs", "workers", "w-0", 0, [entry])
    await scene.group.scan()
    assert await scene.dead_letters() == []
    await scene.redis.xclaim("jobs", "workers", "w-0", 0, [entry])
    await scene.group.scan()
    assert [letter[b"streamherd-reason"] for letter in await scene.dead_letters()] == [b"MaxAttempts"]


async def test_with_retries_managed_by_the_worker_entries_are_only_released(redis):
    scene = Scene(redis, managed_by="Worker", max_attempts=1)
    await scene.group.ensure()
    await scene.add(2)
    await scene.read("w-0")
    for _ in range(10):
        await scene.group.scan()
        await scene.release(b"w-0")
        assert len(await scene.group.take(b"w-0", 10)) == 2
    assert await scene.dead_letters() == []


async def test_an_entry_past_its_age_is_dead_lettered_instead_of_redelivered(redis):
    scene = Scene(redis, max_entry_age=Duration("1h"))
    await scene.group.ensure()
    await redis.xadd("jobs", {"n": "old"}, id="1600000000000-0")
    (young,) = await scene.add()
    await scene.read("w-0")
    await scene.release(b"w-0")
    assert list(await scene.held(RELEASED)) == [young]
    assert [letter[b"streamherd-reason"] for letter in await scene.dead_letters()] == [b"TooOld"]


async def check_that_trimmed_pending_entries_are_counted(scene):
    await scene.add(10)
    await scene.read("w-0", 4)
    await scene.redis.xtrim("jobs", 8, approximate=False)
    await scene.release(b"w-0")
    await scene.group.scan()
    assert len(await scene.group.take(b"w-1", 10)) == 2
    assert (await scene.totals())["destroyed"] == 2


async def test_entries_that_a_producer_trimmed_are_counted_and_recovery_goes_on(scene):
    await check_that_trimmed_pending_entries_are_counted(scene)
    await scene.redis.xtrim("jobs", 1, approximate=False)
    for _ in range(2):
        await scene.group.scan()
        assert (await scene.totals())["destroyed"] == 2 + 5


async def test_a_new_group_never_guesses_whether_to_replay_history(redis):
    scene = Scene(redis)
    ids = await scene.add(3)
    assert await scene.group.ensure() == "ambiguous"
    for start, expected in (("Beginning", ids), ("End", []), (ids[0].decode(), ids[1:])):
        assert await scene.group.ensure(start) == "created"
        assert [entry_id for entry_id, _ in await scene.read("w-0")] == expected
        await redis.xgroup_destroy("jobs", "workers")


async def test_a_destroyed_group_resumes_before_its_oldest_unfinished_entry(scene):
    ids = await scene.add(5)
    await scene.read("w-0", 4)
    await scene.redis.xack("jobs", "workers", *ids[:2])
    await scene.group.scan()
    await scene.redis.xgroup_destroy("jobs", "workers")
    await scene.group.ensure("End", seen_before=True)
    assert [entry_id for entry_id, _ in await scene.read("w-0")] == ids[2:]


async def test_a_view_shows_names_that_are_not_text(scene):
    await scene.add()
    await scene.read(b'\xff"\n\\')
    assert [(c.name, c.pending) for c in (await scene.group.observe()).consumers] == [(b'\xff"\n\\', 1)]
