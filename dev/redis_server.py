"""A real redis-server for tests and benchmarks."""

import shutil
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from dev import tools
from dev.shell import DevError, free_port, wait_for


class RedisServer:
    """Use it in a `with` block. Its port and folder outlive `stop`, so `start` brings the same server back.

    `arguments` come last on the command line and so win over ours. `config` is the text of a config file,
    which Sentinel needs. `launcher` is put before the command, to run it on another network.
    """

    def __init__(
        self,
        *arguments: object,
        version: str | None = None,
        program: str = "redis-server",
        config: str = "",
        host: str = "127.0.0.1",
        port: int | None = None,
        launcher: Sequence[str] = (),
    ) -> None:
        self.arguments = list(arguments)
        self.host = host
        self.port = port or free_port()
        self._command = [*launcher, tools.program(program, version)]
        self.directory = Path(tempfile.mkdtemp(prefix="redis-"))
        self.log = self.directory / "redis.log"
        self.socket = self.directory / "redis.sock"
        self._config = self.directory / "redis.conf"
        self._config.write_text(config)
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def url(self) -> str:
        return f"redis://{self.host}:{self.port}/0"

    def start(self) -> Self:
        ours = ["--bind", self.host, "--port", self.port, "--unixsocket", self.socket, "--save", ""]
        command = [str(word) for word in (*self._command, self._config, *ours, *self.arguments)]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.directory, stdout=log, stderr=log)
        wait_for(self._answers, f"redis-server to start; see {self.log}", interval=0.01)
        return self

    def stop(self, *, kill: bool = False) -> None:
        """Shut down in good order, or with `kill` as in a crash."""
        if self.process:
            self.process.kill() if kill else self.process.terminate()
            self.process.wait()
            self.process = None

    def restart(self, *, kill: bool = False) -> None:
        """It comes back empty, unless `arguments` turn persistence on."""
        self.stop(kill=kill)
        self.start()

    def close(self) -> None:
        self.stop(kill=True)
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _answers(self) -> bool:
        if self.process is None or self.process.poll() is not None:
            raise DevError(f"redis-server exited:\n{self.log.read_text()[-2000:]}")
        # The Unix socket answers whatever the TLS and network settings are; a refusal to log in counts too.
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                connection.connect(str(self.socket))
                connection.sendall(b"PING\r\n")
                reply = connection.recv(64)
            except OSError:
                return False
        return bool(reply) and not reply.startswith(b"-LOADING")
