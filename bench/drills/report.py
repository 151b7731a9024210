"""The figures as a Markdown table, and as JSON."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from bench.drills.drills import Drill
from bench.drills.figures import Figures, misses
from bench.drills.stage import RELEASE
from dev.markdown import table

Results = Mapping[tuple[Drill, str], Figures]
"""By drill and side."""

_HEADS = (
    "drill",
    "side",
    "good entries dead-lettered",
    "duplicates",
    "failed calls",
    "time, s",
    "over ideal",
)


def as_markdown(results: Results) -> str:
    rows = []
    for (drill, side), found in results.items():
        missed = misses(drill, found, results.get((drill, RELEASE)))
        counts = (f"{count:,}" for count in (found.good_dead_lettered, found.duplicates, found.failed_calls))
        times = ("", "") if found.seconds is None else (f"{found.seconds:.1f}", f"{found.over_ideal:.2f}")
        verdict = f"missed: {', '.join(missed)}" if missed else "met"
        rows.append([drill.name, side, *counts, *times, "; ".join(_notes(drill, found)), verdict])
    return table([*_HEADS, "also", "target"], rows)


def as_json(results: Results) -> list[dict[str, Any]]:
    return [
        {
            "drill": dataclasses.asdict(drill),
            "side": side,
            **dataclasses.asdict(found),
            "over_ideal": found.over_ideal,
            "misses": misses(drill, found, results.get((drill, RELEASE))),
        }
        for (drill, side), found in results.items()
    ]


def _notes(drill: Drill, found: Figures) -> list[str]:
    notes = []
    if found.good_done < found.good:
        notes.append(f"{found.good_done:,} of {found.good:,} done")
    if found.to_full_speed is not None:
        notes.append(f"full speed after {found.to_full_speed:.1f} s")
    if drill.autoscaling:
        notes.append(f"up to {found.most_pods} pods")
    if found.poison:
        notes.append(f"{found.poison_dead_lettered} of {found.poison} poison entries dead-lettered")
    if not found.ended or found.poison or found.seconds is None:
        notes.append(f"{'ended' if found.ended else 'cut off'} at {found.watched_for:,.0f} s")
    return notes
