"""Keeps the cycle collector and the allocator from spending a fast worker's time on waiting entries.

The collector runs whenever some hundreds of containers have been made and not yet freed. One read makes
thousands, none of them garbage, and sweeping those over and over costs more than the rest of our work.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streamherd.engine.pacing import BYTE_BUDGET

# The reply's two lists, the message, its fields, the job and its list; twice, as reads overlap handling.
_CONTAINERS_PER_ENTRY = 12


def _keep_freed_memory() -> None:
    """glibc would give the memory of each read of large entries back, only to fault it in for the next.

    It keeps up to twice the largest block that was ever freed, unless the environment sets its thresholds:
    see M_MMAP_THRESHOLD in mallopt(3). This block is never touched, so it costs nothing.
    """
    bytes(2 * BYTE_BUDGET)


@contextmanager
def allowance() -> Iterator[Callable[[int], None]]:
    """Gives a function that raises the threshold by just what so many entries add.

    A slow handler has no prefetch, so its garbage, which may be large, is collected as soon as ever.
    """
    _keep_freed_memory()
    usual = gc.get_threshold()[0]
    ours = usual

    def allow(entries: int) -> None:
        nonlocal usual, ours
        if (present := gc.get_threshold()[0]) != ours:
            usual = present  # The application has set its own.
        ours = usual and usual + _CONTAINERS_PER_ENTRY * entries
        gc.set_threshold(ours)

    try:
        yield allow
    finally:
        allow(0)
