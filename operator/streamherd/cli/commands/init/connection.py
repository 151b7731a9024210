"""From settings to spec.redis, with no credential written out."""

from dataclasses import dataclass, field
from typing import Any

from streamherd.api.spec import SecretKey
from streamherd.cli.commands.init.manifests import Json
from streamherd.cli.commands.init.settings import Settings, Value
from streamherd.cli.exits import CommandError
from streamherd.streams.client.endpoint import REDIS_PORT, SENTINEL_PORT, Address, Endpoint

_ON = ("true", "enable", "1", "yes", "on")


@dataclass
class NewSecret:
    """The Secret that the user is asked to make, for what the Deployment has in plain text."""

    name: str
    keys: dict[str, str] = field(default_factory=dict)
    """The key for each plain text."""

    def reference(self, key: str, value: Value) -> Json:
        if isinstance(value, SecretKey):
            return value.model_dump()
        taken = set(self.keys.values())
        return {
            "name": self.name,
            "key": self.keys.setdefault(value, f"{key}-{len(taken)}" if key in taken else key),
        }


def _plain(settings: Settings, key: str) -> str:
    value = settings.get(key, "")
    if isinstance(value, SecretKey):
        raise CommandError(
            f"Redis's {key} is in the Secret {value.name}, which init does not read. Give --url."
        )
    return value


def _addresses(settings: Settings, default_port: int) -> list[Address]:
    written = _plain(settings, "address").split(",")
    if "address" not in settings:
        hosts, ports = _plain(settings, "host").split(","), _plain(settings, "port").split(",")
        written = [
            f"{host}:{port.strip()}".rstrip(":")
            for host, port in zip(hosts, ports * len(hosts), strict=False)
        ]
    return [Address.parse(address, default_port) for address in written]


def _where(settings: Settings, topology: str, secret: NewSecret) -> Json:
    url = settings.get("url")
    if isinstance(url, SecretKey):
        return {"urlFrom": url.model_dump()}
    if url and "$(" in url:
        raise CommandError("The Redis URL is put together from variables that cannot be read. Give --url.")
    if url:
        Endpoint.from_url(url)
        return {"urlFrom": secret.reference("url", url)} if "@" in url else {"url": url}
    if not {"address", "host"} & settings.keys():
        raise CommandError("No variable or KEDA trigger says where Redis is. Give --url redis://HOST:6379/0.")
    addresses = _addresses(settings, SENTINEL_PORT if topology == "sentinel" else REDIS_PORT)
    # KEDA keeps its tls switch in a Secret, where it is hardly ever there to say "disable".
    switches = (settings.get("enableTLS"), settings.get("tls"))
    uses_tls = any(isinstance(each, SecretKey) or str(each).lower() in _ON for each in switches)
    database = "0" if topology == "cluster" else _plain(settings, "databaseIndex") or "0"
    written = f"{'rediss' if uses_tls else 'redis'}://{addresses[0]}/{database}"
    Endpoint.from_url(written)
    return {"url": written} | (
        {"sentinel": {"addresses": list(map(str, addresses))}} if topology == "sentinel" else {}
    )


def redis_spec(settings: Settings, topology: str, secret: NewSecret) -> Json:
    """`topology` is `sentinel`, `cluster` or empty."""

    def references(**fields: str) -> dict[str, Any]:
        return {
            f"{name}From": secret.reference(key, settings[key])
            for name, key in fields.items()
            if key in settings
        }

    spec = _where(settings, topology, secret) | references(username="username", password="password")
    if tls := references(ca="ca", cert="cert", key="key"):
        spec["tls"] = tls
    if topology == "cluster":
        spec["cluster"] = True
    if topology == "sentinel":
        spec["sentinel"] = {
            "masterName": _plain(settings, "sentinelMaster"),
            **spec.get("sentinel", {}),
            **references(username="sentinelUsername", password="sentinelPassword"),
        }
    return spec
