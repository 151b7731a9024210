"""What a worker reads and from where, as its environment says."""

import math
import os
import re
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from pydantic import ValidationError

from streamherd.api import worker_config
from streamherd.api.duration import seconds
from streamherd.api.problem import Problem, Reason
from streamherd.api.spec import MAX_STREAMS, START_PATTERN
from streamherd.api.text import as_bytes
from streamherd.api.worker_config import WeightedStream, WorkerConfig
from streamherd.streams.client.endpoint import Endpoint
from streamherd.streams.group import Rules
from streamherd.streams.keys import default_dead_letter_stream

_ALWAYS_SET = {"KUBERNETES_SERVICE_HOST", "STREAM_NAME", "STREAM_NAMES", "DEAD_LETTER_STREAM"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    endpoint: Endpoint
    config: WorkerConfig
    group: str
    consumer: str = field(default_factory=socket.gethostname)
    dead_letter_stream: str | None = None
    start_from: str | None = None
    lease: float = 15
    """Seconds for which a frozen or cut-off worker keeps its entries."""
    host: str = "0.0.0.0"
    port: int | None = None
    """Where probes and metrics are served. Without it nothing listens."""
    in_managed_pod: bool = False
    """The operator has made the group, and no other pod has this consumer's name."""

    def __post_init__(self) -> None:
        names = [stream.name for stream in self.config.streams]
        if not names or not all(names):
            raise _invalid("No stream is named. Set STREAM_NAME, or pass --stream.")
        if len(set(names)) < len(names) or len(names) > MAX_STREAMS:
            raise _invalid(f"A worker reads at most {MAX_STREAMS} streams, each named once.")
        if not self.group:
            raise _invalid("No consumer group is named. Set CONSUMER_GROUP, or pass --group.")
        if self.consumer.startswith("streamherd:"):
            raise _invalid("CONSUMER_NAME must not begin with streamherd:, as the holding consumers do.")
        if self.dead_letter_stream in names:
            raise _invalid("DEAD_LETTER_STREAM must not be a stream that the worker reads.")
        if self.start_from and not re.fullmatch(START_PATTERN, self.start_from):
            raise _invalid("STREAMHERD_START_FROM must be Beginning, End or an id such as 1700000000000-0.")
        if self.lease < 1:
            raise _invalid("STREAMHERD_LEASE must be at least 1s.")

    @classmethod
    def from_environment(
        cls, environment: Mapping[str, str] = os.environ, *, streams: Sequence[str] = ()
    ) -> Self:
        """`streams` replaces those that the environment names."""
        given = {name: value.strip() for name, value in environment.items() if value.strip()}
        port = given.get("STREAMHERD_PROBE_PORT")
        if port and not (port.isdecimal() and 0 < int(port) < 65536):
            raise _invalid("STREAMHERD_PROBE_PORT must be a number from 1 to 65535.")
        try:
            lease = seconds("STREAMHERD_LEASE", given.get("STREAMHERD_LEASE", cls.lease))
        except ValueError as error:
            raise _invalid(f"{error}.") from None
        config = _config(given, streams)
        return cls(
            endpoint=Endpoint.from_environment(given),
            config=config,
            group=given.get("CONSUMER_GROUP", ""),
            consumer=given.get("CONSUMER_NAME") or socket.gethostname(),
            dead_letter_stream=given.get("DEAD_LETTER_STREAM"),
            start_from=given.get("STREAMHERD_START_FROM"),
            lease=lease,
            host=given.get("STREAMHERD_PROBE_HOST", cls.host),
            port=int(port) if port else None,
            in_managed_pod=not streams and _in_managed_pod(given, config),
        )

    @property
    def rules(self) -> Rules:
        return Rules(self.config.retry, self.config.max_entry_age)

    @property
    def max_attempts(self) -> float:
        return self.config.retry.limit or math.inf

    @property
    def dead_letters(self) -> bytes:
        if self.dead_letter_stream:
            return as_bytes(self.dead_letter_stream)
        return default_dead_letter_stream(as_bytes(self.config.streams[0].name), as_bytes(self.group))


def _config(given: Mapping[str, str], streams: Sequence[str]) -> WorkerConfig:
    try:
        config = WorkerConfig.model_validate_json(given.get(worker_config.VARIABLE, "{}"))
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"])
        raise _invalid(f"{worker_config.VARIABLE} is not valid: {where}{first['msg']}.") from None
    if config.streams and not streams:
        return config
    one, several = given.get("STREAM_NAME", ""), given.get("STREAM_NAMES", "")
    # A lone stream may have a comma in its name.
    names = streams or (several.split(",") if several not in ("", one) else [one])
    return config.model_copy(update={"streams": [WeightedStream(name=name.strip()) for name in names]})


def _in_managed_pod(given: Mapping[str, str], config: WorkerConfig) -> bool:
    """Our pods bear no mark, and adding one would restart them all. So every trait of theirs is asked for.

    A pod of ours that fails this, as on the host's network, only behaves like a worker without the operator.
    """
    name, host = given.get("CONSUMER_NAME", ""), socket.gethostname()
    return (
        given.keys() >= _ALWAYS_SET
        and config.model_fields_set >= {"streams", "retry", "grace_period_seconds"}
        # The consumer has its pod's name, and the pod is a StatefulSet's.
        and f"{host}.".startswith(f"{name}.")
        and re.fullmatch(r".+-(0|[1-9]\d*)", name) is not None
    )


def _invalid(message: str) -> Problem:
    return Problem(Reason.FAILED, message)
