"""Annotations, options and the testing helper."""

import asyncio
import threading
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Literal

import pytest
from pydantic import BaseModel

from streamherd.worker import Message, Reject, RetryAfter, Worker
from streamherd.worker.testing import deliver, deliver_many


class Order(BaseModel):
    kind: Literal["sale", "refund"]
    amount: Decimal
    signature: bytes = b""


@dataclass
class Point:
    x: int


def taking(annotation, seen, **options):
    def handle(argument):
        seen.append(argument)

    handle.__annotations__["argument"] = annotation
    return handling(handle, **options)


def handling(function, **options):
    app = Worker()
    (app.batch_handler if "size" in options else app.handler)(function, **options)
    return app


@pytest.mark.parametrize(
    ("annotation", "options", "fields", "expected"),
    [
        (dict[bytes, bytes], {}, {b"\xff": b"\xfe"}, {b"\xff": b"\xfe"}),
        (dict[str, str], {}, {"name": "é"}, {"name": "é"}),
        (Point, {}, {"x": "3", b"\xff": "ignored"}, Point(3)),
        ("Point", {}, {"x": 3}, Point(3)),
        (
            Order,
            {},
            {"kind": "sale", "amount": "0.10", "signature": b"\xff\x00"},
            Order(kind="sale", amount=Decimal("0.10"), signature=b"\xff\x00"),
        ),
        (list[Point], {"json_field": "data"}, {"data": '[{"x": 1}]'}, [Point(1)]),
        (list[Point], {"size": 5}, {"x": 1}, [Point(1)]),
    ],
)
async def test_the_annotation_says_what_the_handler_gets(annotation, options, fields, expected):
    seen = []
    assert (await deliver(taking(annotation, seen, **options), fields)).status == "acknowledged"
    assert seen == [expected]


async def test_a_message_can_carry_a_validated_body():
    seen = []
    await deliver(taking(Message[Point], seen), {"x": 1}, stream="points", attempt=2)
    [message] = seen
    assert (message.body, message.stream, message.attempt) == (Point(1), "points", 2)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"other": 1}, "no field named data"),
        ({"data": "{"}, "Invalid JSON"),
        ({"data": b'{"x": "\xff"}'}, "Invalid JSON"),
        ({"data": "{}"}, "x: Field required"),
    ],
)
async def test_an_entry_that_does_not_fit_is_a_dead_letter(fields, complaint):
    outcome = await deliver(taking(Point, [], json_field="data"), fields)
    assert outcome.status == "dead-lettered"
    assert complaint in str(outcome.error)


@pytest.mark.parametrize(
    ("error", "attempt", "status", "delay"),
    [
        (OSError(), 4, "retried", None),
        (OSError(), 5, "dead-lettered", None),
        (RetryAfter("1m30s"), 1, "retried", 90),
        (RetryAfter(1), 5, "retried", 1),
        (Reject(), 1, "dead-lettered", None),
    ],
)
async def test_the_error_and_the_attempt_decide_the_outcome(error, attempt, status, delay):
    async def handle(message):
        raise error

    outcome = await deliver(handling(handle), {"n": 1}, attempt=attempt)
    assert (outcome.status, outcome.error, outcome.delay) == (status, error, delay)


async def test_the_helper_applies_the_timeout_to_both_kinds_of_handler():
    async def waits(message):
        await asyncio.Future()

    go = threading.Event()
    for function in (waits, lambda message: go.wait()):
        outcome = await deliver(handling(function, timeout="10ms"), {"n": 1})
        assert (outcome.status, str(outcome.error)) == ("retried", "the handler did not finish within 0.01 s")
    go.set()


async def test_the_helper_splits_a_rejected_batch_and_skips_duplicates():
    done = []

    def handle(points: list[Point]):
        if Point(2) in points:
            raise Reject
        done.extend(points)

    app = handling(handle, size=10, idempotency_key="x")
    outcomes = await deliver_many(app, [{"x": 1}, {"x": 2}, {"x": 1}, {"x": 3}, {"y": 0}])
    assert [outcome.status[0] for outcome in outcomes] == list("adaad")
    assert done == [Point(1), Point(3)]


async def test_async_callables_are_awaited_and_a_hidden_one_never_passes_for_done():
    seen = []

    async def handle(label, message):
        seen.append(label)

    class Service:
        async def __call__(self, message):
            seen.append("object")

    await deliver(handling(partial(handle, "partial")), {"n": 1})
    await deliver(handling(Service()), {"n": 1})
    hidden = await deliver(handling(lambda message: handle("hidden", message)), {"n": 1})
    assert seen == ["partial", "object"]
    assert (hidden.status, type(hidden.error)) == ("retried", TypeError)


def generator(message):
    yield


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: handling(generator), "must not be a generator"),
        (lambda: handling(lambda: None), "takes one argument"),
        (lambda: handling(lambda first, second: None), "takes one argument"),
        (lambda: handling("orders"), "Give options by name"),
        (lambda: taking(bytes, []), "can never be"),
        (lambda: taking(list[Point], []), "use batch_handler"),
        (lambda: taking(Point, [], size=10), "takes a list"),
        (lambda: taking("Missing", []), "importable at run time"),
        (lambda: taking(Message, [], concurrency=0), "concurrency must be"),
        (lambda: taking(list, [], size=0), "size must be"),
        (lambda: taking(Message, [], timeout=0), "timeout must be above zero"),
        (lambda: taking(Message, [], timeout="soon"), "timeout: 'soon' is not"),
        (lambda: taking(Message, [], concurency=2), "No option is named concurency"),
        (lambda: taking(Message, []).handler(print), "one handler"),
        (lambda: RetryAfter(float("nan")), "delay must be"),
    ],
)
def test_a_mistake_is_named_where_it_is_made(make, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        make()
