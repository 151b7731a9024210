"""Carries out one stream's recovery plan, once fresh reads have confirmed it."""

import asyncio
import math
import time
from collections import Counter

from streamherd.api.spec import Spec
from streamherd.controller.context import Context
from streamherd.controller.findings import Findings, Slice
from streamherd.controller.keeper import Keeper
from streamherd.kube.events import Event
from streamherd.kube.inventory import Key
from streamherd.kube.paths import PODS
from streamherd.policy import narration
from streamherd.policy.recovery import Plan, Situation, plan_recovery, pod_name_of
from streamherd.policy.release import Blame, Release
from streamherd.streams.group import PAGE

RELEASED = "Released"
_SCAN_EVERY = 1.0
_SCAN_PAGES = 10
_PODS_CONFIRMED_AT_ONCE = 32
_STRANGERS_AGE = 4.0
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class Recoverer:
    def __init__(self, context: Context, key: Key, keeper: Keeper) -> None:
        self._context = context
        self._key = key
        self._keeper = keeper
        self.strangers: set[bytes] = set()
        self._former_strangers: set[bytes] = set()
        self._strangers_at = self._scanned_at = -math.inf
        self._scanned_cursor: str | None = None
        self._overdue: set[bytes] = set()
        self._under_way: dict[Release, bytes] = {}
        """Orders speak of the past, so one that outlasts a pass stays valid. Each has its cursor."""
        self._released: Counter[Release] = Counter()

    def plan(self, spec: Spec, wanted_replicas: int) -> Plan:
        keeper = self._keeper
        return plan_recovery(
            Situation(
                resource=self._key[1],
                recovery=spec.recovery,
                workers_retry=spec.retry.managed_by == "Worker",
                view=keeper.view,
                now=keeper.asked_at,
                pods=self._context.inventory.pods(self._key),
                wanted_replicas=wanted_replicas,
                strangers=self.strangers,
                former_strangers=self._former_strangers,
                overdue=self._overdue,
                in_touch_for=keeper.in_touch_for,
            )
        )

    async def recover(self, spec: Spec, wanted_replicas: int, findings: Findings) -> bool:
        """Returns whether anything was changed."""
        await self._scan(spec)
        deletions = []
        if not self._under_way:
            plan = await self._confirmed_plan(spec, wanted_replicas, findings)
            self._under_way, deletions = dict.fromkeys(plan.releases, b"-"), plan.deletions
        released = await self._release(findings)
        deleted = await self._delete(deletions, findings)
        return released or deleted

    async def _scan(self, spec: Spec) -> None:
        view = self._keeper.view
        unchanged = view.cursor == self._scanned_cursor and view.is_idle
        if unchanged or (time.monotonic() - self._scanned_at < _SCAN_EVERY and not view.is_idle):
            return
        self._scanned_at, self._scanned_cursor, self._overdue = time.monotonic(), view.cursor, set()
        for _ in range(_SCAN_PAGES):
            more, overdue = await self._keeper.group.scan(spec.recovery.ack_timeout.seconds)
            self._overdue.update(overdue)
            if not more:
                break

    async def _confirmed_plan(self, spec: Spec, wanted_replicas: int, findings: Findings) -> Plan:
        resource, view = self._key[1], self._keeper.view
        foreign = {consumer.name for consumer in view.consumers if not pod_name_of(consumer.name, resource)}
        holding = {consumer.name for consumer in view.consumers if consumer.pending}
        plan = self.plan(spec, wanted_replicas)
        # Recording the process of a pod that holds nothing takes nothing from anyone.
        at_stake = {order.consumer for order in plan.releases if order.consumer in holding} | {
            *plan.deletions
        }
        if foreign or self.strangers:
            findings.recheck(_STRANGERS_AGE)
            if at_stake & foreign or time.monotonic() - self._strangers_at > _STRANGERS_AGE:
                await self._list_strangers()
        pods = sorted({name for consumer in at_stake if (name := pod_name_of(consumer, resource))})
        if len(pods) > _PODS_CONFIRMED_AT_ONCE:
            pods = pods[:_PODS_CONFIRMED_AT_ONCE]
            findings.recheck(0)
        await asyncio.gather(*map(self._read_pod, pods))
        if at_stake:
            plan = self.plan(spec, wanted_replicas)
        self._overdue -= at_stake

        def confirmed(consumer: bytes) -> bool:
            return consumer in at_stake and pod_name_of(consumer, resource) in (None, *pods)

        return Plan(
            [order for order in plan.releases if order.consumer not in holding or confirmed(order.consumer)],
            list(filter(confirmed, plan.deletions)),
        )

    async def _read_pod(self, name: str) -> None:
        inventory = self._context.inventory
        if await inventory.refresh(PODS, (self._key[0], name)) and name not in inventory.pods(self._key):
            self.strangers.add(name.encode())

    async def _list_strangers(self) -> None:
        pods = await self._context.api.list(
            PODS.path(self._key[0]), metadata_only=True, fieldSelector=_UNFINISHED
        )
        names = {pod["metadata"]["name"] for pod in pods} - self._context.inventory.pods(self._key).keys()
        consumers = {consumer.name for consumer in self._keeper.view.consumers}
        present = {name.encode() for name in names} & consumers
        self._former_strangers = ((self._former_strangers | self.strangers) & consumers) - present
        self.strangers, self._strangers_at = present, time.monotonic()

    async def _release(self, findings: Findings) -> bool:
        before, share = self._released.total(), Slice(findings)
        while self._under_way and not share.used_up():
            order, cursor = next(iter(self._under_way.items()))
            page = await self._keeper.group.release(order, cursor)
            if page.entries:
                self._released[order] += page.entries
            self._under_way[order] = page.resume_from
            if not page.resume_from:
                del self._under_way[order]
        changed = self._released.total() > before
        if self._released and not self._under_way:
            message = f"Released {narration.releases(self._released, self._keeper.name)}."
            failed = any(order.blame is not Blame.NONE for order in self._released)
            findings.events.append(Event(RELEASED, message, warning=failed))
            self._released = Counter()
        return changed

    async def _delete(self, names: list[bytes], findings: Findings) -> bool:
        group, share = self._keeper.group, Slice(findings)
        deleted: set[bytes] = set()
        for start in range(0, len(names), PAGE):
            deleted.update(await group.delete_consumers(names[start : start + PAGE]))
            if share.used_up():
                break
        ghosts = deleted & {consumer.name for consumer in self._keeper.view.consumers}
        if ghosts:
            await group.tally("ghosts_deleted", len(ghosts))
            message = f"Deleted {narration.consumers(ghosts, self._keeper.name)}."
            findings.events.append(Event("GhostsDeleted", message))
        return bool(ghosts)
