"""The objects that a resource owns, as we want them."""

import copy
from collections.abc import Collection

from pydantic import ValidationError

from streamherd.api import names
from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.spec import SecretKey, Spec
from streamherd.api.text import printable
from streamherd.kube import environment
from streamherd.kube.client import Json
from streamherd.streams.client.endpoint import Endpoint


def labels(name: str) -> dict[str, str]:
    return {names.MANAGED_BY_LABEL: names.MANAGER, names.GROUP_LABEL: name}


def selector(name: str) -> str:
    return ",".join(f"{label}={value}" for label, value in labels(name).items())


def reference(resource: StreamConsumerGroup) -> Json:
    metadata = resource.metadata
    return {"apiVersion": names.API_VERSION, "kind": names.KIND, "name": metadata.name, "uid": metadata.uid}


def _metadata(resource: StreamConsumerGroup) -> Json:
    name = resource.metadata.name
    return {
        "name": name,
        "labels": labels(name),
        "ownerReferences": [reference(resource) | {"controller": True}],
    }


def stateful_set(resource: StreamConsumerGroup, template: Json, replicas: int) -> Json:
    name = resource.metadata.name
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": _metadata(resource),
        "spec": {
            "replicas": replicas,
            "serviceName": name,
            # In order, one pod that cannot start would hold up all the others, and a bad rollout for good.
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": labels(name)},
            "template": template,
        },
    }


def disruption_budget(resource: StreamConsumerGroup, max_unavailable: int) -> Json:
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": _metadata(resource),
        "spec": {
            "selector": {"matchLabels": labels(resource.metadata.name)},
            "maxUnavailable": max_unavailable,
            # A crashing worker must not block a node's drain.
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        },
    }


def hidden_urls(spec: Spec) -> list[SecretKey]:
    """Where the worker's `envFrom` may have a REDIS_URL, the strongest first."""
    worker = _worker_container(spec, spec.template.spec)
    lists = {field: _list(worker, field) for field in ("env", "envFrom")}
    try:
        return [SecretKey(**each) for each in environment.hidden_by("REDIS_URL", lists, "secretRef")][::-1]
    except ValidationError:
        return []  # The API server rejects the name, in its own words.


def pod_template(
    resource: StreamConsumerGroup,
    endpoint: Endpoint,
    credentials_version: str,
    streams: Collection[str],
    url: SecretKey | None,
) -> Json:
    spec = resource.spec
    pod = copy.deepcopy(spec.template.spec)
    worker = _worker_container(spec, pod)
    # Ours come first, so that the container's own can refer to them, or replace them.
    worker["env"] = environment.variables(spec, endpoint, streams, url) + _list(worker, "env")
    if volume := environment.tls_volume(spec.redis):
        pod["volumes"] = [*_list(pod, "volumes"), volume]
        mount = {"name": environment.TLS_VOLUME, "mountPath": environment.TLS_FOLDER, "readOnly": True}
        worker["volumeMounts"] = [*_list(worker, "volumeMounts"), mount]

    given = spec.template.metadata
    annotations = ((given and given.annotations) or {}) | {names.WORKER_CONTAINER_ANNOTATION: worker["name"]}
    if credentials_version:
        # A process reads its variables once, so new credentials need new pods.
        annotations[names.CREDENTIALS_ANNOTATION] = credentials_version
    all_labels = ((given and given.labels) or {}) | labels(resource.metadata.name)
    return {"metadata": {"labels": all_labels, "annotations": annotations}, "spec": pod}


def _worker_container(spec: Spec, pod: Json) -> Json:
    containers = _list(pod, "containers")
    if not containers or not all(container.get("name") for container in containers):
        raise Problem(
            Reason.TEMPLATE_INVALID,
            "template.spec.containers needs at least one container, each with a name.",
        )
    for container in containers:
        if spec.worker_container in (None, container["name"]):
            return container
    present = ", ".join(printable(str(container["name"])) for container in containers)
    raise Problem(
        Reason.TEMPLATE_INVALID,
        f"workerContainer is {printable(str(spec.worker_container))}, but the template has only: {present}.",
    )


def _list(parent: Json, field: str) -> list[Json]:
    items = parent.get(field) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise Problem(Reason.TEMPLATE_INVALID, f"In the template, {field} must be a list of objects.")
    return items
