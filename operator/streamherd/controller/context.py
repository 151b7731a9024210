"""What all reconcilers share."""

import asyncio
from dataclasses import dataclass, field

from streamherd.controller.endpoints import Endpoints
from streamherd.controller.health import Health
from streamherd.controller.links import Links
from streamherd.controller.report import Report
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
    links: Links = field(default_factory=Links)
    health: Health = field(default_factory=Health)
    reports: dict[Key, Report] = field(default_factory=dict)
    busy: set[Key] = field(default_factory=set)
    """The resources that have work. With many, each is looked at and reported less often."""
    chores: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(12))
    """Turns at the API server for what can wait, so that recovery and scaling never queue behind it."""
