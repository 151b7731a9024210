"""Measure recovery by the chart-installed operator, on a new cluster."""

import asyncio
import contextlib
import math
import os
from collections.abc import AsyncIterator

import click

from bench.recovery import million as large_release
from bench.recovery import redelivery as deaths_timed
from dev.cluster import choose, running
from dev.lab import Lab, open_lab

reuse_option = click.option(
    "--cluster", "reuse", help="Use this running cluster, as from `make up`: explore."
)


@contextlib.asynccontextmanager
async def _lab(reuse: str | None) -> AsyncIterator[Lab]:
    with contextlib.nullcontext(choose(reuse)) if reuse else running(choose("recovery")) as cluster:
        async with open_lab(cluster, f"streamherd-bench-{os.urandom(3).hex()}") as lab:
            yield lab


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command(help=deaths_timed.__doc__)
@click.option("--worker", "kinds", type=click.Choice(list(deaths_timed.WORKERS)), multiple=True)
@click.option("--deaths", type=click.IntRange(1), default=200, show_default=True)
@click.option("--groups", type=click.IntRange(1), default=4, show_default=True)
@click.option("--seed", default=1, show_default=True)
@reuse_option
def redelivery(kinds: tuple[str, ...], deaths: int, groups: int, seed: int, reuse: str | None) -> None:
    async def run() -> None:
        async with _lab(reuse) as lab:
            for kind in kinds or deaths_timed.WORKERS:
                times = sorted(await deaths_timed.measure(lab, kind, deaths, groups, seed))
                ranks = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}
                figures = (
                    f"{name} {times[math.ceil(q * len(times)) - 1]:.2f} s" for name, q in ranks.items()
                )
                click.echo(f"{kind}: {len(times)} deaths, {', '.join(figures)}")

    asyncio.run(run())


@main.command(help=large_release.__doc__)
@click.option("--entries", type=click.IntRange(1), default=1_000_000, show_default=True)
@reuse_option
def million(entries: int, reuse: str | None) -> None:
    async def run() -> None:
        async with _lab(reuse) as lab:
            for mode in ("Claim", "Requeue"):
                outcome = await large_release.measure(lab, mode, entries)
                longest = ", ".join(f"{ms:.1f}" for ms in outcome.slow_ms[:5]) or "under 1"
                click.echo(
                    f"{mode}: {entries:,} entries in {outcome.seconds:.1f} s; {outcome.scripts:,} scripts, "
                    f"mean {outcome.mean_ms:.2f} ms, longest {longest} ms, "
                    f"{sum(ms > 10 for ms in outcome.slow_ms)} over 10 ms"
                )

    asyncio.run(run())


if __name__ == "__main__":
    main()
