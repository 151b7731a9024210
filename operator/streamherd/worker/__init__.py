"""The library for Python workers and producers. docs/library.md is its manual."""

from streamherd.worker.app import Worker
from streamherd.worker.failures import Reject, RetryAfter
from streamherd.worker.message import Message
from streamherd.worker.producer import BlockingProducer, Producer
from streamherd.worker.settings import Settings

__all__ = ["BlockingProducer", "Message", "Producer", "Reject", "RetryAfter", "Settings", "Worker"]
