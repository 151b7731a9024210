"""How entries are put into batches, and how a failed batch is split until its bad entry has no company."""

from collections.abc import Sequence

from streamherd.engine.front_end import Entry
from streamherd.policy.blame import Blame, Failure


def split(entries: Sequence[Entry], size: int) -> list[list[Entry]]:
    return [list(entries[at : at + size]) for at in range(0, len(entries), size)]


def fail(batch: Sequence[Entry], failure: Failure) -> list[list[Entry]]:
    """Give a job's failure to its entries, or return the halves that must be tried to find whose it is."""
    left, blame = [entry for entry in batch if entry.failure is None], failure.cause.blame
    if left and len(batch) > 1 and (blame is Blame.ERROR or blame is Blame.PERMANENT):
        return split(left, (len(left) + 1) // 2)
    for entry in left:
        entry.failure = failure
    return []
