"""One resource owns a stream's group, through an expiring key in Redis."""

from dataclasses import dataclass

from streamherd.api.problem import Problem
from streamherd.api.text import printable

LIFETIME = 60.0
# After an outage the key has expired, and the resource that had it must be the first to get it back.
NEWCOMER_WAIT = 10.0
REFUSED = "GroupOwnedElsewhere"


@dataclass(frozen=True, slots=True)
class Owner:
    cluster: str
    namespace: str
    name: str
    uid: str

    def __bytes__(self) -> bytes:
        return f"{self.cluster}/{self.namespace}/{self.name}/{self.uid}".encode()


def refusal(me: Owner, holder: bytes | None, stream: str, *, vacant_for: float | None) -> Problem | None:
    """Why `me` may not take the key. `vacant_for` is None unless `me` has been refused before."""
    if holder is None:
        if vacant_for is None or vacant_for >= NEWCOMER_WAIT:
            return None
        return Problem(
            REFUSED, f"The group on {printable(stream)} has just lost its owner, and is taken over soon."
        )
    cluster, namespace, name, uid = [*holder.decode(errors="replace").split("/"), "", "", ""][:4]
    # A resource of the same name in the same place can only be a deleted forerunner.
    if uid == me.uid or (cluster, namespace, name) == (me.cluster, me.namespace, me.name):
        return None
    where = "" if cluster == me.cluster else " in another cluster"
    return Problem(
        REFUSED,
        f"The group on {printable(stream)} belongs to {printable(f'{namespace}/{name}')}{where}. "
        "Delete that resource, or use another group name.",
    )
