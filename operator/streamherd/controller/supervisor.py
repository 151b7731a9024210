"""Keeps one reconciler running for each resource, for as long as this process leads."""

import asyncio
import contextvars
import logging

from pydantic import ValidationError

from streamherd.api.resource import StreamConsumerGroup
from streamherd.controller.context import Context
from streamherd.controller.leadership import Leadership
from streamherd.controller.reconciler import Reconciler
from streamherd.kube.client import KubeError
from streamherd.kube.inventory import Key, Resource
from streamherd.streams.tasks import end

logger = logging.getLogger(__name__)

_RESYNC_EVERY = 30.0
_RETRY_EVERY = 1.0
_LEASE_CHECK_EVERY = 0.2
# Every call has a timeout, so a loop that takes this long is stuck.
_STUCK_AFTER = 300.0


class Supervisor:
    def __init__(self, context: Context, leadership: Leadership) -> None:
        self._context = context
        self._leadership = leadership
        self._active = False
        self._reconcilers: dict[Key, Reconciler] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        context.inventory.on_change = self._changed

    async def lead(self) -> None:
        health, inventory = self._context.health, self._context.inventory
        while True:
            await self._leadership.wait_until_leading()
            # What was remembered may be from before the outage that cost us the Lease.
            await self._resync()
            try:
                self._active = health.leading = True
                for key, body in inventory.departed.items():
                    # The last leader may not have lived to finish with it.
                    if key not in inventory.resources and (resource := _parse(key, body)):
                        self._start(key, resource).departed = True
                for key in list(inventory.resources):
                    self._changed(key)
                while self._leadership.leading:
                    health.expect("supervisor", within=_STUCK_AFTER)
                    await asyncio.sleep(_LEASE_CHECK_EVERY)
            finally:
                health.done("supervisor")
                self._active = health.leading = False
                await end(*self._tasks, patience=1)

    async def keep_in_sync(self) -> None:
        while True:
            await self._resync()
            self._context.health.ready = True
            await asyncio.sleep(_RESYNC_EVERY)

    async def _resync(self) -> None:
        failed = False
        while True:
            self._context.health.expect("resync", within=_STUCK_AFTER)
            try:
                return await self._context.inventory.resync()
            except KubeError as error:
                if not failed:
                    logger.warning("Cannot list from the API server, and will keep trying: %s", error)
                failed = True
                await asyncio.sleep(_RETRY_EVERY)

    def _changed(self, key: Key) -> None:
        if not self._active:
            return
        body, reconciler = self._context.inventory.resources.get(key), self._reconcilers.get(key)
        if reconciler and (body is None or body.metadata["uid"] != reconciler.resource.metadata.uid):
            reconciler.departed = True
        if reconciler:
            reconciler.wake()
        if body is None:
            return
        if reconciler is None or reconciler.departed:
            if resource := _parse(key, body):
                self._start(key, resource)
        elif not reconciler.resource.metadata.matches(body.metadata):
            reconciler.resource = _parse(key, body) or reconciler.resource

    def _start(self, key: Key, resource: StreamConsumerGroup) -> Reconciler:
        reconciler = self._reconcilers[key] = Reconciler(self._context, key, resource)
        # kopf's handler may be our caller, and its context would keep the whole event for as long as we run.
        clean = contextvars.Context()
        task = asyncio.create_task(reconciler.run(), name="/".join(key), context=clean)
        self._tasks.add(task)

        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if self._reconcilers.get(key) is reconciler:
                del self._reconcilers[key]
            if not task.cancelled() and task.exception():
                logger.error("The loop of %s failed", task.get_name(), exc_info=task.exception())
                asyncio.get_running_loop().call_later(_RETRY_EVERY, self._changed, key)

        task.add_done_callback(finished, context=clean)
        return reconciler


def _parse(key: Key, body: Resource) -> StreamConsumerGroup | None:
    try:
        return StreamConsumerGroup.model_validate_json(body.text)
    except ValidationError as error:
        # The CRD refuses all that the models do, unless it is of another version than the operator.
        fields = ", ".join(".".join(map(str, each["loc"])) for each in error.errors())
        logger.error(
            "Cannot read %s: the CRD allows values of %s that this version does not", "/".join(key), fields
        )
        return None
