"""What recovery did, or would do, in words."""

from collections import Counter
from collections.abc import Collection, Iterable

from streamherd.api.text import counted, entries, printable
from streamherd.policy.blame import Release
from streamherd.policy.replacement import Replacement

_NAMED = 5


def _some(items: Iterable[str], total: int) -> str:
    return ", ".join(items) + (f" and {total - _NAMED:,} more" if total > _NAMED else "")


def releases(counts: Counter[Release], stream: str) -> str:
    """`12 entries on jobs: 10 from w-0 (crashed), 2 from w-1 (its pod is gone)`."""
    each = (
        f"{count:,} from {printable(order.consumer, 80)} ({order.cause.words})"
        for order, count in counts.most_common(_NAMED)
    )
    return f"{entries(counts.total())} on {printable(stream)}: {_some(each, len(counts))}"


def consumers(names: Collection[bytes], stream: str) -> str:
    """`2 consumers of jobs: w-2, w-3`."""
    each = (printable(name, 80) for name in sorted(names)[:_NAMED])
    return f"{counted(len(names), 'consumer')} of {printable(stream)}: {_some(each, len(names))}"


def replacement(planned: Replacement) -> str:
    """`w-0: an entry crashed it, ... It exited with code 1 (Error), saying: ...`."""
    text, ended = f"{planned.pod.name}: {planned.ailment.value}.", planned.pod.backing_off_after
    if ended is None:
        return text
    return f"{text} It {ended}" + (f", saying: {printable(ended.message, 600)}" if ended.message else ".")
