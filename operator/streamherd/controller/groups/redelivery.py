"""Moving one stream's entries on: out of their backoff, back into the stream, or to the dead letters."""

from collections.abc import Mapping, Sequence
from functools import partial

from streamherd.api.problem import Problem, Reason
from streamherd.api.status import WarningType
from streamherd.api.text import entries, printable
from streamherd.controller.groups.observation import Observation
from streamherd.controller.plan import Action
from streamherd.controller.result import Result, event, recheck, warning
from streamherd.policy.snapshot import Move
from streamherd.streams import due_work

_SHORTEST_PAUSE = 0.05
# Each move's words in a plan and if Redis refuses it.
_WORDS = {
    Move.PUBLISH_DUE: (
        "Add the delayed entries that are due to {stream}.",
        "Delayed entries cannot be added.",
    ),
    Move.ADVANCE: ("Release the retries of {stream} as they fall due.", "Retries cannot be released."),
    Move.RESCUE: (
        "Dead-letter the waiting entries of {stream} that are about to be trimmed.",
        "Entries that are about to be trimmed cannot be saved.",
    ),
    Move.DEAD_LETTER: (
        "Dead-letter {condemned} of {stream}.",
        "{condemned} stay pending: {dlq} cannot be written.",
    ),
    Move.REQUEUE: ("Add {released} to {stream} again.", "Released entries cannot be requeued."),
}
# From the totals, because library workers write dead letters too.
_RISES = {
    "dead_lettered": (Reason.DEAD_LETTERED, "Moved {count} from {stream} to {dlq}."),
    "destroyed": (
        Reason.ENTRIES_DESTROYED,
        "Lost {count} of {stream}, trimmed or deleted before they were done.",
    ),
}


def _say(template: str, seen: Observation, count: int = 0) -> str:
    counts = {"count": count, "condemned": seen.snapshot.condemned, "released": seen.snapshot.released}
    names = {"stream": printable(seen.stream.name), "dlq": printable(seen.group.keys.dead_letters, 300)}
    return template.format(**names, **{name: entries(number) for name, number in counts.items()})


class StreamRedelivery:
    def __init__(self) -> None:
        self._totals: Mapping[str, int] | None = None
        self._requeued = 0

    def plan_due(self, seen: Observation) -> Action | None:
        return self._plan(seen, seen.snapshot.due)

    def plan_requeue(self, seen: Observation) -> Action | None:
        return self._plan(seen, [Move.REQUEUE] if seen.redelivery.requeue else [])

    def _plan(self, seen: Observation, moves: Sequence[Move]) -> Action | None:
        description = [_say(_WORDS[move][0], seen) for move in moves]
        return Action(partial(self._move, seen, moves), description) if moves else None

    async def _move(self, seen: Observation, moves: Sequence[Move]) -> Result:
        result = Result()
        for move, (count, more, refusal) in (await due_work.make(seen.group, moves)).items():
            result += Result(changed=count > 0) + recheck(0 if more else None)
            if move is Move.REQUEUE:
                self._requeued += count
            if refusal:
                type: WarningType = "DeadLettersBlocked" if move is Move.DEAD_LETTER else "EntriesHeld"
                result += warning(type, Problem(refusal.reason, f"{_say(_WORDS[move][1], seen)} {refusal}"))
        return result

    def report(self, seen: Observation) -> Result:
        snapshot, result = seen.snapshot, warning("EntriesHeld", seen.redelivery.held)
        if snapshot.next_due_in is not None:
            result += recheck(max(_SHORTEST_PAUSE, snapshot.next_due_in))
        if snapshot.dead_letter_kind not in ("stream", "none"):
            holds = f"{_say('The key {dlq}', seen)} holds a {printable(snapshot.dead_letter_kind)}"
            message = f"{holds}, so dead letters stay pending. Delete it, or set deadLetter.stream."
            result += warning("DeadLettersBlocked", Problem(Reason.WRONG_KEY_TYPE, message))
        if self._requeued and not snapshot.released:
            result += event(Reason.REQUEUED, _say("Added {count} to {stream} again.", seen, self._requeued))
            self._requeued = 0
        before, self._totals = self._totals, snapshot.totals
        for total, (reason, message) in _RISES.items():
            if before is not None and (rise := snapshot.totals.get(total, 0) - before.get(total, 0)) > 0:
                result += event(reason, _say(message, seen, rise), warning=True)
        return result
