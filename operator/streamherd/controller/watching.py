"""kopf's part: it watches, and hands every event to the inventory."""

import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import kopf

from streamherd.kube.client import KubeClient
from streamherd.kube.inventory import Inventory
from streamherd.kube.paths import Kind


class _OnceAMinute(logging.Filter):
    """kopf logs every retry of every watch, for as long as the API server is away."""

    _quiet_until = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if "will retry" not in record.getMessage():
            return True
        if time.monotonic() < self._quiet_until:
            return False
        self._quiet_until = time.monotonic() + 60
        return True


async def watch(
    api: KubeClient,
    inventory: Inventory,
    namespaces: Sequence[str],
    *,
    on_exit: Callable[[], Awaitable[None]],
) -> None:
    """Watch until SIGTERM or SIGINT. `on_exit` runs before kopf cancels every task that began after it."""
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    # Both would need rights that nothing else does.
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 310
    settings.watching.connect_timeout = 10
    settings.watching.reconnect_backoff = 0.5
    settings.watching.chunk_size = 250
    settings.networking.request_timeout = 30
    # When its retries run out kopf stops. An outage of the API server is better sat out.
    settings.networking.error_backoffs = itertools.repeat(1.0)
    logging.getLogger("kopf._cogs.clients.watching").addFilter(_OnceAMinute())
    # Each object's task ends with its event, so that thousands are not kept waiting.
    settings.queueing.idle_timeout = 0.1

    def follow(kind: Kind) -> None:
        @kopf.on.event(kind.group, kind.version, kind.plural, id=kind.plural, registry=registry)
        async def record(*, event: kopf.RawEvent, **_: Any) -> None:
            inventory.record(kind, dict(event["object"]), deleted=event["type"] == "DELETED")

    for kind, selector in inventory.selectors.items():
        follow(kind)
        if selector:
            settings.watching.label_selectors[kind.group, kind.version, kind.plural] = selector

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        return kopf.AiohttpSession(server=api.configuration.host, aiohttp_session=api.session())

    @kopf.on.cleanup(registry=registry)
    async def cleanup(**_: Any) -> None:
        # kopf leaves a watch that was cancelled in mid-event for asyncio to close, which logs an error.
        logging.getLogger("asyncio").addFilter(lambda record: "_watch at 0x" not in record.getMessage())
        await on_exit()

    await kopf.operator(
        registry=registry,
        settings=settings,
        standalone=True,
        # Or kopf looks up the user's name, and crashes in a container whose uid has none.
        identity="streamherd",  # type: ignore[arg-type]
        clusterwide=not namespaces,
        namespaces=namespaces,
    )
