"""The library for Python workers and producers. docs/library.md is its manual."""

from streamherd.engine.settings import Settings
from streamherd.worker.app import Worker
from streamherd.worker.failures import Reject, RetryAfter, Throttled
from streamherd.worker.message import Message
from streamherd.worker.producer import BlockingProducer, Producer

__all__ = [
    "BlockingProducer",
    "Message",
    "Producer",
    "Reject",
    "RetryAfter",
    "Settings",
    "Throttled",
    "Worker",
]
