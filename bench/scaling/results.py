"""Runs on disk, so that sides may be measured one at a time and reported together."""

import json
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from dev.shell import ROOT

Record = dict[str, Any]
DIRECTORY = ROOT / "build/bench"


def save(directory: Path, name: str, record: Record) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / f"{name}.json").write_text(json.dumps(record))


def load(directory: Path, prefix: str) -> list[Record]:
    return [json.loads(file.read_text()) for file in sorted(directory.glob(f"{prefix}*.json"))]


def spread(values: Iterable[float], digits: int = 1) -> str:
    """The median and the range."""
    ordered = sorted(values)
    if not ordered:
        return ""
    low, middle, high = (f"{v:,.{digits}f}" for v in (ordered[0], statistics.median(ordered), ordered[-1]))
    return f"{middle} ({low} to {high})" if len(ordered) > 1 else middle


def show(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*columns, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*map(str, row))
    if table.rows:
        Console(width=220).print(table)
