"""A coroutine on a thread and an event loop of its own."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any


def in_thread(
    name: str, work: Coroutine[Any, Any, None], outcome: Future[None] | None = None
) -> Future[None]:
    """The thread is a daemon, so that work which never ends cannot keep the process alive."""
    outcome = outcome or Future()
    outcome.set_running_or_notify_cancel()

    def main() -> None:
        try:
            asyncio.run(work)
        except BaseException as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    threading.Thread(target=copy_context().run, args=(main,), name=name, daemon=True).start()
    return outcome
