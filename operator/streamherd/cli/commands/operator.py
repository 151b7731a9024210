"""`streamherd operator`."""

from collections.abc import Callable
from typing import Any

import click

from streamherd.cli.options import LOG_LEVELS


class _Names(click.types.StringParamType):
    """In a variable, several are separated by commas or spaces."""

    def split_envvar_value(self, rv: str) -> list[str]:
        return rv.replace(",", " ").split()


def _option(flag: str, *names: str, **settings: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    variable = "STREAMHERD_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, show_default=True, **settings)


@click.command()
@_option("--namespace", "namespaces", multiple=True, type=_Names(), help="Watch only this one. Repeatable.")
@_option("--selector", default="", help="Look after only the resources with these labels.")
@_option("--lease-name", default="streamherd", help="Replicas with the same Lease take turns.")
@_option("--lease-namespace", default="default", help="Where that Lease is.")
@_option(
    "--allowed-host", "allowed_hosts", multiple=True, type=_Names(), help="Dial no other Redis. Repeatable."
)
@_option("--port", default=8080, type=click.IntRange(0, 65535), help="For probes, metrics and the plugin.")
@_option("--log-level", default="info", type=LOG_LEVELS)
@_option("--kubeconfig", type=click.Path(exists=True, dir_okay=False), help="For running outside a cluster.")
def operator(log_level: str, **options: Any) -> None:
    """Run the operator."""
    import asyncio

    from streamherd.controller import app
    from streamherd.logs import configure_logging

    configure_logging(log_level)
    asyncio.run(app.run(app.OperatorSettings(**options)))
