"""The plugin's questions, answered for callers who prove their rights over that one resource.

The API server's proxy says nothing of who is calling, and anything in the cluster can reach this port. So a
caller shows the resource's UID, which takes the right to read it. For dead letters it also shows a token
whose hash it has just written on the resource, which takes the right to patch it.
"""

import asyncio
import hmac
import logging
import re
import time
from collections.abc import Awaitable, Callable

from aiohttp import web
from pydantic import ValidationError

from streamherd.api import access, names
from streamherd.api.inspection import Clock, LetterPage, LetterQuestion, Payload
from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import Metadata
from streamherd.kube.client import KubeClient, KubeError
from streamherd.kube.paths import RESOURCES
from streamherd.logs import about
from streamherd.streams.client.errors import REDIS_ERRORS, explain
from streamherd.streams.group import Group
from streamherd.streams.inspection import OPERATIONS

OpenGroups = Callable[[str, str], Awaitable[list[Group]]]

_NAME = re.compile(names.NAME_PATTERN)
# Callers who have proved nothing yet must not use up our share of the API server.
_PROOFS_AT_ONCE = 4
# Each answer takes memory, and a connection that reconciling also needs.
_ANSWERS_AT_ONCE = 4

logger = logging.getLogger(__name__)


class Admin:
    def __init__(self, api: KubeClient, open_groups: OpenGroups) -> None:
        self._api = api
        self._open_groups = open_groups
        self._proving = asyncio.Semaphore(_PROOFS_AT_ONCE)
        self._answering = asyncio.Semaphore(_ANSWERS_AT_ONCE)

    async def handle(self, request: web.Request) -> web.Response:
        try:
            resource = await self._proven(request)
            answer = await self._answer(resource, request.match_info["operation"], await request.read())
            return web.json_response(text=answer.model_dump_json())
        except Problem as raised:
            problem = raised
        except KubeError as error:
            problem = Problem(
                Reason.API_SERVER_UNREACHABLE, f"The operator could not ask the API server: {error}"
            )
        except REDIS_ERRORS as error:
            problem = explain(error)
        return web.json_response(
            {"message": f"{access.PROBLEM_PREFIX}{problem.reason}: {problem.message}"},
            status=403 if problem.reason == Reason.FORBIDDEN else 422,
        )

    async def _proven(self, request: web.Request) -> Metadata:
        """A missing resource is refused like a wrong proof, so that names cannot be found by trying."""
        refusal = Problem(Reason.FORBIDDEN, "The operator found no proof of access to this resource.")
        namespace, name = request.match_info["namespace"], request.match_info["name"]
        uid = request.headers.get(access.UID_HEADER, "")
        if not (uid and uid.isascii() and _NAME.fullmatch(namespace) and _NAME.fullmatch(name)):
            raise refusal
        async with self._proving:
            try:
                found = await self._api.get(RESOURCES.path(namespace, name))
            except KubeError as error:
                raise refusal if error.status == 403 else error from None
        if found is None or not hmac.compare_digest(found["metadata"]["uid"], uid):
            raise refusal
        resource = Metadata.model_validate(found["metadata"])
        if request.match_info["operation"] not in access.FIGURES:
            token = request.headers.get(access.TOKEN_HEADER, "")
            expiry = resource.annotations.get(access.grant_annotation(uid, token), "")
            if not token or not access.in_force(expiry, time.time()):
                raise refusal
        return resource

    async def _answer(self, resource: Metadata, name: str, body: bytes) -> Payload:
        if name == "clock":
            return Clock(now=time.time())
        try:
            operation = OPERATIONS[name]
            question = operation.question.model_validate_json(body)
        except (KeyError, ValidationError):
            message = "The operator does not understand this request. Use a plugin of the operator's version."
            raise Problem(Reason.FAILED, message) from None
        async with self._answering:
            groups = await self._open_groups(resource.namespace, resource.name)
            if name not in access.FIGURES:
                await _check_owner(groups, resource)
            answer = await operation.answer(groups, question)
        changed = name in access.CHANGES and isinstance(question, LetterQuestion) and not question.dry_run
        if changed and isinstance(answer, LetterPage) and (count := answer.matched - len(answer.refused)):
            where = about(resource.namespace, resource.name)
            logger.info("Dead letters: %s", name, extra={**where, "letters": count})
        return answer


async def _check_owner(groups: list[Group], resource: Metadata) -> None:
    """A second resource that names the same group is stalled, and gets no way round that here."""
    for group in groups:
        owner = await group.owner()
        if owner is not None and resource.uid.encode() not in owner:
            raise Problem(Reason.FORBIDDEN, "Another resource owns this group, and so its dead letters.")
