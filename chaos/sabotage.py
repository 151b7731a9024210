"""Operators with one promise broken, on which the audit must fail."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from dev.images import OPERATOR, Image
from dev.shell import DevError


class Edit(NamedTuple):
    file: str
    old: str
    new: str


SABOTAGES = {
    "no-crash-detection": Edit(
        "operator/streamherd/policy/recovery.py",
        "return _previous_process_ended(situation, consumer, pod), False",
        "return None, False",
    ),
    "stealing": Edit(
        "operator/streamherd/policy/recovery.py",
        "if not pod.running and consumer.silent_for > STATUS_LAG:",
        "if consumer.name not in snapshot.leases:",
    ),
}


@contextlib.contextmanager
def operator_image(sabotage: str | None) -> Iterator[Image]:
    if sabotage is None:
        yield OPERATOR
        return
    file, old, new = SABOTAGES[sabotage]
    with OPERATOR.context() as (copy, _):
        text = (copy / file).read_text()
        if text.count(old) != 1:
            raise DevError(f"The edit for {sabotage} no longer fits {file}")
        (copy / file).write_text(text.replace(old, new))
        yield OPERATOR.built_from(copy, sabotage)
