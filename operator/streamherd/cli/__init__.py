"""The streamherd command, also installed as kubectl-scg."""

import sys
from importlib import import_module
from pathlib import Path

import click

from streamherd.api.problem import Problem
from streamherd.api.text import printable
from streamherd.cli.exits import Exit, Failure

# Each command's module and summary, so that help imports none of them.
_COMMANDS = {
    "operator": ("operator", "Run the operator."),
    "worker": ("worker", "Run a Python worker."),
}
_OPERATOR_EXTRA = {"aiohttp", "kopf", "kubernetes"}


class _LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"{__name__}.{_COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Problem as problem:
            raise Failure(printable(problem.message, 2000), Exit.for_reason(problem.reason)) from problem
        except ModuleNotFoundError as error:
            if error.name not in _OPERATOR_EXTRA:
                raise
            raise Failure(
                'This command needs the operator extra: pip install "streamherd[operator]"'
            ) from None


@click.group(cls=_LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamherd")
def commands() -> None:
    """Run, watch and mend Redis Streams consumer groups."""


def main() -> None:
    as_plugin = Path(sys.argv[0]).stem == "kubectl-scg"
    commands(prog_name="kubectl scg" if as_plugin else "streamherd", complete_var="_STREAMHERD_COMPLETE")
