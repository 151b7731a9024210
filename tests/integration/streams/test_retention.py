import time

import pytest

from streamherd.policy.retention import KEEP_ALL, RetentionRule
from streamherd.streams import retention
from streamherd.streams.group import Group
from streamherd.streams.retention import Trimmed

STREAM = b"orders"


@pytest.fixture(autouse=True)
def settled(monkeypatch):
    monkeypatch.setattr(retention, "SETTLING_SECONDS", 0)


async def trim(redis, group=b"fast", *, length=None, after=None):
    return await retention.trim(Group(redis, STREAM, group), RetentionRule(length, after))


async def add(redis, count, *, age=0, stream=STREAM):
    moment = round((time.time() - age) * 1000)
    pipeline = redis.pipeline(transaction=False)
    for number in range(count):
        pipeline.xadd(stream, {"n": number}, id=f"{moment}-{number}")
    return await pipeline.execute()


async def finish(redis, group, ids):
    await redis.xgroup_create(STREAM, group, ids[-1] if ids else "0")


async def test_trimming_with_two_groups_spares_what_the_one_far_behind_needs_and_names_it(redis):
    ids = await add(redis, 1000)
    await finish(redis, b"fast", ids)
    await finish(redis, b"slow\xff", ids[:250])

    assert await trim(redis, length=10) == Trimmed(250, b"slow\xff", False)
    assert [entry for entry, _ in await redis.xrange(STREAM)] == ids[250:]

    await redis.xgroup_setid(STREAM, b"slow\xff", "$")
    assert await trim(redis, length=10) == Trimmed(740, None, False)


async def test_a_pending_entry_is_never_trimmed(redis):
    ids = await add(redis, 300)
    await finish(redis, b"fast", [])
    await redis.xreadgroup(b"fast", "worker", {STREAM: ">"})
    await redis.xack(STREAM, b"fast", *ids[:120], *ids[121:])

    assert await trim(redis, length=0) == Trimmed(120, b"fast", False)


async def test_a_rewound_group_keeps_what_it_will_read_again(redis):
    ids = await add(redis, 10)
    await finish(redis, b"fast", ids[:8])
    await redis.xreadgroup(b"fast", "worker", {STREAM: ">"})
    await redis.xgroup_setid(STREAM, b"fast", ids[2])

    assert (await trim(redis, length=0)).removed == 3


async def test_trimming_by_age_leaves_younger_entries(redis):
    await add(redis, 150, age=7200)
    await finish(redis, b"fast", await add(redis, 30, age=60))

    assert await trim(redis, after=3600) == Trimmed(150, None, False)


async def test_ids_that_are_a_producers_own_numbers_have_no_age(redis):
    await finish(redis, b"fast", [await redis.xadd(STREAM, {"n": 1}, id="7-0")])

    assert await trim(redis, after=1) == Trimmed()
    assert (await trim(redis, length=0)).removed == 1


async def test_where_resources_disagree_the_longest_wins_until_it_is_withdrawn_or_its_group_goes(redis):
    ids = await add(redis, 500)
    for group in (b"fast", b"audit", b"archive"):
        await finish(redis, group, ids)

    assert (await trim(redis, b"archive", after=3600)).removed == 0
    assert (await trim(redis, b"audit", length=300)).removed == 0
    assert (await trim(redis, length=10)).removed == 0
    await redis.xgroup_destroy(STREAM, b"archive")
    assert (await trim(redis, length=10)).removed == 200
    await trim(redis, b"audit")
    assert (await trim(redis, length=10)).removed == 290


async def test_a_new_rule_waits_for_those_applied_with_it(redis, monkeypatch):
    monkeypatch.setattr(retention, "SETTLING_SECONDS", 600)
    await finish(redis, b"fast", await add(redis, 5))

    assert await trim(redis, length=0) == Trimmed()


async def test_nothing_is_trimmed_while_the_resources_own_group_is_missing(redis):
    assert await trim(redis, length=0) == Trimmed()
    await add(redis, 5)
    assert await trim(redis, length=0) == Trimmed()


async def test_a_long_stream_is_trimmed_in_bounded_steps_even_when_memory_is_full(redis):
    await finish(redis, b"fast", await add(redis, 12_345))
    await redis.config_set("maxmemory", 1)
    try:
        assert await trim(redis, length=45) == Trimmed(10_000, None, True)
        assert await trim(redis, length=45) == Trimmed(2_300, None, False)
    finally:
        await redis.config_set("maxmemory", 0)


async def test_dead_letters_are_trimmed_on_request(redis):
    ours = Group(redis, STREAM, b"fast")
    await add(redis, 20, stream=ours.keys.dead_letters)

    assert await retention.trim_dead_letters(ours, KEEP_ALL) == Trimmed()
    assert await redis.keys() == [ours.keys.dead_letters]
    assert (await retention.trim_dead_letters(ours, RetentionRule(5))).removed == 15


async def test_a_shared_dead_letter_stream_is_kept_for_the_resource_that_asks_for_no_trimming(redis):
    await add(redis, 20, stream=b"dead")
    await retention.trim_dead_letters(Group(redis, STREAM, b"audit", b"dead"), KEEP_ALL)

    trimmed = await retention.trim_dead_letters(Group(redis, STREAM, b"fast", b"dead"), RetentionRule(5))

    assert trimmed == Trimmed(0, b"audit on orders", False)
