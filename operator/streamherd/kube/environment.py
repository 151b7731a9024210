"""The variables and files that tell a worker where to read. Credentials go by reference alone."""

from streamherd.api import worker_config
from streamherd.api.spec import RedisSpec, SecretKey, Spec
from streamherd.kube.client import Json
from streamherd.streams.client.endpoint import Endpoint
from streamherd.streams.keys import default_dead_letter_stream

TLS_VOLUME = "streamherd-tls"
TLS_FOLDER = "/var/run/streamherd/tls"


def dead_letter_stream(spec: Spec) -> str:
    if spec.dead_letter and spec.dead_letter.stream:
        return spec.dead_letter.stream
    return default_dead_letter_stream(spec.streams[0].name.encode(), spec.group.encode()).decode()


def variables(spec: Spec, endpoint: Endpoint) -> list[Json]:
    config = worker_config.WorkerConfig(
        streams=[worker_config.WeightedStream(name=each.name, weight=each.weight) for each in spec.streams],
        retry=spec.retry,
        max_entry_age=spec.recovery.max_entry_age,
        grace_period_seconds=spec.template.grace_period_seconds,
    )
    values = {
        "STREAM_NAME": spec.streams[0].name,
        "STREAM_NAMES": ",".join(stream.name for stream in spec.streams),
        "CONSUMER_GROUP": spec.group,
        "DEAD_LETTER_STREAM": dead_letter_stream(spec),
        **_redis_values(spec.redis, endpoint),
        worker_config.VARIABLE: config.as_variable(),
    }
    name = {"name": "CONSUMER_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    return [name, *(_variable(name, value) for name, value in values.items() if value)]


def _redis_values(redis: RedisSpec, endpoint: Endpoint) -> dict[str, str | SecretKey | None]:
    values: dict[str, str | SecretKey | None] = {
        "REDIS_URL": redis.url_from or (redis.url or "").strip(),
        "REDIS_USERNAME": redis.username_from,
        "REDIS_PASSWORD": redis.password_from,
        "REDIS_CLUSTER": "true" if redis.cluster else None,
        "REDIS_TLS_SERVER_NAME": redis.tls.server_name if redis.tls else None,
    }
    values |= {variable: f"{TLS_FOLDER}/{file}" for variable, file, _ in _tls_files(redis)}
    if redis.sentinel and endpoint.sentinels:
        values["REDIS_SENTINELS"] = ",".join(map(str, endpoint.sentinels.addresses))
        values["REDIS_SENTINEL_MASTER"] = redis.sentinel.master_name
        values["REDIS_SENTINEL_USERNAME"] = redis.sentinel.username_from
        values["REDIS_SENTINEL_PASSWORD"] = redis.sentinel.password_from
    elif redis.url:
        # As the user wrote it: `endpoint` has the name in full, which a certificate may not bear.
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
