"""A real Kubernetes control plane on loopback. It needs Linux, but no root, and runs no pods."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import yaml

from dev import tools
from dev.cluster.base import Cluster
from dev.cluster.daemons import Daemons
from dev.shell import free_port, run, succeeds, wait_for

# These addresses exist only inside the network namespaces of a cluster with nodes.
CONTROL_PLANE_IP = "10.87.0.1"
SERVICE_RANGE = "10.89.0.0/20"


class ControlPlane(Cluster):
    """etcd, the API server and the controller manager: a StatefulSet gets its pods, which stay Pending.

    `launcher` is put before each of their commands.
    """

    def __init__(
        self, name: str, *, launcher: Sequence[str] = (), controller_arguments: Sequence[str] = ()
    ) -> None:
        super().__init__(name)
        self.launcher = list(launcher)
        self.daemons = Daemons(self.directory)
        self._controller_arguments = controller_arguments
        self._pki = self.directory / "pki"
        self._own_kubeconfig = self.directory / "super-admin.conf"

    def up(self) -> None:
        self.down()
        self.directory.mkdir(parents=True, mode=0o700)
        port = free_port()
        loopback = ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"]
        self._start_control_plane("127.0.0.1", port, port, [*loopback, "--endpoint-reconciler-type=none"])

    def down(self) -> None:
        self.daemons.stop_all()
        shutil.rmtree(self.directory, ignore_errors=True)

    def stop_api_server(self) -> None:
        self.daemons.stop("kube-apiserver")

    def start_api_server(self) -> None:
        self._start("kube-apiserver", *json.loads((self.directory / "kube-apiserver.json").read_text()))
        self._wait_until_succeeds("get", "--raw", "/readyz")

    def _start(self, program: str, *arguments: object) -> None:
        self.daemons.start(program, *self.launcher, tools.program(program), *arguments)

    def _wait_until_succeeds(self, *arguments: object) -> None:
        what = f"`kubectl {' '.join(map(str, arguments))}`; the logs are in {self.directory}"
        wait_for(lambda: succeeds(*self._kubectl(), *arguments), what, timeout=180, interval=0.3)

    def _start_control_plane(self, host: str, port: int, loopback_port: int, arguments: list[str]) -> None:
        """The cluster's own parts reach the API server at `host` and `port`; we do at `loopback_port`."""
        self._make_credentials()
        self._write_kubeconfig(self.kubeconfig, f"https://127.0.0.1:{loopback_port}")
        self._write_kubeconfig(self._own_kubeconfig, f"https://{host}:{port}")
        # Unix sockets in our private folder: a port would let every local user write to the cluster.
        self._start(
            "etcd",
            "--data-dir=etcd",
            "--listen-client-urls=unix://etcd.sock:0",
            "--advertise-client-urls=unix://etcd.sock:0",
            "--listen-peer-urls=unix://etcd-peer.sock:0",
        )
        arguments = [f"--secure-port={port}", *self._api_server_arguments(), *arguments]
        (self.directory / "kube-apiserver.json").write_text(json.dumps(arguments))
        self.start_api_server()
        self._start_controller(
            "kube-controller-manager",
            f"--root-ca-file={self._pki}/ca.crt",
            f"--service-account-private-key-file={self._pki}/sa.key",
            *self._controller_arguments,
        )
        self._wait_until_succeeds("get", "serviceaccount", "default")

    def _start_controller(self, program: str, *arguments: str) -> None:
        kubeconfig = f"--kubeconfig={self._own_kubeconfig}"
        self._start(program, kubeconfig, "--leader-elect=false", "--secure-port=0", *arguments)

    def _api_server_arguments(self) -> list[str]:
        pki = self._pki
        return [
            "--etcd-servers=unix://etcd.sock:0",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            "--authorization-mode=Node,RBAC",
            # As strict as OpenShift about who may set owner references.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            f"--client-ca-file={pki}/ca.crt",
            f"--tls-cert-file={pki}/apiserver.crt",
            f"--tls-private-key-file={pki}/apiserver.key",
            f"--kubelet-client-certificate={pki}/apiserver-kubelet-client.crt",
            f"--kubelet-client-key={pki}/apiserver-kubelet-client.key",
            "--kubelet-preferred-address-types=InternalIP",
            f"--requestheader-client-ca-file={pki}/front-proxy-ca.crt",
            "--requestheader-allowed-names=front-proxy-client",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            f"--proxy-client-cert-file={pki}/front-proxy-client.crt",
            f"--proxy-client-key-file={pki}/front-proxy-client.key",
            f"--service-account-key-file={pki}/sa.pub",
            f"--service-account-signing-key-file={pki}/sa.key",
            "--service-account-issuer=https://kubernetes.default.svc",
        ]

    def _make_credentials(self) -> None:
        version = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
        node = {
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": CONTROL_PLANE_IP},
            "nodeRegistration": {"name": "control-plane", "criSocket": "unix:///run/none.sock"},
        }
        cluster = {
            "kind": "ClusterConfiguration",
            "kubernetesVersion": f"v{tools.KUBERNETES_VERSION}",
            "encryptionAlgorithm": "ECDSA-P256",
            "certificatesDir": str(self._pki),
            "apiServer": {"certSANs": ["127.0.0.1"]},
            "networking": {"serviceSubnet": SERVICE_RANGE},
        }
        config = self.directory / "kubeadm.yaml"
        config.write_text(yaml.safe_dump_all([version | node, version | cluster]))
        phase = [tools.program("kubeadm"), "init", "phase"]
        run(*phase, "certs", "all", "--config", config)
        run(*phase, "kubeconfig", "super-admin", "--config", config, "--kubeconfig-dir", self.directory)

    def _write_kubeconfig(self, path: Path, server: str) -> None:
        kubeconfig = yaml.safe_load(self._own_kubeconfig.read_text())
        kubeconfig["clusters"][0]["cluster"]["server"] = server
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(kubeconfig))
