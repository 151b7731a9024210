"""Taking back the entries of one stream's dead consumers, once fresh reads have confirmed that they are."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Set
from functools import partial

from streamherd.api.problem import Reason
from streamherd.controller.context import Context
from streamherd.controller.groups.foreign_pods import ForeignPods
from streamherd.controller.groups.observation import Observation
from streamherd.controller.plan import Action
from streamherd.controller.result import Result, event, recheck
from streamherd.kube.inventory import Key
from streamherd.kube.paths import PODS
from streamherd.policy import messages
from streamherd.policy.blame import Blame, Cause, Release
from streamherd.policy.pods import pod_name_of, pod_name_within
from streamherd.policy.recovery import RecoveryPlan, Situation, plan_recovery
from streamherd.streams.group import PAGE, SLICE

_SCAN_EVERY = 1.0
_SCAN_PAGES = 10
_PODS_CONFIRMED_AT_ONCE = 32


class StreamRecovery:
    def __init__(self, context: Context, key: Key) -> None:
        self._context, self._key = context, key
        self._foreign = ForeignPods(context, key)
        self._scanned_at = -math.inf
        self._scanned_cursor: str | None = None
        self._overdue: set[bytes] = set()
        self._under_way: dict[Release, bytes] = {}
        """Orders speak of the past, so one that outlasts a pass stays valid. Each has its cursor."""
        self._released: Counter[Release] = Counter()
        self._released_up_to: dict[bytes, float] = {}

    @property
    def foreign_pods(self) -> Set[bytes]:
        return self._foreign.present.keys()

    async def find_foreign_pods(self, seen: Observation) -> Result:
        names = {consumer.name for consumer in seen.snapshot.consumers}
        self._released_up_to = {name: at for name, at in self._released_up_to.items() if name in names}
        return recheck(await self._foreign.follow(seen.snapshot.consumers))

    def plan_scan(self, seen: Observation) -> Action | None:
        if seen.snapshot.is_idle:
            due = seen.snapshot.cursor != self._scanned_cursor
        else:
            due = time.monotonic() - self._scanned_at >= _SCAN_EVERY
        return Action(partial(self._scan, seen)) if due else None

    def plan_releases(self, seen: Observation) -> Action | None:
        plan = RecoveryPlan(list(self._under_way)) if self._under_way else self._decide(seen)
        if not (plan.releases or plan.deletions):
            return None
        pending = {consumer.name: consumer.pending for consumer in seen.snapshot.consumers}
        description = []
        if counts := +Counter({order: pending.get(order.consumer, 0) for order in plan.releases}):
            description.append(f"Release up to {messages.releases(counts, seen.stream.name)}.")
        if ghosts := pending.keys() & plan.deletions:
            description.append(f"Delete {messages.consumers(ghosts, seen.stream.name)}.")
        return Action(partial(self._recover, seen, plan), description)

    def _decide(self, seen: Observation) -> RecoveryPlan:
        situation = Situation(
            resource=self._key[1],
            recovery=seen.spec.recovery,
            workers_retry=seen.spec.retry.managed_by == "Worker",
            snapshot=seen.snapshot,
            now=seen.asked_at,
            pods=self._context.inventory.pods(self._key),
            former_pods=self._context.inventory.former_pods(self._key),
            wanted_replicas=self._context.inventory.replicas(self._key),
            foreign_pods=self.foreign_pods,
            former_foreign_pods=self._foreign.former,
            released_up_to=self._released_up_to,
            overdue=self._overdue,
            in_touch_for=seen.in_touch_for,
        )
        return plan_recovery(situation)

    async def _scan(self, seen: Observation) -> Result:
        self._scanned_at, self._scanned_cursor, self._overdue = time.monotonic(), seen.snapshot.cursor, set()
        for _ in range(_SCAN_PAGES):
            more, overdue = await seen.group.scan(seen.spec.recovery.ack_timeout.seconds)
            self._overdue.update(overdue)
            if not more:
                break
        return Result()

    async def _recover(self, seen: Observation, plan: RecoveryPlan) -> Result:
        more = False
        if not self._under_way:
            plan, more = await self._confirm(seen, plan)
            self._under_way = dict.fromkeys(plan.releases, b"-")
        result = await self._release(seen) + await self._delete(seen, plan.deletions)
        return result + recheck(0 if more else None)

    async def _confirm(self, seen: Observation, plan: RecoveryPlan) -> tuple[RecoveryPlan, bool]:
        """What is left of the plan after reading its pods afresh, and whether some have yet to be read."""
        resource = self._key[1]
        holding = {consumer.name for consumer in seen.snapshot.consumers if consumer.pending}
        # Recording the process of a pod that holds nothing takes nothing from anyone. But a crash reaches
        # to its other streams.
        holding |= {order.consumer for order in plan.releases if order.cause.blame is not Blame.NONE}
        at_stake = ({order.consumer for order in plan.releases} & holding).union(plan.deletions)
        await self._foreign.search({name for name in at_stake if not pod_name_of(name, resource)})
        named_after = {consumer: pod_name_within(consumer, resource) for consumer in at_stake}
        unread = sorted(set(filter(None, named_after.values())))
        pods = unread[:_PODS_CONFIRMED_AT_ONCE]
        await asyncio.gather(*map(self._read_pod, pods))
        plan = self._decide(seen) if at_stake else plan
        self._overdue -= at_stake
        confirmed = {consumer for consumer, pod in named_after.items() if pod in (None, *pods)}
        unconfirmed = holding - confirmed
        releases = [order for order in plan.releases if order.consumer not in unconfirmed]
        return RecoveryPlan(releases, [name for name in plan.deletions if name in confirmed]), pods != unread

    async def _read_pod(self, name: str) -> None:
        inventory = self._context.inventory
        if await inventory.refresh(PODS, (self._key[0], name)) and name not in inventory.pods(self._key):
            self._foreign.present[name.encode()] = name

    async def _release(self, seen: Observation) -> Result:
        changed, until = False, time.monotonic() + SLICE
        while self._under_way and time.monotonic() < until:
            order, cursor = next(iter(self._under_way.items()))
            page = await seen.group.release(order, cursor)
            if page.entries:
                self._released[order] += page.entries
            # A pod is replaced only once a snapshot shows its process as recorded.
            changed = changed or bool(page.entries or order.process)
            self._under_way[order] = page.resume_from
            if not page.resume_from:
                del self._under_way[order]
                if order.cause in (Cause.CRASHED, Cause.REPLACED):
                    self._released_up_to[order.consumer] = order.delivered_by
        result = Result(changed=changed) + recheck(0 if self._under_way else None)
        if self._released and not self._under_way:
            message = f"Released {messages.releases(self._released, seen.stream.name)}."
            failed = any(order.cause.blame is not Blame.NONE for order in self._released)
            result, self._released = result + event(Reason.RELEASED, message, warning=failed), Counter()
        return result

    async def _delete(self, seen: Observation, names: list[bytes]) -> Result:
        deleted, until = set[bytes](), time.monotonic() + SLICE
        while names and time.monotonic() < until:
            deleted.update(await seen.group.delete_consumers(names[:PAGE]))
            names = names[PAGE:]
        result = recheck(0 if names else None)
        if ghosts := deleted & {consumer.name for consumer in seen.snapshot.consumers}:
            await seen.group.add_to_total("ghosts_deleted", len(ghosts))
            message = f"Deleted {messages.consumers(ghosts, seen.stream.name)}."
            result += Result(changed=True) + event(Reason.GHOSTS_DELETED, message)
        return result
