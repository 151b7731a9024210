"""Structured logs, alike in the operator and in workers."""

import logging
import sys

from pythonjsonlogger.json import JsonFormatter

# These narrate routine work, and at debug they print whole requests, Secrets among them.
_TALKATIVE = ("aiohttp", "asyncio", "kopf", "kubernetes", "redis", "urllib3")


def about(namespace: str, resource: str) -> dict[str, str]:
    return {"namespace": namespace, "resource": resource}


def configure_logging(level: str = "info") -> None:
    """One JSON object a line on standard error. What a call passes as `extra` becomes fields."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        JsonFormatter(
            ["levelname", "name", "message"],
            rename_fields={"levelname": "level", "name": "logger", "exc_info": "traceback"},
            timestamp="time",
        )
    )
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for library in _TALKATIVE:
        logging.getLogger(library).setLevel(max(logging.WARNING, logging.root.level))
