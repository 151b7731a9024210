import asyncio
import json
import signal
import time
from collections.abc import Sequence
from pathlib import Path

import click

from bench.drills.drills import DRILLS
from bench.drills.figures import figures
from bench.drills.report import as_json, as_markdown
from bench.drills.stage import SIDES, SOURCE, Place, open_stage
from bench.drills.trial import Trial
from dev.cluster import LocalCluster
from dev.shell import ROOT, DevError
from streamherd.kube.client import KubeClient
from streamherd.streams.tasks import end


@click.command()
@click.argument("drills", nargs=-1, type=click.Choice(list(DRILLS)))
@click.option("--side", "sides", multiple=True, type=click.Choice(SIDES), help="Only this side.")
@click.option(
    "--scale",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="Multiply the entries and the outage by this, to try things out. The targets stay as they are.",
)
@click.option("--seed", default=1, show_default=True, help="Decides which entries are poison.")
@click.option(
    "--minutes",
    type=click.FloatRange(0, min_open=True),
    default=40,
    show_default=True,
    help="Cut off whatever still runs by then.",
)
@click.option("--output", type=click.Path(file_okay=False, path_type=Path), default=ROOT / "build/drills")
def main(
    drills: Sequence[str], sides: Sequence[str], scale: float, seed: int, minutes: float, output: Path
) -> None:
    """Run these drills, or all of them, on this source and on release 0.1.0."""
    if obstacle := LocalCluster.obstacle():
        raise click.ClickException(f"No local cluster can run here: {obstacle}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped then too.
    chosen = [drill.scaled(scale) for name, drill in DRILLS.items() if name in (drills or DRILLS)]
    output.mkdir(parents=True, exist_ok=True)
    try:
        with open_stage([side for side in SIDES if side in (sides or SIDES)], chosen) as places:
            places.sort(key=lambda place: chosen.index(place.drill))
            asyncio.run(_play(places, seed, minutes * 60, output))
    except DevError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"\n{(output / 'results.md').read_text()}\nThe JSON, the calls and the logs are in {output}")
    if scale != 1:
        click.echo(f"This was at a scale of {scale:g}. The targets are meant for the full size.")


async def _play(places: Sequence[Place], seed: int, seconds: float, output: Path) -> None:
    api = await KubeClient.connect(places[0].cluster.kubeconfig)
    trials, stopping = [Trial(place, api, seed) for place in places], asyncio.Event()

    def stop() -> None:
        stopping.set()
        for trial in trials:
            trial.cut_off()

    async def run(trial: Trial) -> None:
        await trial.run(output)
        # The release could need days for the poison. It has had as long as the source took.
        if trial.place.side == SOURCE and trial.drill.poison_share:
            for other in trials:
                if other.drill == trial.drill:
                    other.cut_off()

    progress = asyncio.create_task(_show_progress(trials, output))
    try:
        for trial in trials:
            await trial.until_workers_read()
        asyncio.get_running_loop().call_later(seconds, stop)
        for alone in (True, False):
            if not stopping.is_set():
                await asyncio.gather(*(run(trial) for trial in trials if trial.drill.alone == alone))
    finally:
        await end(progress)
        await api.close()
        _write(trials, output)


def _write(trials: Sequence[Trial], output: Path) -> None:
    begun = (trial for trial in trials if trial.record.seconds)
    results = {(trial.drill, trial.place.side): figures(trial.drill, trial.record) for trial in begun}
    (output / "results.json").write_text(f"{json.dumps(as_json(results), indent=2)}\n")
    (output / "results.md").write_text(f"{as_markdown(results)}\n")


async def _show_progress(trials: Sequence[Trial], output: Path) -> None:
    began = time.monotonic()
    while True:
        await asyncio.sleep(30)
        _write(trials, output)
        click.echo(f"After {time.monotonic() - began:.0f} s", err=True)
        for trial in trials:
            if trial.record.seconds and not trial.record.ended:
                found = figures(trial.drill, trial.record)
                click.echo(
                    f"  {trial!s:24}{found.good_done:7,} done{found.failed_calls:8,} failed calls"
                    f"{len(trial.record.dead_lettered):7,} dead letters",
                    err=True,
                )


main()
