"""One stream that a worker reads, and what the worker has of it."""

import asyncio
from collections import Counter

from streamherd.api.problem import Problem
from streamherd.api.worker_config import WeightedStream
from streamherd.streams.connection import Client
from streamherd.streams.group import Group, Verdict
from streamherd.worker.arguments import as_bytes
from streamherd.worker.message import Message
from streamherd.worker.settings import Settings


class Source:
    def __init__(self, client: Client, stream: WeightedStream, settings: Settings) -> None:
        self.name, self.weight = stream.name, stream.weight
        self.key = as_bytes(stream.name)
        self.group = Group(client, self.key, as_bytes(settings.group), settings.dead_letters, settings.rules)
        self.wake = self.group.keys.key(b"wake")
        self._settings = settings
        self._seen = settings.in_managed_pod

        self.held: set[bytes] = set()
        """Every entry that this process knows to be pending under its name."""
        self.succeeded: list[Message] = []
        self.skipped: list[bytes] = []
        self.verdicts: list[Verdict] = []
        """These three have yet to reach Redis."""
        self.outcomes: Counter[str] = Counter()

        self.has_backlog = True
        self.has_released = True
        self.has_suspects = False
        self.needs_upkeep = asyncio.Event()

    async def ensure_group(self) -> bool:
        """Returns whether the group had to be made."""
        outcome = await self.group.ensure(self._settings.start_from, seen_before=self._seen)
        if outcome == "ambiguous":
            raise Problem(
                "StartFromNeeded",
                f"Stream {self.name!r} has entries, but no group {self._settings.group!r}. If the name is "
                "right, pass --start-from Beginning to handle them, or --start-from End to skip them.",
            )
        self._seen = True
        return outcome == "created"

    def skip(self, entry_id: bytes, outcome: str) -> None:
        self.skipped.append(entry_id)
        self.outcomes[outcome] += 1

    def give_up(self, verdict: Verdict, outcome: str) -> None:
        self.verdicts.append(verdict)
        self.outcomes[outcome] += 1
