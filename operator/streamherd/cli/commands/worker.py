"""`streamherd worker`."""

import os
import signal
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import click

from streamherd.api.problem import Problem
from streamherd.cli.exits import exit_for
from streamherd.cli.options import LOG_LEVELS

_VARIABLES = {
    "url": "REDIS_URL",
    "group": "CONSUMER_GROUP",
    "name": "CONSUMER_NAME",
    "start_from": "STREAMHERD_START_FROM",
    "lease": "STREAMHERD_LEASE",
    "host": "STREAMHERD_PROBE_HOST",
    "port": "STREAMHERD_PROBE_PORT",
}
# The operator has made only the group that its own variables name.
_NAMING_THE_GROUP = {"REDIS_URL", "CONSUMER_GROUP"}


@click.command(short_help="Run a Python worker.")
@click.argument("target", metavar="MODULE:APP")
@click.option("--url", help="Redis's URL. [env: REDIS_URL; default: redis://localhost:6379/0]")
@click.option("--stream", "streams", multiple=True, help="A stream to read; repeatable. [env: STREAM_NAMES]")
@click.option("--group", help="The consumer group. [env: CONSUMER_GROUP]")
@click.option("--name", help="The consumer's name. [env: CONSUMER_NAME; default: the host name]")
@click.option(
    "--start-from",
    metavar="Beginning|End|ID",
    help="Where a missing group starts, on a stream that has entries. [env: STREAMHERD_START_FROM]",
)
@click.option(
    "--lease",
    metavar="DURATION",
    help="How long a frozen worker keeps its entries. [env: STREAMHERD_LEASE; default: 15s]",
)
@click.option("--port", metavar="PORT", help="Serve probes and metrics. [env: STREAMHERD_PROBE_PORT]")
@click.option("--host", help="The address to serve them on. [env: STREAMHERD_PROBE_HOST; default: 0.0.0.0]")
@click.option(
    "--log-level",
    type=LOG_LEVELS,
    default="info",
    envvar="STREAMHERD_LOG_LEVEL",
    show_envvar=True,
)
def worker(target: str, streams: tuple[str, ...], log_level: str, **flags: str | None) -> None:
    """Run the Worker named APP in MODULE. Flags win over the variables that the operator sets."""
    # A container's first process would ignore a SIGTERM that comes during the imports.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    from streamherd.logs import configure_logging
    from streamherd.worker import Settings, Worker
    from streamherd.worker.exiting import bounded_exit, exit_code

    # Before the import, so that the module sees them too, and may set up its own logging.
    given = {_VARIABLES[flag]: value for flag, value in flags.items() if value is not None}
    other_group = any(given[name] != os.environ.get(name) for name in given.keys() & _NAMING_THE_GROUP)
    os.environ.update(given)
    configure_logging(log_level)
    app = _load(target)
    if not isinstance(app, Worker):
        raise click.UsageError(f"{target} is a {type(app).__name__}, not a streamherd.worker.Worker.")
    settings = Settings.from_environment(streams=streams)
    with bounded_exit(
        lambda error: exit_for(error.reason) if isinstance(error, Problem) else exit_code(error)
    ):
        app.run(replace(settings, in_managed_pod=False) if other_group else settings)


def _load(target: str) -> object:
    path, _, name = target.partition(":")
    module_name = path.removesuffix(".py").removeprefix("./").replace("/", ".")
    if not all(part.isidentifier() for part in (*module_name.split("."), name or "app")):
        raise click.UsageError(f"{target!r} is not MODULE:APP, such as orders.worker:app.")
    sys.path.insert(0, str(Path.cwd()))
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        # A module that the user's own code misses deserves its traceback.
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise ImportError(f"{module_name} could not be imported: {error}") from error
        raise click.UsageError(
            f"No module named {module_name} is installed, or lies in {Path.cwd()}."
        ) from None
    try:
        return getattr(module, name or "app")
    except AttributeError:
        raise click.UsageError(f"Module {module_name} has nothing named {name or 'app'}.") from None
