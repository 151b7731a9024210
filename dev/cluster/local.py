"""A real cluster of several nodes on one Linux machine, without Docker or a registry. It needs root.

Every part lives in a network namespace with no route out. The host's network and sysctls stay as they are.
"""

import contextlib
import json
import os
import re
import shlex
import socket
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from dev import buildah, tools
from dev.cluster.control_plane import CONTROL_PLANE_IP, SERVICE_RANGE, ControlPlane
from dev.images import Image
from dev.redis_server import RedisServer
from dev.shell import run, succeeds, wait_for

_HERE = Path(__file__).parent
_SYSTEM_PACKAGES = {
    "buildah": "buildah",
    "catatonit": "catatonit",
    "conntrack": "conntrack",
    "ctr": "containerd",
    "ip": "iproute2",
    "iptables": "iptables",
    "nft": "nftables",
    "sysctl": "procps",
}


class LocalCluster(ControlPlane):
    """Its nodes are node1, node2 and so on. `launcher` runs a command on the control plane's network."""

    def __init__(self, name: str, nodes: int = 2, *, controller_arguments: Sequence[str] = ()) -> None:
        super().__init__(name, controller_arguments=controller_arguments)
        self._numbers = range(1, nodes + 1)
        self.launcher = self._enter("cp")

    @staticmethod
    def obstacle() -> str | None:
        """Why this machine cannot run such a cluster, if it cannot."""
        if sys.platform != "linux":
            return "this is not Linux"
        if os.geteuid():
            return "a cluster without Docker needs root"
        if not succeeds("unshare", "--net", "--pid", "--fork", "--mount-proc", "--cgroup", "true"):
            return "this machine may not create namespaces"
        return None

    def up(self) -> None:
        tools.system_packages(_SYSTEM_PACKAGES)
        self.down()
        self.directory.mkdir(parents=True, mode=0o700)
        self._add_network("cp", "link add lan type bridge", f"addr add {CONTROL_PLANE_IP}/24 dev lan")
        self._ip("cp", "link set lan up", "route add default dev lan")
        loopback_port = self._relay("api-relay", CONTROL_PLANE_IP, 6443)
        self._start_control_plane(
            CONTROL_PLANE_IP, 6443, loopback_port, [f"--advertise-address={CONTROL_PLANE_IP}"]
        )
        self._start_controller("kube-scheduler")
        zone = f"kubernetes cluster.local {{\nkubeconfig {self._own_kubeconfig}\n}}"
        (self.directory / "Corefile").write_text(f".:53 {{\nbind {CONTROL_PLANE_IP}\n{zone}\n}}\n")
        self._start("coredns", "-conf", "Corefile")
        for number in self._numbers:
            self._start_node(number)
        # node1's kube-proxy leads the control plane's network to Services.
        self._ip("cp", f"route add {SERVICE_RANGE} via {_address(1)}")
        for number in self._numbers:
            self._wait_until_succeeds("wait", "--for=condition=Ready", f"node/node{number}", "--timeout=0")
        self._send(buildah.pause(), buildah.PAUSE)

    def down(self) -> None:
        self.daemons.stop_all()
        for file in self.directory.glob("node*/cgroups"):
            for cgroup in file.read_text().splitlines():
                wait_for(lambda cgroup=cgroup: _remove_cgroup(cgroup), f"{cgroup} to empty")  # type: ignore[misc]
        for network in Path("/run/netns").glob(f"streamherd-{self.name}.*"):
            run("ip", "netns", "delete", network.name)
        super().down()

    def load(self, image: Image) -> str:
        self._send(buildah.build(image), f"docker.io/library/{image.name}")
        return image.name

    def ctr(self, node: str) -> list[object]:
        return ["ctr", "--address", self.directory / node / "containerd.sock", "--namespace", "k8s.io"]

    def cut(self, node: str) -> None:
        """Take a node off the network. `forward` leads through node1, so prefer another."""
        self._ip("cp", f"link set {node} nomaster")

    def heal(self, node: str) -> None:
        self._ip("cp", f"link set {node} master lan")

    @contextlib.contextmanager
    def forward(self, namespace: str, service: str, port: int) -> Iterator[int]:
        """Unlike kubectl's, this forward outlives the pod behind it and needs no API server."""
        address = self.get("service", service, namespace=namespace)["spec"]["clusterIP"]
        with self.forward_address(address, port) as loopback_port:
            yield loopback_port

    @contextlib.contextmanager
    def forward_address(self, host: str, port: int) -> Iterator[int]:
        """Yield a port on 127.0.0.1 that leads to any address on the cluster's network."""
        name = f"relay-{os.urandom(4).hex()}"
        try:
            yield self._relay(name, host, port)
        finally:
            self.daemons.stop(name)

    def redis_server(self, *arguments: object, **options: Any) -> RedisServer:
        """A Redis beside the nodes, like a managed one. Pods use its `url`, and we its Unix `socket`."""
        return RedisServer(
            "--protected-mode", "no", *arguments, host=CONTROL_PLANE_IP, launcher=self.launcher, **options
        )

    def _send(self, built: buildah.Descriptor, name: str) -> None:
        nodes = [path.parent.name for path in self.directory.glob("node*/containerd.sock")]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda node: buildah.send(built, name, self.ctr(node)), nodes))

    def _relay(self, name: str, host: str, port: int) -> int:
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
            relay = [sys.executable, "-I", _HERE / "relay.py", listener.fileno(), host, port]
            self.daemons.start(name, *self.launcher, *relay, pass_fds=[listener.fileno()])
            return int(listener.getsockname()[1])

    def _network(self, part: str) -> str:
        return f"streamherd-{self.name}.{part}"

    def _enter(self, part: str) -> list[str]:
        return ["nsenter", f"--net=/run/netns/{self._network(part)}"]

    def _ip(self, part: str, *commands: str) -> None:
        run("ip", "-netns", self._network(part), "-batch", "-", stdin="\n".join(commands))

    def _add_network(self, part: str, *commands: str) -> None:
        run("ip", "netns", "add", self._network(part))
        self._ip(part, "link set lo up", *commands)

    def _start_node(self, number: int) -> None:
        node = f"node{number}"
        self._add_network(node)
        self._ip(
            "cp",
            f"link add {node} type veth peer eth0 netns {self._network(node)}",
            f"link set {node} master lan up",
            _route_to_pods(number),
        )
        routes = [_route_to_pods(other) for other in self._numbers if other != number]
        self._ip(node, f"addr add {_address(number)}/24 dev eth0", "link set eth0 up", *routes)
        # Without this, a node would tell the control plane to take a short cut past kube-proxy.
        settings = ["ip_forward=1", "conf.all.send_redirects=0", "conf.eth0.send_redirects=0"]
        run(*self._enter(node), "sysctl", "-w", *(f"net.ipv4.{setting}" for setting in settings))
        directory = self.directory / node
        (directory / "cni").mkdir(parents=True)
        for file, text in self._node_files(number, directory).items():
            (directory / file).write_text(text)
        # A PID namespace, so that ending one process ends the node and all its pods.
        isolate = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--uts", "--ipc"]
        script = ["bash", _HERE / "node.sh", self._network(node), directory, node]
        self.daemons.start(node, *self._enter(node), *isolate, *script)

    def _node_files(self, number: int, directory: Path) -> dict[str, str]:
        bridge = {
            "type": "bridge",
            "bridge": "cni0",
            "isDefaultGateway": True,
            "hairpinMode": True,
            "ipam": {"type": "host-local", "subnet": _pod_range(number)},
        }
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{directory}/containerd.sock",
            "authentication": {"x509": {"clientCAFile": f"{self._pki}/ca.crt"}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupDriver": "cgroupfs",
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "clusterDNS": [CONTROL_PLANE_IP],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
        }
        containerd = f"""
            version = 2
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            [grpc]
            address = "{directory}/containerd.sock"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{buildah.PAUSE}"
            restrict_oom_score_adj = true
            disable_hugetlb_controller = true
            [plugins."io.containerd.grpc.v1.cri".cni]
            bin_dir = "{tools.package("cni-plugins")}/lib/cni"
            conf_dir = "{directory}/cni"
            [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
            runtime_type = "io.containerd.runc.v2"
            options = {{BinaryName = "{tools.program("runc")}"}}
        """
        commands = {
            "kubelet": f"--config kubelet.json --node-ip {_address(number)}",
            "kube-proxy": "--proxy-mode nftables --cluster-cidr 10.88.0.0/16 --oom-score-adj 0"
            " --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0"
            " --conntrack-tcp-timeout-close-wait 0",
        }
        return {
            "cni/10-bridge.conflist": json.dumps(
                {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}
            ),
            "kubelet.json": json.dumps(kubelet),
            "containerd.toml": re.sub(r"(?m)^ +", "", containerd),
            "commands": "".join(
                f"{shlex.join([str(tools.program(name)), '--kubeconfig', str(self._own_kubeconfig)])}"
                f" {arguments} >{name}.log 2>&1 &\n"
                for name, arguments in commands.items()
            ),
        }


def _address(number: int) -> str:
    return f"10.87.0.{10 + number}"


def _pod_range(number: int) -> str:
    return f"10.88.{number}.0/24"


def _route_to_pods(number: int) -> str:
    return f"route add {_pod_range(number)} via {_address(number)}"


def _remove_cgroup(path: str) -> bool:
    return not Path(path).exists() or succeeds("find", path, "-depth", "-type", "d", "-delete")
