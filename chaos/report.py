"""An audit as Markdown."""

import itertools
import statistics
from collections.abc import Sequence

from chaos.audit import Audit
from chaos.limits import LIMITS
from chaos.plan import Fault
from dev.markdown import table


def report(audit: Audit) -> str:
    totals = {
        "faults": audit.faults.total(),
        "sent": audit.sent,
        "done": audit.done,
        "dead-lettered": audit.dead_lettered,
        "of those, not poison": len(audit.wrongly_dead_lettered),
        "dropped by Redis": len(audit.dropped),
        "lost": len(audit.lost),
        "stranded": sum(audit.pending.values()),
        "ghosts": len(audit.ghosts),
        "duplicates": audit.duplicates.total(),
    }
    parts = [table(list(totals), [[f"{count:,}" for count in totals.values()]]), _by_fault(audit)]
    if audit.dropped:
        parts.append(f"Entries that Redis dropped in a failover, by number: {_ranges(audit.dropped)}")
    if audit.memory:
        rows = [[name, *(f"{size / 2**20:.1f}" for size in sizes)] for name, sizes in audit.memory.items()]
        parts.append(table(["process", "MiB, second quarter", "MiB, last quarter"], rows))
    parts.append("\n".join(f"FAILED: {failure}" for failure in audit.failures) or "PASSED")
    return "\n\n".join(parts)


def _by_fault(audit: Audit) -> str:
    rows = []
    for cause in dict.fromkeys([*filter(audit.faults.get, Fault), *audit.recoveries, *audit.duplicates]):
        recoveries, times = audit.recoveries.get(cause, []), [""] * 4
        if recoveries:
            seconds, until_done = zip(*recoveries, strict=True)
            figures = (statistics.median(seconds), max(seconds), LIMITS[cause].seconds, max(until_done))
            times = [f"{figure:.1f}" for figure in figures]
        duplicates = (audit.duplicates[cause], audit.duplicates_allowed[cause])
        rows.append([cause, audit.faults[cause] or "", len(recoveries), *times, *duplicates])
    heads = ["fault", "struck", "recoveries timed", "median s", "longest s", "limit s", "all done, longest s"]
    return table([*heads, "duplicates", "limit"], rows)


def _ranges(numbers: Sequence[int]) -> str:
    runs = (
        [n for _, n in run]
        for _, run in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    )
    return ", ".join(f"{run[0]}-{run[-1]}" for run in runs)
