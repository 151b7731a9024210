"""Write the files that are generated from the models: `python -m dev.crd`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from streamherd.api.crd import custom_resource_definition

ROOT = Path(__file__).parent.parent
NOTICE = "Generated from the models by `python -m dev.crd`. Do not edit."


def _yaml(document: dict[str, Any]) -> str:
    # The round trip unshares objects, which YAML would write as anchors.
    return yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False, width=120)


def _rows(schema: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        default = "required" if name in schema.get("required", ()) else ""
        if field.get("default") not in (None, {}, []):
            default = f"`{json.dumps(field['default']).strip(chr(34))}`"
        kind = " or ".join(f"`{choice}`" for choice in field.get("enum", ())) or field["type"]
        if set(field.get("properties", ())) == {"name", "key"}:
            yield f"| `{prefix}{name}` | Secret `name` and `key` | {default} | {field['description']} |"
            continue
        yield f"| `{prefix}{name}` | {kind} | {default} | {field['description']} |"
        yield from _rows(field.get("items", field), f"{prefix}{name}{'[]' if 'items' in field else ''}.")


def _reference(definition: dict[str, Any]) -> str:
    parts = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    lines = [
        f"<!-- {NOTICE} -->",
        "# The StreamConsumerGroup resource",
        "",
        "`apiVersion: streamherd.dev/v1alpha1`, short name `scg`. Its name has at most 52 characters and",
        "no dot. Durations are written like `500ms`, `90s`, `1m30s`, `24h` or `7d`. Secrets come from the",
        "resource's own namespace. [Status and Events](status.md) explains the conditions.",
    ]
    for part in ("spec", "status"):
        lines += ["", f"## {part}", "", "| field | type | default | meaning |", "| --- | --- | --- | --- |"]
        lines += _rows(parts[part])
    return "\n".join(lines) + "\n"


def generated() -> dict[Path, str]:
    definition = custom_resource_definition()
    # Removing a CRD removes every resource of its kind, so uninstalling leaves it.
    kept = definition["metadata"] | {"annotations": {"helm.sh/resource-policy": "keep"}}
    template = _yaml(definition | {"metadata": kept})
    return {
        ROOT / "crds/streamconsumergroups.yaml": f"# {NOTICE}\n{_yaml(definition)}",
        ROOT / "charts/streamherd/templates/crd.yaml": (
            f"{{{{- if .Values.crds.enabled }}}}\n# {NOTICE}\n{template}{{{{- end }}}}\n"
        ),
        ROOT / "docs/resource.md": _reference(definition),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
