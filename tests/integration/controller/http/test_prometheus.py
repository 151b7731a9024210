"""A real Prometheus scrapes a real operator and a real worker, and is asked all that the dashboard asks."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import pytest

from dev import tools
from dev.cluster.base import CHART
from dev.shell import ROOT, free_port, run
from streamherd.kube.paths import PODS

PANELS = json.loads((CHART / "files/dashboard.json").read_text())["panels"]


@pytest.fixture
def background():
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(list(map(str, command)), **options))
            stack.callback(process.kill)

        yield start


@pytest.fixture
def worker_port(background, site):
    port = free_port()
    variables = {"STREAM_NAME": "jobs", "CONSUMER_GROUP": "workers", "CONSUMER_NAME": "jobs-0"}
    background(
        *(Path(sys.executable).with_name("streamherd"), "worker", "library_worker:app", "--port", port),
        cwd=ROOT / "examples/library",
        env=os.environ | variables | {"REDIS_URL": site.redis_url},
    )
    return port


@pytest.fixture
def prometheus(background, site, operator_port, worker_port, tmp_path):
    """Its URL. The targets have the labels that a ServiceMonitor and a PodMonitor would give them."""
    tools.system_packages({"prometheus": "prometheus"})
    targets = [
        {"targets": [f"127.0.0.1:{operator_port}"], "labels": {"namespace": "ops"}},
        {"targets": [f"127.0.0.1:{worker_port}"], "labels": {"namespace": site.namespace, "pod": "jobs-0"}},
    ]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(CHART / "files/alerts.yaml")],
        "scrape_configs": [{"job_name": "streamherd", "honor_labels": True, "static_configs": targets}],
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    # Debian's build would otherwise keep its samples in /var/lib, and answer from an earlier run's.
    flags = ["--config.file=config.yaml", "--storage.tsdb.path=samples", f"--web.listen-address={address}"]
    background("prometheus", *flags, cwd=tmp_path)
    return f"http://{address}"


async def mark_ready(site, name, since=None):
    """There is no kubelet. The worker that runs beside the test stands for the pod's process."""
    started = (await site.pod(name))["metadata"]["creationTimestamp"]
    container = {"name": "worker", "ready": True, "state": {"running": {"startedAt": since or started}}}
    status = {
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": "True"}],
        "containerStatuses": [container],
    }
    await site.api.patch(f"{PODS.path(site.namespace, name)}/status", {"status": status})


async def test_every_dashboard_query_has_an_answer_and_a_dead_letter_raises_its_alert(
    site, redis, prometheus, operator_port, eventually
):
    await site.create(replicas=1)
    await mark_ready(site, "jobs-0")
    await redis.xadd("jobs", {"no-id": "so this is a dead letter"})
    variables = {"$namespace": site.namespace, "$scg": "jobs", "$__rate_interval": "1m"}

    async def answer(query):
        for name, value in variables.items():
            query = query.replace(name, value)
        try:
            async with session.get(f"{prometheus}/api/v1/query", params={"query": query}) as response:
                assert response.status == 200, await response.text()
                found = (await response.json())["data"]["result"]
        except aiohttp.ClientConnectionError:
            return []
        return [each for each in found if each["value"][1] != "NaN"]

    async def all_answered():
        # A backlog, without which a busy worker's throughput is never measured.
        for _ in range(150):
            await redis.xadd("jobs", {"id": "work", "work_ms": 100})
        queries = [target["expr"] for panel in PANELS for target in panel.get("targets", ())]
        assert [query for query in queries if not await answer(query)] == []
        return await answer('ALERTS{alertname="StreamherdDeadLetters", namespace="$namespace"}')

    async with aiohttp.ClientSession() as session:
        await eventually(all_answered, timeout=90, interval=0.5)
        [held] = await answer('streamherd_consumer_pending_entries{namespace="$namespace"}')
        assert held["metric"]["consumer"] == "jobs-0"
        async with session.get(f"http://127.0.0.1:{operator_port}/metrics") as response:
            run("promtool", "check", "metrics", stdin=await response.text())
