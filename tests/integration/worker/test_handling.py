"""What a handler is given, and what follows from how it ends."""

import asyncio
import logging
import sys
import threading
import time
from contextlib import asynccontextmanager

import pytest
from pydantic import BaseModel

from streamherd.api.spec import Retry
from streamherd.engine import engine
from streamherd.policy.blame import Cause, Failure
from streamherd.streams.group import Group, Rules
from streamherd.worker import Message, Reject, RetryAfter, Worker


class Job(BaseModel):
    n: int


async def test_entries_of_any_producer_arrive_byte_for_byte(jobs):
    fields, seen = {b"\xff\x00": b"\xfe\r\n", b"empty": b""}, []
    entry_id = await jobs.redis.xadd("jobs", fields)
    async with jobs.running(lambda message: seen.append(message)):
        await jobs.drained()
    [message] = seen
    assert (message.id, message.stream, message.fields, message.attempt) == (
        entry_id.decode(),
        "jobs",
        fields,
        1,
    )


@pytest.mark.parametrize("kind", ["sync", "async"])
async def test_concurrency_is_reached_and_never_passed(jobs, eventually, kind):
    app, running, peak, go = Worker(), set(), [], threading.Event()

    def in_thread(message):
        running.add(message)
        peak.append(len(running))
        go.wait()
        running.remove(message)

    async def in_task(message):
        running.add(message)
        peak.append(len(running))
        await eventually(go.is_set, interval=0.01)
        await asyncio.sleep(0)
        running.remove(message)

    app.handler(in_thread if kind == "sync" else in_task, concurrency=4)
    await jobs.add(500)
    async with jobs.running(app):
        await eventually(lambda: len(running) == 4)
        held = await jobs.pending()
        go.set()
        await jobs.drained()
    assert len(held["pod-0"]) == 4
    assert (max(peak), len(peak)) == (4, 500)


async def test_entries_that_wait_behind_a_long_job_are_handed_back_unharmed(jobs, eventually):
    go, attempts = asyncio.Event(), []

    async def handle(message):
        attempts.append(message.attempt)
        if b"long" in message.fields:
            await go.wait()

    async def only_the_long_job_is_held():
        pending = await jobs.pending()
        assert pending.get("pod-0") == {long: 1}
        assert set(pending.get("streamherd:released", {}).values()) == {0}
        return True

    await jobs.add(300)
    [long] = await jobs.add(long=1)
    await jobs.add(300)
    async with jobs.running(handle):
        await eventually(only_the_long_job_is_held)
        go.set()
        await jobs.drained()
    assert attempts == [1] * 601


async def test_an_error_is_retried_until_the_attempts_are_used_up(jobs, caplog):
    attempts = []

    async def handle(message):
        attempts.append(message.attempt)
        raise KeyError("no such customer")

    [entry_id] = await jobs.add()
    async with jobs.running(handle, attempts=3, backoff="10ms"):
        await jobs.drained()
    [letter] = await jobs.dead_letters()
    assert attempts == [1, 2, 3]
    assert (
        letter.items()
        >= {
            b"n": b"0",
            b"streamherd-id": entry_id,
            b"streamherd-attempts": b"3",
            b"streamherd-consumer": b"pod-0",
            b"streamherd-reason": b"HandlerError",
            b"streamherd-error": b"KeyError: 'no such customer'",
        }.items()
    )
    assert len([record for record in caplog.records if record.exc_info]) == 1


async def test_rejected_and_invalid_entries_are_dead_letters_at_once(jobs, caplog):
    async def handle(job: Job):
        raise Reject(f"job {job.n} is void")

    await jobs.add()
    await jobs.redis.xadd("jobs", {"n": "private text"})
    async with jobs.running(handle, backoff="1h"):
        await jobs.drained()
    rejected, invalid = await jobs.dead_letters()
    assert (rejected[b"streamherd-reason"], rejected[b"streamherd-error"]) == (
        b"Rejected",
        b"Reject: job 0 is void",
    )
    assert (invalid[b"streamherd-reason"], invalid[b"streamherd-attempts"]) == (b"Invalid", b"1")
    assert b"n: Input should be a valid integer" in invalid[b"streamherd-error"]
    assert "valid integer" in caplog.text
    assert "private text" not in caplog.text


async def test_a_handler_names_its_own_delay(jobs):
    times = []

    async def handle(message):
        times.append(time.monotonic())
        assert message.attempt == 1
        if len(times) == 1:
            raise RetryAfter("200ms")

    await jobs.add()
    async with jobs.running(handle, backoff="1h", attempts=1):
        await jobs.drained()
    first, second = times
    assert second - first >= 0.19


@pytest.mark.parametrize("error", [SystemExit(0), asyncio.CancelledError(), TimeoutError()], ids=repr)
async def test_no_exception_passes_for_success_or_ends_the_worker(jobs, error):
    async def handle(message):
        raise error

    await jobs.add(2)
    async with jobs.running(handle, attempts=1):
        await jobs.drained()
    assert [letter[b"streamherd-reason"] for letter in await jobs.dead_letters()] == [b"HandlerError"] * 2


async def test_a_sync_handler_that_exits_fails_only_its_entry(jobs):
    await jobs.add(2)
    async with jobs.running(lambda message: sys.exit(), attempts=1):
        await jobs.drained()
    assert len(await jobs.dead_letters()) == 2


async def test_an_async_handler_is_cancelled_at_its_timeout(jobs):
    app = Worker()

    @app.handler(timeout=0.02)
    async def handle(message):
        await asyncio.Future()

    await jobs.add()
    async with jobs.running(app, attempts=2):
        await jobs.drained()
    [letter] = await jobs.dead_letters()
    assert (letter[b"streamherd-reason"], letter[b"streamherd-attempts"]) == (b"HandlerTimeout", b"2")


async def test_a_timed_out_thread_keeps_its_place_until_it_returns(jobs, eventually):
    app, go, seen = Worker(), threading.Event(), []

    @app.handler(timeout=1)
    def handle(job: Job):
        seen.append(job.n)
        go.wait()

    await jobs.add(2)
    async with jobs.running(app, attempts=1, max_outage="0s"):
        await eventually(jobs.dead_letters)
        assert (seen, await jobs.pending()) == ([0], {})
        go.set()
        await jobs.drained()
    assert seen == [0, 1]
    assert len(await jobs.dead_letters()) == 1


async def test_a_thread_that_never_returns_ends_the_worker(jobs, monkeypatch):
    monkeypatch.setattr(engine, "STUCK_LIMIT", 0.1)
    app, go = Worker(), threading.Event()
    app.handler(lambda message: go.wait(), timeout=0.01)
    await jobs.add()
    with pytest.raises(Exception, match="Only a restart"):
        async with jobs.running(app) as worker:
            await worker
    go.set()
    assert list(await jobs.pending()) == ["streamherd:released"]


async def test_batches_are_full_while_there_is_a_backlog(jobs):
    app, batches = Worker(), []

    @app.batch_handler(size=50)
    async def handle(jobs: list[Job]):
        batches.append([job.n for job in jobs])

    await jobs.add(520)
    async with jobs.running(app):
        await jobs.drained()
    assert [len(batch) for batch in batches] == [50] * 10 + [20]
    assert [n for batch in batches for n in batch] == list(range(520))


@pytest.mark.parametrize(("error", "attempts"), [(ValueError, 3), (ValueError, 1), (Reject, 3)])
async def test_an_entry_that_fails_its_batch_takes_no_other_with_it(jobs, error, attempts):
    app, done = Worker(), []

    @app.batch_handler
    def handle(jobs: list[Job]):
        if Job(n=3) in jobs:
            raise error
        done.extend(job.n for job in jobs)

    await jobs.add(10)
    async with jobs.running(app, attempts=attempts):
        await jobs.drained()
    assert [letter[b"n"] for letter in await jobs.dead_letters()] == [b"3"]
    assert sorted(done) == [0, 1, 2, 4, 5, 6, 7, 8, 9]


async def test_the_entry_that_a_slow_batch_call_rejects_is_found_by_halves(jobs, monkeypatch):
    monkeypatch.setattr(engine, "PATIENCE", 0.05)
    app, sizes = Worker(), []

    @app.batch_handler(size=100)
    async def handle(jobs: list[Job]):
        sizes.append(len(jobs))
        await asyncio.sleep(0.12)
        if Job(n=99) in jobs:
            raise Reject

    await jobs.add(100)
    async with jobs.running(app):
        await jobs.drained()
    assert [letter[b"n"] for letter in await jobs.dead_letters()] == [b"99"]
    assert sizes == [100, 50, 50, 25, 25, 13, 12, 6, 6, 3, 3, 2, 1]


async def test_single_entries_of_a_batch_can_fail(jobs):
    app, seen = Worker(), []

    @app.batch_handler
    async def handle(messages: list[Message[Job]]):
        seen.append([message.body.n for message in messages])
        if len(messages) > 1:
            messages[1].fail(OSError())
        messages.clear()

    await jobs.redis.xadd("jobs", {"n": "many"})
    await jobs.add(3)
    async with jobs.running(app):
        await jobs.drained()
    assert seen == [[0, 1, 2], [1]]
    assert [letter[b"n"] for letter in await jobs.dead_letters()] == [b"many"]


async def requeue(jobs, group_name):
    """The group reads the next entry, fails it, and has it added to the stream again."""
    group = Group(jobs.redis, b"jobs", group_name, rules=Rules(Retry(), copies="Always", stamp_copies=True))
    await group.ensure("Beginning")
    [(_, [(entry_id, _)])] = await jobs.redis.xreadgroup(group_name, "plain", {"jobs": ">"}, count=1)
    await group.give_up(b"plain", [(entry_id, Failure(Cause.HANDLER_ERROR, wait=0))])
    assert (await group.requeue()).entries == 1


async def test_a_stamped_copy_looks_like_its_original_and_another_groups_copy_is_skipped(jobs):
    seen = []
    [entry_id] = await jobs.add()
    await requeue(jobs, b"workers")
    await requeue(jobs, b"others")
    async with jobs.running(lambda message: seen.append((message.id, message.fields, message.attempt))):
        await jobs.drained()
    assert await jobs.redis.xlen("jobs") == 3
    assert seen == [(entry_id.decode(), {b"n": b"0"}, 2)]


async def test_stamps_that_were_forwarded_from_another_stream_count_for_nothing(jobs):
    def reject(message):
        seen.append((message.id, message.attempt))
        raise Reject

    seen = []
    stamps = {"stream": "upstream", "group": "others", "id": "1-1", "attempts": 4}
    [entry_id] = await jobs.add(**{f"streamherd-{name}": value for name, value in stamps.items()})
    async with jobs.running(reject):
        await jobs.drained()
    [letter] = await jobs.dead_letters()
    assert seen == [(entry_id.decode(), 1)]
    assert (letter[b"streamherd-id"], letter[b"streamherd-attempts"]) == (entry_id, b"1")


async def test_a_worker_can_read_another_groups_dead_letters(jobs, eventually):
    def reject(message):
        raise Reject

    seen = []
    await jobs.redis.xadd("upstream", {"n": 0})
    variables = {"STREAM_NAME": "upstream", "CONSUMER_GROUP": "others", "DEAD_LETTER_STREAM": "jobs"}
    async with jobs.running(reject, variables=variables), jobs.running(lambda message: seen.append(message)):
        await eventually(lambda: seen)
    assert seen[0].fields[b"streamherd-reason"] == b"Rejected"


async def test_an_unwritable_dead_letter_stream_neither_stops_nor_spins_the_worker(jobs, eventually, caplog):
    seen = []

    async def handle(job: Job):
        seen.append(job.n)

    await jobs.redis.set(jobs.group.keys.dead_letters, "in the way")
    bad = await jobs.redis.xadd("jobs", {"n": "none"})
    await jobs.add(50)
    async with jobs.running(handle, lease="3s"):
        await eventually(lambda: len(seen) == 50 and "dead letters" in caplog.text)
        await jobs.redis.config_resetstat()
        await asyncio.sleep(0.5)
        assert (await jobs.redis.info("commandstats")).get("cmdstat_evalsha", {"calls": 0})["calls"] < 15
        assert await jobs.pending() == {"streamherd:condemned": {bad: 1}}
        await jobs.redis.delete(jobs.group.keys.dead_letters)
        await jobs.drained()
    assert len(await jobs.dead_letters()) == 1
    assert [record.levelno for record in caplog.records if "dead letters" in record.message] == [
        logging.WARNING
    ]


async def test_streams_share_the_worker_by_weight_and_none_starves(jobs):
    app, order = Worker(), []
    app.handler(lambda message: order.append(message.stream), max_prefetch=4)
    streams = [{"name": "jobs", "weight": 9}, {"name": "bulk"}, {"name": "empty", "weight": 100}]
    await jobs.add(600)
    await jobs.add(100, stream="bulk")
    async with jobs.running(app, streams=streams):
        await jobs.drained()
        await jobs.drained("bulk")
        await jobs.add(stream="empty")
        await jobs.drained("empty")
    assert 40 <= order[:500].count("bulk") <= 60
    assert "bulk" in order[:10]
    assert (len(order), order[-1]) == (701, "empty")


async def test_the_lifespan_surrounds_all_handling_on_the_handlers_loop(jobs):
    events = []

    @asynccontextmanager
    async def lifespan():
        events.append(("open", asyncio.get_running_loop()))
        yield
        events.append(("close", asyncio.get_running_loop()))

    app = Worker(lifespan=lifespan)

    @app.handler
    async def handle(message):
        events.append(("handle", asyncio.get_running_loop()))

    await jobs.add()
    async with jobs.running(app):
        await jobs.drained()
    assert events == [(event, asyncio.get_running_loop()) for event in ("open", "handle", "close")]
