"""TLS contexts made from PEM text."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Self

from streamherd.api.problem import Problem, Reason
from streamherd.streams.client.endpoint import Tls


@lru_cache(maxsize=64)
def context_for(tls: Tls) -> ssl.SSLContext:
    """A context that always verifies the server. Cached: loading the system's authorities is slow."""
    try:
        # Bundles carry comments, often not in ASCII, which `cadata` would refuse.
        context = ssl.create_default_context(cadata=tls.ca and tls.ca.encode("ascii", "replace").decode())
    except (ssl.SSLError, ValueError):
        raise Problem(Reason.INVALID_REDIS_SETTINGS, "The CA for Redis is not a PEM certificate.") from None
    if tls.certificate is not None and tls.key is not None:
        try:
            with _as_path(tls.certificate) as certificate, _as_path(tls.key) as key:
                # Without a password argument, an encrypted key makes OpenSSL prompt on the terminal.
                context.load_cert_chain(certificate, key, password=lambda: b"")
        except OSError:
            raise Problem(
                Reason.INVALID_REDIS_SETTINGS,
                "The client certificate and key for Redis are not a matching, unencrypted PEM pair.",
            ) from None
    return context


class NamedContext(ssl.SSLContext):
    """For one socket: verifies a name of our choice, whatever is dialled. By itself it trusts nobody."""

    used = False
    _tls: Tls
    _name: str

    @classmethod
    def of(cls, tls: Tls, name: str) -> Self:
        context = cls(ssl.PROTOCOL_TLS_CLIENT)
        context._tls, context._name = tls, name
        return context

    def wrap_bio(self, incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO, *_: Any, **__: Any) -> ssl.SSLObject:
        self.used = True
        return context_for(self._tls).wrap_bio(incoming, outgoing, server_hostname=self._name)


@contextmanager
def _as_path(text: str) -> Iterator[str]:
    """`ssl` loads keys only from a path. A pipe gives it one, and keeps the key off any disk."""
    reading, writing = os.pipe()
    try:
        with os.fdopen(writing, "wb", buffering=0) as pipe:
            os.set_blocking(writing, False)  # Oversized text is cut short and fails to parse.
            pipe.write(text.encode() + b"\n")
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
