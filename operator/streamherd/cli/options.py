"""Options that several commands share. Nothing slow is imported here: help must be quick."""

import gc
from collections.abc import Callable
from dataclasses import dataclass, fields
from importlib import import_module
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Target:
    """Which groups a command is about, and how to reach them."""

    name: str | None = None
    namespace: str | None = None
    all_namespaces: bool = False
    context: str | None = None
    kubeconfig: str | None = None
    operator_url: str | None = None
    url: str | None = None
    streams: tuple[str, ...] = ()
    group: str | None = None
    dead_letter_stream: str | None = None

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> "Target":
        return cls(**{field.name: options.pop(field.name) for field in fields(cls) if field.name in options})


def run(function: str, options: dict[str, Any]) -> None:
    """Call `module.function` of this package with the target and the other options, for an exit code."""
    # A long listing makes millions of objects and no cycles. Sweeping them over and over is wasted.
    gc.set_threshold(1_000_000)
    import asyncio

    module, _, name = function.rpartition(".")
    target = Target.take_from(options)
    code = asyncio.run(getattr(import_module(f"streamherd.cli.{module}"), name)(target, **options))
    raise click.exceptions.Exit(code or 0)


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def suggest(what: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
        from streamherd.cli.completion import suggestions

        return [
            each for each in suggestions(what, Target.take_from(dict(ctx.params))) if each.startswith(typed)
        ]

    return complete


def bare_name(name: str | None) -> str | None:
    """`scg/orders`, as `kubectl get -o name` prints it, means `orders`."""
    return name and name.strip().rpartition("/")[2]


def name_argument(*, required: bool) -> Callable[[F], F]:
    return click.argument(
        "name",
        required=required,
        callback=lambda _, __, name: bare_name(name),
        shell_complete=suggest("groups"),
    )


cluster = together(
    click.option("-n", "--namespace", shell_complete=suggest("namespaces"), help="Default: the context's."),
    click.option("--context", shell_complete=suggest("contexts"), help="The kubeconfig context to use."),
    click.option("--kubeconfig", type=click.Path(exists=True, dir_okay=False), help="The kubeconfig to use."),
)
operator = together(
    cluster,
    click.option(
        "--operator-url",
        envvar="STREAMHERD_OPERATOR_URL",
        metavar="URL",
        help="Reach the operator here, such as on a forwarded port, and not through the API server.",
    ),
)
bare_redis = together(
    click.option(
        "--url", metavar="URL", help="Talk to this Redis, with no Kubernetes. Reads REDIS_PASSWORD."
    ),
    click.option("--stream", "streams", multiple=True, metavar="KEY", help="Only this stream."),
    click.option("--group", metavar="NAME", help="With --url: the consumer group."),
)
all_namespaces = click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
output = click.option(
    "-o",
    "--output",
    type=click.Choice(["json", "yaml", "wide"], case_sensitive=False),
    help="wide shows more, and cuts no lines.",
)


def limit(default: int, things: str) -> Callable[[F], F]:
    return click.option(
        "--limit",
        type=click.IntRange(0),
        default=default,
        show_default=True,
        help=f"At most so many {things}; 0 for all.",
    )


def seconds(text: str) -> float:
    from streamherd.api.duration import Duration

    return Duration(text).seconds
