"""Run programs, and wait for things to become true."""

import asyncio
import inspect
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

ROOT = Path(__file__).resolve().parent.parent


class DevError(Exception):
    """A set-up step failed. The message is meant for the person at the terminal."""


class Unsupported(DevError):
    """This machine cannot do it at all. Tests that meet this are skipped, with its message."""


def run(*command: object, stdin: str | None = None, env: Mapping[str, str] | None = None) -> str:
    """Run a command to its end and return what it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, input=stdin or "", env=env, capture_output=True, text=True, errors="replace", cwd=ROOT
    )
    if done.returncode:
        output = (done.stdout[-2000:] + done.stderr[-4000:]).strip()
        raise DevError(f"`{' '.join(words)}` exited with {done.returncode}:\n{output}")
    return done.stdout


def succeeds(*command: object) -> bool:
    try:
        run(*command)
    except (DevError, FileNotFoundError):
        return False
    return True


def wait_for(check: Callable[[], T | None], what: str, *, timeout: float = 120, interval: float = 0.2) -> T:
    """Return the first true value of `check`."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        if time.monotonic() > deadline:
            raise DevError(f"Gave up after {timeout:g} s of waiting for {what}")
        time.sleep(interval)
    return value


async def eventually(check: Callable[[], Any], *, timeout: float = 30, interval: float = 0.05) -> Any:
    """Call `check`, sync or async, until it returns something true.

    A failed assertion inside it counts as "not yet", and is what is raised if time runs out.
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = check()
            if inspect.isawaitable(value):
                value = await value
            assert value, f"still {value!r} after {timeout} s"
            return value
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(interval)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
        return port
