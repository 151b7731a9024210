"""The objects that init works from, out of files or the cluster."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ConfigDict, Field, ValidationError

from streamherd.api.model import Model
from streamherd.cli.exits import CommandError
from streamherd.cli.target import Target
from streamherd.kube.paths import AUTOSCALERS, DEPLOYMENTS, Kind

Json = dict[str, Any]

_SUFFIXES = (".yaml", ".yml", ".json")


class Shape(Model):
    """The part of a manifest that init reads. People leave the quotes off numbers."""

    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Metadata(Shape):
    name: str
    namespace: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, Any] | None = None


class Manifest(Shape):
    kind: str
    metadata: _Metadata
    spec: Json = Field(default_factory=dict)
    data: Json | None = None


@dataclass(frozen=True)
class Manifests:
    items: Sequence[Manifest]

    def of_kind(self, kind: str, namespace: str | None = None) -> list[Manifest]:
        """A manifest with no namespace goes wherever it is applied."""
        return [
            each
            for each in self.items
            if each.kind == kind and (not namespace or each.metadata.namespace in (None, namespace))
        ]

    def named(self, kind: str, name: str | None, namespace: str | None) -> Manifest | None:
        return next((each for each in self.of_kind(kind, namespace) if each.metadata.name == name), None)


def invalid(what: str, error: ValidationError) -> CommandError:
    """Values are not quoted: they may be passwords."""
    first = error.errors()[0]
    return CommandError(f"{what}: {'.'.join(map(str, first['loc']))}: {first['msg']}.")


def _objects(document: Any, origin: str) -> Iterator[Manifest]:
    if isinstance(document, list):
        for each in document:
            yield from _objects(each, origin)
    elif isinstance(document, dict) and str(document.get("kind")).endswith("List"):
        kind = document["kind"].removesuffix("List")
        for each in document.get("items") or ():
            yield from _objects({"kind": kind} | each if isinstance(each, dict) else each, origin)
    elif isinstance(document, dict) and document.get("kind") in _KINDS:
        try:
            yield Manifest.model_validate(document)
        except ValidationError as error:
            raise invalid(f"{origin}: {document['kind']}", error) from None


_KINDS = {
    "Deployment": DEPLOYMENTS,
    "ConfigMap": Kind("", "v1", "configmaps"),
    "HorizontalPodAutoscaler": AUTOSCALERS,
    "ScaledObject": Kind("keda.sh", "v1alpha1", "scaledobjects"),
    "TriggerAuthentication": Kind("keda.sh", "v1alpha1", "triggerauthentications"),
}


def from_files(names: Sequence[str]) -> Manifests:
    items: list[Manifest] = []
    for named in map(Path, names):
        for path in (
            sorted(each for each in named.iterdir() if each.suffix in _SUFFIXES)
            if named.is_dir()
            else [named]
        ):
            try:
                content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
                items += _objects(list(yaml.load_all(content, yaml.CSafeLoader)), str(path))
            except yaml.MarkedYAMLError as error:
                line = error.problem_mark.line + 1 if error.problem_mark else "?"
                hint = " If it is a Helm template, render it first." if b"{{" in content else ""
                raise CommandError(f"{path}, line {line}, is not YAML: {error.problem}.{hint}") from None
            except yaml.YAMLError:
                raise CommandError(f"{path} is not text in UTF-8 or UTF-16.") from None
            except (OSError, ValueError) as error:
                raise CommandError(f"{path} cannot be read: {error}") from None
    return Manifests(items)


async def from_cluster(target: Target, notes: list[str]) -> Manifests:
    """Secrets are never read."""
    from streamherd.cli.cluster import connected

    items: list[Manifest] = []
    async with connected(target) as cluster:
        for kind, location in _KINDS.items():
            path = location.path(cluster.namespace)
            found = await (cluster.api.list if kind == "Deployment" else cluster.list_if_allowed)(path)
            if found is None:
                notes.append(f"You may not list the kind {kind}, so none was taken into account.")
            items += _objects({"kind": f"{kind}List", "items": found}, "The cluster")
    return Manifests(items)
