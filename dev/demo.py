"""Replay the incident: 10,847 entries pending under ten dead consumers, and workers that read only `>`."""

import asyncio
import dataclasses
import random
import time
from collections.abc import Awaitable
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from dev.cluster import choose
from dev.cluster.named import NamedCluster
from dev.images import EXAMPLES
from dev.lab import Group, Lab, open_lab, until
from dev.shell import DevError

STRANDED = 10_847
GHOSTS = 10
BURST = 4_000
WEEK_MS = 7 * 24 * 3600 * 1000


@dataclasses.dataclass(frozen=True)
class Tally:
    sent: int
    done: int
    lost: int
    repeated: int
    pending: int
    ghosts: int

    @classmethod
    async def read(cls, group: Group) -> "Tally":
        sent, done = await group.sent(), await group.done()
        return cls(
            sent=len(sent),
            done=len(done),
            lost=len(sent - set(done)),
            repeated=sum(count > 1 for count in done.values()),
            pending=sum((await group.consumers()).values()),
            ghosts=len(await group.ghosts()),
        )

    @property
    def clean(self) -> bool:
        return not (self.lost or self.pending or self.ghosts)

    def __str__(self) -> str:
        return (
            f"sent {self.sent:,}   done {self.done:,}   lost {self.lost:,}   "
            f"(done twice {self.repeated:,}, pending {self.pending:,}, ghosts {self.ghosts})"
        )


class Demo:
    def __init__(self, lab: Lab, console: Console) -> None:
        self._lab = lab
        self._console = console
        self.group = lab.example("plain")
        # Redis cannot be told that a consumer has been silent for a week, so the default of 5m is shortened.
        self.group.spec["recovery"]["unknownConsumerTimeout"] = "5s"
        self.recovered = 0
        self.most_workers = 0

    async def play(self) -> Tally:
        await self.strand()
        await self._recover()
        await self._kill_a_worker()
        await self._burst()
        return await Tally.read(self.group)

    async def strand(self) -> None:
        self._heading(f"1. The incident: a Deployment's pods died a week ago, holding {STRANDED:,} entries")
        group, redis = self.group, self._lab.redis
        await redis.xgroup_create(group.stream, group.group, "0", mkstream=True)
        await group.send(STRANDED, work_ms=1)
        names = random.Random(1)
        cuts = sorted(names.sample(range(1, STRANDED), GHOSTS - 1))
        for start, end in zip([0, *cuts], [*cuts, STRANDED], strict=True):
            ghost = f"notif-worker-7d9f8b6c4-{''.join(names.choices('bcdfghjklmnpqrstvwxz2456789', k=5))}"
            reply: Any = await redis.xreadgroup(group.group, ghost, {group.stream: ">"}, count=end - start)
            ids = [entry_id for entry_id, _ in reply[0][1]]
            await redis.xclaim(group.stream, group.group, ghost, 0, ids, idle=WEEK_MS, justid=True)
        for ghost, held in (await group.consumers()).items():
            self._say(f"{ghost} holds {held:>5,}")

    async def _recover(self) -> None:
        self._heading("2. Apply examples/plain/group.yaml. Its workers read only `>`, and recover nothing")
        self.group.apply()

        async def recovered() -> None:
            await self.group.finished()
            await self.group.no_ghosts()

        await self._watch(recovered())
        self.recovered = await self.group.done_count()
        self._say(f"Recovered {self.recovered:,} of {STRANDED:,}, and no ghost is left.")

    async def _kill_a_worker(self) -> None:
        self._heading("3. Kill a worker in mid-batch")
        await self.group.send(10, work_ms=700)
        victim = await self.group.holder()
        held = (await self.group.consumers())[victim]
        if isinstance(self._lab.cluster, NamedCluster):
            await self._lab.delete_pod(victim, force=True)
        else:
            self._lab.cluster.signal(self._lab.namespace, victim, "KILL")
        self._say(f"Killed {victim}, which held {held} entries.")
        await self._watch(self.group.finished())

        async def report() -> str | None:
            message: str = (await self.group.status()).get("lastRecovery", {}).get("message", "")
            return message if victim in message else None

        self._say(f"The operator reports: {await until(report)}")

    async def _burst(self) -> None:
        self._heading(f"4. A burst of {BURST:,} entries: the workers follow it up, and down to zero")
        await self._watch(self.group.ready(replicas=0))
        self._say("The idle group has no workers. Here comes the burst.")
        self.most_workers = 0
        await self.group.send(BURST, work_ms=25)
        await self._watch(self.group.finished())
        self._say(f"Drained with up to {self.most_workers} workers.")
        await self._watch(self.group.ready(replicas=0))
        await self.group.no_ghosts()
        self._say(self._lab.kubectl("get", "scg").replace("\n", "\n   ").rstrip())

    async def _watch(self, goal: Awaitable[None]) -> None:
        """Show progress until the goal is reached: in place on a terminal, and line by line in a log."""
        task = asyncio.ensure_future(goal)
        printed = 0.0
        with Live(console=self._console, transient=True, auto_refresh=False) as live:
            while not task.done():
                done, sent, figures, reason = await self._progress()
                if self._console.is_terminal:
                    view = Table.grid(padding=(0, 0, 0, 3), pad_edge=True)
                    for row in (ProgressBar(sent, done, width=60), figures, reason):
                        view.add_row(row)
                    live.update(view, refresh=True)
                elif time.monotonic() - printed > 3:
                    printed = time.monotonic()
                    self._say(figures)
                await asyncio.wait([task], timeout=0.4)
        await task

    async def _progress(self) -> tuple[int, int, str, str]:
        group = self.group
        done, sent, status = await group.done_count(), len(await group.sent()), await group.status()
        pending, workers = sum((await group.consumers()).values()), len(await group.pods())
        self.most_workers = max(self.most_workers, workers)
        figures = (
            f"done {done:>6,} of {sent:,}   pending {pending:>6,}   ghosts {len(await group.ghosts()):>2}   "
            f"workers {workers} {'#' * workers}"
        )
        return done, sent, figures, status.get("scalingReason", "")

    def _heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def _say(self, text: str) -> None:
        self._console.print(f"   {text}", soft_wrap=True)


async def main() -> int:
    console = Console(markup=False, highlight=False)
    started = time.monotonic()

    def step(text: str) -> None:
        console.print(f"[{time.monotonic() - started:3.0f} s] {text}")

    cluster = choose("demo")
    try:
        step(f"Starting a cluster ({type(cluster).__name__})")
        cluster.up()
        step("Building the image from the Dockerfile, and installing the chart")
        cluster.install()
        step("Building the example workers, and starting Redis")
        cluster.load_images(EXAMPLES)
        async with open_lab(cluster, "streamherd-demo") as lab:
            demo = Demo(lab, console)
            try:
                tally, completed = await demo.play(), True
            except AssertionError as error:
                console.print(f"\nGave up waiting: {error}\n{cluster.operator_log()}", style="red")
                tally, completed = await Tally.read(demo.group), False
        console.print()
        step("Removing the cluster. `make up` starts one that stays")
    finally:
        cluster.down()
    passed = completed and tally.clean
    console.print(f"\nRead from Redis: {tally}", style="bold green" if passed else "bold red", soft_wrap=True)
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        raise SystemExit(asyncio.run(main()))
    except DevError as error:
        raise SystemExit(str(error)) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
