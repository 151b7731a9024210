"""pause and resume. They write an annotation, so that spec stays as Git has it."""

from streamherd.api import names
from streamherd.cli.cluster import connected
from streamherd.cli.display import Line, note, show
from streamherd.cli.target import Target
from streamherd.kube.paths import RESOURCES


async def set_paused(target: Target, paused: bool) -> None:
    async with connected(target) as cluster:
        group = await cluster.group()
        name = group.metadata.name
        # A "false" that is not needed would linger, and overrule a later pause in Git.
        value = "true" if paused else "false" if group.spec.paused else None
        patch = {"metadata": {"annotations": {names.PAUSED_ANNOTATION: value}}}
        await cluster.api.patch(RESOURCES.path(cluster.namespace, name), patch)
    done = "paused. Its workers stop, and entries wait in Redis." if paused else "resumed."
    show([Line(f"{name} {done}")])
    if value == "false":
        note(
            "spec.paused is still true. "
            f"{names.PAUSED_ANNOTATION} overrules it until you remove that annotation."
        )
    if group.suspended:
        note("The group is suspended, so the operator will not act on this until that is lifted.")
