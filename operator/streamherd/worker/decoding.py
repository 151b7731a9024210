"""From a message to the argument that the handler's annotation asks for."""

import inspect
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from streamherd.api.text import as_bytes, printable
from streamherd.worker.failures import InvalidEntry
from streamherd.worker.message import Message

Decoder = Callable[[Message[Any]], Any]

_RAW_FIELDS = (dict, dict[bytes, bytes], Mapping[bytes, bytes])
_NEVER_A_MAPPING = (bytes, str, int, float, bool, list, tuple, set)
_ERRORS_SHOWN = 5


class Decoders(NamedTuple):
    """Both are None if the handler takes the message as it is."""

    body: Decoder | None
    argument: Decoder | None


def decoders_for(annotation: Any, json_field: str | bytes | None, *, early: bool) -> Decoders:
    """`early` says that a message's body may have been asked for before the handler is called."""
    if annotation in (Message, inspect.Parameter.empty):
        if json_field is None:
            return Decoders(None, None)
        annotation = Message[Any]
    in_message = get_origin(annotation) is Message
    decode = _body_decoder(get_args(annotation)[0] if in_message else annotation, json_field)

    def early_body(message: Message[Any]) -> Any:
        # Only the first call gets it: a batch that failed may have changed it.
        first, message._decode_body = message._decode_body is not None, None
        return message.body if first and "body" in vars(message) else decode(message)

    body_of = early_body if early else decode

    def with_body(message: Message[Any]) -> Message[Any]:
        message.body = body_of(message)
        return message

    return Decoders(decode, with_body if in_message else body_of)


def field_reader(name: str | bytes) -> Decoder:
    key = as_bytes(name)

    def read(message: Message[Any]) -> bytes:
        try:
            return message.fields[key]
        except KeyError:
            raise InvalidEntry(f"the entry has no field named {printable(key)}") from None

    return read


def _body_decoder(annotation: Any, json_field: str | bytes | None) -> Decoder:
    if json_field is not None:
        return _validating(TypeAdapter(annotation).validator.validate_json, field_reader(json_field))
    if annotation in (*_RAW_FIELDS, Any):
        return attrgetter("fields")
    bare = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    if (get_origin(bare) or bare) in _NEVER_A_MAPPING:
        # Left alone, this would dead-letter every entry.
        raise TypeError(
            f"An entry is a set of fields, and can never be {annotation!r}. Annotate the handler with "
            "Message or a model, name a json_field, or use batch_handler for a list of entries."
        )
    return _validating(TypeAdapter(annotation).validator.validate_python, _as_text)


def _validating(validate: Callable[[Any], Any], extract: Decoder) -> Decoder:
    def decode(message: Message[Any]) -> Any:
        try:
            return validate(extract(message))
        except ValidationError as error:
            # Without the values, which do not belong in a log.
            problems = error.errors(include_url=False, include_input=False)[:_ERRORS_SHOWN]
            lines = (f"{'.'.join(map(str, each['loc'])) or 'entry'}: {each['msg']}" for each in problems)
            raise InvalidEntry("; ".join(lines)) from None

    return decode


def _as_text(message: Message[Any]) -> dict[str, str | bytes]:
    """Literals, enums and decimals accept text but not bytes. A bytes field gets its text encoded back."""
    fields: dict[str, str | bytes] = {}
    for name, value in message.fields.items():
        try:
            fields[name.decode()] = value.decode()
        except UnicodeDecodeError:
            fields[name.decode(errors="backslashreplace")] = value
    return fields
