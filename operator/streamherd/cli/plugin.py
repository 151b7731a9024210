"""The plugin's commands as people type them. Each imports its work only when it runs: help must be quick."""

import gc
from dataclasses import replace
from typing import Any

import click

from streamherd.cli import options
from streamherd.cli.target import Target


class _Async(click.Command):
    """Its function takes the options that name a target as one argument, and may return an exit code."""

    def invoke(self, ctx: click.Context) -> None:
        # A long listing makes millions of objects and no cycles. Sweeping them over and over is wasted.
        gc.set_threshold(1_000_000)
        import asyncio

        assert self.callback
        ctx.exit(asyncio.run(self.callback(Target.take_from(ctx.params), **ctx.params)) or 0)


@click.command(cls=_Async)
@options.name_argument()
@options.together(options.operator, options.all_namespaces, options.output)
async def status(target: Target, output: str | None) -> int:
    """Show how a group is doing, or list them all.

    Exits with 3 if a group is not ready, has entries held or lost, or its operator does not answer.
    """
    from streamherd.cli.commands.status import status

    return await status(target, output)


@click.command(cls=_Async)
@options.name_argument()
@options.together(options.operator, options.all_namespaces)
@options.duration("--interval", "1s", show_default=True)
@click.option(
    "--frames", type=click.IntRange(1), help="Stop after so many. Default: at Ctrl-C, or 1 in a pipe."
)
async def top(target: Target, interval: float, frames: int | None) -> None:
    """Watch backlog, rates and workers live."""
    from streamherd.cli.commands.status import top

    await top(target, interval, frames)


@click.command(cls=_Async)
@options.name_argument()
@click.option("--consumer", help="Only this consumer's entries.")
@options.duration("--held-for", "0s", help="Only those held this long.")
@options.together(options.limit(50, "entries"), options.operator, options.bare_redis, options.output)
async def pending(
    target: Target, consumer: str | None, held_for: float, limit: int, output: str | None
) -> None:
    """Show who holds what, for how long, on which attempt."""
    from streamherd.cli.commands.pending import pending

    await pending(target, consumer, held_for, limit, output)


@click.command(cls=_Async)
@options.name_argument(required=True)
@options.cluster
async def pause(target: Target) -> None:
    """Stop a group's workers. Entries wait in Redis.

    It sets an annotation, which a GitOps tool leaves alone.
    """
    from streamherd.cli.commands.pause import set_paused

    await set_paused(target, True)


@click.command(cls=_Async)
@options.name_argument(required=True)
@options.cluster
async def resume(target: Target) -> None:
    """Start a paused group's workers again."""
    from streamherd.cli.commands.pause import set_paused

    await set_paused(target, False)


@click.command(cls=_Async, short_help="Check a group, or a bare Redis, against the production checklist.")
@options.name_argument(metavar="[NAME | URL]", callback=None)
@options.duration(
    "--silent-for", "5m", show_default=True, help="The silence after which a consumer counts as a ghost."
)
@click.option("--strict", is_flag=True, help="Exit with 3 for warnings too.")
@options.together(options.operator, options.all_namespaces, options.bare_redis, options.output)
async def doctor(target: Target, silent_for: float, strict: bool, output: str | None) -> int:
    """Check a group, or a bare Redis, against the production checklist. It changes nothing.

    \b
      kubectl scg doctor notifications
      streamherd doctor redis://localhost:6379/0

    Exits with 3 if a check fails.
    """
    from streamherd.cli.commands.doctor import doctor

    name = target.name or ""
    where: Any = {"name": None, "url": name} if ":" in name else {"name": options.bare_name(target.name)}
    return await doctor(replace(target, **where), silent_for, strict, output)


@click.command(cls=_Async, short_help="Write a StreamConsumerGroup from a Deployment.")
@options.name_argument(of="deployments", metavar="[DEPLOYMENT]")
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
async def init(
    target: Target, files: tuple[str, ...], new_name: str | None, container: str | None, output: str | None
) -> None:
    """Write a StreamConsumerGroup from a Deployment and its KEDA ScaledObject, if it has one.

    The manifest goes to standard output, and what to check goes to standard error. Nothing is applied.
    """
    from streamherd.cli.commands.init.command import init

    await init(target, files, new_name, container, output)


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


@dlq.command("list", cls=_Async)
@options.name_argument()
@options.together(_chosen_letters, options.limit(50, "letters"), options.output)
async def list_letters(target: Target, output: str | None, **filters: Any) -> None:
    """List dead letters, the newest first."""
    from streamherd.cli.commands.dlq import list_letters

    await list_letters(target, output, **filters)


@dlq.command(cls=_Async)
@options.name_argument()
@click.argument("ids", nargs=-1, metavar="ID...")
@options.together(_letters, options.output)
async def show(target: Target, output: str | None, ids: tuple[str, ...]) -> None:
    """Show dead letters in full."""
    from streamherd.cli.commands.dlq import show

    await show(target, output, ids)


@dlq.command(cls=_Async)
@options.name_argument()
@options.together(_chosen_letters, options.limit(0, "letters"))
async def export(target: Target, **filters: Any) -> None:
    """Print dead letters as JSON lines, the oldest first, with every byte kept."""
    from streamherd.cli.commands.dlq import export

    await export(target, **filters)


@dlq.command(cls=_Async)
@options.name_argument()
@options.together(_chosen_letters, options.limit(0, "letters"), _dry_run, options.output)
@click.option(
    "--allow-duplicates",
    is_flag=True,
    help="Add a trimmed entry to its stream again even where other readers will see it a second time.",
)
async def replay(
    target: Target, dry_run: bool, allow_duplicates: bool, output: str | None, **filters: Any
) -> int:
    """Give dead letters back to this group alone, with fresh attempts.

    It is safe to interrupt and to repeat. Exits with 3 if some letters had to stay.
    """
    from streamherd.cli.commands.dlq import replay

    return await replay(target, dry_run, allow_duplicates, output, **filters)


@dlq.command(cls=_Async)
@options.name_argument()
@options.together(_chosen_letters, options.limit(0, "letters"), _dry_run, options.output)
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
async def purge(target: Target, dry_run: bool, yes: bool, output: str | None, **filters: Any) -> None:
    """Delete dead letters for good. It asks first."""
    from streamherd.cli.commands.dlq import purge

    await purge(target, dry_run, yes, output, **filters)


COMMANDS = [status, top, pending, dlq, pause, resume, doctor, init]
