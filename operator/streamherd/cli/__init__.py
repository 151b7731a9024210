"""The streamherd command, also installed as kubectl-scg."""

import sys
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path

import click

from streamherd.api.problem import Problem
from streamherd.api.text import printable
from streamherd.cli.exits import Exit, Failure

# Each command's module and summary, so that help imports none of them.
_COMMANDS = {
    "status": ("plugin", "Show how a group is doing, or list them all."),
    "top": ("plugin", "Watch backlog, rates and workers live."),
    "pending": ("plugin", "Show who holds what, for how long, on which attempt."),
    "dlq": ("plugin", "List, show, export, replay or purge dead letters."),
    "pause": ("plugin", "Stop a group's workers."),
    "resume": ("plugin", "Start a paused group's workers again."),
    "doctor": ("plugin", "Check a group, or a bare Redis, against the production checklist."),
    "init": ("plugin", "Write a StreamConsumerGroup from a Deployment."),
    "completion": ("completion", "Print the completion script for a shell."),
    "version": ("plugin", "Print the version."),
    "operator": ("operator", "Run the operator."),
    "worker": ("worker", "Run a Python worker."),
}
LOG_LEVELS = ("debug", "info", "warning", "error")
COMPLETE_VARIABLE = "_STREAMHERD_COMPLETE"
_KUBECTL_FLAGS = ("-n", "--namespace", "--context", "--kubeconfig", "-o", "--output")
_OPERATOR_EXTRA = {"aiohttp", "kopf", "kubernetes"}


def _command_first(words: list[str]) -> list[str]:
    """kubectl takes its own flags anywhere, as in `kubectl scg -n shop dlq list`."""
    command: list[str] = []
    flags: list[str] = []
    rest = list(words)
    while rest and command in ([], ["dlq"]):
        if rest[0] in _KUBECTL_FLAGS:
            flags += rest[:2]
            del rest[:2]
        elif rest[0].startswith((*_KUBECTL_FLAGS, "-A", "--all-namespaces")):
            flags.append(rest.pop(0))
        else:
            command.append(rest.pop(0))
    return [*command, *flags, *rest]


class _LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"{__name__}.{_COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if (
            args[0] not in _COMMANDS
            and not ctx.resilient_parsing
            and (near := get_close_matches(args[0], _COMMANDS))
        ):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {near[0]!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _command_first(args))

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Problem as problem:
            raise Failure(printable(problem.message, 2000), Exit.for_reason(problem.reason)) from problem
        except KeyboardInterrupt:
            raise Failure("Interrupted.", Exit.INTERRUPTED) from None
        except ModuleNotFoundError as error:
            if str(error.name).partition(".")[0] not in _OPERATOR_EXTRA:
                raise
            raise Failure(
                'This command needs the operator extra: run pip install ".[operator]" in a checkout.'
            ) from None


@click.group(cls=_LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamherd")
def commands() -> None:
    """Run, watch and mend Redis Streams consumer groups."""


def main() -> None:
    as_plugin = Path(sys.argv[0]).stem == "kubectl-scg"
    commands(prog_name="kubectl scg" if as_plugin else "streamherd", complete_var=COMPLETE_VARIABLE)
