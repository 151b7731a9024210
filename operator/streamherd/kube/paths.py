"""Where the API server keeps each kind."""

from dataclasses import dataclass

from streamherd.api import names


@dataclass(frozen=True, slots=True)
class Kind:
    group: str
    version: str
    plural: str

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        root = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}{scope}/{self.plural}" + (f"/{name}" if name else "")


RESOURCES = Kind(names.API_GROUP, names.VERSION, names.PLURAL)
STATEFUL_SETS = Kind("apps", "v1", "statefulsets")
DISRUPTION_BUDGETS = Kind("policy", "v1", "poddisruptionbudgets")
PODS = Kind("", "v1", "pods")
SECRETS = Kind("", "v1", "secrets")
EVENTS = Kind("", "v1", "events")
LEASES = Kind("coordination.k8s.io", "v1", "leases")
NAMESPACES = Kind("", "v1", "namespaces")
DEPLOYMENTS = Kind("apps", "v1", "deployments")
AUTOSCALERS = Kind("autoscaling", "v2", "horizontalpodautoscalers")
