"""Ten times the usual size, against the chart-installed operator: how long it takes, and what Redis feels."""

import asyncio
import dataclasses
import os
import time
from typing import Any

import click

from dev.cluster import choose, running
from dev.lab import Lab, open_lab, until

# KEYS[1] is the stream. ARGV: the group, entries to add, fields and bytes of each, and a reader's name, in
# which %d stands for the entry's number, counted from ARGV[6].
_FILL = """
local fields = {}
for i = 1, ARGV[3] do fields[2 * i - 1], fields[2 * i] = 'f' .. i, string.rep('x', ARGV[4]) end
for n = ARGV[6], ARGV[6] + ARGV[2] - 1 do
  if #fields > 0 then redis.call('XADD', KEYS[1], '*', unpack(fields)) end
  if ARGV[5] ~= '' then
    redis.call('XREADGROUP', 'GROUP', ARGV[1], ARGV[5]:format(n), 'COUNT', 1, 'STREAMS', KEYS[1], '>')
  end
end
"""


@dataclasses.dataclass(frozen=True)
class Load:
    entries: int
    fields: int = 1
    size: int = 20
    reader: str | None = "old-deployment-%d"
    """Each entry is left pending under this name, to be released and requeued. Without it they wait."""


LOADS = {
    "10,000 ghosts": Load(10_000),
    "10 million waiting": Load(10_000_000, reader=None),
    "100 entries of 5 MB": Load(100, size=5_000_000),
    "1,000 entries of 4,000 fields": Load(1000, fields=4000),
}


async def _fill(redis: Any, stream: str, group: str, load: Load) -> None:
    await redis.xgroup_create(stream, group, "0", mkstream=True)
    if load.fields > 1000:  # Too many for Lua.
        for _ in range(load.entries):
            await redis.xadd(stream, {f"f{n}": "x" * load.size for n in range(load.fields)})
    step = max(1, min(10_000, 10_000_000 // load.size))
    for first in range(0, load.entries, step):
        shape = (load.fields if load.fields <= 1000 else 0, load.size)
        await redis.eval(
            _FILL, 1, stream, group, min(step, load.entries - first), *shape, load.reader or "", first
        )


async def measure(lab: Lab, load: Load) -> str:
    redis: Any = lab.redis
    await redis.flushall()
    await redis.config_set("appendonly", "no")  # A rewrite forks, and would add its own pauses.
    recovery = {"redelivery": "Requeue", "unknownConsumerTimeout": "1s"}
    group = lab.example("plain", autoscaling=None, replicas=0, recovery=recovery)
    await _fill(redis, group.stream, group.group, load)
    await asyncio.sleep(1)
    await redis.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)
    await redis.slowlog_reset()
    started = time.monotonic()
    group.apply()

    async def settled() -> bool:
        if not load.reader:
            return (await group.status()).get("backlog") == load.entries
        (position,) = await redis.xinfo_groups(group.stream)
        requeued = await redis.xlen(group.stream) - load.entries
        return (requeued, position["pending"]) == (load.entries, 0) and not await group.ghosts()

    await until(settled, timeout=600)
    seconds = time.monotonic() - started
    slow = [row["duration"] for row in await redis.slowlog_get(-1) if row["command"].startswith(b"EVAL")]
    lab.kubectl("delete", "scg", group.name, "--cascade=foreground")
    return f"{seconds:.1f} s, longest script {f'{max(slow) / 1000:.0f}' if slow else 'under 1'} ms"


@click.command(help=__doc__)
def main() -> None:
    async def run() -> None:
        with running(choose("limits", nodes=1)) as cluster:
            async with open_lab(cluster, f"streamherd-bench-{os.urandom(3).hex()}") as lab:
                for name, load in LOADS.items():
                    click.echo(f"{name}: {await measure(lab, load)}")

    asyncio.run(run())


if __name__ == "__main__":
    main()
