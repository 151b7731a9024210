"""The API server, in raw JSON: typed models cost memory, and drop the pod fields that they do not know."""

import builtins
import hashlib
import json
import os
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any, Self

import aiohttp
from kubernetes.aio import config
from kubernetes.aio.client import ApiClient, Configuration

from streamherd.api.names import MANAGER
from streamherd.kube.kubeconfig import Kubeconfig, read_kubeconfig
from streamherd.kube.paths import PODS

Json = dict[str, Any]

TIMEOUT = 15.0
_PAGE = 250
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io"


class KubeError(Exception):
    """`status` is the HTTP status, or 0 if the API server did not answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return self.message


def in_cluster() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ


class KubeClient:
    def __init__(self, configuration: Configuration) -> None:
        self.configuration = configuration
        self._api = ApiClient(configuration)

    @classmethod
    async def connect(cls, kubeconfig: str | Path | None = None) -> Self:
        """Use the kubeconfig that is named, else a pod's own account, else kubectl's default."""
        own_account = in_cluster() and not (kubeconfig or os.environ.get("KUBECONFIG"))
        return await cls.with_kubeconfig(None if own_account else read_kubeconfig(kubeconfig, None))

    @classmethod
    async def with_kubeconfig(cls, chosen: Kubeconfig | None) -> Self:
        """With none, a pod's own account is used."""
        # Python 3.13's strict checks reject the authorities of older managed clusters, which kubectl accepts.
        configuration = Configuration()
        configuration.disable_strict_ssl_verification = True
        try:
            if chosen is None:
                config.load_incluster_config(client_configuration=configuration)
            else:
                await config.load_kube_config(chosen.paths, chosen.context, configuration)
        except config.ConfigException as error:
            raise KubeError(0, f"No usable kubeconfig: {error}") from error
        return cls(configuration)

    def session(self) -> aiohttp.ClientSession:
        """A session of its own for watches, which signs each request with the token of the moment."""

        async def sign(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            settings: Any = await self.configuration.auth_settings()
            for setting in settings.values():
                request.headers[setting["key"]] = setting["value"]
            request.server_hostname = self.configuration.tls_server_name
            response = await send(request)
            if response.status == 401:
                # kopf would close this session under the other watches to log in again. A retry does that.
                response.release()
                raise aiohttp.ClientConnectionError("The API server refused the token")
            return response

        connector = aiohttp.TCPConnector(limit=0, ssl=self._api.rest_client.ssl_context)
        return aiohttp.ClientSession(connector=connector, middlewares=[sign], trust_env=True)

    def cluster_id(self) -> str:
        """Tells clusters apart, by their authority, with no right to read anything."""
        authority = self.configuration.ssl_ca_cert
        mark = Path(authority).read_bytes() if authority else self.configuration.host.encode()
        return hashlib.sha256(mark.strip()).hexdigest()[:12]

    async def close(self) -> None:
        await self._api.close()

    async def request(
        self,
        method: str,
        path: str,
        *,
        body: Any = None,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = TIMEOUT,
    ) -> Any:
        try:
            _, url, all_headers, *_ = await self._api.param_serialize(
                method,
                path,
                query_params=builtins.list((query or {}).items()),
                header_params={"Accept": "application/json", **(headers or {})},
                auth_settings=["BearerToken"],
            )
            limit = aiohttp.ClientTimeout(total=timeout)
            response = await self._api.call_api(method, url, all_headers, body, _request_timeout=limit)
            content = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise KubeError(0, f"The API server did not answer: {str(error) or 'timed out'}") from error
        if response.status >= 400:
            is_status = "json" in response.headers.get("Content-Type", "")
            message = json.loads(content).get("message") if is_status else content.decode(errors="replace")
            raise KubeError(response.status, message or response.reason)
        return json.loads(content)

    async def get(self, path: str, *, timeout: float = TIMEOUT) -> Json | None:
        try:
            found: Json = await self.request("GET", path, timeout=timeout)
        except KubeError as error:
            if error.status == 404:
                return None
            raise
        return found

    async def pages(
        self, path: str, *, metadata_only: bool = False, timeout: float = TIMEOUT, **query: Any
    ) -> AsyncIterator[Json]:
        """One consistent list, a page at a time, so that a large one is never all in memory."""
        query = {name: value for name, value in query.items() if value} | {"limit": _PAGE}
        headers = {"Accept": _METADATA_ONLY} if metadata_only else None
        while True:
            page = await self.request("GET", path, query=query, headers=headers, timeout=timeout)
            yield page
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    async def list(self, path: str, **query: Any) -> builtins.list[Json]:
        return [item async for page in self.pages(path, **query) for item in page["items"] or ()]

    async def create(self, path: str, body: Json, *, timeout: float = TIMEOUT) -> Json:
        return await self._write("POST", path, body, "application/json", timeout)

    async def replace(self, path: str, body: Json, *, timeout: float = TIMEOUT) -> Json:
        return await self._write("PUT", path, body, "application/json", timeout)

    async def patch(self, path: str, body: Json | builtins.list[Json], *, timeout: float = TIMEOUT) -> Json:
        """A list is a JSON patch, and an object a merge patch."""
        kind = "json-patch" if isinstance(body, builtins.list) else "merge-patch"
        return await self._write("PATCH", path, body, f"application/{kind}+json", timeout)

    async def living_pods(self, namespace: str) -> set[str]:
        """The names of all in the namespace that have not finished."""
        unfinished = "status.phase!=Succeeded,status.phase!=Failed"
        pods = await self.list(PODS.path(namespace), metadata_only=True, fieldSelector=unfinished)
        return {pod["metadata"]["name"] for pod in pods}

    async def delete(
        self, path: str, uid: str, *, grace_period: int | None = None, timeout: float = TIMEOUT
    ) -> Json:
        """Refused with 409 if another object has taken the name."""
        options = {"preconditions": {"uid": uid}, "gracePeriodSeconds": grace_period}
        headers = {"Content-Type": "application/json"}
        deleted: Json = await self.request("DELETE", path, body=options, headers=headers, timeout=timeout)
        return deleted

    async def _write(self, method: str, path: str, body: Any, content_type: str, timeout: float) -> Json:
        # Strict, so that a mistyped field of a pod template is refused by name and not dropped.
        query = {
            "fieldManager": MANAGER,
            "fieldValidation": "Ignore" if path.endswith("/status") else "Strict",
        }
        headers = {"Content-Type": content_type}
        written: Json = await self.request(
            method, path, body=body, query=query, headers=headers, timeout=timeout
        )
        return written
