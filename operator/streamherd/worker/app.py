"""The object that a worker's module defines."""

import asyncio
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, TypeVar, Unpack, overload

from streamherd.api.problem import Problem, Reason
from streamherd.engine.engine import Engine
from streamherd.engine.logs import log
from streamherd.engine.settings import Settings
from streamherd.engine.threads import in_thread
from streamherd.worker import gc_tuning
from streamherd.worker.exiting import bounded_exit
from streamherd.worker.handler import Handler, Options
from streamherd.worker.runners import run_handlers

Function = TypeVar("Function", bound=Callable[..., Any])

# Seconds for cancelled handlers to unwind, before the lifespan ends under them.
_UNWINDING = 1


@contextmanager
def _stopping_on_signals(engine: Engine) -> Iterator[None]:
    ours = os.getpid()

    def stop(number: int, _: object) -> None:
        if os.getpid() == ours:
            engine.stop(at_once=engine.stopping and number == signal.SIGINT)
        else:
            # A process that a handler forked inherits this function, and must still die when told to.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    previous = {number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    finally:
        for number, action in previous.items():
            signal.signal(number, action)


class Worker:
    """One handler, for all the streams that the environment names.

    `lifespan` makes an async context that surrounds all handling, on the loop that async handlers run on.
    """

    def __init__(self, *, lifespan: Callable[[], AbstractAsyncContextManager[Any]] = nullcontext) -> None:
        self._lifespan = lifespan
        self._handler: Handler | None = None

    @overload
    def handler(self, function: Function, /, **options: Unpack[Options]) -> Function: ...
    @overload
    def handler(self, /, **options: Unpack[Options]) -> Callable[[Function], Function]: ...
    def handler(self, function: Any = None, /, **options: Unpack[Options]) -> Any:
        """Decorates the function, async or not, that is called with each entry."""
        return self._register(function, None, options)

    @overload
    def batch_handler(
        self, function: Function, /, *, size: int = 100, **options: Unpack[Options]
    ) -> Function: ...
    @overload
    def batch_handler(
        self, /, *, size: int = 100, **options: Unpack[Options]
    ) -> Callable[[Function], Function]: ...
    def batch_handler(self, function: Any = None, /, *, size: int = 100, **options: Unpack[Options]) -> Any:
        """Decorates the function that is called with a list of up to `size` entries of one stream."""
        return self._register(function, size, options)

    @property
    def registered(self) -> Handler:
        if self._handler is None:
            raise Problem(Reason.FAILED, "The worker has no handler. Decorate a function with @app.handler.")
        return self._handler

    @bounded_exit()
    def run(self, settings: Settings | None = None) -> None:
        """Work until SIGTERM or SIGINT, then stop in good order. A second SIGINT cuts handlers short."""
        engine = Engine(self.registered, settings or Settings.from_environment())
        with _stopping_on_signals(engine), gc_tuning.allowance() as allow:
            # Signals reach only the main thread, so it runs no handler, which could keep it from noticing.
            hosting = in_thread("streamherd-handlers", self._host(engine))
            while not wait([hosting], 0.1).done and not engine.overdue:
                allow(engine.prefetched)
        if hosting.done() and isinstance(error := hosting.exception(), SystemExit):
            log.error("A task ended the handlers' event loop.", exc_info=error)
            raise Problem(Reason.FAILED, "The worker was ended by sys.exit, which counts as a crash.")
        for outcome in (hosting, engine.finished):
            if outcome.done():
                outcome.result()

    async def serve(self, settings: Settings | None = None) -> None:
        """Work beside the other tasks of the running loop. Cancelling it stops the worker in good order."""
        await self._host(Engine(self.registered, settings or Settings.from_environment()))

    async def _host(self, engine: Engine) -> None:
        loop, cancellation = asyncio.get_running_loop(), None
        async with self._lifespan():
            handlers = asyncio.create_task(run_handlers(self.registered, engine.queue))
            handlers.add_done_callback(lambda _: engine.front_end_ended())
            engine.start(cancel_jobs=partial(loop.call_soon_threadsafe, handlers.cancel))
            finished = asyncio.wrap_future(engine.finished)
            while not finished.done():
                try:
                    await asyncio.wait([finished])
                except asyncio.CancelledError as error:
                    # Put off, so that the lifespan ends normally even if it has no `finally`.
                    engine.stop(at_once=cancellation is not None)
                    cancellation = error
            if not handlers.cancelling():
                handlers.cancel()
            await asyncio.wait([handlers], timeout=_UNWINDING)
        # Closing the loop waits for its default executor, where a call may be stuck.
        engine.stop(at_once=True)
        finished.result()
        if handlers.done() and not handlers.cancelled():
            handlers.result()
        if cancellation:
            raise cancellation

    def _register(self, function: Any, batch_size: int | None, options: Options) -> Any:
        if function is None:
            return partial(self._register, batch_size=batch_size, options=options)
        if self._handler:
            raise TypeError("A worker has one handler. It can tell streams apart by message.stream.")
        self._handler = Handler(function, batch_size, **options)
        return function
