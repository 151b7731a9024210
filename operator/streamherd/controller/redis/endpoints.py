"""From a resource's `redis` field and its Secrets to an Endpoint that is safe to dial."""

import base64
import hmac
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from streamherd.api.problem import Problem, Reason
from streamherd.api.spec import RedisSpec, SecretKey
from streamherd.controller.redis.cache import Cache
from streamherd.controller.redis.dns import Hosts, Locator, LookUp, look_up
from streamherd.kube.client import KubeError
from streamherd.policy.egress import Egress, SearchPath
from streamherd.streams.client.endpoint import Endpoint, Sentinels, Tls
from streamherd.streams.client.tls import context_for

ReadSecret = Callable[[str, str], Awaitable[dict[str, Any] | None]]

MAX_AGE = 60.0
"""Seconds for which a Secret or a full host name is remembered. Secrets are polled, because a watch would
need the right to list them all."""
REFRESHED_AGE = 1.0
"""The same while something is wrong. Above zero, so that groups which share a Secret share the read."""


@dataclass(frozen=True)
class ResolvedRedis:
    endpoint: Endpoint
    credentials_version: str
    """Changes when a referenced value does, and is safe to publish. Empty without Secrets."""
    untidy_keys: tuple[str, ...]
    """Each as `secret/key`: values with white space around them. We strip it; other workers may not."""

    @property
    def untidiness(self) -> Problem | None:
        message = (
            f"There is white space around the value of {', '.join(self.untidy_keys)}. The operator and its "
            "library drop it, but other workers get it in their variables. Write the Secret without it."
        )
        return Problem(Reason.WHITE_SPACE_IN_SECRET, message) if self.untidy_keys else None


@dataclass(frozen=True, repr=False)
class _Secret:
    uid: str
    data: dict[str, str]


class Endpoints:
    def __init__(
        self,
        read_secret: ReadSecret,
        *,
        allowed_hosts: Sequence[str],
        in_cluster: bool,
        resolv_conf: Path = Path("/etc/resolv.conf"),
        look_up: LookUp = look_up,
    ) -> None:
        self._read_secret = read_secret
        self._secrets: Cache[tuple[str, str], _Secret | None] = Cache(self._load_secret)
        self._hosts = Hosts(
            Egress.parse(allowed_hosts, in_cluster=in_cluster),
            SearchPath.parse(resolv_conf.read_text()) if in_cluster else None,
            look_up,
        )

    async def resolve(self, namespace: str, spec: RedisSpec, *, refresh: bool = False) -> ResolvedRedis:
        """Raises a Problem. Ask for a `refresh` after Redis has refused the last answer."""
        max_age = REFRESHED_AGE if refresh else MAX_AGE
        fingerprints: list[bytes] = []
        untidy: list[str] = []

        async def read(reference: SecretKey | None, *, pem: bool = False) -> str | None:
            if reference is None:
                return None
            value, uid = await self._value(namespace, reference, max_age)
            # Keyed by the UID, which only readers of the Secret know, or passwords could be guessed offline.
            fingerprints.append(hmac.digest(uid.encode(), value.encode(), "sha256"))
            if not pem and value != value.strip():
                untidy.append(f"{reference.name}/{reference.key}")
            return value

        tls = sentinels = None
        if spec.tls:
            tls = Tls(
                ca=await read(spec.tls.ca_from, pem=True),
                certificate=await read(spec.tls.cert_from, pem=True),
                key=await read(spec.tls.key_from, pem=True),
                server_name=(spec.tls.server_name or "").strip() or None,
            )
        if spec.sentinel:
            sentinels = Sentinels.parse(
                spec.sentinel.addresses or [],
                spec.sentinel.master_name,
                await read(spec.sentinel.username_from),
                await read(spec.sentinel.password_from),
            )
        endpoint = Endpoint.from_url(
            await read(spec.url_from) or spec.url or "",
            username=await read(spec.username_from),
            password=await read(spec.password_from),
            tls=tls,
            cluster=spec.cluster,
            sentinels=sentinels,
        )
        if endpoint.tls:
            context_for(endpoint.tls)
        return ResolvedRedis(
            await self._located(endpoint, namespace, max_age),
            hmac.digest(b"", b"".join(fingerprints), "sha256").hex()[:12] if fingerprints else "",
            tuple(dict.fromkeys(untidy)),
        )

    async def optional_value(self, namespace: str, reference: SecretKey) -> str | None:
        """Raises a Problem only if the Secret cannot be read."""
        secret = await self._secrets.get((namespace, reference.name), max_age=MAX_AGE)
        value = secret.data.get(reference.key) if secret else None
        return base64.b64decode(value).decode(errors="replace") if value else None

    async def _located(self, endpoint: Endpoint, namespace: str, max_age: float) -> Endpoint:
        # One Sentinel of several may well be missing, so they are left to the dial.
        if not endpoint.sentinels:
            name, _ = await self._hosts.find(endpoint.host, namespace, max_age=max_age)
            if not endpoint.cluster:
                # With its full name a lone server is the same from every namespace, and they share a pool.
                tls = endpoint.tls and replace(
                    endpoint.tls, server_name=endpoint.tls.server_name or endpoint.host
                )
                return replace(endpoint, host=name, tls=tls, locator=Locator(self._hosts, ""))
        # Sentinel and Cluster may announce short names, which only the namespace gives a meaning.
        return replace(endpoint, locator=Locator(self._hosts, namespace))

    async def _value(self, namespace: str, reference: SecretKey, max_age: float) -> tuple[str, str]:
        name, key = reference.name, reference.key
        secret = await self._secrets.get((namespace, name), max_age=max_age)
        if secret is None or not secret.data.get(key):
            secret = await self._secrets.get((namespace, name), max_age=REFRESHED_AGE)
        if secret is None:
            message = f"There is no Secret {name} in the namespace {namespace}. Create it."
            raise Problem(Reason.SECRET_MISSING, message)
        if key not in secret.data:
            message = f"The Secret {name} has no key {key}. Add it, or mend the reference."
            raise Problem(Reason.SECRET_MISSING, message)
        try:
            value = base64.b64decode(secret.data[key] or "").decode()
        except UnicodeDecodeError:
            message = f"The key {key} of the Secret {name} is not text. Was it base64-encoded?"
            raise Problem(Reason.SECRET_INVALID, message) from None
        if not value.strip():
            raise Problem(Reason.SECRET_INVALID, f"The key {key} of the Secret {name} is empty.")
        return value, secret.uid

    async def _load_secret(self, key: tuple[str, str]) -> _Secret | None:
        try:
            secret = await self._read_secret(*key)
        except KubeError as error:
            cause = (
                "the operator lacks the right to get it" if error.status == 403 else "the API server failed"
            )
            raise Problem(Reason.SECRET_UNREADABLE, f"The Secret {key[1]} cannot be read: {cause}.") from None
        return _Secret(secret["metadata"]["uid"], secret.get("data") or {}) if secret else None
