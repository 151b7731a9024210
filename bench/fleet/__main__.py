"""python -m bench.fleet --help"""

import asyncio
import random
from pathlib import Path

import click

from bench.fleet.fleet import Fleet
from bench.fleet.probes import PROBES, Probes
from bench.scaling import keda, results, sides, stage
from bench.scaling.results import Record, spread
from dev.cluster import LocalCluster

_KEDA, _KEDA_RAISED = "keda", "keda-raised"


@click.command()
@click.option("--side", type=click.Choice([sides.STREAMHERD, _KEDA, _KEDA_RAISED]), default=sides.STREAMHERD)
@click.option("--groups", "counts", multiple=True, default=[10, 100, 1000, 5000], type=click.IntRange(2))
@click.option("--patience", default=400, show_default=True, help="Seconds to wait until all are ready.")
@click.option("--seconds", default=60, show_default=True, help="For how long the idle cost is measured.")
@click.option("--bad-neighbours", is_flag=True, help="Also probe beside a hung Redis and a huge release.")
@click.option(
    "--out", type=click.Path(path_type=Path), default=results.DIRECTORY, help="Where runs are kept."
)
@stage.keda_options
def main(
    side: str,
    counts: list[int],
    patience: int,
    seconds: int,
    bad_neighbours: bool,
    out: Path,
    **paths: Path | None,
) -> None:
    """Apply many idle groups at once to a new control plane, and measure the autoscaler's processes.

    keda-raised is KEDA with its limit on API requests lifted. Both of KEDA's sides poll each second.
    """
    ours = side == sides.STREAMHERD

    async def measure(on: stage.Stage, count: int) -> Record:
        cluster, names = on.cluster, [f"group-{number}" for number in range(count)]
        assert isinstance(cluster, LocalCluster)
        programs = [cluster.daemons.find(name) for name in ([stage.OPERATOR] if ours else keda.PROGRAMS)]
        async with on.connected() as session:
            fleet = Fleet(session, side if ours else sides.LEAN)
            record = {"side": side, "groups": count} | await fleet.apply(names, patience=patience)
            probes = Probes(fleet, iter(random.sample(names, count)))
            if record["ready"] == count:
                await fleet.settle()
            record |= await fleet.cost([program for program in programs if program], seconds)
            wake_ups = min(PROBES, count // 2)
            if record["ready"] == count:
                record["wake_ups"] = await probes.wake_ups(wake_ups)
            if ours:
                record["recoveries"] = await (await probes.recoveries("calm"))()
            if ours and bad_neighbours:
                with cluster.redis_server() as doomed:
                    record |= await probes.with_bad_neighbours(doomed, wake_ups)
            return record

    for count in counts:
        with stage.on_local_cluster(
            nodes=0,
            streamherd=ours,
            keda=None if ours else stage.keda_from(**paths),
            keda_flags=stage.RAISED_LIMIT if side == _KEDA_RAISED else (),
            controller_flags=stage.RAISED_LIMIT,
        ) as on:
            results.save(out, f"fleet-{side}-{count:05}", asyncio.run(measure(on, count)))
    _report(results.load(out, "fleet-"))


def _report(records: list[Record]) -> None:
    def times(record: Record, key: str) -> str:
        return spread(record[key], 2) if key in record else ""

    results.show(
        (
            "side",
            "groups",
            "ready",
            "cores",
            "Redis's cores",
            "MB",
            "connections",
            "API writes",
            "wake-up, s",
            "recovery, s",
        ),
        (
            (
                r["side"],
                f"{r['groups']:,}",
                f"{r['ready']:,} in {r['ready_after']:.0f} s",
                f"{r['cores']:.3f}",
                f"{r['redis_cores']:.3f}",
                f"{r['megabytes']:.0f}",
                r["connections"],
                r["writes"],
                times(r, "wake_ups"),
                times(r, "recoveries"),
            )
            for r in records
        ),
    )
    results.show(
        (
            "groups, with bad neighbours",
            "wake-up, s",
            "recovery, s",
            "left to release after the probes",
            "released in, s",
        ),
        (
            (
                f"{r['groups']:,}",
                times(r, "troubled_wake_ups"),
                times(r, "troubled_recoveries"),
                f"{r['left_after_probes']:,}",
                f"{r['released_after']:.0f}",
            )
            for r in records
            if "released_after" in r
        ),
    )


main()
