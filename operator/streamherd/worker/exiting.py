"""Sees to it that the process of a worker that has stopped also ends.

Python exits by waiting for every thread that is no daemon, and for every thread of a ThreadPoolExecutor,
without limit. A call that is stuck in one would leave a process that neither works nor is restarted.
"""

import atexit
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

from streamherd.engine.logs import log

# Seconds for other threads to end, and then for atexit functions. Both fit in the end of a grace period.
_THREADS_LIMIT = 2
_ATEXIT_LIMIT = 1.5


def exit_code(error: BaseException) -> int:
    """What Python exits with if nothing catches `error`."""
    if isinstance(error, SystemExit) and isinstance(error.code, int | None):
        return error.code or 0
    return 1


@contextmanager
def bounded_exit(code_for: Callable[[BaseException], int] = exit_code) -> Iterator[None]:
    """Once Python begins to exit, after this block, no thread holds it up. Until then nothing changes."""
    try:
        yield
    except BaseException as error:
        _watchdog().code = code_for(error)
        raise
    _watchdog().code = 0


class _Watchdog:
    def __init__(self) -> None:
        self.code = 0
        self._exiting, self._forcing = threading.Event(), threading.Event()
        self._turn = threading.Lock()
        # Started now, as an exiting interpreter may refuse new threads.
        for work in (self._watch, self._limit_atexit):
            threading.Thread(target=work, name="streamherd-exit", daemon=True).start()
        # The last registered runs first: one before the wait for threads, for which there is no public
        # hook, and one just after it.
        threading._register_atexit(self._exiting.set)  # type: ignore[attr-defined]
        atexit.register(self._threads_ended)

    def _threads_ended(self) -> None:
        """Whoever has the turn runs the atexit functions. In an ordinary exit they take what they need."""
        if threading.current_thread() is threading.main_thread():
            self._turn.acquire()

    def _watch(self) -> None:
        self._exiting.wait()
        time.sleep(_THREADS_LIMIT)
        if not self._turn.acquire(blocking=False):
            return
        self._forcing.set()
        others = (each for each in threading.enumerate() if each is not threading.main_thread())
        names = sorted(each.name for each in others if not each.name.startswith("streamherd-"))
        log.warning("Exiting without waiting any longer for these threads: %s.", ", ".join(names))
        _flush()
        atexit._run_exitfuncs()
        _flush()
        os._exit(self.code)

    def _limit_atexit(self) -> None:
        """An atexit function may well wait for the thread that is stuck."""
        self._forcing.wait()
        time.sleep(_ATEXIT_LIMIT)
        os._exit(self.code)


_watchdog = cache(_Watchdog)


def _flush() -> None:
    for output in (*logging.root.handlers, sys.stdout, sys.stderr):
        with suppress(Exception):
            output.flush()
