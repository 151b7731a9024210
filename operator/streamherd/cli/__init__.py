"""The streamherd command, also installed as kubectl-scg."""

import sys
from pathlib import Path

import click

from streamherd.api.problem import Problem
from streamherd.cli import plugin
from streamherd.cli.commands.operator import operator
from streamherd.cli.commands.worker import worker
from streamherd.cli.completion import COMPLETE_VARIABLE, answer_kubectl, completion
from streamherd.cli.exits import CommandError, Exit, exit_for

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


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _command_first(args))

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Problem as problem:
            raise CommandError(problem.message, exit_for(problem.reason)) from problem
        except KeyboardInterrupt:
            raise CommandError("Interrupted.", Exit.INTERRUPTED) from None
        except ModuleNotFoundError as error:
            if str(error.name).partition(".")[0] not in _OPERATOR_EXTRA:
                raise
            raise CommandError(
                'This command needs the operator extra: run pip install ".[operator]" in a checkout.'
            ) from None


@click.command()
def version() -> None:
    """Print the version."""
    root.main(["--version"], click.get_current_context().find_root().info_name)


@click.group(
    cls=_Root,
    commands=[*plugin.COMMANDS, completion, version, operator, worker],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="streamherd")
def root() -> None:
    """Run, watch and mend Redis Streams consumer groups."""


def main() -> None:
    as_plugin = Path(sys.argv[0]).stem == "kubectl-scg"
    root(prog_name="kubectl scg" if as_plugin else "streamherd", complete_var=COMPLETE_VARIABLE)


def complete_for_kubectl() -> None:
    answer_kubectl(root)
