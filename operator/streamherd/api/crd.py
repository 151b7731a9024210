"""The CustomResourceDefinition, generated from the models."""

from typing import Any

from pydantic import BaseModel

from streamherd.api import names
from streamherd.api.model import rules
from streamherd.api.spec import Spec
from streamherd.api.status import Status

Schema = dict[str, Any]

_KEPT = {
    "type", "enum", "default", "required", "format", "pattern",
    "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems",
}  # fmt: skip

_READY = '.status.conditions[?(@.type=="Ready")]'
# Name, type, path, priority (1 shows only with -o wide).
_COLUMNS = [
    ("Ready", "string", f"{_READY}.status", 0),
    ("Status", "string", f"{_READY}.reason", 0),
    ("Workers", "integer", ".status.readyReplicas", 0),
    ("Wanted", "integer", ".status.desiredReplicas", 0),
    ("Backlog", "integer", ".status.backlog", 0),
    ("Pending", "integer", ".status.pending", 0),
    ("Dead", "integer", ".status.deadLetters", 0),
    ("Warnings", "string", ".status.warnings", 0),
    ("Age", "date", ".metadata.creationTimestamp", 0),
    ("Stream", "string", ".spec.streams[0].name", 1),
    ("Group", "string", ".spec.group", 1),
    ("Why", "string", ".status.scalingReason", 1),
]


def structural_schema(model: type[BaseModel]) -> Schema:
    """A model's JSON schema in the subset that Kubernetes accepts."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs")
    return _convert(schema, definitions)


def _convert(schema: Schema, definitions: dict[str, Schema]) -> Schema:
    schema = dict(schema)
    if "anyOf" in schema:
        (present,) = (choice for choice in schema.pop("anyOf") if choice != {"type": "null"})
        return _convert(present | schema, definitions)
    if "$ref" in schema:
        return _convert(definitions[schema.pop("$ref").rpartition("/")[2]] | schema, definitions)

    converted: Schema = {}
    for keyword, value in schema.items():
        if keyword == "title" or value is None:
            continue
        if keyword == "description":
            converted[keyword] = " ".join(value.split())
        elif keyword in _KEPT or keyword.startswith("x-kubernetes-"):
            converted[keyword] = value
        elif keyword == "additionalProperties" and value is True:
            converted["x-kubernetes-preserve-unknown-fields"] = True
        elif keyword in ("items", "additionalProperties"):
            converted[keyword] = _convert(value, definitions)
        elif keyword == "properties":
            converted[keyword] = {name: _convert(field, definitions) for name, field in value.items()}
        else:
            raise ValueError(f"a CRD has no equivalent of the schema keyword {keyword}")
    # pydantic says nothing of a default_factory, and nested defaults apply only where the parent exists.
    for name, field in schema.get("properties", {}).items():
        if "$ref" in field and name not in schema.get("required", ()):
            converted["properties"][name]["default"] = {}
    return converted


def custom_resource_definition() -> dict[str, Any]:
    schema = {
        "type": "object",
        "description": "Runs the workers of a Redis Streams consumer group, and strands none of its entries.",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": {"description": "What is wanted.", **structural_schema(Spec)},
            "status": {
                "description": "What the operator last saw.",
                # Tools that follow kstatus would take a resource with no status for a healthy one.
                "default": {"observedGeneration": -1},
                **structural_schema(Status),
            },
        },
        **rules(
            (
                f"size(self.metadata.name) <= {names.MAX_NAME_LENGTH}",
                f"metadata.name must have at most {names.MAX_NAME_LENGTH} characters, to name a StatefulSet",
            ),
            ("!self.metadata.name.contains('.')", "metadata.name must hold no dot, to name a StatefulSet"),
        ),
    }
    version = {
        "name": names.VERSION,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": [
            {"name": name, "type": type, "jsonPath": path, "priority": priority}
            for name, type, path, priority in _COLUMNS
        ],
        "subresources": {
            "status": {},
            "scale": {
                "specReplicasPath": ".spec.replicas",
                "statusReplicasPath": ".status.replicas",
                "labelSelectorPath": ".status.selector",
            },
        },
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names.PLURAL}.{names.API_GROUP}"},
        "spec": {
            "group": names.API_GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": names.KIND,
                "listKind": f"{names.KIND}List",
                "plural": names.PLURAL,
                "singular": names.KIND.lower(),
                "shortNames": [names.SHORT_NAME],
            },
            "versions": [version],
        },
    }
