"""Runs a KEDA that the user has built or downloaded, beside a local cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import trustme

from dev.cluster.control_plane import CONTROL_PLANE_IP
from dev.cluster.local import LocalCluster
from dev.shell import wait_for

PROGRAMS = ("keda-operator", "keda-adapter")
_NAMESPACE = "keda"
_ADAPTER_PORT = 7443
_METRICS_API = "v1beta1.external.metrics.k8s.io"


@dataclass(frozen=True)
class Keda:
    operator: Path
    adapter: Path
    crds: Path

    def start(self, cluster: LocalCluster, kubeconfig: Path, flags: Sequence[str] = ()) -> None:
        cluster.create_namespace(_NAMESPACE)
        cluster.kubectl("apply", "--server-side", "--filename", self.crds)
        cluster.kubectl("wait", "--for=condition=Established", "--filename", self.crds)
        certificates = _certificates(cluster.directory / "keda-certificates")
        variables = [f"{name}={_NAMESPACE}" for name in ("POD_NAMESPACE", "KEDA_CLUSTER_OBJECT_NAMESPACE")]
        launcher = [*cluster.launcher, "env", *variables, "WATCH_NAMESPACE=", f"KUBECONFIG={kubeconfig}"]
        common = [f"--cert-dir={certificates}", "--zap-log-level=error", *flags]
        operator = ["--metrics-bind-address=:7080", "--health-probe-bind-address=:7081"]
        adapter = [
            "--port=7082",
            f"--secure-port={_ADAPTER_PORT}",
            "--metrics-service-address=127.0.0.1:9666",
            f"--tls-cert-file={certificates}/tls.crt",
            f"--tls-private-key-file={certificates}/tls.key",
            *(f"--{use}-kubeconfig={kubeconfig}" for use in ("lister", "authentication", "authorization")),
        ]
        cluster.daemons.start(PROGRAMS[0], *launcher, self.operator.resolve(), *common, *operator)
        cluster.daemons.start(PROGRAMS[1], *launcher, self.adapter.resolve(), *common, *adapter)
        _register_metrics_api(cluster)


def _certificates(directory: Path) -> Path:
    directory.mkdir()
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(directory / "ca.crt")
    certificate.cert_chain_pems[0].write_to_path(directory / "tls.crt")
    certificate.private_key_pem.write_to_path(directory / "tls.key")
    return directory


def _register_metrics_api(cluster: LocalCluster) -> None:
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "adapter"},
        "spec": {"type": "ExternalName", "externalName": CONTROL_PLANE_IP},
    }
    version, _, group = _METRICS_API.partition(".")
    api = {
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": _METRICS_API},
        "spec": {
            "service": {"name": "adapter", "namespace": _NAMESPACE, "port": _ADAPTER_PORT},
            "group": group,
            "version": version,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "insecureSkipTLSVerify": True,
        },
    }
    cluster.apply(service, api, namespace=_NAMESPACE)

    def available() -> bool:
        conditions = cluster.get("apiservice", _METRICS_API).get("status", {}).get("conditions", [])
        return any(condition["status"] == "True" for condition in conditions)

    wait_for(available, f"KEDA's metrics adapter; the logs are in {cluster.directory}", interval=0.5)
