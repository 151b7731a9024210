"""The operator process, put together."""

import asyncio
import gc
import logging
import os
import signal
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.controller.context import Context
from streamherd.controller.groups.from_spec import groups_of
from streamherd.controller.http.admin import Admin
from streamherd.controller.http.server import serve
from streamherd.controller.leadership import Leadership
from streamherd.controller.redis.endpoints import Endpoints
from streamherd.controller.supervisor import Supervisor
from streamherd.controller.watching import watch
from streamherd.kube.client import Json, KubeClient, KubeError, in_cluster
from streamherd.kube.inventory import Inventory
from streamherd.kube.paths import RESOURCES, SECRETS
from streamherd.streams.group import Group

logger = logging.getLogger(__name__)

# Longer than any one request of the plugin takes.
_PLUGIN_CLIENT_LIFETIME = 120.0


@dataclass(frozen=True, kw_only=True)
class OperatorSettings:
    namespaces: Sequence[str]
    selector: str
    lease_name: str
    lease_namespace: str
    allowed_hosts: Sequence[str]
    port: int
    kubeconfig: str | None


async def run(options: OperatorSettings) -> None:
    try:
        api = await KubeClient.connect(options.kubeconfig)
    except KubeError as error:
        raise Problem(Reason.KUBERNETES_UNREACHABLE, error.message) from None
    try:
        await _check_installation(api, options)
        await _operate(api, options)
    finally:
        await api.close()


async def _check_installation(api: KubeClient, options: OperatorSettings) -> None:
    try:
        path = RESOURCES.path(next(iter(options.namespaces), None))
        await api.request("GET", path, query={"limit": 1, "labelSelector": options.selector})
    except KubeError as error:
        if error.status == 404:
            raise Problem(
                Reason.NOT_FOUND, "The StreamConsumerGroup CRD is not installed in this cluster."
            ) from None
        if error.status == 400:
            raise Problem(Reason.FAILED, f"--selector is refused: {error}") from None


async def _operate(api: KubeClient, options: OperatorSettings) -> None:
    async def read_secret(namespace: str, name: str) -> Json | None:
        return await api.get(SECRETS.path(namespace, name))

    inside = in_cluster() and not options.kubeconfig
    context = Context(
        api=api,
        inventory=Inventory(api, options.namespaces, options.selector),
        endpoints=Endpoints(read_secret, allowed_hosts=options.allowed_hosts, in_cluster=inside),
        cluster_id=api.cluster_id(),
        operator=f"{options.lease_namespace}/{options.lease_name}",
    )
    # With its pod's name, a restarted container leads again at once.
    identity = socket.gethostname() if inside else f"{socket.gethostname()}-{os.getpid()}"
    leadership = Leadership(api, options.lease_namespace, options.lease_name, identity)
    supervisor = Supervisor(context, leadership)
    admin = Admin(api, partial(_open_groups, context))
    server = serve(options.port, context.reports, context.health, admin)
    # In the order in which they are stopped: the work ends before the Lease is given up.
    tasks = [
        asyncio.create_task(part)
        for part in (supervisor.lead(), leadership.run(), supervisor.keep_in_sync(), server)
    ]
    failures: list[BaseException] = []

    def exit_on_failure(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            failures.append(error)
            signal.raise_signal(signal.SIGINT)

    async def stop() -> None:
        for task in tasks:
            task.cancel()
            await asyncio.wait([task])

    for task in tasks:
        task.add_done_callback(exit_on_failure)
    # With the modules out of the count, full collections are cheap, and come before garbage has piled up.
    gc.freeze()
    logger.info("Starting", extra={"namespaces": options.namespaces or "all", "selector": options.selector})
    try:
        await watch(api, context.inventory, options.namespaces, on_exit=stop)
    finally:
        await stop()
    if failures:
        raise failures[0]


async def _open_groups(context: Context, namespace: str, name: str) -> list[Group]:
    """For the plugin, which a standby serves too."""
    body = context.inventory.resources.get((namespace, name))
    if body is None:
        raise Problem(Reason.NOT_FOUND, f"This operator does not look after {namespace}/{name}.")
    spec = StreamConsumerGroup.model_validate_json(body.text).spec
    shared = context.clients.acquire((await context.endpoints.resolve(namespace, spec.redis)).endpoint)
    context.clients.release_after(shared, _PLUGIN_CLIENT_LIFETIME)
    return groups_of(spec, shared.client)
