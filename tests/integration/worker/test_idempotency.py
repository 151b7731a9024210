"""One key's work is done once."""

import asyncio

from streamherd.worker import Worker


def keyed(function, **options):
    app = Worker()
    app.handler(function, **{"idempotency_key": "n", "concurrency": 5} | options)
    return app


async def test_two_workers_that_race_do_each_key_once(jobs):
    done = []

    async def handle(message):
        await asyncio.sleep(0.005)
        done.append(int(message.fields[b"n"]))

    async with jobs.running(keyed(handle), attempts=1), jobs.running(keyed(handle), attempts=1, name="pod-1"):
        await jobs.leased("pod-0", "pod-1")
        for n in range(40):
            await jobs.add(3, n=n)
        await jobs.drained()
    assert sorted(done) == list(range(40))
    assert await jobs.dead_letters() == []


async def test_a_key_whose_worker_died_half_way_is_done_by_another(jobs):
    done = []
    await jobs.add(until="never")
    process = jobs.spawn("once", lease="1s")
    await jobs.calls(at_least=1)
    await jobs.add()
    async with jobs.running(keyed(lambda message: done.append(message)), name="pod-1", lease="1s"):
        await jobs.leased("pod-0", "pod-1")
        assert done == []
        process.kill()
        await jobs.drained()
    assert len(done) == 1


async def test_a_failure_does_not_use_up_the_key(jobs):
    calls = []

    def handle(message):
        calls.append(message.fields[b"good"])
        assert message.fields[b"good"] == b"yes"

    await jobs.add(good="no")
    await jobs.add(good="yes")
    async with jobs.running(keyed(handle, concurrency=1), attempts=1):
        await jobs.drained()
    assert calls == [b"no", b"yes"]


async def test_a_key_is_forgotten_after_its_time(jobs, eventually):
    done = []

    async def forgotten():
        return not await jobs.redis.keys("*:once:*")

    async with jobs.running(keyed(lambda message: done.append(message), idempotency_ttl="100ms")):
        for _ in range(2):
            await jobs.add()
            await jobs.drained()
            await eventually(forgotten)
    assert len(done) == 2


async def test_entries_without_a_key_are_not_taken_for_duplicates(jobs):
    await jobs.redis.xadd("jobs", {"other": 1})
    await jobs.add(2, n="")
    async with jobs.running(keyed(lambda message: None)):
        await jobs.drained()
    assert [letter[b"streamherd-reason"] for letter in await jobs.dead_letters()] == [b"Invalid"] * 3
