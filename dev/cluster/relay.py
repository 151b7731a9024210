"""Relay connections from an inherited listening socket to HOST and PORT.

A socket stays in the network namespace in which it was made, so this joins the host's loopback to a cluster's
network without changing either.

    python relay.py DESCRIPTOR HOST PORT
"""

import contextlib
import socket
import sys
import threading


def _copy(source: socket.socket, sink: socket.socket) -> None:
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _relay(client: socket.socket, target: tuple[str, int]) -> None:
    with contextlib.suppress(OSError), client, socket.create_connection(target, timeout=5) as server:
        server.settimeout(None)
        replies = threading.Thread(target=_copy, args=(server, client))
        replies.start()
        _copy(client, server)
        replies.join()


if __name__ == "__main__":
    listener = socket.socket(fileno=int(sys.argv[1]))
    while True:
        threading.Thread(target=_relay, args=(listener.accept()[0], (sys.argv[2], int(sys.argv[3])))).start()
