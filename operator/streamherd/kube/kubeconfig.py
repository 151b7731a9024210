"""Which kubeconfig files and which context are meant."""

import os
from pathlib import Path
from typing import NamedTuple

import yaml

from streamherd.api.problem import Problem, Reason


class Kubeconfig(NamedTuple):
    paths: str | None
    context: str | None
    namespaces: dict[str, str]
    """By context."""


def read_kubeconfig(kubeconfig: str | Path | None, context: str | None) -> Kubeconfig:
    """Of several files the first to name a context wins, as in kubectl. The Python client takes the last."""
    named = str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    paths = []
    namespaces: dict[str, str] = {}
    for path in (Path(part).expanduser() for part in named.split(os.pathsep) if part):
        try:
            document = path.exists() and yaml.safe_load(path.read_bytes())
            if document:
                paths.append(str(path))
                context = context or document.get("current-context")
                for each in document.get("contexts") or ():
                    namespaces.setdefault(each["name"], each["context"].get("namespace") or "default")
        except (OSError, yaml.YAMLError, AttributeError, KeyError, TypeError):
            raise Problem(Reason.FAILED, f"{path} is not a readable kubeconfig.") from None
    return Kubeconfig(os.pathsep.join(paths) or None, context, namespaces)
