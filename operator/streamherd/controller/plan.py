"""Each step of a pass plans an action, and changes nothing. So `suspend` has only to print the plan."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from streamherd.controller.result import Result


class Action(NamedTuple):
    run: Callable[[], Awaitable[Result]]
    description: Sequence[str] = ()
    """For status.wouldDo. Bookkeeping has none."""
    even_if_suspended: bool = False


async def carry_out(action: Action | None, *, suspended: bool) -> Result:
    if action is None:
        return Result()
    if suspended and not action.even_if_suspended:
        return Result(would_do=tuple(action.description))
    return await action.run()
