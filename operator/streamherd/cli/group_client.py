"""Where answers about a group come from: its operator, or with --url a Redis that we reach ourselves."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import click

from streamherd.api.inspection import Payload, Question, Snapshot, SnapshotQuestion
from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.text import printable
from streamherd.cli.target import Target

if TYPE_CHECKING:
    from streamherd.streams.client.connect import Client

M = TypeVar("M", bound=Payload)


@dataclass(frozen=True)
class GroupClient:
    name: str
    streams: list[bytes]
    resource: StreamConsumerGroup | None
    _ask: Callable[[str, Question], Awaitable[Any]]

    async def ask(self, operation: str, question: Question, answer: type[M]) -> M:
        return answer.model_validate(await self._ask(operation, question))


# Each way imports its own client: one needs the operator extra, and both are slow to load.


@asynccontextmanager
async def bare_redis(url: str) -> AsyncIterator["Client"]:
    """The password and the rest come from the variables that workers read. Errors become Problems."""
    from streamherd.streams.client.connect import connect
    from streamherd.streams.client.endpoint import Endpoint
    from streamherd.streams.client.errors import REDIS_ERRORS, explain

    endpoint = Endpoint.from_environment({**os.environ, "REDIS_URL": url})
    client = connect(endpoint, max_connections=4, socket_timeout=10)
    try:
        yield client
    except BrokenPipeError:
        raise  # Our own output was closed, as by `head`.
    except REDIS_ERRORS as error:
        problem = explain(error)
        raise Problem(problem.reason, f"{endpoint}: {problem.message}") from None
    finally:
        await client.aclose()


def direct(
    client: "Client", streams: list[bytes], group: bytes, dead_letters: bytes | None = None
) -> GroupClient:
    from streamherd.streams.group import Group
    from streamherd.streams.inspection import OPERATIONS
    from streamherd.streams.keys import default_dead_letter_stream

    dead_letters = dead_letters or default_dead_letter_stream(streams[0], group)
    groups = [Group(client, stream, group, dead_letters) for stream in streams]
    return GroupClient(
        os.fsdecode(group), streams, None, lambda name, asked: OPERATIONS[name].answer(groups, asked)
    )


@asynccontextmanager
async def opened(target: Target) -> AsyncIterator[GroupClient]:
    streams = [os.fsencode(stream) for stream in target.streams]
    if target.url:
        if target.name or not (streams and target.group):
            raise click.UsageError("With --url, give --stream and --group in place of a resource's name.")
        async with bare_redis(target.url) as client:
            source = direct(
                client, streams, os.fsencode(target.group), os.fsencode(target.dead_letter_stream or "")
            )
            await _check_exists(source)
            yield source
        return
    if target.group or target.dead_letter_stream:
        raise click.UsageError("--group and --dead-letter-stream go with --url.")

    from streamherd.cli.cluster import connected
    from streamherd.cli.operator_client import OperatorClient

    async with connected(target) as cluster:
        group = await cluster.group()
        async with aclosing(OperatorClient(cluster, group)) as client:
            read = [stream.name.encode() for stream in group.spec.streams]
            yield GroupClient(group.metadata.name, streams or read, group, client.ask)


async def _check_exists(source: GroupClient) -> None:
    """A mistyped name must not pass for a group with nothing to show."""
    seen = await source.ask("snapshot", SnapshotQuestion(consumers=0), Snapshot)
    for stream in seen.streams:
        if not stream.group_exists:
            raise Problem(
                Reason.NOT_FOUND,
                f"There is no group {source.name} on a stream {printable(stream.name)}.",
            )
