"""Whether the operator is making progress, judged by whether its loops turn."""

import time
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Health:
    ready: bool = False
    """The API server has been listed once. A standby is ready too."""
    leading: bool = False
    passes: int = 0
    pass_seconds: float = 0
    errors: Counter[str] = field(default_factory=Counter)
    """Failed passes, by `redis`, `kubernetes` or `internal`."""
    _deadlines: dict[str, float] = field(default_factory=dict)

    def expect(self, loop: str, *, within: float) -> None:
        """The loop promises to call again, or to be done, within so many seconds."""
        self._deadlines[loop] = time.monotonic() + within

    def done(self, loop: str) -> None:
        self._deadlines.pop(loop, None)

    def stuck(self) -> list[str]:
        """The loops that are late. Liveness fails while there is one."""
        now = time.monotonic()
        return [loop for loop, deadline in self._deadlines.items() if now > deadline]
