"""What follows a resource's deletion. There is no finalizer, so nothing ever waits for the operator."""

import asyncio
import logging
import time

from streamherd.api.problem import Problem
from streamherd.api.resource import StreamConsumerGroup
from streamherd.controller.context import Context
from streamherd.controller.groups.resource import ResourceGroups
from streamherd.kube import children
from streamherd.kube.client import KubeError
from streamherd.kube.inventory import Key
from streamherd.kube.paths import PODS, RESOURCES
from streamherd.logs import about
from streamherd.policy import ownership
from streamherd.streams.client.errors import REDIS_ERRORS, explain
from streamherd.streams.tasks import sleep_until

logger = logging.getLogger(__name__)

_RETRY_EVERY = 2.0
_GIVE_UP_AFTER = 3600.0


async def clean_up(
    context: Context, key: Key, resource: StreamConsumerGroup, groups: ResourceGroups, woken: asyncio.Event
) -> None:
    """Give up the groups, or destroy them once the workers are gone if that was asked for."""
    patience = _GIVE_UP_AFTER if resource.spec.deletion_policy == "DeleteGroup" else 0
    deadline = time.monotonic() + patience
    while True:
        woken.clear()
        try:
            if await _attempt(context, key, resource, groups):
                return
            cause = "its pods are still there"
        except (Problem, *REDIS_ERRORS) as error:
            cause = explain(error).message
        except KubeError as error:
            cause = error.message
        if time.monotonic() >= deadline:
            if patience:
                logger.warning("The group is left in Redis: %s", cause, extra=about(*key))
            return
        await sleep_until(woken, at_most=_RETRY_EVERY)


async def _attempt(context: Context, key: Key, resource: StreamConsumerGroup, groups: ResourceGroups) -> bool:
    live = (await context.api.get(RESOURCES.path(*key)) or {}).get("metadata", {})
    if live.get("uid") == resource.metadata.uid and "deletionTimestamp" not in live:
        logger.info("The resource has left this installation's selector. Its group stays.", extra=about(*key))
        return True
    if not groups.groups:  # An open client outlives the Secrets, which are often deleted with the resource.
        await groups.connect(resource.spec, refresh=False)
    me = bytes(groups.me)
    mine = [group for group in groups.groups if await group.owner() == me]
    if not mine or resource.spec.deletion_policy == "Retain" or resource.suspended:
        for group in mine:
            await group.replace_owner(me, None)
        return True
    # A worker that is still running might make the group again.
    if await context.api.list(PODS.path(key[0]), labelSelector=children.selector(key[1]), metadata_only=True):
        for group in mine:
            await group.replace_owner(me, me, ownership.LIFETIME)
        return False
    for group in mine:
        await group.destroy(me)
    logger.info("Destroyed the group, as deletionPolicy asks", extra=about(*key))
    return True
