"""Where a worker's Redis settings are to be found: in its variables, and in KEDA's triggers."""

import re
from collections.abc import Callable
from typing import Any

from pydantic import Field

from streamherd.api.spec import SecretKey
from streamherd.cli.commands.init.manifests import Json, Manifest, Manifests, Shape

Value = str | SecretKey
Settings = dict[str, Value]
"""By the names that KEDA gives them, and `url`."""

# Up to one word of the application's own may stand in front, as in APP_REDIS_URL.
_VARIABLES = {
    "url": r"(REDIS|VALKEY)_(URL|URI|DSN)|BROKER_URL",
    "address": r"REDIS_ADDR(ESS)?",
    "host": r"REDIS_HOST(NAME)?",
    "port": r"REDIS_PORT",
    "databaseIndex": r"REDIS_(DB|DATABASE)",
    "enableTLS": r"REDIS_(USE_)?(TLS|SSL)",
    "username": r"REDIS_USER(NAME)?",
    "password": r"REDIS_(PASS(WORD)?|AUTH)",
    "stream": r"(REDIS_)?STREAM(S|_NAMES?|_KEY)?",
    "consumerGroup": r"(REDIS_)?(CONSUMER_GROUP|STREAM_GROUP|GROUP)(_NAME|_ID)?",
    "consumer": r"(REDIS_)?CONSUMER(_NAME|_ID)?",
}
_PLURALS = {"addresses": "address", "hosts": "host", "ports": "port"}


class _Reference(Shape):
    name: str
    key: str = ""


class _Source(Shape):
    secret_key_ref: SecretKey | None = None
    config_map_key_ref: _Reference | None = None


class _Variable(Shape):
    name: str
    value: str | bool | None = None
    value_from: _Source | None = None


class _Bundle(Shape):
    prefix: str = ""
    config_map_ref: _Reference | None = None
    secret_ref: _Reference | None = None


class Container(Shape):
    name: str
    env: list[_Variable] | None = None
    env_from: list[_Bundle] | None = None


class Trigger(Shape):
    type: str
    metadata: dict[str, str | bool | None] = Field(default_factory=dict)
    authentication_ref: Json | None = None

    @property
    def reads_a_stream(self) -> bool:
        return self.type in ("redis-streams", "redis-cluster-streams", "redis-sentinel-streams")


class _SecretParameter(SecretKey):
    parameter: str


class _VariableParameter(Shape):
    parameter: str
    name: str


class _Authentication(Shape):
    secret_target_ref: list[_SecretParameter] | None = None
    env: list[_VariableParameter] | None = None


def as_text(value: Any) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value).strip()


def variables_of(container: Container, config_map: Callable[[str], Json]) -> dict[str, Value]:
    """As the container sees them, so far as that can be told without reading a Secret."""
    found: dict[str, Value] = {}
    for bundle in container.env_from or ():
        if bundle.config_map_ref:
            found |= {
                bundle.prefix + name: as_text(value)
                for name, value in config_map(bundle.config_map_ref.name).items()
            }

    def expanded(match: re.Match[str]) -> str:
        value = found.get(match[1])
        return value if isinstance(value, str) else match[0]

    for variable in container.env or ():
        source = variable.value_from
        if source is None:
            found[variable.name] = re.sub(r"\$\(([^)]+)\)", expanded, as_text(variable.value))
        elif source.secret_key_ref:
            found[variable.name] = source.secret_key_ref
        elif reference := source.config_map_key_ref:
            found[variable.name] = as_text(config_map(reference.name).get(reference.key))
    return {name: value for name, value in found.items() if value}


def variables_for(setting: str, names: list[str]) -> list[str]:
    """The variables that seem to hold a setting. Plain names win over prefixed ones."""
    pattern = _VARIABLES[setting]
    plain = [name for name in names if re.fullmatch(pattern, name.upper())]
    prefixed = rf"(?!(DEAD|DLQ|LOG|OUT|OUTPUT|RESULT|CACHE)_)[A-Z0-9]+_({pattern})"
    return plain or [name for name in names if re.fullmatch(prefixed, name.upper())]


def guessed(variables: dict[str, Value]) -> dict[str, list[str]]:
    """For each setting, the variables that may hold it, if they differ all of them."""
    candidates = {setting: variables_for(setting, list(variables)) for setting in _VARIABLES}
    return {
        setting: names if len({variables[name] for name in names}) > 1 else names[:1]
        for setting, names in candidates.items()
        if names
    }


def of_trigger(
    trigger: Trigger,
    variables: dict[str, Value],
    manifests: Manifests,
    namespace: str | None,
    notes: list[str],
) -> Settings:
    settings: Settings = {}

    def from_variable(setting: str, name: str) -> None:
        if name in variables:
            settings[setting] = variables[name]
        else:
            notes.append(
                f"KEDA takes {setting} from the variable {name}, whose value was not found. "
                "Set it in spec.redis."
            )

    for key, value in trigger.metadata.items():
        if key.endswith("FromEnv") and value:
            from_variable(key.removesuffix("FromEnv"), as_text(value))
        elif as_text(value):
            settings[key] = as_text(value)
    if reference := trigger.authentication_ref:
        kind = reference.get("kind", "TriggerAuthentication")
        found: Manifest | None = manifests.named(kind, reference.get("name"), namespace)
        if not found or set(found.spec) - {"secretTargetRef", "env"}:
            notes.append(
                f"The {kind} {reference.get('name')} could not be carried over in full. Check spec.redis."
            )
        authentication = _Authentication.model_validate(found.spec if found else {})
        for variable in authentication.env or ():
            from_variable(variable.parameter, variable.name)
        for secret in authentication.secret_target_ref or ():
            settings[secret.parameter] = SecretKey(name=secret.name, key=secret.key)
    return {_PLURALS.get(key, key): value for key, value in settings.items()}
