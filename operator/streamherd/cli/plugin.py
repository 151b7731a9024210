"""The plugin's commands as people type them. What each does is in the module that it names."""

from typing import Any

import click

from streamherd.cli import options
from streamherd.cli.options import run


@click.command()
@options.name_argument(required=False)
@options.together(options.operator, options.all_namespaces, options.output)
def status(**given: Any) -> None:
    """Show how a group is doing, or list them all.

    Exits with 3 if a group is not ready, has entries held or lost, or its operator does not answer.
    """
    run("overview.status", given)


@click.command()
@options.name_argument(required=False)
@options.together(options.operator, options.all_namespaces)
@click.option("--interval", type=options.seconds, default="1s", show_default=True, metavar="DURATION")
@click.option(
    "--frames", type=click.IntRange(1), help="Stop after so many. Default: at Ctrl-C, or 1 in a pipe."
)
def top(**given: Any) -> None:
    """Watch backlog, rates and workers live."""
    run("overview.top", given)


@click.command()
@options.name_argument(required=False)
@click.option("--consumer", help="Only this consumer's entries.")
@click.option(
    "--held-for", type=options.seconds, default="0s", metavar="DURATION", help="Only those held this long."
)
@options.together(options.limit(50, "entries"), options.operator, options.bare_redis, options.output)
def pending(**given: Any) -> None:
    """Show who holds what, for how long, on which attempt."""
    run("holdings.pending", given)


@click.command()
@options.name_argument(required=True)
@options.cluster
def pause(**given: Any) -> None:
    """Stop a group's workers. Entries wait in Redis.

    It sets an annotation, which a GitOps tool leaves alone.
    """
    run("pausing.pause", given)


@click.command()
@options.name_argument(required=True)
@options.cluster
def resume(**given: Any) -> None:
    """Start a paused group's workers again."""
    run("pausing.resume", given)


@click.command()
@click.argument("name", required=False, metavar="[NAME | URL]", shell_complete=options.suggest("groups"))
@click.option(
    "--silent-for",
    type=options.seconds,
    default="5m",
    show_default=True,
    metavar="DURATION",
    help="The silence after which a consumer counts as a ghost.",
)
@click.option("--strict", is_flag=True, help="Exit with 3 for warnings too.")
@options.together(options.operator, options.all_namespaces, options.bare_redis, options.output)
def doctor(name: str | None, **given: Any) -> None:
    """Check a group, or a bare Redis, against the production checklist. It changes nothing.

    \b
      kubectl scg doctor notifications
      streamherd doctor redis://localhost:6379/0

    Exits with 3 if a check fails.
    """
    where = {"url": name} if name and ":" in name else {"name": options.bare_name(name)}
    run("checking.doctor", given | where)


@click.command()
@click.argument("deployment", required=False, shell_complete=options.suggest("deployments"))
@click.option(
    "-f",
    "--filename",
    "files",
    type=click.Path(exists=True, allow_dash=True),
    multiple=True,
    help="Read manifests from this file or folder, or - for standard input, and not from the cluster.",
)
@click.option("--name", "new_name", help="The resource's name. Default: the Deployment's.")
@click.option("--container", help="The container that reads the streams.")
@click.option("--url", help="The Redis URL, where it cannot be worked out.")
@click.option("--stream", "streams", multiple=True, metavar="KEY", help="Likewise the stream.")
@click.option("--group", help="Likewise the consumer group.")
@options.together(options.cluster, options.output)
def init(deployment: str | None, **given: Any) -> None:
    """Write a StreamConsumerGroup from a Deployment and its KEDA ScaledObject, if it has one.

    The manifest goes to standard output, and what to check goes to standard error. Nothing is applied.
    """
    run("adoption.command.init", given | {"name": options.bare_name(deployment)})


@click.command()
@click.pass_context
def version(ctx: click.Context) -> None:
    """Print the version."""
    ctx.find_root().command.main(["--version"], ctx.find_root().info_name)


@click.group()
def dlq() -> None:
    """List, show, export, replay or purge dead letters."""


_letters = options.together(
    options.operator,
    options.bare_redis,
    click.option("--dead-letter-stream", metavar="KEY", help="With --url, if it is not the default."),
)
_chosen_letters = options.together(
    click.argument("ids", nargs=-1, metavar="[ID]..."),
    click.option("--reason", help="Only letters with this reason, such as MaxAttempts."),
    click.option("--consumer", help="Only letters that this consumer held last."),
    click.option("--contains", metavar="TEXT", help="Only letters with this text in a value or the error."),
    click.option(
        "--field", "fields", multiple=True, metavar="NAME=VALUE", help="Only letters with this field."
    ),
    click.option("--since", metavar="TIME", help="Only letters since then: 2h (ago), or 2026-01-31T09:00Z."),
    click.option("--until", metavar="TIME", help="Only letters until then."),
    _letters,
)
_dry_run = click.option("--dry-run", is_flag=True, help="Say what would be done, and change nothing.")


@dlq.command("list")
@options.name_argument(required=False)
@options.together(_chosen_letters, options.limit(50, "letters"), options.output)
def list_letters(**given: Any) -> None:
    """List dead letters, the newest first."""
    run("letters.list_letters", given)


@dlq.command()
@options.name_argument(required=False)
@click.argument("ids", nargs=-1, metavar="ID...")
@options.together(_letters, options.output)
def show(**given: Any) -> None:
    """Show dead letters in full."""
    run("letters.show", given)


@dlq.command()
@options.name_argument(required=False)
@options.together(_chosen_letters, options.limit(0, "letters"))
def export(**given: Any) -> None:
    """Print dead letters as JSON lines, the oldest first, with every byte kept."""
    run("letters.export", given)


@dlq.command()
@options.name_argument(required=False)
@options.together(_chosen_letters, options.limit(0, "letters"), _dry_run, options.output)
@click.option(
    "--allow-duplicates",
    is_flag=True,
    help="Add a trimmed entry to its stream again even where other readers will see it a second time.",
)
def replay(**given: Any) -> None:
    """Give dead letters back to this group alone, with fresh attempts.

    It is safe to interrupt and to repeat. Exits with 3 if some letters had to stay.
    """
    run("letters.replay", given)


@dlq.command()
@options.name_argument(required=False)
@options.together(_chosen_letters, options.limit(0, "letters"), _dry_run, options.output)
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
def purge(**given: Any) -> None:
    """Delete dead letters for good. It asks first."""
    run("letters.purge", given)
