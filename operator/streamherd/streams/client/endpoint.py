"""Where a Redis is and how to log in to it: a plain value, on which connection pools are keyed."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote, urlsplit

from streamherd.api.problem import Problem, Reason

DEFAULT_URL = "redis://localhost:6379/0"
REDIS_PORT = 6379
SENTINEL_PORT = 26379

_USES_TLS = {"redis": False, "rediss": True, "valkey": False, "valkeys": True}
_HOST = re.compile(r"[a-z0-9_.-]{1,254}|[0-9a-f:.]{2,45}")
_DATABASE = re.compile(r"/?|/([0-9]{1,9})/?")
_ESCAPING = "Percent-encode any / ? # or @ in the password."

Locator = Callable[[str], Awaitable[Sequence[str]]]
"""Turns a host name into the IP addresses that may be dialled for it, or raises a Problem. Hashable."""


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int) -> Self:
        """Read `host`, `host:port` or `[v6]:port`. Errors never quote the text: it may hold a password."""
        try:
            parts = urlsplit(f"//{text.strip()}")
            host, port = parts.hostname, parts.port
        except ValueError:
            raise _invalid(f"A Redis address has a malformed host or port. {_ESCAPING}") from None
        if not host or not _HOST.fullmatch(host) or port == 0 or parts.path or "@" in parts.netloc:
            raise _invalid("A Redis address must be HOST or HOST:PORT.")
        return cls(host, port or default_port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host.rstrip('.')}:{self.port}"


@dataclass(frozen=True, kw_only=True)
class Tls:
    """PEM text, never file paths, so that a resource cannot point at the operator's files."""

    ca: str | None = field(default=None, repr=False)
    """The only authority to trust. Without it, the system's are trusted."""
    certificate: str | None = field(default=None, repr=False)
    key: str | None = field(default=None, repr=False)
    server_name: str | None = None
    """The name that every server's certificate must bear, where it is not the one dialled."""


@dataclass(frozen=True, kw_only=True)
class Sentinels:
    addresses: tuple[Address, ...]
    """With none, `Endpoint.from_url` takes the URL's host to be a Sentinel."""
    master: str
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)

    @classmethod
    def parse(
        cls, addresses: Sequence[str], master: str, username: str | None = None, password: str | None = None
    ) -> Self:
        if not master.strip():
            raise _invalid("Sentinel needs the name of the master (REDIS_SENTINEL_MASTER).")
        return cls(
            addresses=tuple(Address.parse(address, SENTINEL_PORT) for address in addresses),
            master=master.strip(),
            username=_tidy(username),
            password=_tidy(password),
        )


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    host: str
    port: int = REDIS_PORT
    db: int = 0
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    tls: Tls | None = None
    cluster: bool = False
    sentinels: Sentinels | None = None
    """When set, the Sentinels say where the primary is, and `host` serves only to verify certificates."""
    locator: Locator | None = field(default=None, repr=False)
    """Consulted before every dial, redirects included. Without it, the system's resolver decides."""

    def __post_init__(self) -> None:
        if self.cluster and self.sentinels:
            raise _invalid("A Redis is either a Cluster or watched by Sentinel. Choose one.")
        if self.cluster and self.db:
            raise _invalid("Redis Cluster has only database 0. Take the number out of the URL.")
        if self.tls and (self.tls.certificate is None) != (self.tls.key is None):
            raise _invalid("A client certificate and its key must be given together.")

    @classmethod
    def from_url(
        cls,
        url: str,
        *,
        username: str | None = None,
        password: str | None = None,
        tls: Tls | None = None,
        cluster: bool = False,
        sentinels: Sentinels | None = None,
    ) -> Self:
        """Read `redis[s]://[[user]:password@]host[:port][/db]`. Arguments win over the URL's credentials."""
        try:
            parts = urlsplit(url.strip())
        except ValueError:
            raise _invalid(f"The Redis URL is malformed. {_ESCAPING}") from None
        if parts.scheme not in _USES_TLS or "://" not in url:
            raise _invalid("The Redis URL must start with redis:// or rediss://.")
        if parts.query or parts.fragment:
            raise _invalid(f"The Redis URL takes no options after ? or #. {_ESCAPING}")
        database = _DATABASE.fullmatch(parts.path)
        if not database:
            raise _invalid(f"The Redis URL's path must be a database number, such as /0. {_ESCAPING}")
        if tls and not _USES_TLS[parts.scheme]:
            # Workers in other languages go by the URL alone, and would send their password in the clear.
            raise _invalid("TLS is configured, but the Redis URL starts with redis://. Use rediss://.")
        address = Address.parse(parts.netloc.rpartition("@")[2], SENTINEL_PORT if sentinels else REDIS_PORT)
        if sentinels and not sentinels.addresses:
            sentinels = replace(sentinels, addresses=(address,))
        return cls(
            host=address.host,
            port=address.port,
            db=int(database[1] or 0),
            username=_tidy(username) or unquote(parts.username or "") or None,
            password=_tidy(password) or unquote(parts.password or "") or None,
            tls=(tls or Tls()) if _USES_TLS[parts.scheme] else None,
            cluster=cluster,
            sentinels=sentinels,
        )

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        """Read the variables that the operator gives to workers. With none set, a local Redis is meant."""
        given = {
            name: value.strip()
            for name, value in environment.items()
            if name.startswith("REDIS_") and value.strip()
        }
        tls = Tls(
            ca=_read_pem(given, "REDIS_CA_FILE"),
            certificate=_read_pem(given, "REDIS_CERT_FILE"),
            key=_read_pem(given, "REDIS_KEY_FILE"),
            server_name=given.get("REDIS_TLS_SERVER_NAME"),
        )
        sentinels = None
        if "REDIS_SENTINELS" in given or "REDIS_SENTINEL_MASTER" in given:
            sentinels = Sentinels.parse(
                given.get("REDIS_SENTINELS", "").replace(",", " ").split(),
                given.get("REDIS_SENTINEL_MASTER", ""),
                given.get("REDIS_SENTINEL_USERNAME"),
                given.get("REDIS_SENTINEL_PASSWORD"),
            )
        cluster = given.get("REDIS_CLUSTER", "false").lower()
        if cluster not in ("true", "false", "1", "0"):
            raise _invalid("REDIS_CLUSTER must be true or false.")
        return cls.from_url(
            given.get("REDIS_URL", DEFAULT_URL),
            username=given.get("REDIS_USERNAME"),
            password=given.get("REDIS_PASSWORD"),
            tls=None if tls == Tls() else tls,
            cluster=cluster in ("true", "1"),
            sentinels=sentinels,
        )

    @property
    def address(self) -> Address:
        return Address(self.host, self.port)

    def __str__(self) -> str:
        """A name for people, without credentials."""
        if self.sentinels:
            return f"{self.sentinels.master} (Sentinel {self.sentinels.addresses[0]})"
        return f"{self.address}/{self.db}"


def _tidy(value: str | None) -> str | None:
    """A Secret made with `echo` or from a file ends in a newline that was never part of the value."""
    return (value or "").strip() or None


def _read_pem(variables: Mapping[str, str], name: str) -> str | None:
    if name not in variables:
        return None
    try:
        return Path(variables[name]).read_text(encoding="utf-8")
    except (OSError, UnicodeDecodeError) as error:
        raise _invalid(f"{name} does not name a readable PEM file: {error}") from None


def _invalid(message: str) -> Problem:
    return Problem(Reason.INVALID_REDIS_SETTINGS, message)
