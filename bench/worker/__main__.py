"""Time the worker library, side by side with others, on one Redis.

FastStream and taskiq come from requirements/examples.txt.
"""

import math
import random
import statistics
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import click
from tabulate import tabulate

from bench.worker.measuring import Track
from bench.worker.payloads import fill
from dev.redis_server import RedisServer


class Case(NamedTuple):
    format: str
    entries: int
    contender: str


def _cases(format_name: str, entries: int, *contenders: str) -> list[Case]:
    return [Case(format_name, entries, contender) for contender in contenders]


SIDE_BY_SIDE = [
    *_cases("plain", 1_000_000, "tutorial", "streamherd", "bare-100", "streamherd-100"),
    *_cases("plain", 1_000_000, "bare-1000", "streamherd-1000"),
    *_cases("faststream", 400_000, "faststream", "faststream-100"),
    *_cases("taskiq", 100_000, "taskiq"),
]
# Ours, the other, and how many times its rate ours should be.
TARGETS = [
    ("streamherd", "faststream", 30),
    ("streamherd", "taskiq", 20),
    ("streamherd", "tutorial", 5),
    ("streamherd-100", "faststream-100", 2.5),
    ("streamherd-100", "bare-100", 0.75),
    ("streamherd-1000", "bare-1000", 0.75),
]
FEATURES = [
    *_cases("plain", 1_000_000, "streamherd-sync", "streamherd-sync-16-threads", "streamherd-100-tasks"),
    *_cases("plain", 1_000_000, "streamherd-timeout", "streamherd-context", "streamherd-json-model"),
    *_cases("flat", 1_000_000, "streamherd-flat-model"),
    *_cases("numbered", 600_000, "streamherd-idempotent", "streamherd-failing"),
]
LARGE = _cases("large", 15_000, "tutorial", "bare-10", "bare-10-warm", "streamherd")
LARGE_TARGETS = [("streamherd", "bare-10", 0.9), ("streamherd", "bare-10-warm", 0.9)]

rounds_option = click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
seconds_option = click.option("--seconds", type=click.FloatRange(0.1), default=2.0, show_default=True)
only_option = click.option("--only", multiple=True, help="Run just this contender; repeatable.")


def _race(cases: Sequence[Case], rounds: int, seconds: float, only: Sequence[str]) -> dict[str, float]:
    """Prints each case's rates, and returns the medians. The rounds interleave, so drift hits all alike."""
    chosen = [case for case in cases if not only or case.contender in only]
    if not chosen:
        raise click.UsageError(f"--only takes one of: {', '.join(case.contender for case in cases)}.")
    rates = defaultdict(list)
    with RedisServer() as server:
        track = Track(server)
        for _ in range(rounds):
            for (format_name, entries), alike in groupby(chosen, lambda case: case[:2]):
                track.redis.flushall()
                fill(track.redis, format_name, entries)
                for case in alike:
                    rates[case.contender].append(track.rate(case.contender, seconds))
    rows = [(name, statistics.median(found), min(found), max(found)) for name, found in rates.items()]
    click.echo(tabulate(rows, ("worker", "entries/s", "least", "most"), "github", floatfmt=",.0f"))
    return {name: median for name, median, *_ in rows}


def _compare(rate: dict[str, float], targets: Sequence[tuple[str, str, float]]) -> None:
    rows = [(f"{a} / {b}", rate[a] / rate[b], target) for a, b, target in targets if {a, b} <= rate.keys()]
    click.echo("\n" + tabulate(rows, ("ratio", "measured", "target"), "github", floatfmt=".2f"))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@rounds_option
@seconds_option
@only_option
def throughput(rounds: int, seconds: float, only: tuple[str, ...]) -> None:
    """Entries acknowledged a second, by message and by batch."""
    _compare(_race(SIDE_BY_SIDE, rounds, seconds, only), TARGETS)


@main.command()
@rounds_option
@seconds_option
@only_option
def large(rounds: int, seconds: float, only: tuple[str, ...]) -> None:
    """Entries of 100 KB acknowledged a second."""
    _compare(_race(LARGE, rounds, seconds, only), LARGE_TARGETS)


@main.command()
@rounds_option
@seconds_option
@only_option
def features(rounds: int, seconds: float, only: tuple[str, ...]) -> None:
    """What sync handlers, validation, context variables and failures cost."""
    _race(FEATURES, rounds, seconds, only)


@main.command()
@click.option("--rounds", type=click.IntRange(1), default=12, show_default=True)
@click.option("--entries", type=click.IntRange(1), default=250, show_default=True, help="In each round.")
def latency(rounds: int, entries: int) -> None:
    """From publishing to the handler, on a quiet stream."""
    delays: dict[str, list[float]] = {"tutorial": [], "streamherd": [], "streamherd-sync": []}
    with RedisServer() as server:
        track = Track(server)
        for seed in range(rounds):
            for name, found in delays.items():
                found += track.delays(f"{name}-timed", entries, random.Random(seed))
    rows = [
        (name, *(sorted(found)[math.ceil(rank * len(found)) - 1] for rank in (0.5, 0.99, 1)))
        for name, found in delays.items()
    ]
    click.echo(tabulate(rows, ("worker", "p50 ms", "p99 ms", "max ms"), "github", floatfmt=".2f"))


@main.command()
@click.option("--entries", type=click.IntRange(100_000), default=1_000_000, show_default=True)
def memory(entries: int) -> None:
    """A worker's resident memory while it works off a backlog."""
    with RedisServer() as server:
        track = Track(server)
        fill(track.redis, "plain", entries)
        click.echo("MB in each tenth: " + ", ".join(f"{peak:.1f}" for peak in track.memory("streamherd")))


if __name__ == "__main__":
    main()
