"""One active operator among several replicas, by a Lease.

No machine's wall clock is trusted. A standby counts from when it last saw the Lease change, and the leader
from before it sent its last good renewal, so the leader always stops first.
"""

import asyncio
import logging
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from streamherd.kube.client import KubeClient, KubeError
from streamherd.kube.paths import LEASES

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Timing:
    """In seconds."""

    lease: int = 15
    """How long a standby leaves an unchanged Lease alone."""
    renew_deadline: float = 10
    """How long the leader acts on one renewal. The rest of `lease` lets its calls in flight end."""
    renew_every: float = 2
    poll_every: float = 1
    """How often a standby looks, and so how long a hand-over takes when the leader releases the Lease."""
    request_timeout: float = 3


class Leadership:
    def __init__(
        self, api: KubeClient, namespace: str, name: str, identity: str, timing: Timing | None = None
    ) -> None:
        """No two living processes may share an `identity`. With a pod's name, a restarted container
        resumes at once."""
        self._api = api
        self._leases = LEASES.path(namespace)
        self._name = name
        self._identity = identity
        self._timing = timing or Timing()
        self._leads_until = -math.inf
        self._renewed = asyncio.Event()
        self._seen: dict[str, Any] = {}
        self._seen_at = -math.inf

    @property
    def leading(self) -> bool:
        return time.monotonic() < self._leads_until

    async def wait_until_leading(self) -> None:
        while not self.leading:
            self._renewed.clear()
            await self._renewed.wait()

    async def run(self) -> None:
        """Campaign until cancelled, then release the Lease. Stop the leader's work before cancelling."""
        led, last_failure = False, None
        try:
            while True:
                try:
                    await self._campaign()
                    last_failure = None
                except KubeError as error:
                    # A conflict is only a race lost to another replica.
                    if error.status not in (409, last_failure):
                        logger.warning("Cannot use the Lease %s: %s", self._name, error)
                    last_failure = error.status
                if led != self.leading:
                    led = self.leading
                    logger.info("Took the Lease %s" if led else "Lost the Lease %s", self._name)
                settled = led and last_failure is None
                await asyncio.sleep(self._timing.renew_every if settled else self._timing.poll_every)
        finally:
            self._leads_until = -math.inf
            with suppress(KubeError):  # It then expires by itself.
                await self._release()

    async def _campaign(self) -> None:
        lease = await self._read()
        # A deleted Lease keeps its last holder, who may not have noticed yet.
        if lease and lease.get("spec", {}) != self._seen:
            self._seen, self._seen_at = lease.get("spec", {}), time.monotonic()
        holder = self._seen.get("holderIdentity")
        if holder != self._identity:
            self._leads_until = -math.inf
            duration = self._seen.get("leaseDurationSeconds", self._timing.lease)
            if holder and time.monotonic() < self._seen_at + duration:
                return
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {**self._seen, "renewTime": now, "leaseDurationSeconds": self._timing.lease}
        if holder != self._identity:
            transitions = self._seen.get("leaseTransitions", -1) + 1
            spec.update(holderIdentity=self._identity, acquireTime=now, leaseTransitions=transitions)
        sent_at = time.monotonic()
        await self._write(lease, spec)
        self._seen, self._seen_at = spec, time.monotonic()
        self._leads_until = sent_at + self._timing.renew_deadline
        self._renewed.set()

    async def _release(self) -> None:
        lease = await self._read()
        if lease and lease.get("spec", {}).get("holderIdentity") == self._identity:
            await self._write(lease, {**lease["spec"], "holderIdentity": ""})

    async def _read(self) -> dict[str, Any] | None:
        return await self._api.get(f"{self._leases}/{self._name}", timeout=self._timing.request_timeout)

    async def _write(self, lease: dict[str, Any] | None, spec: dict[str, Any]) -> None:
        """Fails with a conflict if anyone has written since `lease` was read."""
        timeout = self._timing.request_timeout
        if lease:
            await self._api.replace(f"{self._leases}/{self._name}", {**lease, "spec": spec}, timeout=timeout)
        else:
            new = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": self._name}}
            await self._api.create(self._leases, {**new, "spec": spec}, timeout=timeout)
