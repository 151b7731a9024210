"""From a spec to its groups in Redis."""

from collections.abc import Collection

from streamherd.api.spec import Spec
from streamherd.kube.environment import dead_letter_stream
from streamherd.streams.client.connect import Client
from streamherd.streams.group import Group, Rules
from streamherd.streams.keys import require_one_slot


def groups_of(spec: Spec, client: Client, waiting: Collection[str] = ()) -> list[Group]:
    """The keys of a `waiting` stream may be forbidden, or another's, so its neighbours leave them alone."""
    dead_letters = dead_letter_stream(spec).encode()
    streams = [stream.name.encode() for stream in spec.streams]
    if spec.redis.cluster:
        require_one_slot([*streams, dead_letters])
    recovery = spec.recovery
    requeue = recovery.redelivery == "Requeue"
    rules = Rules(spec.retry, recovery.max_entry_age, recovery.copies, requeue, recovery.stamp_copies)
    read = [stream.name.encode() for stream in spec.streams if stream.name not in waiting]
    return [Group(client, stream, spec.group.encode(), dead_letters, rules, read) for stream in streams]
