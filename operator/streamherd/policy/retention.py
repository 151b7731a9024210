"""How far a stream may be trimmed when several resources each have a wish for it."""

from collections.abc import Collection
from typing import NamedTuple


class Wish(NamedTuple):
    """Lets go of an entry that is beyond the newest `above_length`, or older than `after_seconds`.

    With neither, it keeps everything.
    """

    above_length: int | None = None
    after_seconds: float | None = None


class Cut(NamedTuple):
    """Removes the entries that are both beyond the newest `keep` and older than `older_than` seconds."""

    keep: int
    older_than: float | None


def cuts(wishes: Collection[Wish]) -> list[Cut]:
    """Cuts that together remove just the entries that every wish lets go of."""
    if not wishes:
        return []
    found: list[Cut] = []
    # Keeping a given number satisfies the wishes for that length or less. Age must satisfy the rest.
    for keep in sorted({0} | {wish.above_length or 0 for wish in wishes}):
        ages = [
            wish.after_seconds for wish in wishes if wish.above_length is None or wish.above_length > keep
        ]
        if None not in ages:
            cut = Cut(keep, max((age for age in ages if age is not None), default=None))
            if not found or cut.older_than != found[-1].older_than:
                found.append(cut)
    return found
