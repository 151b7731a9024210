"""An idempotency key that is taken from the validated entry."""

import json
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, model_validator

from streamherd.worker import Message, Reject, Worker
from streamherd.worker.testing import deliver, deliver_many

validated = []


class Order(BaseModel):
    order_id: UUID
    note: str = ""

    @model_validator(mode="after")
    def count(self):
        validated.append(self.order_id)
        return self


@pytest.fixture(autouse=True)
def _nothing_validated_yet():
    validated.clear()


def order_id(message):
    return message.body.order_id


@pytest.mark.parametrize("json_field", [None, "data"])
@pytest.mark.parametrize("takes", ["message", "model", "batch"])
async def test_the_key_may_come_from_the_body_which_is_validated_once(jobs, takes, json_field):
    def message(message: Message[Order]):
        handled.append(message.body.order_id)

    async def model(order: Order):
        handled.append(order.order_id)

    def batch(orders: list[Order]):
        handled.extend(order.order_id for order in orders)

    async def add(value):
        fields = {"order_id": str(value)}
        await jobs.add(**{"data": json.dumps(fields)} if json_field else fields)

    app, handled, first, second = Worker(), [], uuid4(), uuid4()
    register = app.batch_handler if takes == "batch" else app.handler
    function = {"message": message, "model": model, "batch": batch}[takes]
    register(function, idempotency_key=order_id, json_field=json_field)
    for value in (first, "no UUID", second):
        await add(value)
    async with jobs.running(app):
        await jobs.drained()
        assert handled == validated == [first, second]
        await add(first)
        await jobs.drained()
    assert handled == [first, second]
    [letter] = await jobs.dead_letters()
    assert letter[b"streamherd-reason"] == b"Invalid"


async def test_a_key_that_needs_no_body_has_no_duplicate_validated():
    app, one = Worker(), uuid4()

    @app.handler(idempotency_key=lambda message: message.fields[b"order_id"])
    def handle(order: Order):
        pass

    await deliver_many(app, [{"order_id": str(one)}] * 2)
    assert validated == [one]


async def test_a_body_that_a_failed_batch_has_changed_is_not_used_again():
    app, notes = Worker(), []

    @app.batch_handler(idempotency_key=order_id)
    def handle(messages: list[Message[Order]]):
        for message in messages:
            notes.append(message.body.note)
            message.body.note = "changed"
        raise Reject

    await deliver_many(app, [{"order_id": str(uuid4())} for _ in range(2)])
    assert notes == [""] * 4


async def test_asking_for_a_body_that_no_annotation_describes_says_what_to_do():
    app = Worker()
    app.handler(lambda message: None, idempotency_key=order_id)
    assert "Annotate the handler with Message[" in str((await deliver(app, {"order_id": 1})).error)
