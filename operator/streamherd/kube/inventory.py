"""What the operator remembers of the cluster. It may be stale: destructive steps read afresh first."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from streamherd.api import names
from streamherd.api.names import RESTART_ANNOTATION
from streamherd.kube.client import Json, KubeClient
from streamherd.kube.paths import PODS, RESOURCES, STATEFUL_SETS, Kind
from streamherd.kube.pods import parse_pod, resource_of
from streamherd.policy.pods import Pod, follow, gone

Key = tuple[str, str]
"""Namespace and name."""

# For this long a deleted object is remembered: for its successor, for late events, and for a new leader.
_MEMORY = 120.0


@dataclass(frozen=True, slots=True)
class Resource:
    metadata: Json
    text: str
    """With its spec and status. Seldom read, and as objects it would take ten times the memory."""


@dataclass(frozen=True, slots=True)
class StatefulSet:
    uid: str
    generation: int
    replicas: int
    owner: Json | None
    labelled: bool
    terminating: bool
    restarted_at: str | None
    rolling_out: bool
    lacks_pods: bool
    """Its controller has seen the present spec, and still has fewer pods."""

    @classmethod
    def parse(cls, body: Json) -> "StatefulSet":
        metadata, spec, status = body["metadata"], body["spec"], body.get("status", {})
        seen = status.get("observedGeneration") == metadata["generation"]
        existing = status.get("replicas", 0)
        return cls(
            uid=metadata["uid"],
            generation=metadata["generation"],
            replicas=spec["replicas"],
            owner=next(
                (each for each in metadata.get("ownerReferences", ()) if each.get("controller")), None
            ),
            labelled=metadata.get("labels", {}).get(names.GROUP_LABEL) == metadata["name"],
            terminating="deletionTimestamp" in metadata,
            restarted_at=spec["template"].get("metadata", {}).get("annotations", {}).get(RESTART_ANNOTATION),
            rolling_out=status.get("updatedReplicas", 0) < min(existing, spec["replicas"])
            if seen
            else existing > 0,
            lacks_pods=seen and existing < spec["replicas"],
        )


@dataclass(frozen=True, slots=True)
class _Version:
    """Compared by identity, to tell whether anything was recorded while a read was under way."""

    number: int


def _resource_key(pod: Key) -> Key:
    return pod[0], pod[1].rpartition("-")[0]


class Inventory:
    """Watch events, lists, fresh reads and replies to writes all come in through `record`, newest winning."""

    def __init__(self, api: KubeClient, namespaces: Sequence[str], selector: str) -> None:
        self._api = api
        self._namespaces = namespaces
        ours = f"{names.MANAGED_BY_LABEL}={names.MANAGER}"
        self.selectors = {RESOURCES: selector, STATEFUL_SETS: ours, PODS: ours}
        self.resources: dict[Key, Resource] = {}
        self.stateful_sets: dict[Key, StatefulSet] = {}
        self.departed: dict[Key, Resource] = {}
        """Resources that were lately deleted, or that left the selector."""
        self.on_change: Callable[[Key], None] = lambda key: None
        self._pods: dict[Key, dict[str, Pod]] = {}
        self._last_pods: dict[Key, dict[str, tuple[Pod, float]]] = {}
        self._versions: dict[Kind, dict[Key, _Version]] = {kind: {} for kind in self.selectors}
        self._removed: dict[tuple[Kind, Key], tuple[int, float]] = {}

    def pods(self, resource: Key) -> Mapping[str, Pod]:
        return dict(self._pods.get(resource, {}))

    def former_pods(self, resource: Key) -> Mapping[str, Pod]:
        """Those that lately disappeared, and have no successor."""
        return {name: gone(pod, at) for name, (pod, at) in self._last_pods.get(resource, {}).items()}

    def replicas(self, resource: Key) -> int:
        return stateful_set.replicas if (stateful_set := self.stateful_sets.get(resource)) else 0

    def record(self, kind: Kind, body: Json, *, deleted: bool = False) -> None:
        metadata = body["metadata"]
        key, number = (metadata["namespace"], metadata["name"]), int(metadata["resourceVersion"])
        known = self._versions[kind].get(key)
        if number <= (known.number if known else self._removed.get((kind, key), (0, 0))[0]):
            return
        self._versions[kind][key] = _Version(number)
        if kind is PODS:
            self._record_pod(key, body)
        elif kind is STATEFUL_SETS:
            before, self.stateful_sets[key] = self.stateful_sets.get(key), StatefulSet.parse(body)
            if before != self.stateful_sets[key]:
                self.on_change(key)
        else:
            self._record_resource(key, body)
            # A foreground deletion removes the children first, and they must not be made again.
            deleted = deleted or "deletionTimestamp" in metadata
        if deleted:
            self._remove(kind, key)

    def _record_pod(self, key: Key, body: Json) -> None:
        resource = resource_of(body)
        if resource is None:
            self._drop_pod(key)
            return
        pods = self._pods.setdefault((key[0], resource), {})
        before = pods.get(key[1])
        pods[key[1]] = follow(before or self._forget_pod(key), parse_pod(body), time.time())
        if pods[key[1]] != before:
            self.on_change((key[0], resource))

    def _drop_pod(self, key: Key) -> None:
        resource = _resource_key(key)
        if pod := self._pods.get(resource, {}).pop(key[1], None):
            self._last_pods.setdefault(resource, {})[key[1]] = (pod, time.time())
            if not self._pods[resource]:
                del self._pods[resource]
            self.on_change(resource)

    def _forget_pod(self, key: Key) -> Pod | None:
        former = self._last_pods.pop(_resource_key(key), {})
        pod, _ = former.pop(key[1], (None, 0))
        if former:
            self._last_pods[_resource_key(key)] = former
        return pod

    def _record_resource(self, key: Key, body: Json) -> None:
        metadata = body["metadata"]
        annotations = metadata.get("annotations", {})
        switches = (names.PAUSED_ANNOTATION, names.SUSPEND_ANNOTATION)
        kept = {field: metadata[field] for field in ("namespace", "name", "uid", "generation")}
        kept["annotations"] = {name: annotations[name] for name in switches if name in annotations}
        before = self.resources.get(key)
        whole = {"metadata": kept, "spec": body.get("spec"), "status": body.get("status", {})}
        self.resources[key] = Resource(kept, json.dumps(whole, separators=(",", ":")))
        # Our own status writes come back as events, and must not cause another pass.
        if not before or before.metadata != kept:
            self.on_change(key)

    def _remove(self, kind: Kind, key: Key) -> None:
        self._removed[kind, key] = (self._versions[kind].pop(key).number, time.monotonic())
        if kind is PODS:
            self._drop_pod(key)
            return
        if kind is STATEFUL_SETS:
            del self.stateful_sets[key]
        else:
            self.departed[key] = self.resources.pop(key)
        self.on_change(key)

    async def refresh(self, kind: Kind, key: Key) -> Json | None:
        """Read one object afresh, and return it."""
        before = self._versions[kind].get(key)
        body = await self._api.get(kind.path(*key))
        if body:
            self.record(kind, body)
        elif before and self._versions[kind].get(key) is before:
            self._remove(kind, key)
        return body

    async def resync(self) -> None:
        """List everything. A watch that had to start again never tells of what was deleted meanwhile."""
        # The children come first, so that no resource is ever seen without them.
        for kind in (PODS, STATEFUL_SETS, RESOURCES):
            unseen = dict(self._versions[kind])
            for namespace in self._namespaces or [""]:
                path, selector = kind.path(namespace), self.selectors[kind]
                # Once we have them, names and versions say whether anything was missed.
                async for page in self._api.pages(path, labelSelector=selector, metadata_only=bool(unseen)):
                    for body in page["items"] or ():
                        await self._resync_one(kind, body, unseen)
            for key, version in unseen.items():
                if self._versions[kind].get(key) is version:
                    self._remove(kind, key)
        self._forget()

    async def _resync_one(self, kind: Kind, body: Json, unseen: dict[Key, _Version]) -> None:
        metadata = body["metadata"]
        key = (metadata["namespace"], metadata["name"])
        before, known = unseen.pop(key, None), self._versions[kind].get(key)
        if known and known is before and known.number > int(metadata["resourceVersion"]):
            # The list began after we learned this, so etcd was restored and versions count from lower down.
            known = self._versions[kind][key] = _Version(0)
        if "spec" in body:
            self.record(kind, body)
        elif not known or known.number < int(metadata["resourceVersion"]):
            await self.refresh(kind, key)

    def _forget(self) -> None:
        for (kind, key), (_, at) in list(self._removed.items()):
            if time.monotonic() - at > _MEMORY:
                del self._removed[kind, key]
                if kind is PODS:
                    self._forget_pod(key)
                elif kind is RESOURCES:
                    self.departed.pop(key, None)
