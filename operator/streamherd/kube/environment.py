"""The variables and files that tell a worker where to read. Credentials go by reference alone."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from streamherd.api import names, worker_config
from streamherd.api.problem import Problem
from streamherd.api.resource import EarlierDeadLetter
from streamherd.api.spec import RedisSpec, SecretKey, Spec
from streamherd.streams.client.endpoint import Address, Endpoint
from streamherd.streams.keys import default_dead_letter_stream, require_one_slot

# Not kube/client.py's, because init must work without the Kubernetes client.
Json = dict[str, Any]

TLS_VOLUME = "streamherd-tls"
TLS_FOLDER = "/var/run/streamherd/tls"


def dead_letter_stream(spec: Spec) -> str:
    """The one that the user names; else the default that was chosen earlier; else the first stream's."""
    first, key = spec.streams[0].name.encode(), spec.dead_letter.stream if spec.dead_letter else None
    default = default_dead_letter_stream(first, spec.group.encode()).decode()
    if not key or not isinstance(spec.dead_letter, EarlierDeadLetter):
        return key or default
    # Any other key was the user's, who has since taken it out of the spec.
    if key.startswith("streamherd:{") and key.split(":")[-2:] == default.split(":")[-2:]:
        with suppress(Problem):
            require_one_slot([first, key.encode()] if spec.redis.cluster else [])
            return key
    return default


def variables(spec: Spec, endpoint: Endpoint, in_use: Collection[str], url: SecretKey | None) -> list[Json]:
    """`url` stands in for the spec's."""
    given = values(spec, in_use, endpoint.sentinels.addresses if endpoint.sentinels else ())
    if url:
        given["REDIS_URL"] = url
    name = {"name": "CONSUMER_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    return [name, *(_variable(name, value) for name, value in given.items())]


def values(spec: Spec, in_use: Collection[str], sentinels: Sequence[Address]) -> dict[str, str | SecretKey]:
    streams = [stream for stream in spec.streams if stream.name in in_use]
    config = worker_config.WorkerConfig(
        streams=[worker_config.WeightedStream(name=each.name, weight=each.weight) for each in streams],
        retry=spec.retry,
        max_entry_age=spec.recovery.max_entry_age,
        grace_period_seconds=spec.template.grace_period_seconds,
    )
    given = {
        "STREAM_NAME": streams[0].name,
        "STREAM_NAMES": ",".join(stream.name for stream in streams),
        "CONSUMER_GROUP": spec.group,
        "DEAD_LETTER_STREAM": dead_letter_stream(spec),
        **_redis_values(spec.redis, sentinels),
        worker_config.VARIABLE: config.as_variable(),
    }
    return {name: value for name, value in given.items() if value}


def hidden_by(name: str, container: Json, kind: str) -> list[Json]:
    """The keys in `envFrom` that our variable would hide, should they exist. The last of them would win.

    `kind` is secretRef or configMapRef. There are none if the container's own `env` has the variable.
    """
    if any(variable.get("name") == name for variable in container.get("env") or ()):
        return []
    return [
        {"name": bundle[kind].get("name"), "key": name.removeprefix(prefix)}
        for bundle in container.get("envFrom") or ()
        if isinstance(bundle.get(kind), dict)
        and name.startswith(prefix := str(bundle.get("prefix") or ""))
        and name != prefix
    ]


def url_source(template: Json) -> SecretKey | None:
    """The Secret from which we gave REDIS_URL in this pod template."""
    worker = template["metadata"].get("annotations", {}).get(names.WORKER_CONTAINER_ANNOTATION)
    for container in template["spec"]["containers"]:
        for variable in container.get("env", ()) if container["name"] == worker else ():
            if variable["name"] == "REDIS_URL":
                source = variable.get("valueFrom", {}).get("secretKeyRef")
                return SecretKey.model_validate(source) if source else None
    return None


def _redis_values(redis: RedisSpec, sentinels: Sequence[Address]) -> dict[str, str | SecretKey | None]:
    values: dict[str, str | SecretKey | None] = {
        "REDIS_URL": redis.url_from or (redis.url or "").strip(),
        "REDIS_USERNAME": redis.username_from,
        "REDIS_PASSWORD": redis.password_from,
        "REDIS_CLUSTER": "true" if redis.cluster else None,
        "REDIS_TLS_SERVER_NAME": redis.tls.server_name if redis.tls else None,
    }
    values |= {variable: f"{TLS_FOLDER}/{file}" for variable, file, _ in _tls_files(redis)}
    if redis.sentinel:
        values["REDIS_SENTINELS"] = ",".join(map(str, sentinels))
        values["REDIS_SENTINEL_MASTER"] = redis.sentinel.master_name
        values["REDIS_SENTINEL_USERNAME"] = redis.sentinel.username_from
        values["REDIS_SENTINEL_PASSWORD"] = redis.sentinel.password_from
    elif redis.url:
        # As the user wrote it: the operator dials the name in full, which a certificate may not bear.
        written = Endpoint.from_url(redis.url)
        values["REDIS_HOST"], values["REDIS_PORT"] = written.host, str(written.port)
    return values


def _variable(name: str, value: str | SecretKey) -> Json:
    if isinstance(value, SecretKey):
        return {"name": name, "valueFrom": {"secretKeyRef": {"name": value.name, "key": value.key}}}
    # Kubernetes would expand $(NAME) in a stream's name, and turn $$ into $.
    return {"name": name, "value": value.replace("$", "$$")}


def _tls_files(redis: RedisSpec) -> list[tuple[str, str, SecretKey]]:
    if not redis.tls:
        return []
    files = (
        ("REDIS_CA_FILE", "ca.crt", redis.tls.ca_from),
        ("REDIS_CERT_FILE", "tls.crt", redis.tls.cert_from),
        ("REDIS_KEY_FILE", "tls.key", redis.tls.key_from),
    )
    return [(variable, file, source) for variable, file, source in files if source]


def tls_volume(redis: RedisSpec) -> Json | None:
    sources = [
        {"secret": {"name": source.name, "items": [{"key": source.key, "path": file}]}}
        for _, file, source in _tls_files(redis)
    ]
    return {"name": TLS_VOLUME, "projected": {"sources": sources}} if sources else None
