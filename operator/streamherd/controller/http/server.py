"""The operator's one port: probes, metrics, and what the kubectl plugin asks."""

import asyncio
from collections.abc import Mapping

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from streamherd.api import access
from streamherd.controller.http import metrics
from streamherd.controller.http.admin import Admin
from streamherd.controller.http.health import Health
from streamherd.controller.http.metrics import Report
from streamherd.kube.inventory import Key


async def serve(port: int, reports: Mapping[Key, Report], health: Health, admin: Admin) -> None:
    """Serve until cancelled."""

    async def alive(request: web.Request) -> web.Response:
        stuck = ", ".join(health.stuck())
        return web.Response(status=503, text=f"stuck: {stuck}\n") if stuck else web.Response(text="ok\n")

    async def ready(request: web.Request) -> web.Response:
        return web.Response(text="ok\n") if health.ready else web.Response(status=503, text="starting\n")

    registry = metrics.registry(reports, health)
    one_at_a_time = asyncio.Lock()

    async def scrape(request: web.Request) -> web.Response:
        # Thousands of groups take a second to print, for which recovery must not wait.
        async with one_at_a_time:
            text = await asyncio.to_thread(generate_latest, registry)
        response = web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
        response.enable_compression()
        return response

    app = web.Application()
    app.router.add_get("/healthz", alive)
    app.router.add_get("/readyz", ready)
    app.router.add_get("/metrics", scrape)
    app.router.add_post(access.ROUTE, admin.handle)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, port=port).start()
        await asyncio.Future()
    finally:
        await runner.cleanup()
