"""A Deployment's pod template, less what the operator sets and any credential in plain text."""

import re
from copy import deepcopy

from streamherd.api.names import RESTART_ANNOTATION
from streamherd.api.spec import PodTemplate, Spec
from streamherd.cli.commands.init import settings as lookup
from streamherd.cli.commands.init.connection import NewSecret
from streamherd.cli.commands.init.manifests import Json
from streamherd.cli.commands.init.settings import Value
from streamherd.kube import environment

_URL_WITH_PASSWORD = re.compile(r"""(redis|valkey)s?://[^\s/$]*@[^\s'";]+""")
# What the API server fills in, and will fill in again.
_DEFAULTS: Json = {
    "dnsPolicy": "ClusterFirst",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "securityContext": {},
    "resources": {},
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
}


def carried_over(
    written: Json, position: int, variables: dict[str, Value], spec: Json, secret: NewSecret, notes: list[str]
) -> Json:
    """`position` is the worker container's, and `variables` are as it sees them."""
    template = PodTemplate.model_validate(deepcopy(written))
    annotations = template.metadata.annotations if template.metadata else None
    if annotations:
        annotations.pop(RESTART_ANNOTATION, None)
    metadata = {"labels": template.metadata and template.metadata.labels, "annotations": annotations}
    worker = template.spec["containers"][position]

    # The container's own variables would overrule the operator's, and later changes to spec.
    injected = {
        "CONSUMER_GROUP": spec["group"],
        "STREAM_NAME": spec["streams"][0]["name"],
        "REDIS_URL": spec["redis"].get("url"),
    }
    own = [
        each
        for each in worker.get("env") or ()
        if each["name"] != "CONSUMER_NAME" and variables.get(each["name"], "") != injected.get(each["name"])
    ]
    for name in (each["name"] for each in own if injected.get(each["name"])):
        notes.append(f"The container's own {name} differs from spec, and is what the worker will use.")
    aliases = lookup.variables_for(
        "consumer", list({*(each["name"] for each in own), *variables} - {"CONSUMER_NAME"})
    )
    kept = _kept_from_env_from(worker, variables, spec, notes)
    worker["env"] = kept + [{"name": alias, "value": "$(CONSUMER_NAME)"} for alias in sorted(aliases)]
    worker["env"] += [each for each in own if each["name"] not in aliases]
    if not worker["env"]:
        del worker["env"]
    for part in (template.spec, *template.spec["containers"]):
        for key in [key for key, default in _DEFAULTS.items() if part.get(key) == default]:
            del part[key]
    for container in (*template.spec["containers"], *(template.spec.get("initContainers") or ())):
        for variable in container.get("env") or ():
            _hide(secret, variable, variables.get(variable["name"]) if container is worker else None)
        _hide_in_arguments(secret, container)
    return {"metadata": {key: value for key, value in metadata.items() if value}, "spec": template.spec}


def _kept_from_env_from(
    worker: Json, variables: dict[str, Value], spec: Json, notes: list[str]
) -> list[Json]:
    """The operator's variables would hide those from `envFrom`, unless `env` names them too.

    Secrets are not read, so the references are optional: where a key is missing, the operator's value stands.
    """
    wanted = Spec.model_validate(spec | {"template": {"spec": {}}})
    kept: list[Json] = []
    for name, ours in environment.values(wanted, [stream.name for stream in wanted.streams], ()).items():
        differs = variables.get(name, ours) != ours
        sources = [
            (kind, source)
            for bundle in worker.get("envFrom") or ()
            for kind, possible in (("secret", name.startswith("REDIS_")), ("configMap", differs))
            if possible
            for source in environment.hidden_by(name, worker | {"envFrom": [bundle]}, f"{kind}Ref")
            if isinstance(ours, str) or source != ours.model_dump()
        ]
        kept += [
            {"name": name, "valueFrom": {f"{kind}KeyRef": source | {"optional": True}}}
            for kind, source in sources
        ]
    if kept:
        listed = ", ".join(dict.fromkeys(each["name"] for each in kept))
        notes.append(
            f"Where envFrom has {listed}, the worker keeps that value. "
            "Take the variable out of env to have it follow spec."
        )
    return kept


def _hide(secret: NewSecret, variable: Json, expanded: Value | None) -> None:
    if "value" not in variable:
        return
    if not isinstance(variable["value"], str):
        variable["value"] = lookup.as_text(variable["value"])
    text = variable["value"].strip()
    is_url = re.match(r"(redis|valkey)s?://[^/]*@", text) and "$(" not in text
    is_password = text and "$(" not in text and lookup.variables_for("password", [variable["name"]])
    if is_url or is_password or (expanded in secret.keys and "@" in text):
        del variable["value"]
        reference = secret.reference("url" if "://" in text else "password", expanded or text)
        variable["valueFrom"] = {"secretKeyRef": reference}


def _hide_in_arguments(secret: NewSecret, container: Json) -> None:
    def through_a_variable(url: re.Match[str]) -> str:
        reference = secret.reference("url", url[0])
        name = "REDIS_SECRET_" + reference["key"].upper().replace("-", "_")
        variable = {"name": name, "valueFrom": {"secretKeyRef": reference}}
        container["env"] = [*(each for each in container.get("env") or () if each != variable), variable]
        return f"$({name})"

    for part in ("command", "args"):
        if container.get(part):
            container[part] = [
                _URL_WITH_PASSWORD.sub(through_a_variable, str(word)) for word in container[part]
            ]
