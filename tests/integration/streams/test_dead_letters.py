"""Reading, replaying and purging dead letters, on a real Redis."""

import asyncio
import base64
import json

import pytest
from redis.asyncio import Redis
from redis.exceptions import ResponseError

from dev.redis_server import RedisServer
from streamherd.api.duration import Duration
from streamherd.api.inspection import LetterFilter, LetterQuestion
from streamherd.api.spec import Retry
from streamherd.streams import dead_letters
from streamherd.streams.dead_letters import DeadLetters
from streamherd.streams.group import Group, Rules

ESCAPES = b"\x1b]0;owned\x07\x1b[2J\xc2\x9b31m\xe2\x80\xae\r\n[bold]\xff"


class Scene:
    def __init__(self, redis, group=b"workers", stream=b"jobs", key=None):
        self.redis, self.stream = redis, stream
        self.group = Group(redis, stream, group, key)
        self.letters = DeadLetters([self.group])

    async def dead_letter(self, *entries, reason="Rejected", error="no", consumer=b"jobs-0", entry_id="*"):
        """Each entry is a flat list of names and values."""
        await self.group.ensure("End")
        ids = [await self.redis.execute_command("XADD", self.stream, entry_id, *entry) for entry in entries]
        await self.redis.xreadgroup(self.group.keys.group, consumer, {self.stream: ">"})
        for each in ids:  # As a worker in another language would, with a reason of its own.
            await self.group.run_script("give_up", consumer, each, "permanent", reason, error, "")
        while (await self.group.dead_letter()).more:
            pass
        return ids

    async def question(self, **changes):
        return LetterQuestion(through=(await self.letters.range()).last_id, **changes)

    async def replay(self, **changes):
        return (await self.letters.replay(await self.question(**changes))).outcomes

    async def left(self):
        return await self.redis.xlen(self.group.keys.dead_letters)

    async def new_for(self, group):
        reply = await self.redis.xreadgroup(group, "reader", {self.stream: ">"})
        return [fields for _, fields in reply[0][1]] if reply else []


def numbered(count):
    return [["n", n] for n in range(count)]


@pytest.fixture
def scene(redis):
    return Scene(redis)


@pytest.fixture
def dlq(plugin, redis_url):
    where = ["--url", redis_url, "--stream", "jobs", "--group", "workers"]
    return lambda *words, **options: plugin("dlq", *words, *where, **options)


@pytest.mark.parametrize("version", ["6.2", None])
async def test_a_replay_reaches_this_group_alone_under_the_old_id_with_fresh_attempts(version):
    with RedisServer(version=version) as server:
        async with Redis.from_url(server.url, protocol=2) as redis:
            scene = Scene(redis)
            ids = await scene.dead_letter(*numbered(300))
            await redis.xgroup_create("jobs", "audit", "$")

            assert await scene.replay() == {"Released": 300}

            taken = await scene.group.take(b"jobs-1", 200) + await scene.group.take(b"jobs-1", 200)
            assert [(each.entry_id, each.attempt) for each in taken] == [(each, 1) for each in ids]
            assert await scene.new_for("audit") == []
            assert await scene.left() == 0
            assert await scene.replay() == {}


async def test_a_dry_run_foretells_the_replay_and_writes_nothing(scene, redis):
    await scene.dead_letter(*numbered(3))
    changes = (await redis.info())["rdb_changes_since_last_save"]
    foretold = await scene.replay(dry_run=True)
    assert (await redis.info())["rdb_changes_since_last_save"] == changes
    assert foretold == await scene.replay() == {"Released": 3}


async def test_replays_that_are_interrupted_and_race_each_other_deliver_each_entry_once(
    scene, redis, eventually
):
    await scene.dead_letter(*numbered(2000))
    await redis.xtrim("jobs", 0, approximate=False)
    question = await scene.question()
    interrupted = asyncio.create_task(scene.letters.replay(question))

    async def begun():
        return await scene.left() < 2000

    await eventually(begun, interval=0)
    interrupted.cancel()
    while await scene.left():
        await asyncio.gather(*(scene.letters.replay(question) for _ in range(3)))
    assert sorted(int(fields[b"n"]) for fields in await scene.new_for("workers")) == list(range(2000))


async def test_a_trimmed_entry_comes_back_as_a_copy_with_its_own_fields_and_no_others(scene, redis):
    [first] = await scene.dead_letter(["body", ESCAPES, "streamherd-reason", "the producer's own"])
    await redis.xdel("jobs", first)
    assert await scene.replay() == {"Copied": 1}
    assert await scene.new_for("workers") == [{b"body": ESCAPES, b"streamherd-reason": b"the producer's own"}]


async def test_on_a_stream_that_is_being_trimmed_the_next_trim_does_not_destroy_what_was_replayed(
    scene, redis
):
    await redis.xadd("jobs", {"n": "done"})
    await scene.dead_letter(["n", "dead"])
    await redis.xtrim("jobs", 1, approximate=False)
    await scene.replay()
    await redis.xadd("jobs", {"n": "next"}, maxlen=2, approximate=False)
    assert [fields[b"n"] for fields in await scene.new_for("workers")] == [b"dead", b"next"]


@pytest.mark.parametrize(
    ("shared", "copies", "entry_id", "fate"),
    [
        (True, "Unshared", "*", "SharedStream"),
        (True, "Always", "*", "Copied"),
        (False, "Never", "*", "ClaimOnly"),
        (False, "Always", "7-1", "ProducerIds"),
    ],
)
async def test_a_copy_is_added_only_where_it_disturbs_nobody(scene, redis, shared, copies, entry_id, fate):
    await redis.xdel("jobs", *await scene.dead_letter(["n", 1], entry_id=entry_id))
    if shared:
        await redis.xgroup_create("jobs", "audit", "$")
    assert await scene.replay(copies=copies) == {fate: 1}
    assert (await redis.xlen("jobs"), await scene.left()) == ((1, 0) if fate == "Copied" else (0, 1))


async def test_another_entry_that_has_come_to_bear_the_old_id_is_not_taken_for_it(scene, redis):
    await scene.dead_letter(["n", "dead"], entry_id="7-1")
    await redis.delete("jobs")
    await redis.xadd("jobs", {"n": "another"}, id="7-1")
    await redis.xgroup_create("jobs", "workers", "$")
    assert await scene.replay() == {"ProducerIds": 1}
    assert await scene.left() == 1


async def test_an_entry_that_a_rewound_group_will_read_anyway_is_not_delivered_twice(scene, redis):
    await scene.dead_letter(["n", 1])
    await redis.xgroup_setid("jobs", "workers", "0")
    assert await scene.replay() == {"AlreadyPending": 1}
    assert await scene.group.take(b"jobs-1", 10) == []
    assert len(await scene.new_for("workers")) == 1


async def test_max_entry_age_does_not_send_a_replayed_entry_straight_back(scene, redis):
    await scene.dead_letter(["n", 1], entry_id="1700000000000-0")
    await scene.replay()
    strict = Group(redis, b"jobs", b"workers", rules=Rules(Retry(), Duration("1h")))
    await strict.scan()
    assert len(await strict.take(b"jobs-1", 10)) == 1


async def test_an_entry_of_four_thousand_fields_is_replayed_whole(scene, redis):
    wide = [word for n in range(4000) for word in (f"f{n}", n)]
    await redis.xdel("jobs", *await scene.dead_letter(["n", 1], wide, ["n", 2]))
    assert await scene.replay() == {"Copied": 3}
    assert [len(fields) for fields in await scene.new_for("workers")] == [1, 4000, 1]


async def test_a_user_who_may_not_delete_letters_replays_none(scene, redis, redis_url):
    await redis.xdel("jobs", *await scene.dead_letter(["n", 1]))
    await redis.execute_command("ACL", "SETUSER", "no-xdel", "on", ">secret", "~*", "+@all", "-xdel")
    async with Redis.from_url(redis_url, username="no-xdel", password="secret", protocol=2) as limited:
        with pytest.raises(ResponseError):
            await Scene(limited).replay()
    assert (await redis.xlen("jobs"), await scene.left()) == (0, 1)


async def test_groups_that_share_a_dead_letter_stream_purge_only_their_own(redis):
    ours, theirs = Scene(redis, key=b"dlq"), Scene(redis, stream=b"mail", key=b"dlq")
    await ours.dead_letter(["n", 1])
    await theirs.dead_letter(["n", 2])
    assert (await ours.letters.purge(await ours.question())).matched == 1
    assert [fields[b"n"] for _, fields in await redis.xrange("dlq")] == [b"2"]


async def test_a_purge_spares_letters_that_came_after_it_was_asked_for(scene):
    await scene.dead_letter(["n", 1])
    question = await scene.question()
    await scene.dead_letter(["n", 2])
    assert (await scene.letters.purge(question)).matched == 1
    assert await scene.left() == 1


async def test_large_letters_are_read_a_bounded_slice_at_a_time(scene):
    await scene.dead_letter(*[["body", "x" * 2_000_000]] * 6)
    page = await scene.letters.read(await scene.question())
    assert 0 < len(page.letters) <= dead_letters.SLICE_BYTES // 2_000_000 + 1
    assert page.stopped_at == page.letters[-1].id


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ({"reason": b"invalid"}, [b"2"]),
        ({"consumer": b"jobs-0"}, [b"1"]),
        ({"contains": b"needle"}, [b"1"]),
        ({"contains": b"KeyError"}, [b"2"]),
        ({"fields": [(b"n", b"2")]}, [b"2"]),
        ({"streams": [b"mail"]}, []),
    ],
)
async def test_filters_look_at_the_whole_letter_even_for_a_preview(scene, wanted, expected):
    await scene.dead_letter(["n", 1, "body", "x" * 5000 + "needle"])
    await scene.dead_letter(["n", 2], reason="Invalid", error="KeyError: id", consumer=b"jobs-1")
    page = await scene.letters.read(await scene.question(filter=LetterFilter(**wanted), preview=True))
    assert [letter.fields[0][1] for letter in page.letters] == expected


async def test_nothing_in_a_letter_can_steer_the_terminal(scene, dlq):
    await scene.dead_letter(
        [ESCAPES, ESCAPES], error=ESCAPES.decode("latin-1"), reason="\x1b[5m", consumer=ESCAPES
    )
    letter = (await scene.letters.range()).last_id
    for words in (["list"], ["show", letter], ["list", "-o", "yaml"], ["export"]):
        shown = (await dlq(*words)).stdout
        assert letter in shown
        assert shown.replace("\n", "").isprintable(), words


async def test_an_export_keeps_every_byte_and_both_of_two_fields_with_one_name(scene, dlq):
    await scene.dead_letter(["text", "café"], ["raw", b"\xff\x00"], ["a", 1, "a", 2], *numbered(500))
    text, *encoded = [json.loads(line) for line in (await dlq("export", "--limit", 3)).stdout.splitlines()]
    assert (text["fields"], text["attempts"], text["stream"]) == ({"text": "café"}, 1, "jobs")
    assert [[tuple(map(base64.b64decode, field)) for field in each["fieldsBase64"]] for each in encoded] == [
        [(b"raw", b"\xff\x00")],
        [(b"a", b"1"), (b"a", b"2")],
    ]


async def test_a_purge_deletes_nothing_until_it_is_told_yes(scene, dlq):
    await scene.dead_letter(*numbered(3))
    assert "Delete 3 of the 3" in (await dlq("purge", stdin="n\n", exits=1)).stderr
    assert "--yes" in (await dlq("purge", exits=1)).stderr
    assert "Would delete 3" in (await dlq("purge", "--dry-run", "--yes")).stdout
    assert "empty" in (await dlq("purge", "--yes", "--reason", "", exits=2)).stderr
    assert await scene.left() == 3
    await dlq("purge", "--field", "n=1", stdin="y\n")
    assert await scene.left() == 2


async def test_since_and_until_take_a_time_or_a_duration(scene, dlq, redis):
    for moment in (1_700_000_000_000, 1_700_003_600_000):
        await redis.xadd(scene.group.keys.dead_letters, {"n": moment}, id=moment)
    await scene.dead_letter(["n", "now"])
    listed = await dlq("list", "--since", "2023-11-14T23:00Z", "--until", "1h 30m", "-o", "json")
    assert [each["id"] for each in json.loads(listed.stdout)["items"]] == ["1700003600000-0"]


async def test_a_letter_that_must_stay_is_named_with_its_remedy(scene, dlq, redis):
    await redis.xdel("jobs", *await scene.dead_letter(["n", 1]))
    await redis.xgroup_create("jobs", "audit", "$")
    told = (await dlq("replay", exits=3)).stdout
    assert (await scene.letters.range()).last_id in told
    assert "--allow-duplicates" in told
