"""From a message to the argument that the handler's annotation asks for."""

import inspect
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Annotated, Any, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from streamherd.api.text import as_bytes, printable
from streamherd.worker.failures import InvalidEntry
from streamherd.worker.message import Message

Decoder = Callable[[Message[Any]], Any]

_RAW_FIELDS = (dict, dict[bytes, bytes], Mapping[bytes, bytes])
_NEVER_A_MAPPING = (bytes, str, int, float, bool, list, tuple, set)
_ERRORS_SHOWN = 5


def decoder_for(annotation: Any, json_field: str | bytes | None) -> Decoder | None:
    """None if the handler takes the message as it is."""
    if annotation in (Message, inspect.Parameter.empty):
        return None if json_field is None else decoder_for(Message[Any], json_field)
    if get_origin(annotation) is not Message:
        return _body_decoder(annotation, json_field)
    decode = _body_decoder(get_args(annotation)[0], json_field)

    def with_body(message: Message[Any]) -> Message[Any]:
        message.body = decode(message)
        return message

    return with_body


def required_field(message: Message[Any], name: bytes) -> bytes:
    try:
        return message.fields[name]
    except KeyError:
        raise InvalidEntry(f"the entry has no field named {printable(name)}") from None


def _body_decoder(annotation: Any, json_field: str | bytes | None) -> Decoder:
    if json_field is not None:
        return _from_json(TypeAdapter(annotation), as_bytes(json_field))
    if annotation in (*_RAW_FIELDS, Any):
        return attrgetter("fields")
    bare = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    if (get_origin(bare) or bare) in _NEVER_A_MAPPING:
        # Left alone, this would dead-letter every entry.
        raise TypeError(
            f"An entry is a set of fields, and can never be {annotation!r}. Annotate the handler with "
            "Message or a model, name a json_field, or use batch_handler for a list of entries."
        )
    return _from_fields(TypeAdapter(annotation))


def _from_json(adapter: TypeAdapter[Any], name: bytes) -> Decoder:
    validate = adapter.validator.validate_json

    def decode(message: Message[Any]) -> Any:
        try:
            return validate(required_field(message, name))
        except ValidationError as error:
            raise _invalid(error) from None

    return decode


def _from_fields(adapter: TypeAdapter[Any]) -> Decoder:
    validate = adapter.validator.validate_python

    def decode(message: Message[Any]) -> Any:
        # Literals, enums and decimals accept text but not bytes. A bytes field gets its text encoded back.
        fields: dict[str, str | bytes] = {}
        for name, value in message.fields.items():
            try:
                fields[name.decode()] = value.decode()
            except UnicodeDecodeError:
                fields[name.decode(errors="backslashreplace")] = value
        try:
            return validate(fields)
        except ValidationError as error:
            raise _invalid(error) from None

    return decode


def _invalid(error: ValidationError) -> InvalidEntry:
    """Without the values, which do not belong in a log."""
    problems = error.errors(include_url=False, include_input=False)[:_ERRORS_SHOWN]
    return InvalidEntry(
        "; ".join(f"{'.'.join(map(str, each['loc'])) or 'entry'}: {each['msg']}" for each in problems)
    )
