"""The way to a group's Redis from a laptop: through the API server's proxy, to the operator."""

import asyncio
import re
import secrets
import time
from contextlib import suppress
from functools import partial
from typing import Any

from kubernetes.aio.client import Configuration

from streamherd.api import access, names
from streamherd.api.inspection import Question
from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.cli.cluster import Cluster, problem_of
from streamherd.kube.client import KubeClient, KubeError
from streamherd.kube.paths import RESOURCES

_PATIENCE = 30
_PAUSE = 0.5


class OperatorClient:
    def __init__(self, cluster: Cluster, group: StreamConsumerGroup) -> None:
        self._api = self._way = cluster.api
        self._group = group
        self._resource = RESOURCES.path(group.metadata.namespace, group.metadata.name)
        self._token = secrets.token_urlsafe(32)
        self._annotation = access.grant_annotation(group.metadata.uid, self._token)
        self._renew_at: float | None = None
        if url := cluster.target.operator_url:
            self._way = KubeClient(Configuration(host=url.rstrip("/") if "://" in url else f"http://{url}"))

    async def ask(self, operation: str, question: Question, timeout: float = _PATIENCE) -> Any:
        metadata = self._group.metadata
        headers = {access.UID_HEADER: metadata.uid, "Content-Type": "application/json"}
        if operation not in access.FIGURES:
            await self._keep_access()
            headers[access.TOKEN_HEADER] = self._token
        path = access.ROUTE.format(namespace=metadata.namespace, name=metadata.name, operation=operation)
        body = question.model_dump(mode="json", exclude_defaults=True)
        send = partial(
            self._way.request, "POST", self._proxy() + path, body=body, headers=headers, timeout=timeout
        )
        try:
            try:
                return await send()
            except KubeError as error:
                # The proxy may have picked a replica that was just leaving. A change is never sent twice.
                if error.status not in (500, 502, 503) or operation in access.CHANGES:
                    raise
                await asyncio.sleep(_PAUSE)
                return await send()
        except KubeError as error:
            raise self._explained(error) from error

    async def aclose(self) -> None:
        if self._renew_at is not None:
            # If this fails, the annotation expires, and the next user takes it away.
            with suppress(KubeError):
                await asyncio.shield(self._annotate({self._annotation: None}))
        if self._way is not self._api:
            await self._way.close()

    def _proxy(self) -> str:
        """Only the operator writes status. Labels could lead to a look-alike that collects tokens."""
        if self._way is not self._api:
            return ""
        found = re.fullmatch(
            f"({names.NAME_PATTERN})/({names.NAME_PATTERN})", self._group.status.operator or ""
        )
        if not found:
            raise Problem(
                Reason.OPERATOR_UNREACHABLE,
                "No operator has taken up this group. Check that one runs, "
                "and watches its namespace and labels.",
            )
        return f"/api/v1/namespaces/{found[1]}/services/{found[2]}:{access.PORT_NAME}/proxy"

    def _explained(self, error: KubeError) -> Problem:
        if error.message.startswith(access.PROBLEM_PREFIX) or error.status == 401:
            return problem_of(error)
        where = self._group.status.operator
        if self._way is not self._api:
            return Problem(Reason.OPERATOR_UNREACHABLE, "The operator does not answer at --operator-url.")
        if error.status == 403:
            remedy = "Ask for the chart's plugin role; docs/cli.md lists the rights."
            return Problem(Reason.FORBIDDEN, f"You may not reach the operator's Service {where}. {remedy}")
        return Problem(
            Reason.OPERATOR_UNREACHABLE, f"The operator {where} does not answer: {error.message.rstrip('.')}."
        )

    async def _keep_access(self) -> None:
        if self._renew_at is not None and time.monotonic() < self._renew_at:
            return
        # By the operator's clock: a laptop's may be wrong.
        now = (await self.ask("clock", Question()))["now"]
        lapsed = {
            name: None
            for name, expiry in self._group.metadata.annotations.items()
            if name.startswith(access.GRANT_PREFIX)
            and not access.in_force(expiry, now)
            and self._renew_at is None
        }
        self._renew_at = time.monotonic() + access.GRANT_SECONDS / 2
        try:
            await self._annotate({**lapsed, self._annotation: str(int(now + access.GRANT_SECONDS))})
        except KubeError as error:
            if error.status != 403:
                raise
            self._renew_at = None
            message = f"Dead letters are open to those who may patch the resource. {error.message}"
            raise Problem(Reason.FORBIDDEN, message) from None

    async def _annotate(self, annotations: dict[str, str | None]) -> None:
        await self._api.patch(self._resource, {"metadata": {"annotations": annotations}})
