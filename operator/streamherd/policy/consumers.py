"""A resource's consumers as people think of them: one for each name, whatever the streams."""

from collections.abc import Iterable

from streamherd.policy.view import Consumer, GroupView


def merged_consumers(views: Iterable[GroupView]) -> list[Consumer]:
    """Renewing a lease counts as breaking silence, so that a long job does not look like a hung one."""
    merged: dict[bytes, Consumer] = {}
    for view in views:
        for consumer in view.consumers:
            name, silent_for = consumer.name, consumer.silent_for
            if lease := view.leases.get(name):
                silent_for = min(silent_for, max(0, view.now - lease.renewed))
            other = merged.get(name) or Consumer(name, 0, silent_for)
            merged[name] = Consumer(
                name,
                consumer.pending + other.pending,
                min(silent_for, other.silent_for),
                max(consumer.oldest_held_for, other.oldest_held_for),
            )
    return list(merged.values())
