"""python -m bench.scaling --help"""

import asyncio
import contextlib
import functools
import gc
import itertools
import os
import random
import statistics
from collections.abc import Sequence
from pathlib import Path

import click
import psutil

from bench.scaling import kubelet, report, results, sides, stage, traces, worker
from bench.scaling.replay import Player, Run
from bench.scaling.simulator import Simulation, Workload
from bench.scaling.stage import NAMESPACE, PODS, Stage
from dev import workloads
from dev.cluster.base import Manifest
from dev.lab import until

_JOB = 0.6
_POD_START = 2.4

_AUTOSCALERS = (sides.STREAMHERD, sides.TUNED, sides.DEFAULT)
_out = click.option(
    "--out", type=click.Path(path_type=Path), default=results.DIRECTORY, help="Where runs are kept."
)
_runs = click.option("--runs", default=5, show_default=True, type=click.IntRange(1))


@click.group()
def main() -> None:
    """Compare autoscaling with KEDA's.

    Give the paths of KEDA's programs, or name a cluster that has KEDA in STREAMHERD_CONTEXT.
    """


def _stage(
    chosen: Sequence[str], paths: dict[str, Path | None], *, nodes: int, controller_flags: Sequence[str] = ()
) -> contextlib.AbstractContextManager[Stage]:
    if stage.users_cluster():
        return stage.on_users_cluster()
    needs_keda = any(side.startswith("keda") for side in chosen)
    return stage.on_local_cluster(
        nodes=nodes,
        streamherd=sides.STREAMHERD in chosen,
        keda=stage.keda_from(**paths) if needs_keda else None,
        keda_flags=stage.RAISED_LIMIT,
        controller_flags=controller_flags,
    )


def _template(on: Stage) -> Manifest:
    return workloads.template_with_code(on.cluster, NAMESPACE, ["python", "worker.py"], Path(worker.__file__))


def _save(out: Path, run: Run, **more: object) -> None:
    record = {
        "side": run.side,
        "p99": run.outcome.wait(0.99),
        "replica_seconds": run.outcome.replica_seconds,
        "work_seconds": len(run.trace) * run.job_seconds,
        "drained": run.drained,
        "samples": run.outcome.samples,
    }
    results.save(out, run.name, record | more)


@main.command()
@click.option("--side", "chosen", multiple=True, type=click.Choice((sides.FLOOR, *_AUTOSCALERS)))
@_runs
@_out
@stage.keda_options
def burst(chosen: Sequence[str], runs: int, out: Path, **paths: Path | None) -> None:
    """6,000 entries of 50 ms reach a group at zero replicas. Real pods, one run at a time."""
    chosen = chosen or (sides.FLOOR, *_AUTOSCALERS)

    async def measure(on: Stage) -> None:
        template = _template(on)
        async with on.connected() as session:
            player = Player(session)

            async def no_pods() -> bool:
                return not [
                    p for p in await session.api.list(PODS) if p["metadata"]["name"].startswith("lump")
                ]

            async def prepare(side: str, number: int) -> Run:
                # Timers start when an object is made, so this is what makes each run's phase random.
                await asyncio.sleep(random.uniform(0, {sides.DEFAULT: 30, sides.TUNED: 15}.get(side, 0)))
                name = f"lump-{side}-{number}"
                manifests = sides.manifests(side, name, on.redis_address, template)
                run = Run(name, side, manifests, traces.lump(6000, at=0), 0.05, 0, delay=random.random())
                await player.prepare(run)
                return run

            for run in await asyncio.gather(*(prepare(side, n) for n in range(runs) for side in chosen)):
                await player.play([run])
                asked = run.outcome.reached(traces.MAX_REPLICAS)
                click.echo(
                    f"{run.name}: all asked for after {asked:.2f} s, drained after {run.drained:.2f} s"
                )
                _save(out, run, asked=asked)
                for manifest in reversed(run.manifests):
                    await session.delete(manifest)
                await until(no_pods)

    with _stage(chosen, paths, nodes=2) as on:
        asyncio.run(measure(on))
    report.burst(out)


@main.command("traces")
@click.option("--side", "chosen", multiple=True, type=click.Choice(_AUTOSCALERS))
@click.option("--shape", "shapes", multiple=True, type=click.Choice(tuple(traces.SHAPES)))
@click.option(
    "--seed", default=2000, show_default=True, help="The first run's. The policy was tuned below 100."
)
@click.option(
    "--lag-count",
    "lag_counts",
    multiple=True,
    default=(8, 2, 4, 16),
    show_default=True,
    help="Tuned KEDA runs with each, and default KEDA with the first.",
)
@click.option("--real-pods", is_flag=True, help="Needs a large machine, unless only a few groups run.")
@_runs
@_out
@stage.keda_options
def play_traces(
    chosen: Sequence[str],
    shapes: Sequence[str],
    seed: int,
    lag_counts: Sequence[int],
    real_pods: bool,
    runs: int,
    out: Path,
    **paths: Path | None,
) -> None:
    """Bursts, a ramp, steady load and a daily curve: every side, shape and run at the same time."""
    chosen = chosen or _AUTOSCALERS
    contenders = [
        (side, count) for side in chosen for count in lag_counts[: None if side == sides.TUNED else 1]
    ]

    async def measure(on: Stage) -> None:
        template = _template(on) if real_pods else kubelet.unscheduled(_template(on))
        planned = []
        for shape, number in itertools.product(shapes or traces.SHAPES, range(seed, seed + runs)):
            trace = traces.shaped(shape, number, job_seconds=_JOB)
            for rank, (side, count) in enumerate(contenders):
                name = f"trace-{shape}-{number}-{rank}-{side}"
                manifests = sides.manifests(side, name, on.redis_address, template, count)
                run = Run(name, side, manifests, trace, _JOB, traces.LENGTH, delay=random.uniform(0, 30))
                planned.append((run, {"shape": shape, "seed": number, "lag_count": count}))
        everything = [run for run, _ in planned]
        async with on.connected() as session:
            if not real_pods:
                program = functools.partial(worker.work, session.redis)
                session.spawn(kubelet.run_pods(session, program, start_time=_POD_START))
            player = Player(session)
            await asyncio.gather(*map(player.prepare, everything))
            if not real_pods and not stage.users_cluster():
                # The workers live in this process, and must not take longer when the control plane is busy.
                os.nice(-10)
                gc.freeze()
            psutil.cpu_percent()
            await player.play(everything)
        late = statistics.quantiles(player.lateness, n=100)[-1]
        click.echo(
            f"The machine was {psutil.cpu_percent():.0f}% busy; the producer ran {late:.3f} s late (p99)."
        )
        for run, facts in planned:
            _save(out, run, **facts, simulated=simulate(run))

    def simulate(run: Run) -> object:
        if run.side != sides.STREAMHERD:
            return None
        workload = Workload(job=_JOB, start=_POD_START, obeys_draining=False)
        outcome = Simulation(sides.OURS, workload, run.trace).run(traces.LENGTH)
        return {
            "p99": outcome.wait(0.99),
            "replica_seconds": outcome.replica_seconds,
            "samples": outcome.samples,
        }

    with _stage(chosen, paths, nodes=2 if real_pods else 0, controller_flags=stage.RAISED_LIMIT) as on:
        asyncio.run(measure(on))
    report.traces(out)


@main.command("report")
@click.option("--plot", type=click.Path(path_type=Path), help="Also draw backlog and replicas to this file.")
@_out
def show_report(out: Path, plot: Path | None) -> None:
    """Print the tables of the runs made so far."""
    report.burst(out)
    report.traces(out)
    if plot:
        report.plot(out, plot)


main()
