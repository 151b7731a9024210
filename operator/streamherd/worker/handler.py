"""A user's function, with its options, as a front end of the engine."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, Unpack, get_args, get_origin
from uuid import UUID

from streamherd.api.duration import Span, seconds
from streamherd.api.text import as_bytes
from streamherd.engine.front_end import Entry
from streamherd.policy.blame import Failure
from streamherd.worker.arguments import count
from streamherd.worker.decoding import decoders_for, field_reader
from streamherd.worker.failures import HandlerTimeout, InvalidEntry, failure_of
from streamherd.worker.message import Message

MAX_BATCH = 10_000
MAX_CONCURRENCY = 10_000


class Options(TypedDict, total=False):
    concurrency: int
    """How many calls may run at once. The default is 1."""
    timeout: Span | None
    json_field: str | bytes | None
    """The field whose JSON is validated, in place of the entry's fields."""
    idempotency_key: str | bytes | Callable[[Message], str | bytes | int | UUID] | None
    """A field's name, or a quick function of the message, which may use its `body`."""
    idempotency_ttl: Span
    max_prefetch: int
    """The most entries that may wait in this process for a free handler."""


class Handler:
    entry_type: type[Entry] = Message

    def __init__(
        self, function: Callable[..., Any], batch_size: int | None = None, **options: Unpack[Options]
    ) -> None:
        if unknown := options.keys() - Options.__annotations__:
            raise TypeError(
                f"No option is named {min(unknown)}. There are: {', '.join(Options.__annotations__)}."
            )
        self._function = function
        self._by_batch = batch_size is not None
        self.batch_size = 1 if batch_size is None else count("size", batch_size, 1, MAX_BATCH)
        self.concurrency = count("concurrency", options.get("concurrency", 1), 1, MAX_CONCURRENCY)
        self.max_prefetch = count("max_prefetch", options.get("max_prefetch", 2000), 0, 100_000)
        timeout, key = options.get("timeout"), options.get("idempotency_key")
        self.timeout = None if timeout is None else seconds("timeout", timeout)
        ttl = seconds("idempotency_ttl", options.get("idempotency_ttl", "24h"))
        self.idempotency_ttl = None if key is None else ttl
        self._key_of = key if callable(key) else field_reader(key or "")

        annotation = _annotation_of(function)
        bodies = (function, type(function).__call__)
        if any(inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body) for body in bodies):
            raise TypeError("A handler must not be a generator: calling it would run none of its code.")
        self.is_async = self.cancellable = any(map(inspect.iscoroutinefunction, bodies))
        item = _item_of(annotation) if self._by_batch else annotation
        self._decode_body, self._decode = decoders_for(item, options.get("json_field"), early=callable(key))

    def identify(self, entry: Message) -> None:
        entry._decode_body = self._decode_body
        try:
            key = self._key_of(entry)
            key = str(key) if isinstance(key, int | UUID) else key
            # All the entries without a key would pass for one another's duplicates.
            if not key or not isinstance(key, str | bytes):
                raise InvalidEntry("the idempotency key must be text, bytes, an int or a UUID, and not empty")
            entry.idempotency_key = as_bytes(key)
        except Exception as error:
            entry.fail(error)

    def timed_out(self) -> Failure:
        return failure_of(HandlerTimeout(self.timeout or 0))

    def call(self, messages: list[Any]) -> None:
        result = self._function(self._argument(messages))
        if result is not None and inspect.isawaitable(result):
            if inspect.iscoroutine(result):
                result.close()
            raise TypeError("The handler returned an awaitable, so its work was not done. Use `async def`.")

    async def call_async(self, messages: list[Any]) -> None:
        if self.timeout is None:
            await self._function(self._argument(messages))
            return
        try:
            async with asyncio.timeout(self.timeout) as deadline:
                await self._function(self._argument(messages))
        except TimeoutError as error:
            if deadline.expired():
                raise HandlerTimeout(self.timeout) from error
            raise

    def _argument(self, messages: list[Message]) -> Any:
        decode = self._decode
        if not self._by_batch:
            return decode(messages[0]) if decode else messages[0]
        if not decode:
            return messages.copy()  # The handler may empty its list.
        items = []
        for message in messages:
            try:
                items.append(decode(message))
            except Exception as error:
                message.fail(error)
        if not items:
            raise InvalidEntry("no entry of the batch is valid")
        return items


def _annotation_of(function: Callable[..., Any]) -> Any:
    if not callable(function):
        raise TypeError(f"A handler is a function, not {function!r}. Give options by name.")
    try:
        signature = inspect.signature(function, eval_str=True)
        first = next(iter(signature.bind(None).arguments))
    except NameError as error:
        raise TypeError(f"The handler's annotations must be importable at run time: {error}.") from None
    except TypeError:
        raise TypeError("A handler takes one argument: the message, or the batch.") from None
    return signature.parameters[first].annotation


def _item_of(annotation: Any) -> Any:
    if annotation in (list, inspect.Parameter.empty):
        return Message
    if get_origin(annotation) not in (list, Sequence):
        raise TypeError(f"A batch handler takes a list, such as list[Message], not {annotation!r}.")
    return get_args(annotation)[0]
