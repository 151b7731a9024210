"""How far a stream may be trimmed when several resources each have a rule for it."""

from collections.abc import Collection
from typing import NamedTuple, Self

from streamherd.api.spec import Retention


class RetentionRule(NamedTuple):
    """Lets go of an entry beyond the newest `above_length`, or older than `after_seconds`."""

    above_length: int | None = None
    after_seconds: float | None = None

    @classmethod
    def of(cls, retention: Retention | None) -> Self:
        length, age = (retention.trim_above_length, retention.trim_after) if retention else (None, None)
        return cls(length, age.seconds if age else None)


KEEP_ALL = RetentionRule()


class Cut(NamedTuple):
    """Removes the entries that are both beyond the newest `keep` and older than `older_than` seconds."""

    keep: int
    older_than: float | None


def cuts(rules: Collection[RetentionRule]) -> list[Cut]:
    """Cuts that together remove just the entries that every rule lets go of."""
    if not rules:
        return []
    found: list[Cut] = []
    # Keeping a given number satisfies the rules for that length or less. Age must satisfy the rest.
    for keep in sorted({0} | {rule.above_length or 0 for rule in rules}):
        ages = [rule.after_seconds for rule in rules if rule.above_length is None or rule.above_length > keep]
        if None not in ages:
            cut = Cut(keep, max((age for age in ages if age is not None), default=None))
            if not found or cut.older_than != found[-1].older_than:
                found.append(cut)
    return found
