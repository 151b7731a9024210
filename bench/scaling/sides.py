"""The same workers under each autoscaler, as manifests."""

import copy
from dataclasses import dataclass

from bench.scaling.stage import GROUP
from bench.scaling.traces import MAX_REPLICAS
from dev.cluster.base import Manifest
from streamherd.api.spec import Autoscaling

STREAMHERD, TUNED, DEFAULT, FLOOR = "streamherd", "keda-tuned", "keda-default", "floor"
# Tuned, but with the lag trigger alone: half the polling, which is kinder to KEDA where cost is measured.
LEAN = "keda-lean"
_OURS = Autoscaling()


@dataclass(frozen=True)
class Settings:
    """Each side's own defaults, with every length of time divided by `compression`."""

    compression: int = 1
    backlog_per_replica: int = _OURS.backlog_per_replica

    @property
    def autoscaling(self) -> Autoscaling:
        return Autoscaling.model_validate(
            {
                "minReplicas": 0,
                "maxReplicas": MAX_REPLICAS,
                "backlogPerReplica": self.backlog_per_replica,
                "targetDrainTime": f"{_OURS.target_drain_time.seconds / self.compression:.3f}s",
                "scaleDownDelay": f"{self._scale_down_delay}s",
            }
        )

    @property
    def controller_flags(self) -> list[str]:
        return [
            f"--horizontal-pod-autoscaler-sync-period={15 // self.compression}s",
            f"--horizontal-pod-autoscaler-downscale-stabilization={300 // self.compression}s",
        ]

    @property
    def _scale_down_delay(self) -> int:
        return round(_OURS.scale_down_delay.seconds / self.compression)

    def manifests(self, side: str, name: str, redis_address: str, template: Manifest) -> list[Manifest]:
        """The workload `name`, which reads the stream `name`, and last whatever scales it."""
        if side == STREAMHERD:
            spec = {
                "redis": {"url": f"redis://{redis_address}"},
                "streams": [{"name": name}],
                "group": GROUP,
                "template": template,
                "autoscaling": self.autoscaling.model_dump(mode="json", by_alias=True),
            }
            return [_manifest("streamherd.dev/v1alpha1", "StreamConsumerGroup", name, spec)]
        workers = _stateful_set(name, redis_address, template)
        return [workers] if side == FLOOR else [workers, self._scaled_object(side, name, redis_address)]

    def _scaled_object(self, side: str, name: str, redis_address: str) -> Manifest:
        target = str(self.backlog_per_replica)

        def trigger(called: str, **metadata: str) -> Manifest:
            source = {"address": redis_address, "stream": name, "consumerGroup": GROUP}
            return {"type": "redis-streams", "name": called, "metadata": source | metadata}

        lag = trigger("lag", lagCount=target, activationLagCount="0")
        spec: Manifest = {
            "scaleTargetRef": {"kind": "StatefulSet", "name": name},
            "maxReplicaCount": MAX_REPLICAS,
            "pollingInterval": 30 // self.compression,
            "cooldownPeriod": 300 // self.compression,
            "triggers": [lag],
        }
        if side != DEFAULT:
            behavior = {
                "scaleUp": {"policies": [{"type": "Pods", "value": MAX_REPLICAS, "periodSeconds": 1}]},
                "scaleDown": {"stabilizationWindowSeconds": self._scale_down_delay},
            }
            spec |= {
                "pollingInterval": 1,
                "cooldownPeriod": self._scale_down_delay,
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
