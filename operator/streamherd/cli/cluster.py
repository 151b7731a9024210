"""The API server, as the user's kubeconfig reaches it."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import click

from streamherd.api import access, names
from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.cli.target import Target
from streamherd.kube.client import Json, KubeClient, KubeError, in_cluster
from streamherd.kube.kubeconfig import read_kubeconfig
from streamherd.kube.paths import PODS, RESOURCES

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_REASONS = {
    0: Reason.API_SERVER_UNREACHABLE,
    401: Reason.FORBIDDEN,
    403: Reason.FORBIDDEN,
    404: Reason.NOT_FOUND,
}


def problem_of(error: KubeError) -> Problem:
    if relayed := re.fullmatch(rf"{access.PROBLEM_PREFIX}(\w+): (.*)", error.message, re.DOTALL):
        return Problem(Reason.of(relayed[1]), relayed[2])
    message = (
        "The API server refused your credentials. Log in again." if error.status == 401 else error.message
    )
    return Problem(_REASONS.get(error.status, Reason.FAILED), message)


@dataclass
class Cluster:
    api: KubeClient
    namespace: str
    target: Target

    async def groups(self) -> list[StreamConsumerGroup]:
        """The group that was named, or else all in the namespace or the cluster."""
        name, everywhere = self.target.name, self.target.all_namespaces
        if name and not everywhere and (found := await self.api.get(RESOURCES.path(self.namespace, name))):
            return [StreamConsumerGroup.model_validate(found)]
        try:
            items = await self.api.list(RESOURCES.path(None if everywhere else self.namespace))
        except KubeError as error:
            if error.status == 404:
                raise Problem(Reason.NOT_FOUND, "Streamherd is not installed in this cluster.") from None
            if not name or everywhere:
                raise
            items = []
        chosen = [item for item in items if name in (None, item["metadata"]["name"])]
        if name and not chosen:
            similar = get_close_matches(name, [item["metadata"]["name"] for item in items], 1)
            hint = f"Did you mean {similar[0]}?" if similar else "`kubectl scg status -A` lists them all."
            raise Problem(Reason.NOT_FOUND, f"There is no group {name} {self.scope}. {hint}")
        return [StreamConsumerGroup.model_validate(item) for item in chosen]

    async def group(self) -> StreamConsumerGroup:
        """The name may be left out where there is only one."""
        found = await self.groups()
        if not found:
            raise self.no_groups()
        if len(found) > 1:
            some = ", ".join(each.metadata.name for each in found[:10])
            raise click.UsageError(f"Name a group: {some}{', ...' * (len(found) > 10)}")
        return found[0]

    async def pods(self, group: StreamConsumerGroup) -> list[Json]:
        selector = f"{names.GROUP_LABEL}={group.metadata.name}"
        return await self.api.list(PODS.path(group.metadata.namespace), labelSelector=selector)

    async def list_if_allowed(self, path: str, **query: str) -> list[Json] | None:
        """For what a command can do without. None if the user may not look; empty for an unknown kind."""
        try:
            return await self.api.list(path, **query)
        except KubeError as error:
            if error.status not in (403, 404):
                raise
            return None if error.status == 403 else []

    @property
    def scope(self) -> str:
        return "in any namespace" if self.target.all_namespaces else f"in the namespace {self.namespace}"

    def no_groups(self) -> Problem:
        hint = "" if self.target.all_namespaces else " `kubectl scg status -A` looks everywhere."
        return Problem(Reason.NOT_FOUND, f"There is no group {self.scope}.{hint}")


@asynccontextmanager
async def connected(target: Target) -> AsyncIterator[Cluster]:
    """Within it, errors of the API server become Problems."""
    for text in filter(None, (target.name, target.namespace)):
        if not re.fullmatch(names.NAME_PATTERN, text):
            raise click.UsageError(f"{text!r} is not a Kubernetes name.")
    config = read_kubeconfig(target.kubeconfig, target.context)
    if config.context in config.namespaces:
        namespace = config.namespaces[config.context]
    elif config.context:
        raise Problem(Reason.FAILED, f"The kubeconfig has no context {config.context}.")
    elif in_cluster() and not config.paths:
        namespace = (await asyncio.to_thread(_OWN_NAMESPACE.read_text)).strip()
    else:
        raise Problem(
            Reason.FAILED, "No cluster is chosen. Set KUBECONFIG, or give --kubeconfig or --context."
        )
    try:
        api = await KubeClient.with_kubeconfig(config if config.paths else None)
        try:
            yield Cluster(api, target.namespace or namespace, target)
        finally:
            await api.close()
    except KubeError as error:
        raise problem_of(error) from error
