"""What one handler call leaves behind for the next."""

import asyncio
from contextlib import asynccontextmanager
from contextvars import ContextVar

import pytest

from streamherd.worker import Worker

tenant, region, pool = ContextVar("tenant"), ContextVar("region"), ContextVar("pool")


def register(app, function, kind):
    async def on_the_loop(argument):
        await asyncio.sleep(0)
        function(argument)

    handler = on_the_loop if "async" in kind else function
    app.batch_handler(handler, size=2) if "batch" in kind else app.handler(handler)


@pytest.mark.parametrize("kind", ["async", "sync", "async batch", "sync batch"])
async def test_each_call_starts_with_the_context_of_the_lifespan(jobs, kind):
    @asynccontextmanager
    async def lifespan():
        pool.set("open")
        yield

    def handle(_):
        seen.append((tenant.get(None), region.get(), pool.get()))
        [tenant, region, pool][len(seen) % 3].set("left behind")
        if len(seen) == 2:
            raise ValueError("a call that fails leaves nothing either")

    app, seen = Worker(lifespan=lifespan), []
    register(app, handle, kind)
    region.set("eu")
    await jobs.add(10)
    async with jobs.running(app):
        await jobs.drained()
    assert len(seen) > 5
    assert set(seen) == {(None, "eu", "open")}


class Incomparable:
    def __eq__(self, other):
        raise ValueError("the truth value of an array is ambiguous")


@pytest.mark.parametrize("make", [dict, Incomparable])
async def test_a_value_is_put_back_however_it_compares_with_its_replacement(jobs, make):
    async def handle(message):
        seen.append(pool.get() is original)
        pool.set(make())

    seen, original = [], make()
    pool.set(original)
    await jobs.add(3)
    async with jobs.running(handle):
        await jobs.drained()
    assert seen == [True] * 3


async def test_replacing_runners_keeps_the_concurrency(jobs):
    app, together, most = Worker(), asyncio.Barrier(3), []

    @app.handler(concurrency=3)
    async def handle(message):
        tenant.set(message.id)
        running.add(message.id)
        most.append(len(running))
        await together.wait()
        running.remove(tenant.get())

    running = set()
    await jobs.add(30)
    async with jobs.running(app):
        await jobs.drained()
    assert (len(most), max(most)) == (30, 3)
