"""Background processes that a later process can find again and end."""

import contextlib
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import psutil

from dev.shell import wait_for


class Daemons:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def start(self, name: str, *command: object, pass_fds: Sequence[int] = ()) -> None:
        with (self._directory / f"{name}.log").open("ab") as log:
            process = psutil.Popen(
                [str(word) for word in command],
                cwd=self._directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        (self._directory / f"{name}.pid").write_text(f"{process.pid} {_started(process.pid)}")

    def find(self, name: str) -> psutil.Process | None:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, psutil.NoSuchProcess):
            pid, started = (self._directory / f"{name}.pid").read_text().split()
            # Ids are reused: a stale file must never name a stranger.
            if _started(int(pid)) == started and (found := psutil.Process(int(pid))).status() != "zombie":
                return found
        return None

    def stop(self, name: str) -> None:
        if process := self.find(name):
            process.kill()
            wait_for(lambda: not self.find(name), f"{name} to end", interval=0.02)
            with contextlib.suppress(ChildProcessError):
                os.waitpid(process.pid, 0)

    def stop_all(self) -> None:
        for file in self._directory.glob("*.pid"):
            self.stop(file.stem)


def _started(pid: int) -> str:
    """When a process started, in ticks since boot, which unlike the wall clock never shift."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
