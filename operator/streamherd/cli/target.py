"""Which groups a command is about, and how to reach them."""

from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class Target:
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
