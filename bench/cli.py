"""Times every command of the plugin, through a real API server, on a small and a large group.

python -m bench.cli [--runs 3]
"""

import argparse
import asyncio
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from tabulate import tabulate

from dev.cluster import Cluster, choose, running
from dev.lab import Lab, open_lab
from dev.shell import ROOT
from streamherd.policy.blame import Cause, Failure
from streamherd.streams.group import Group

PLUGIN = Path(sys.executable).with_name("kubectl-scg")


class Size(NamedTuple):
    letters: int
    consumers: int
    """Each holds ten entries."""


SIZES = {"small": Size(10, 3), "large": Size(100_000, 10_000)}
READING = (
    "--help",
    "dlq replay --help",
    "status",
    "status NAME",
    "top NAME --frames 1",
    "pending NAME",
    "pending NAME --held-for 1h",
    "pending NAME --limit 0",
    "doctor NAME",
    "doctor URL",
    "dlq list NAME",
    "dlq list NAME --contains absent",
    "dlq list NAME --limit 0",
    "dlq list NAME --limit 0 -o json",
    "dlq list NAME --limit 0 -o yaml",
    "dlq show NAME ID",
    "dlq export NAME",
    "dlq replay NAME --dry-run",
    "pause NAME",
    "resume NAME",
    "init -f FILE",
)
CONSUMING = ("dlq purge NAME --yes", "dlq replay NAME")


async def _add(group: Group, count: int) -> list[bytes]:
    async with group.client.pipeline(transaction=False) as pipeline:
        for n in range(count):
            pipeline.xadd(group.keys.stream, {"id": n, "body": "x" * 200})
        return list(await pipeline.execute())


async def _bury(group: Group, count: int) -> None:
    client: Any = group.client
    for start in range(0, count, 5000):
        ids = await _add(group, min(5000, count - start))
        await client.xreadgroup(group.keys.group, "failing", {group.keys.stream: ">"})
        await group.give_up(b"failing", [(each, Failure(Cause.REJECTED, "No")) for each in ids])
        while (await group.dead_letter()).more:
            pass
    assert await client.xlen(group.keys.dead_letters) == count


async def _hold(group: Group, consumers: int) -> None:
    await _add(group, 10 * consumers)
    async with group.client.pipeline(transaction=False) as pipeline:
        for n in range(consumers):
            pipeline.xreadgroup(
                group.keys.group.decode(), f"elsewhere-{n}", {group.keys.stream: ">"}, count=10
            )
        await pipeline.execute()


def _time(lab: Lab, command: str, words: dict[str, str]) -> float:
    offline = "--help" in command or "FILE" in command
    where = [] if offline else ["-n", lab.namespace, "--kubeconfig", str(lab.cluster.kubeconfig)]
    started = time.perf_counter()
    done = subprocess.run(
        [PLUGIN, *(words.get(word, word) for word in command.split()), *where], capture_output=True
    )
    if done.returncode and not (done.returncode == 3 and command.startswith("doctor")):
        raise SystemExit(f"{command} exited with {done.returncode}: {done.stderr.decode()}")
    return time.perf_counter() - started


async def _measure(cluster: Cluster, name: str, runs: int) -> dict[str, list[float]]:
    size, seconds = SIZES[name], defaultdict(list)
    async with open_lab(cluster, f"streamherd-bench-{name}") as lab:
        # With no workers and no timeouts, what is set up here stays as it is.
        recovery = {"redelivery": "Claim", "ackTimeout": "Never", "unknownConsumerTimeout": "Never"}
        resource = await lab.example("library", replicas=0, recovery=recovery).start()
        group = Group(lab.redis, resource.stream.encode(), resource.group.encode())
        await _hold(group, size.consumers)
        await _bury(group, size.letters)
        redis: Any = lab.redis
        [(newest, _)] = await redis.xrevrange(group.keys.dead_letters, count=1)
        words = {
            "NAME": resource.name,
            "URL": f"redis://127.0.0.1:{redis.get_connection_kwargs()['port']}",
            "ID": newest.decode(),
            "FILE": str(ROOT / "tests/unit/manifests/keda.yaml"),
        }
        for command in READING * runs + CONSUMING * runs:
            if not await lab.redis.xlen(group.keys.dead_letters):
                await _bury(group, size.letters)
            seconds[command].append(await asyncio.to_thread(_time, lab, command, words))
            assert command not in CONSUMING or not await lab.redis.xlen(group.keys.dead_letters)
    return seconds


def report(cluster: Cluster, runs: int) -> None:
    measured = [asyncio.run(_measure(cluster, name, runs)) for name in SIZES]
    rows = [
        [f"`{command}`", *(f"{statistics.median(each[command]):.2f}" for each in measured)]
        for command in measured[0]
    ]
    print(tabulate(rows, ["command", *SIZES], tablefmt="github", disable_numparse=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    with running(choose("bench-cli", nodes=1), images=()) as cluster:
        report(cluster, runs)


if __name__ == "__main__":
    main()
