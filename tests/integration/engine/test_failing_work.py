"""Library workers whose application fails, with no operator."""

import asyncio
import time
from collections import Counter
from contextlib import AsyncExitStack

import pytest

from streamherd.engine import breaker
from streamherd.policy.blame import Cause, Release
from streamherd.streams.group import Group
from streamherd.worker import RetryAfter, Throttled, Worker


@pytest.fixture(autouse=True)
def quick_probes(monkeypatch):
    monkeypatch.setattr(breaker, "PROBE_EVERY", 0.1)
    monkeypatch.setattr(breaker, "_LATELY", 0.3)


def number(message):
    return int(message.fields[b"n"])


async def failed_at_least(jobs, eventually, count):
    async def check():
        return (await jobs.group.observe()).outcomes.failed >= count

    await eventually(check)


@pytest.mark.parametrize("attempts", [1, 5])
async def test_an_outage_dead_letters_nothing_and_is_met_with_few_calls(jobs, eventually, attempts):
    up, calls = False, Counter()

    async def handle(message):
        calls[up] += 1
        if not up:
            raise ConnectionError("The database is away")

    await jobs.add(3000)
    async with jobs.running(handle, attempts=attempts), jobs.running(handle, attempts=attempts, name="pod-1"):
        await failed_at_least(jobs, eventually, 40)
        await asyncio.sleep(1)
        assert (await jobs.group.observe()).commonest_error == "ConnectionError: The database is away"
        up = True
        await jobs.drained()
    assert (calls[True], await jobs.dead_letters()) == (3000, [])
    assert calls[False] < 300


async def test_an_outage_that_begins_in_the_last_entries_of_a_fast_burst_dead_letters_none(jobs, eventually):
    app, up = Worker(), False

    @app.batch_handler(size=1000)
    async def handle(messages):
        for message in messages:
            if number(message) >= 980 and not up:
                message.fail(ConnectionError())

    await jobs.add(1000)
    async with jobs.running(app):
        await failed_at_least(jobs, eventually, 30)
        await asyncio.sleep(0.5)
        up = True
        await jobs.drained()
    assert await jobs.dead_letters() == []


async def test_an_outage_of_one_stream_does_not_slow_another(jobs):
    async def handle(message):
        calls[message.stream] += 1
        assert message.stream == "bulk"

    calls = Counter()
    await jobs.add(1000)
    await jobs.add(5000, stream="bulk")
    async with jobs.running(handle, streams=[{"name": "jobs"}, {"name": "bulk"}]):
        await jobs.drained("bulk")
    assert calls["jobs"] < 500
    assert await jobs.dead_letters() == []


@pytest.mark.parametrize("good", [1000, 100])
async def test_good_entries_behind_a_long_run_of_bad_ones_are_found(jobs, eventually, good):
    done = set()

    async def handle(message):
        assert 2000 <= number(message) < 2000 + good
        done.add(number(message))

    await jobs.add(2000 + good)
    async with jobs.running(handle, backoff="5s"):
        await eventually(lambda: len(done) == good)


async def test_a_worker_that_fails_at_once_does_not_win_the_backlog(jobs):
    calls = Counter()

    async def broken(message):
        calls["broken"] += 1
        raise RuntimeError("The process pool is broken")

    async def healthy(message):
        await asyncio.sleep(0.01)
        calls["healthy"] += 1

    await jobs.add(300)
    async with AsyncExitStack() as workers:
        for name, handle in {"pod-0": broken, "pod-1": healthy, "pod-2": healthy}.items():
            await workers.enter_async_context(jobs.running(handle, name=name))
        await jobs.drained()
    assert (calls["healthy"], await jobs.dead_letters()) == (300, [])
    assert calls["broken"] < 150


async def test_batches_are_full_again_after_an_outage(jobs, eventually):
    app, up, sizes = Worker(), False, []

    @app.batch_handler(size=100)
    async def handle(messages):
        assert up
        sizes.append(len(messages))

    await jobs.add(20_000)
    async with jobs.running(app, backoff="100ms"):
        await failed_at_least(jobs, eventually, 20)
        up = True
        await jobs.drained()
    assert (sum(sizes), await jobs.dead_letters()) == (20_000, [])
    assert len(sizes) < 250


@pytest.mark.parametrize("signal", [RetryAfter, Throttled])
async def test_throttling_costs_no_attempt_and_throttled_slows_the_whole_group(jobs, signal):
    windows, refused = Counter(), []

    async def handle(message):
        window = int(time.monotonic() * 10)
        if windows[window] >= 30:
            refused.append(message.id)
            raise signal(0.1)
        windows[window] += 1

    await jobs.add(1000)
    async with jobs.running(handle, attempts=1), jobs.running(handle, attempts=1, name="pod-1"):
        await jobs.drained()
    assert (windows.total(), await jobs.dead_letters()) == (1000, [])
    assert len(refused) < 200 if signal is Throttled else len(refused) > 1000


async def test_a_producer_that_trims_destroys_nothing_during_an_outage(jobs, eventually):
    up, done = True, set()

    async def handle(message):
        assert up
        done.add(number(message))

    async with jobs.running(handle, backoff="5s"):
        await jobs.leased("pod-0")
        for n in range(3400):
            up = n < 1600
            await jobs.redis.xadd("jobs", {"n": n}, maxlen=1500)
            await asyncio.sleep(0.003)
        up = True
        await jobs.drained()
    dead = {int(letter[b"n"]) for letter in await jobs.dead_letters()}
    assert done | dead == set(range(3400))
    assert dead


async def test_rare_poison_costs_about_one_crash_each_before_the_rest_are_done(jobs, eventually):
    for _ in range(5):
        await jobs.add(99)
        await jobs.redis.xadd("jobs", {"n": 99, "poison": 1})
    await jobs.add(99)
    async with jobs.restarting(backoff="1h") as exits:
        await eventually(lambda: jobs.calls("finished", at_least=594), timeout=120)
    # The first may have had company, and one is retried at once.
    assert len(exits) <= 5 + 4


async def test_a_task_that_exits_is_a_crash_of_its_entry_with_a_traceback(jobs):
    await jobs.redis.xadd("jobs", {"n": 9, "exit": 1})
    await jobs.add(3)
    async with jobs.restarting("exiting", attempts=2) as exits:
        await jobs.drained()
    [letter] = await jobs.dead_letters()
    assert (letter[b"n"], letter[b"streamherd-reason"], exits) == (b"9", b"Crashed", [1, 1])
    assert {n for n, *_ in await jobs.calls("finished")} == {0, 1, 2}
    assert "in leave" in (jobs.folder / "log").read_text()


async def crash_holding(jobs, count, times):
    """Entries that a process has died with so many times."""
    await jobs.group.ensure("Beginning")
    async with jobs.redis.pipeline() as at_once:
        for n in range(count):
            at_once.xadd("jobs", {"n": n, "suspect": 1})
        *ids, _ = await at_once.xreadgroup("workers", "dead", {"jobs": ">"}).execute()
    for _ in range(times):
        await jobs.redis.xclaim("jobs", "workers", "dead", 0, ids)
        now = (await jobs.group.observe()).now
        await jobs.group.release_all(Release.up_to(now, b"dead", Cause.CRASHED))


async def test_a_suspect_stops_no_other_call_beside_one_that_hangs(jobs, eventually):
    app, done = Worker(), []

    @app.handler(concurrency=10)
    async def handle(message):
        if b"hangs" in message.fields:
            await asyncio.Future()
        done.append(message.id)

    await crash_holding(jobs, 1, times=3)
    suspects = jobs.group.keys.key(b"suspects")
    await jobs.add(hangs=1)
    async with jobs.running(app, gracePeriodSeconds=1):
        await jobs.add(100)
        await eventually(lambda: len(done) == 100)
        await jobs.redis.zadd(suspects, dict.fromkeys(await jobs.redis.zrange(suspects, 0, -1), 0))
        await eventually(lambda: len(done) == 101)
        await jobs.add(100)
        await eventually(lambda: len(done) == 201)


async def test_after_two_kills_all_the_slots_work_while_the_suspects_are_tried(jobs, eventually):
    app, running, company = Worker(), set(), []

    @app.handler(concurrency=50)
    async def handle(message):
        running.add(message)
        await asyncio.sleep(0.1)
        if b"suspect" in message.fields:
            company.append(len(running))
        await asyncio.sleep(0.1)
        running.remove(message)

    await crash_holding(jobs, 50, times=2)
    await jobs.add(20_000)
    async with jobs.running(app):
        await eventually(lambda: len(company) == 50)
    assert sorted(company)[5] >= 40


async def test_a_good_entry_on_another_stream_is_not_blamed_for_a_crash(jobs):
    streams = [{"name": "bulk"}, {"name": "jobs"}]
    await jobs.add(stream="bulk", seconds=0.3)
    await jobs.redis.xadd("jobs", {"n": 9, "seconds": 0.1, "poison": 1})
    letters = {"DEAD_LETTER_STREAM": Group(jobs.redis, b"jobs", b"workers").keys.dead_letters.decode()}
    async with jobs.restarting("concurrent", attempts=2, streams=streams, variables=letters):
        await jobs.drained()
        await jobs.drained("bulk")
    assert [letter[b"n"] for letter in await jobs.dead_letters()] == [b"9"]


@pytest.mark.parametrize("asked", [True, False])
async def test_started_entries_are_left_to_the_operator_unless_it_asked_for_the_stop(jobs, asked):
    [entry_id] = await jobs.add(until="never")
    process = jobs.spawn(gracePeriodSeconds=1)
    await jobs.calls(at_least=1)
    await jobs.group.replace_owner(None, b"an operator", 60)
    await jobs.group.set_draining([b"pod-0"] * asked, 60)
    process.terminate()
    assert await jobs.exit_code(process) == 0
    assert await jobs.pending() == (
        {"streamherd:released": {entry_id: 0}} if asked else {"pod-0": {entry_id: 1}}
    )
