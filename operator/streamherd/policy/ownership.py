"""One resource owns a stream's group, through an expiring key in Redis."""

from dataclasses import dataclass, replace

from streamherd.api.problem import Problem, Reason
from streamherd.api.text import printable

LIFETIME = 60.0
# After an outage the key has expired, and the resource that had it must be the first to get it back.
NEWCOMER_WAIT = 10.0


@dataclass(frozen=True, slots=True)
class Owner:
    cluster: str
    namespace: str
    name: str
    uid: str

    def __bytes__(self) -> bytes:
        return f"{self.cluster}/{self.namespace}/{self.name}/{self.uid}".encode()

    @staticmethod
    def parse(holder: bytes) -> "Owner":
        return Owner(*[*holder.decode(errors="replace").split("/"), "", "", ""][:4])

    def succeeds(self, holder: bytes) -> bool:
        """Another resource of the same name in the same place can only be one that was deleted."""
        other = Owner.parse(holder)
        return other.uid == self.uid or replace(other, uid=self.uid) == self


def refusal(me: Owner, holder: bytes | None, stream: str, vacant_for: float | None) -> Problem | None:
    """Why `me` may not take the key. `vacant_for` is None unless `me` has been refused before."""
    if holder is not None and not me.succeeds(holder):
        other = Owner.parse(holder)
        where = "" if other.cluster == me.cluster else " in another cluster"
        why = f"belongs to {printable(f'{other.namespace}/{other.name}')}{where}. "
        why += "Delete that resource, or use another group name."
    elif holder is None and vacant_for is not None and vacant_for < NEWCOMER_WAIT:
        why = "has just lost its owner, and is taken over soon."
    else:
        return None
    return Problem(Reason.GROUP_OWNED_ELSEWHERE, f"The group on {printable(stream)} {why}")
