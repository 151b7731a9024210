"""From a spec to its groups in Redis."""

from collections.abc import Sequence

from redis.crc import key_slot

from streamherd.api.problem import Problem
from streamherd.api.spec import Spec
from streamherd.api.text import printable
from streamherd.kube.environment import dead_letter_stream
from streamherd.streams.connection import Client
from streamherd.streams.group import Group, Rules


def groups_of(spec: Spec, client: Client) -> list[Group]:
    dead_letters = dead_letter_stream(spec).encode()
    streams = [stream.name.encode() for stream in spec.streams]
    if spec.redis.cluster:
        _require_one_slot([*streams, dead_letters])
    rules = Rules(spec.retry, spec.recovery.max_entry_age)
    return [Group(client, stream, spec.group.encode(), dead_letters, rules) for stream in streams]


def _require_one_slot(keys: Sequence[bytes]) -> None:
    for key in keys:
        if key_slot(key) != key_slot(keys[0]):
            raise Problem(
                "KeysInSeveralSlots",
                f"In Redis Cluster, {printable(keys[0])} and {printable(key)} lie in different slots. "
                "Give them one hash tag, as {a}:x and {a}:y have.",
            )
