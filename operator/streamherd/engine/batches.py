"""How batches are split, so that a bad entry soon has no company to fail."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from streamherd.engine.front_end import Entry
from streamherd.policy.blame import Failure

_attempt = attrgetter("attempt")


def size_for(attempt: int, full_size: int) -> int:
    return max(full_size // int(10 ** min(attempt - 1, 9)), 1)


def split(entries: Sequence[Entry], full_size: int) -> list[list[Entry]]:
    batches = []
    for attempt, group in groupby(sorted(entries, key=_attempt), _attempt):
        alike, size = list(group), size_for(attempt, full_size)
        batches += [alike[at : at + size] for at in range(0, len(alike), size)]
    return batches


def fail(batch: Sequence[Entry], failure: Failure, max_attempts: float) -> list[Entry]:
    """Give a job's failure to its entries, and return those that must have a job of their own instead.

    A batch's failure does not say which entry is at fault, so it never makes a dead letter.
    """
    alone = []
    for entry in (entry for entry in batch if entry.failure is None):
        if len(batch) > 1 and failure.is_final(entry.attempt, max_attempts):
            alone.append(entry)
        else:
            entry.failure = failure
    return alone
