"""What all reconcilers share."""

import asyncio
from dataclasses import dataclass, field

from streamherd.controller.http.health import Health
from streamherd.controller.http.metrics import Report
from streamherd.controller.redis.endpoints import Endpoints
from streamherd.controller.redis.pool import ClientPool
from streamherd.kube.client import KubeClient
from streamherd.kube.inventory import Inventory, Key


@dataclass(kw_only=True)
class Context:
    api: KubeClient
    inventory: Inventory
    endpoints: Endpoints
    cluster_id: str
    operator: str
    """The namespace and name of this installation's Lease and Service."""
    clients: ClientPool = field(default_factory=ClientPool)
    health: Health = field(default_factory=Health)
    reports: dict[Key, Report] = field(default_factory=dict)
    busy: set[Key] = field(default_factory=set)
    """The resources that have work. With many, each is looked at and reported less often."""
    api_slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(12))
    """Turns at the API server for what can wait, so that recovery and scaling never queue behind it."""
