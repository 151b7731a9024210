"""python -m bench.fleet --help"""

import asyncio
import itertools
import random
from operator import itemgetter
from pathlib import Path

import click

from bench.fleet.fleet import Fleet
from bench.fleet.probes import PROBES, Probes
from bench.scaling import keda, results, sides, stage
from bench.scaling.results import Record, spread
from dev.cluster import LocalCluster

_KEDA, _KEDA_RAISED = "keda", "keda-raised"
# Each heading's key in a record, and its decimal places.
_COSTS = {
    "ready": ("ready", 0),
    "after, s": ("ready_after", 0),
    "cores": ("cores", 3),
    "Redis's cores": ("redis_cores", 3),
    "MB": ("megabytes", 0),
    "connections": ("connections", 0),
    "API writes": ("writes", 0),
}
_PROBES = {
    "wake-up, s": ("wake_ups", 2),
    "recovery, s": ("recoveries", 2),
    "troubled wake-up, s": ("troubled_wake_ups", 2),
    "troubled recovery, s": ("troubled_recoveries", 2),
    "then left to release": ("left_after_probes", 0),
    "released in, s": ("released_after", 0),
}


@click.command()
@click.option(
    "--side",
    "chosen",
    multiple=True,
    type=click.Choice([sides.STREAMHERD, _KEDA, _KEDA_RAISED]),
    default=[sides.STREAMHERD],
)
@click.option("--runs", default=5, show_default=True, type=click.IntRange(1))
@click.option("--groups", "counts", multiple=True, default=[10, 100, 1000, 5000], type=click.IntRange(2))
@click.option("--patience", default=400, show_default=True, help="Seconds to wait until all are ready.")
@click.option("--seconds", default=60, show_default=True, help="For how long the idle cost is measured.")
@click.option("--bad-neighbours", is_flag=True, help="Also probe beside a hung Redis and a huge release.")
@click.option(
    "--out", type=click.Path(path_type=Path), default=results.DIRECTORY, help="Where runs are kept."
)
@stage.keda_options
def main(
    chosen: list[str],
    runs: int,
    counts: list[int],
    patience: int,
    seconds: int,
    bad_neighbours: bool,
    out: Path,
    **paths: Path | None,
) -> None:
    """Apply many idle groups at once to a new control plane, and measure the autoscaler's processes.

    The sides take turns. keda-raised is KEDA with its limit on API requests lifted. Both of KEDA's sides
    poll each second.
    """

    async def measure(on: stage.Stage, side: str, count: int) -> Record:
        ours = side == sides.STREAMHERD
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

    for count, number, side in itertools.product(counts, range(runs), chosen):
        ours = side == sides.STREAMHERD
        with stage.on_local_cluster(
            nodes=0,
            streamherd=ours,
            keda=None if ours else stage.keda_from(**paths),
            keda_flags=stage.RAISED_LIMIT if side == _KEDA_RAISED else (),
            controller_flags=stage.RAISED_LIMIT,
        ) as on:
            results.save(out, f"fleet-{side}-{count:05}-{number}", asyncio.run(measure(on, side, count)))
    _report(results.load(out, "fleet-"))


def _report(records: list[Record]) -> None:
    cases = [list(runs) for _, runs in itertools.groupby(records, itemgetter("side", "groups"))]
    for columns in (_COSTS, _PROBES):
        rows = (
            (
                runs[0]["side"],
                f"{runs[0]['groups']:,}",
                len(runs),
                *(_figure(runs, *c) for c in columns.values()),
            )
            for runs in cases
        )
        results.show(("side", "groups", "runs", *columns), rows)


def _figure(runs: list[Record], key: str, digits: int) -> str:
    found = (run[key] for run in runs if key in run)
    return spread((value for each in found for value in (each if isinstance(each, list) else [each])), digits)


main()
