"""Completion, for shells and for kubectl."""

import sys
from collections.abc import Callable
from contextlib import suppress

import click
from click.shell_completion import ShellComplete, get_completion_class

from streamherd.api.problem import Problem
from streamherd.cli.target import Target

COMPLETE_VARIABLE = "_STREAMHERD_COMPLETE"
_PATIENCE = 3
# The last line of an answer to kubectl is one of Cobra's directives.
_COMPLETE_FILES, _NO_FILES = ":0", ":4"


@click.command(short_help="Print the completion script for a shell.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the completion script for the streamherd command.

    \b
      source <(streamherd completion bash)

    `kubectl scg` needs none: kubectl's own completion calls kubectl_complete-scg.
    """
    script, root = get_completion_class(shell), click.get_current_context().find_root().command
    assert script
    click.echo(script(root, {}, "streamherd", COMPLETE_VARIABLE).source())


def answer_kubectl(root: click.Command) -> None:
    """The words so far are the arguments, the last being the one to complete."""
    *words, typed = sys.argv[1:] or [""]
    found = ShellComplete(root, {}, "kubectl scg", COMPLETE_VARIABLE).get_completions(words, typed)
    for item in found:
        if item.type == "plain":
            click.echo(f"{item.value}\t{item.help}" if item.help else item.value)
    click.echo(_NO_FILES if all(item.type == "plain" for item in found) else _COMPLETE_FILES)


def suggest(what: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
        import asyncio

        # An error here would only garble the prompt.
        with suppress(Problem, TimeoutError, ModuleNotFoundError):
            names = asyncio.run(asyncio.wait_for(_names(what, Target.take_from(dict(ctx.params))), _PATIENCE))
            return [name for name in names if name.startswith(typed)]
        return []

    return complete


async def _names(what: str, target: Target) -> list[str]:
    from streamherd.cli.cluster import connected
    from streamherd.kube.kubeconfig import read_kubeconfig
    from streamherd.kube.paths import DEPLOYMENTS, NAMESPACES, RESOURCES

    if what == "contexts":
        return list(read_kubeconfig(target.kubeconfig, target.context).namespaces)
    async with connected(target) as cluster:
        kind = DEPLOYMENTS if what == "deployments" else RESOURCES
        path = NAMESPACES.path() if what == "namespaces" else kind.path(cluster.namespace)
        return [item["metadata"]["name"] for item in await cluster.api.list(path, metadata_only=True)]
