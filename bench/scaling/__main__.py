"""python -m bench.scaling --help"""

import asyncio
import contextlib
import functools
import gc
import os
import random
import statistics
from collections.abc import Sequence
from pathlib import Path

import click
import psutil

from bench.scaling import kubelet, report, results, sides, stage, traces, worker
from bench.scaling.replay import Player, Run, until
from bench.scaling.simulator import Simulation, Workload
from bench.scaling.stage import NAMESPACE, PODS, Stage
from dev import workloads
from dev.cluster.base import Manifest

# An entry takes 0.6 s, and five seconds of one worker's time call for a replica, as in the burst.
_JOB = 0.6
_BACKLOG_PER_REPLICA = 8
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
                manifests = sides.Settings().manifests(side, name, on.redis_address, template)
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
                await until(no_pods, "the pods to end")

    with _stage(chosen, paths, nodes=2) as on:
        asyncio.run(measure(on))
    report.burst(out)


@main.command("traces")
@click.option("--side", "chosen", multiple=True, type=click.Choice(_AUTOSCALERS))
@click.option("--shape", "shapes", multiple=True, type=click.Choice(tuple(traces.SHAPES)))
@click.option(
    "--seed", default=1000, show_default=True, help="The first run's. The policy was tuned below 100."
)
@click.option("--compression", type=click.Choice(["1", "3", "5"]), default="3", show_default=True)
@click.option("--lag-count", default=_BACKLOG_PER_REPLICA, show_default=True, help="Also backlogPerReplica.")
@click.option("--real-pods", is_flag=True, help="Needs a large machine, unless only a few groups run.")
@_runs
@_out
@stage.keda_options
def play_traces(
    chosen: Sequence[str],
    shapes: Sequence[str],
    seed: int,
    compression: str,
    lag_count: int,
    real_pods: bool,
    runs: int,
    out: Path,
    **paths: Path | None,
) -> None:
    """Bursts, a ramp, steady load and a daily curve: every side, shape and run at the same time."""
    chosen, faster = chosen or _AUTOSCALERS, int(compression)
    if stage.users_cluster() and faster != 1:
        raise click.UsageError("The HPA's period cannot be changed in your cluster: give --compression 1.")
    settings, job, seconds = sides.Settings(faster, lag_count), _JOB / faster, traces.LENGTH / faster

    async def measure(on: Stage) -> None:
        template = _template(on) if real_pods else kubelet.unscheduled(_template(on))
        planned = {}
        for shape in shapes or traces.SHAPES:
            for number in range(seed, seed + runs):
                trace = traces.shaped(shape, number, job_seconds=job, compression=faster)
                for side in chosen:
                    name = f"trace-{shape}-{number}-{side}"
                    manifests = settings.manifests(side, name, on.redis_address, template)
                    phase = random.uniform(0, 30 / faster)
                    planned[name] = shape, number, Run(name, side, manifests, trace, job, seconds, phase)
        everything = [run for _, _, run in planned.values()]
        async with on.connected() as session:
            if not real_pods:
                program = functools.partial(worker.work, session.redis)
                session.spawn(kubelet.run_pods(session, program, start_time=_POD_START / faster))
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
        for shape, number, run in planned.values():
            _save(out, run, shape=shape, seed=number, compression=faster, simulated=simulate(run))

    def simulate(run: Run) -> object:
        if run.side != sides.STREAMHERD:
            return None
        workload = Workload(job=job, start=_POD_START / faster, obeys_draining=False)
        outcome = Simulation(settings.autoscaling, workload, run.trace).run(seconds)
        return {
            "p99": outcome.wait(0.99),
            "replica_seconds": outcome.replica_seconds,
            "samples": outcome.samples,
        }

    flags = [*settings.controller_flags, *stage.RAISED_LIMIT]
    with _stage(chosen, paths, nodes=2 if real_pods else 0, controller_flags=flags) as on:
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
