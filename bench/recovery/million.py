"""A dead consumer's very large pending list, released while Redis's slow log times every script."""

import dataclasses
import time
from typing import Any

from dev.lab import Lab, until

_CHUNK = 10_000
_SLOW_MICROSECONDS = 1000


@dataclasses.dataclass(frozen=True)
class Outcome:
    seconds: float
    scripts: int
    mean_ms: float
    slow_ms: list[float]
    """Every script that took over a millisecond, longest first."""


async def measure(lab: Lab, redelivery: str, entries: int) -> Outcome:
    redis: Any = lab.redis
    await redis.flushall()
    # A rewrite of the append-only file forks, and would add its own pauses.
    await redis.config_set("appendonly", "no")
    group = lab.example("plain", autoscaling=None, replicas=0, recovery={"redelivery": redelivery})
    group.manifest["metadata"]["name"] = redelivery.lower()
    dead = f"{group.name}-7"
    await redis.xgroup_create(group.stream, group.group, "0", mkstream=True)
    fill = redis.register_script("""
        for i = 1, ARGV[3] do redis.call('XADD', KEYS[1], '*', 'id', i, 'body', string.rep('x', 100)) end
        redis.call('XREADGROUP', 'GROUP', ARGV[1], ARGV[2], 'STREAMS', KEYS[1], '>')
    """)
    for start in range(0, entries, _CHUNK):
        await fill([group.stream], [group.group, dead, min(_CHUNK, entries - start)])
    assert await group.consumers() == {dead: entries}

    await redis.config_set("slowlog-log-slower-than", _SLOW_MICROSECONDS, "slowlog-max-len", 1_000_000)
    await redis.slowlog_reset()
    await redis.config_resetstat()
    started = time.monotonic()
    group.apply()

    async def recovered() -> bool:
        held = await group.consumers()
        if redelivery == "Claim":
            return dead not in held and sum(held.values()) == entries
        return dead not in held and not any(held.values()) and await redis.xlen(group.stream) == 2 * entries

    await until(recovered, timeout=900)
    seconds = time.monotonic() - started
    log, statistics = await redis.slowlog_get(-1), await redis.info("commandstats")
    lab.kubectl("delete", "scg", group.name)
    scripts = [figures for command, figures in statistics.items() if command.startswith("cmdstat_eval")]
    calls = sum(figures["calls"] for figures in scripts)
    slow = [row["duration"] / 1000 for row in log if row["command"].upper().startswith(b"EVAL")]
    return Outcome(seconds, calls, sum(f["usec"] for f in scripts) / calls / 1000, sorted(slow, reverse=True))
