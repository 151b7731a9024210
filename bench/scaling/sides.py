"""The same workers under each autoscaler, as manifests."""

import copy

from bench.scaling.stage import GROUP
from bench.scaling.traces import MAX_REPLICAS
from dev.cluster.base import Manifest
from streamherd.api import names
from streamherd.api.spec import Autoscaling

STREAMHERD, TUNED, DEFAULT, FLOOR = "streamherd", "keda-tuned", "keda-default", "floor"
# Tuned, but with the lag trigger alone: half the polling, which is kinder to KEDA where cost is measured.
LEAN = "keda-lean"
OURS = Autoscaling(min_replicas=0, max_replicas=MAX_REPLICAS)


def manifests(
    side: str, name: str, redis_address: str, template: Manifest, lag_count: int = OURS.backlog_per_replica
) -> list[Manifest]:
    """The workload `name`, which reads the stream `name`, and last whatever scales it."""
    if side == STREAMHERD:
        spec = {
            "redis": {"url": f"redis://{redis_address}"},
            "streams": [{"name": name}],
            "group": GROUP,
            "template": template,
            "autoscaling": OURS.model_dump(mode="json", exclude_unset=True),
        }
        return [_manifest(names.API_VERSION, names.KIND, name, spec)]
    workers = _stateful_set(name, redis_address, template)
    return (
        [workers] if side == FLOOR else [workers, _scaled_object(side, name, redis_address, str(lag_count))]
    )


def _scaled_object(side: str, name: str, redis_address: str, target: str) -> Manifest:
    def trigger(called: str, **metadata: str) -> Manifest:
        source = {"address": redis_address, "stream": name, "consumerGroup": GROUP}
        return {"type": "redis-streams", "name": called, "metadata": source | metadata}

    spec: Manifest = {
        "scaleTargetRef": {"kind": "StatefulSet", "name": name},
        "maxReplicaCount": MAX_REPLICAS,
        "triggers": [trigger("lag", lagCount=target, activationLagCount="0")],
    }
    if side != DEFAULT:
        delay = round(OURS.scale_down_delay.seconds)
        behavior = {
            "scaleUp": {"policies": [{"type": "Pods", "value": MAX_REPLICAS, "periodSeconds": 1}]},
            "scaleDown": {"stabilizationWindowSeconds": delay},
        }
        spec |= {
            "pollingInterval": 1,
            "cooldownPeriod": delay,
            "advanced": {"horizontalPodAutoscalerConfig": {"behavior": behavior}},
        }
    if side == TUNED:
        spec["triggers"].append(trigger("pending", pendingEntriesCount=target))
        spec["advanced"]["scalingModifiers"] = {"formula": "lag + pending", "target": target}
    return _manifest("keda.sh/v1alpha1", "ScaledObject", name, spec)


def _stateful_set(name: str, redis_address: str, template: Manifest) -> Manifest:
    template = copy.deepcopy(template) | {"metadata": {"labels": {"app": name}}}
    variables = {"STREAM_NAME": name, "CONSUMER_GROUP": GROUP, "REDIS_URL": f"redis://{redis_address}"}
    template["spec"]["containers"][0]["env"] = [
        *({"name": key, "value": value} for key, value in variables.items()),
        {"name": "CONSUMER_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
    ]
    spec = {
        "replicas": 0,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": name}},
        "template": template,
    }
    return _manifest("apps/v1", "StatefulSet", name, spec)


def _manifest(api_version: str, kind: str, name: str, spec: Manifest) -> Manifest:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def is_ready(manifest: Manifest) -> bool:
    conditions = manifest.get("status", {}).get("conditions", [])
    return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)
