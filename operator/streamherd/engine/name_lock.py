"""A lock on a consumer's name among the processes of one machine or pod.

The kernel frees it when its process dies. So whoever has the lock knows that its earlier holder
is dead, and need not wait for its lease to expire.
"""

import errno
import fcntl
import hashlib
import os
import secrets
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from streamherd.engine.settings import Settings


def lock_name(settings: Settings, name: bytes, resources: ExitStack) -> str | None:
    """An identity that only this lock's holders share, or None if it is taken. `resources` frees it."""
    label = _digest(str(settings.endpoint), settings.config.streams[0].name, settings.group, name)
    lock = _lock_in_network_namespace if sys.platform == "linux" else _lock_file
    try:
        place = lock(f"streamherd-{label}", resources)
    except OSError as error:
        if error.errno in (errno.EADDRINUSE, errno.EWOULDBLOCK):
            return None
        raise
    # A StatefulSet runs one pod of a name at a time, wherever it runs.
    return _digest(label, "pod" if settings.in_managed_pod else place)


def _lock_in_network_namespace(label: str, resources: ExitStack) -> str:
    """An abstract socket needs no writable file system, and all the containers of a pod see it."""
    resources.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0{label}")
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return f"{boot} {Path('/proc/self/ns/net').stat().st_ino}"


def _lock_file(label: str, resources: ExitStack) -> str:
    descriptor = os.open(Path(tempfile.gettempdir(), label), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    resources.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    if not os.fstat(descriptor).st_size:
        os.write(descriptor, secrets.token_bytes(16))
    return os.pread(descriptor, 16, 0).hex()


def _digest(*parts: str | bytes) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
