"""/healthz, /readyz and /metrics, on threads of their own so that a busy handler cannot delay them."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import REGISTRY, CollectorRegistry, MetricsHandler
from prometheus_client.registry import Collector

from streamherd.api.problem import Problem, Reason

Check = Callable[[], str | None]
"""Says what is wrong, if anything is."""


@contextmanager
def serving(host: str, port: int, checks: Mapping[str, Check], collector: Collector) -> Iterator[None]:
    combined = CollectorRegistry()
    combined.register(collector)
    combined.register(REGISTRY)  # The application's own metrics, and the process's.

    class Requests(MetricsHandler):
        registry = combined
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                return super().do_GET()
            if path not in checks:
                return self.send_error(HTTPStatus.NOT_FOUND)
            complaint = checks[path]()
            self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if complaint else HTTPStatus.OK)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write(f"{complaint or 'ok'}\n".encode())
            return None

    # Not http.server's class, which looks its own name up in DNS before it listens.
    class Server(ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, *_: Any) -> None:
            """A prober that hangs up early is worth no traceback."""

    try:
        server = Server((host, port), Requests)
    except OSError as error:
        raise Problem(Reason.FAILED, f"Cannot serve probes on {host}:{port}: {error.strerror}.") from None
    with server:
        threading.Thread(
            target=server.serve_forever, args=(0.2,), name="streamherd-probes", daemon=True
        ).start()
        try:
            yield
        finally:
            server.shutdown()
