"""Host names, looked up as a resource's workers would look them up, and checked before they are dialled."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from streamherd.api.problem import Problem, Reason
from streamherd.api.text import printable
from streamherd.controller.redis.cache import RETRY_AFTER, Cache
from streamherd.policy.egress import Egress, SearchPath, is_ip_address

LookUp = Callable[[str], Awaitable[Sequence[str]]]
"""A name's addresses: none if it does not exist, and a Problem if DNS does not say."""

# A look-up cannot be cancelled. In the loop's own few threads, one tenant's dead DNS zone would hold up
# everyone's connections, those to the API server too.
_THREADS = ThreadPoolExecutor(32, thread_name_prefix="dns")


async def look_up(name: str) -> Sequence[str]:
    try:
        found = await asyncio.get_running_loop().run_in_executor(
            _THREADS, socket.getaddrinfo, name, None, socket.AF_UNSPEC, socket.SOCK_STREAM
        )
    except UnicodeError:  # An empty or overlong label.
        return []
    except OSError as error:
        if error.errno in (socket.EAI_NONAME, socket.EAI_NODATA):
            return []
        raise Problem(
            Reason.REDIS_UNREACHABLE, f"DNS gave no answer for {printable(name.rstrip('.'))}."
        ) from None
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


class Hosts:
    def __init__(self, egress: Egress, search_path: SearchPath | None, look_up: LookUp = look_up) -> None:
        """Without a search path, as outside a cluster, names mean what they mean to this machine."""
        self._egress = egress
        self._search_path = search_path
        self._look_up = look_up
        self._found: Cache[tuple[str, str], tuple[str, Sequence[str]] | None] = Cache(self._search)

    async def find(self, host: str, namespace: str, *, max_age: float) -> tuple[str, Sequence[str]]:
        """The host's full name, and those of its addresses that may be dialled."""
        addresses: Sequence[str]
        if is_ip_address(host):
            name, addresses = host, [host]
        elif self._search_path and host.rstrip(".") == "localhost":
            name, addresses = host, ["127.0.0.1"]  # A worker has it from its hosts file, not from DNS.
        else:
            ask = partial(self._found.get, (host, namespace))
            found = await ask(max_age=max_age) or await ask(max_age=min(max_age, RETRY_AFTER))
            if not found:
                raise Problem(
                    Reason.REDIS_UNREACHABLE,
                    f"The host name {printable(host.rstrip('.'))} does not resolve. Check its spelling. "
                    "A Service in another namespace is NAME.NAMESPACE, and a headless one resolves only "
                    "while a pod is ready.",
                )
            name, addresses = found
        return name, self._egress.admit(name, addresses)

    async def _search(self, key: tuple[str, str]) -> tuple[str, Sequence[str]] | None:
        """That a name is gone is an answer, and replaces the last: its address may be another pod's."""
        host, namespace = key
        # A failed look-up ends the search: the next candidate could be another Redis altogether.
        for name in self._search_path.candidates(host, namespace) if self._search_path else [host]:
            if addresses := await self._look_up(name):
                return name, addresses
        return None


@dataclass(frozen=True)
class Locator:
    """An Endpoint's locator. Equal ones let resources share a pool."""

    hosts: Hosts
    namespace: str

    async def __call__(self, host: str) -> Sequence[str]:
        # Dials are rare, and often follow a pod's move to a new address.
        _, addresses = await self.hosts.find(host, self.namespace, max_age=1.0)
        return addresses
