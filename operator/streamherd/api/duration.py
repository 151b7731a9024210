"""Lengths of time as people write them: 500ms, 90s, 1m30s, 24h, 7d."""

import math
import re
from datetime import timedelta
from functools import cached_property
from typing import Any, ClassVar, Self

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, core_schema

from streamherd.api.model import rules

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
# Also a CEL string, so written without backslashes.
_PART = "([0-9]{1,9}(?:[.][0-9]+)?) ?(ms|s|m|h|d) ?"
_EXAMPLES = "a duration such as 500ms, 90s, 1m30s, 24h or 7d"
# Well within what a Lua number prints back in milliseconds.
_LONGEST = timedelta(days=36_500).total_seconds()

Span = float | str | timedelta
"""Seconds, a timedelta, or text such as `1m30s`."""


class Duration(str):
    """The text as it was written, and its length in `seconds`."""

    _pattern: ClassVar[str] = f"({_PART})+"
    _expected: ClassVar[str] = _EXAMPLES
    _zero_allowed: ClassVar[bool] = True

    def __new__(cls, text: str) -> Self:
        duration = super().__new__(cls, text.strip())
        if not re.fullmatch(cls._pattern, duration) or not (cls._zero_allowed or duration.seconds):
            raise ValueError(f"{text!r} is not {cls._expected}")
        return duration

    @cached_property
    def seconds(self) -> float:
        if self == "Never":
            return math.inf
        return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, self))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())

    @classmethod
    def __get_pydantic_json_schema__(
        cls, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        rule = f"self.matches('^({cls._pattern})$')"
        if not cls._zero_allowed:
            rule += " && self.matches('[1-9N]')"
        return {"type": "string", "maxLength": 32, **rules((rule, f"must be {cls._expected}"))}


class PositiveDuration(Duration):
    _expected = f"{_EXAMPLES}, and above zero"
    _zero_allowed = False


class Timeout(PositiveDuration):
    """A positive duration, or `Never`, whose `seconds` is infinite."""

    _pattern = f"Never|({_PART})+"
    _expected = f"Never, or {_EXAMPLES}, and above zero"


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
