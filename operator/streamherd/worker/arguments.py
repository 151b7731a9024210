"""Checks of what callers pass to the library."""

from collections.abc import Mapping
from typing import Any

from streamherd.api.text import as_bytes

Fields = Mapping[Any, Any]
"""Names are text or bytes; values may also be numbers."""


def count(name: str, value: int, least: int, most: int) -> int:
    if not isinstance(value, int) or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return value


def encode_fields(fields: Fields) -> dict[bytes, bytes]:
    """An entry as Redis stores it."""
    if not isinstance(fields, Mapping):
        raise TypeError(
            f"An entry is a mapping of fields, not {type(fields).__name__}. "
            'Put a model in one field: {"data": model.model_dump_json()}.'
        )
    if not fields:
        raise ValueError("An entry needs at least one field.")
    encoded = {}
    for name, value in fields.items():
        if not isinstance(name, str | bytes):
            raise TypeError(f"A field's name must be text or bytes, not {name!r}.")
        if isinstance(value, str | bytes):
            encoded[as_bytes(name)] = as_bytes(value)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            encoded[as_bytes(name)] = (b"%d" if isinstance(value, int) else b"%r") % value
        else:
            raise TypeError(f"Field {name!r} must be text, bytes or a number, not {type(value).__name__}.")
    return encoded
