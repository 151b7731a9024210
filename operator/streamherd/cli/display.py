"""All that the plugin prints passes here, so that nothing from Redis or a resource can steer the terminal."""

import json
import signal
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import click
import tabulate
import yaml
from rich.console import Console
from rich.text import Text

from streamherd.api.text import printable

STRUCTURED = ("json", "yaml")

LABEL_WIDTH = 15

_LONGEST_LINE = 4000
# PyYAML builds a node for every value before it writes any, which for a long list takes a gigabyte.
_YAML_ITEMS = 200
_BARS = "▁▂▃▄▅▆▇█"

tabulate.MIN_PADDING = 0  # Or each column is two characters wider than its heading.


class Line(NamedTuple):
    text: str = ""
    style: str = ""
    is_row: bool = False
    """Rows are cut at the terminal's edge, and the rest is wrapped."""
    lead: str = ""
    """Stands before the text, which wraps clear of it."""


def styled(lines: Iterable[Line], width: int | None) -> Text:
    page = Text(end="")
    for text, style, is_row, lead in lines:
        safe = printable(text, _LONGEST_LINE)
        if width and not is_row:
            room = max(width - len(lead), 20)
            safe = f"\n{' ' * len(lead)}".join(textwrap.wrap(safe, room, break_on_hyphens=False))
        page.append(f"{lead}{safe}\n", style)
    page.no_wrap, page.overflow = True, "ellipsis"
    return page


def show(lines: Iterable[Line], output: str | None = None) -> None:
    console = Console()
    if not console.is_terminal:
        click.echo("\n".join(line.lead + printable(line.text, _LONGEST_LINE) for line in lines))
    elif output == "wide":
        console.print(styled(lines, None), soft_wrap=True, end="")
    else:
        console.print(styled(lines, console.width), no_wrap=True, overflow="ellipsis", end="")


def note(text: str) -> None:
    click.echo(printable(text, _LONGEST_LINE), err=True)


def confirm(question: str) -> bool:
    # asyncio's own handler would leave Ctrl-C unanswered until a line is typed.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return click.confirm(printable(question, _LONGEST_LINE), err=True)
    except click.Abort:
        click.echo(err=True)
        return False
    finally:
        signal.signal(signal.SIGINT, handler)


def table(headers: Sequence[str], rows: Iterable[Sequence[bytes | str | int | None]]) -> list[Line]:
    """Columns as kubectl sets them."""
    cells = [[cell(value) for value in row] for row in rows]
    lines = tabulate.tabulate(cells, headers, tablefmt="plain", disable_numparse=True).split("\n")
    return [Line(text.rstrip(), "" if number else "bold", True) for number, text in enumerate(lines)]


def cell(value: bytes | str | int | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else printable(value, 300) or "-"


def labelled(pairs: Iterable[tuple[str, str | None]]) -> list[Line]:
    return [Line(text, lead=f"{label:<{LABEL_WIDTH}}") for label, text in pairs if text]


def sparkline(values: Sequence[float | None]) -> str:
    """Scaled from zero. A gap is a time with no figure."""
    top = max((value or 0 for value in values), default=0) or 1
    return "".join(" " if value is None else _BARS[round(max(value, 0) / top * 7)] for value in values)


def _as_text(value: object) -> str:
    """For structured output, whose encoders escape control characters themselves."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def to_json(document: Any, indent: int | None = None) -> str:
    return json.dumps(document, indent=indent, default=_as_text).replace("\x7f", "\\u007f")


def _to_yaml(document: Any) -> str:
    text = json.dumps(document, default=_as_text, ensure_ascii=False)
    return yaml.dump(
        json.loads(text),
        Dumper=yaml.CSafeDumper,
        sort_keys=False,
        width=200,
        allow_unicode=text.isprintable(),
    )


def emit(document: Mapping[str, Any], output: str | None) -> None:
    if output == "json":
        click.echo(to_json(document, indent=2))
        return
    for key, value in document.items():
        if not isinstance(value, list) or len(value) <= _YAML_ITEMS:
            click.echo(_to_yaml({key: value}), nl=False)
            continue
        click.echo(f"{key}:")
        for start in range(0, len(value), _YAML_ITEMS):
            click.echo(_to_yaml(value[start : start + _YAML_ITEMS]), nl=False)
