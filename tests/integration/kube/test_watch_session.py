import aiohttp
import pytest
from kubernetes.aio.client import Configuration

from streamherd.kube.client import KubeClient


async def test_a_refused_token_is_a_passing_failure_and_a_rotated_one_is_used_at_once(
    control_plane, eventually
):
    admin = await KubeClient.connect(control_plane.kubeconfig)
    configuration = Configuration(host=admin.configuration.host, api_key={"BearerToken": "Bearer expired"})
    configuration.ssl_ca_cert = admin.configuration.ssl_ca_cert
    configuration.disable_strict_ssl_verification = True
    await eventually(lambda: admin.get("/api/v1/namespaces/default/serviceaccounts/default"))
    await admin.close()

    async with KubeClient(configuration).session() as session:
        with pytest.raises(aiohttp.ClientConnectionError, match="refused the token"):
            await session.get(f"{configuration.host}/api")
        token = control_plane.kubectl("create", "token", "default").strip()
        configuration.api_key["BearerToken"] = f"Bearer {token}"
        async with session.get(f"{configuration.host}/api") as response:
            assert response.status == 200
