import asyncio
import contextlib
import signal
import sys

import click

from chaos.plan import PROFILES
from chaos.report import report
from chaos.run import Run
from chaos.sabotage import SABOTAGES, operator_image
from chaos.stage import ChaosCluster, open_stage
from dev.images import Image
from dev.shell import ROOT, DevError


@click.command()
@click.argument("profile", type=click.Choice(list(PROFILES)), default="full")
@click.option("--seed", default=1, show_default=True, help="Decides the faults, their times and the poison.")
@click.option("--recovery/--no-recovery", default=True, help="Without recovery the audit must fail.")
@click.option(
    "--sabotage", type=click.Choice(list(SABOTAGES)), help="Break the operator. The audit must fail."
)
@click.option(
    "--keep", is_flag=True, help="Use the cluster that an earlier run kept, if any, and leave it up."
)
def main(profile: str, seed: int, recovery: bool, sabotage: str | None, keep: bool) -> None:
    """Send entries through three kinds of worker while faults strike, and account for every one."""
    if obstacle := ChaosCluster.obstacle():
        raise click.ClickException(f"The faults need a cluster on this machine's own kernel, but {obstacle}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped then too.
    cluster = ChaosCluster("chaos")
    output = (
        ROOT
        / "build/chaos"
        / "-".join(filter(None, [profile, str(seed), sabotage, "" if recovery else "no-recovery"]))
    )

    async def play(operator: Image) -> bool:
        async with open_stage(cluster, PROFILES[profile], operator) as stage:
            audit = await Run(stage, PROFILES[profile], seed).play(recovery=recovery, output=output)
            (output / "report.md").write_text(f"{report(audit)}\n")
            click.echo(f"\n{report(audit)}\n\nThe timeline and the logs are in {output}")
            return not audit.failures

    try:
        with contextlib.ExitStack() as stack:
            if not keep:
                stack.callback(cluster.down)
            if not (keep and cluster.daemons.find("node1")):
                cluster.up()
            sys.exit(0 if asyncio.run(play(stack.enter_context(operator_image(sabotage)))) else 1)
    except DevError as error:
        raise click.ClickException(str(error)) from None


main()
