"""The init command."""

import re

from pydantic import ValidationError

from streamherd.api import names
from streamherd.api.problem import Problem, Reason
from streamherd.cli.commands.init.conversion import Conversion
from streamherd.cli.commands.init.manifests import Manifest, Manifests, from_cluster, from_files, invalid
from streamherd.cli.display import emit, note
from streamherd.cli.exits import CommandError
from streamherd.cli.target import Target


def _deployment(manifests: Manifests, target: Target) -> Manifest:
    deployments = manifests.of_kind("Deployment", target.namespace)
    chosen = [each for each in deployments if target.name in (None, each.metadata.name)]
    listed = ", ".join(each.metadata.name for each in deployments[:20])
    if not chosen:
        there = f" There are: {listed}." if listed else " None of the objects has `kind: Deployment`."
        raise Problem(
            Reason.NOT_FOUND,
            f"No Deployment{f' named {target.name}' if target.name else ''} was found.{there}",
        )
    if len(chosen) > 1:
        raise CommandError(f"Name one Deployment, and its namespace if need be: {listed}.")
    return chosen[0]


async def init(
    target: Target, files: tuple[str, ...], new_name: str | None, container: str | None, output: str | None
) -> None:
    notes: list[str] = []
    manifests = from_files(files) if files else await from_cluster(target, notes)
    deployment = _deployment(manifests, target)
    name = new_name or deployment.metadata.name
    if len(name) > names.MAX_NAME_LENGTH or not re.fullmatch("[a-z0-9]([-a-z0-9]*[a-z0-9])?", name):
        rule = f"at most {names.MAX_NAME_LENGTH} lower-case letters, digits and hyphens"
        raise CommandError(f"{name} cannot name a group, which takes {rule}. Give --name.")
    try:
        resource = Conversion(deployment, manifests, target, name, notes).resource(container)
    except ValidationError as error:
        raise invalid(f"The manifests of {deployment.metadata.name}", error) from None
    emit(resource, output)
    for text in dict.fromkeys(notes):
        note(f"# {text}")
