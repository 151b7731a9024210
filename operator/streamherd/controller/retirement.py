"""What follows a resource's deletion. There is no finalizer, so nothing ever waits for the operator."""

import asyncio
import logging
import time

from streamherd.api.problem import Problem
from streamherd.api.resource import StreamConsumerGroup
from streamherd.controller.context import Context
from streamherd.controller.herd import Herd
from streamherd.kube import children
from streamherd.kube.client import KubeError
from streamherd.kube.inventory import Key
from streamherd.kube.paths import PODS, RESOURCES
from streamherd.streams.errors import REDIS_ERRORS, explain
from streamherd.streams.tasks import sleep_until

logger = logging.getLogger(__name__)

_RETRY_EVERY = 2.0
_GIVE_UP_AFTER = 3600.0


async def retire(
    context: Context, key: Key, resource: StreamConsumerGroup, herd: Herd, woken: asyncio.Event
) -> None:
    """Give up the groups, or destroy them once the workers are gone if that was asked for."""
    patience = _GIVE_UP_AFTER if resource.spec.deletion_policy == "DeleteGroup" else 0
    deadline = time.monotonic() + patience
    while True:
        woken.clear()
        try:
            if await _attempt(context, key, resource, herd):
                return
            cause = "its pods are still there"
        except (Problem, *REDIS_ERRORS) as error:
            cause = explain(error).message
        except KubeError as error:
            cause = error.message
        if time.monotonic() >= deadline:
            if patience:
                logger.warning(
                    "The group is left in Redis: %s", cause, extra={"namespace": key[0], "resource": key[1]}
                )
            return
        await sleep_until(woken, at_most=_RETRY_EVERY)


async def _attempt(context: Context, key: Key, resource: StreamConsumerGroup, herd: Herd) -> bool:
    live = await context.api.get(RESOURCES.path(*key))
    if (
        live
        and live["metadata"]["uid"] == resource.metadata.uid
        and "deletionTimestamp" not in live["metadata"]
    ):
        return True  # It has only left this installation's selector.
    if not herd.keepers:  # An open link outlives the Secrets, which are often deleted with the resource.
        await herd.connect(resource.spec, refresh=False)
    for keeper in herd.keepers:
        await keeper.look()
    mine = [keeper for keeper in herd.keepers if keeper.owns]
    if not mine or resource.spec.deletion_policy == "Retain" or resource.suspended:
        for keeper in mine:
            await keeper.group.replace_owner(keeper.view.owner, None)
        return True
    # A worker that is still running might make the group again.
    if await context.api.list(PODS.path(key[0]), labelSelector=children.selector(key[1]), metadata_only=True):
        for keeper in mine:
            await keeper.renew()
        return False
    for keeper in mine:
        await keeper.group.destroy(bytes(keeper.me))
    logger.info(
        "Destroyed the group, as deletionPolicy asks", extra={"namespace": key[0], "resource": key[1]}
    )
    return True
