"""Options that several commands share. Nothing slow is imported here: help must be quick."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from streamherd.cli.completion import suggest

LOG_LEVELS = click.Choice(("debug", "info", "warning", "error"), case_sensitive=False)

F = TypeVar("F", bound=Callable[..., Any])


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def bare_name(name: str | None) -> str | None:
    """`scg/orders`, as `kubectl get -o name` prints it, means `orders`."""
    return name and name.strip().rpartition("/")[2]


def name_argument(*, required: bool = False, of: str = "groups", **more: Any) -> Callable[[F], F]:
    more.setdefault("callback", lambda _, __, name: bare_name(name))
    return click.argument("name", required=required, shell_complete=suggest(of), **more)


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


def duration(flag: str, default: str, **more: Any) -> Callable[[F], F]:
    return click.option(flag, type=_seconds, default=default, metavar="DURATION", **more)


def _seconds(text: str) -> float:
    from streamherd.api.duration import Duration

    return Duration(text).seconds
