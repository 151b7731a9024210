"""Checks of what callers pass to the library."""

import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from streamherd.api.duration import Duration

Span = float | str | timedelta
"""Seconds, a timedelta, or text such as `1m30s`."""

Fields = Mapping[Any, Any]
"""Names are text or bytes; values may also be numbers."""

# Well within what a Lua number prints back in milliseconds.
_LONGEST = timedelta(days=36_500).total_seconds()


def seconds(name: str, span: Span, *, zero_allowed: bool = False) -> float:
    if isinstance(span, str):
        try:
            span = Duration(span).seconds
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    value = span.total_seconds() if isinstance(span, timedelta) else float(span)
    if math.isnan(value) or not 0 <= value <= _LONGEST or not (value or zero_allowed):
        least = "zero or more" if zero_allowed else "above zero"
        raise ValueError(f"{name} must be {least} and at most 100 years, not {span!r}")
    return value


def count(name: str, value: int, least: int, most: int) -> int:
    if not isinstance(value, int) or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return value


def as_bytes(value: str | bytes) -> bytes:
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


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
