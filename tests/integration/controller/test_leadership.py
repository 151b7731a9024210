import asyncio
import time
import uuid

import pytest

from streamherd.controller.leadership import Leadership, Timing
from streamherd.kube.client import KubeClient

QUICK = Timing(lease=2, renew_deadline=1.5, renew_every=0.1, poll_every=0.05, request_timeout=1)
PATIENT = Timing(lease=600, renew_deadline=400, renew_every=0.1, poll_every=0.05)


class Election:
    def __init__(self, api):
        self.api = api
        self.name = f"lease-{uuid.uuid4().hex[:8]}"
        self.path = f"/apis/coordination.k8s.io/v1/namespaces/default/leases/{self.name}"
        self.tasks = {}

    def join(self, identity, timing, api=None):
        candidate = Leadership(api or self.api, "default", self.name, identity, timing)
        self.tasks[candidate] = asyncio.create_task(candidate.run())
        return candidate

    async def leave(self, candidate):
        task = self.tasks.pop(candidate)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    async def watch_until(self, done):
        async with asyncio.timeout(30):
            while True:
                assert sum(candidate.leading for candidate in self.tasks) <= 1
                if done():
                    return
                await asyncio.sleep(0.002)


@pytest.fixture
async def election(api_server):
    made = Election(await KubeClient.connect(api_server))
    yield made
    for candidate in list(made.tasks):
        await made.leave(candidate)
    await made.api.close()


async def test_one_of_many_leads_and_a_released_lease_is_taken_without_waiting_it_out(election):
    candidates = [election.join(f"operator-{n}", PATIENT) for n in range(4)]
    while candidates:
        await election.watch_until(lambda: any(candidate.leading for candidate in candidates))
        leader = next(candidate for candidate in candidates if candidate.leading)
        await election.leave(leader)
        assert not leader.leading
        candidates.remove(leader)
    assert (await election.api.get(election.path))["spec"]["leaseTransitions"] == 3


async def test_a_leader_cut_off_stops_before_another_starts_and_campaigns_again(election, api_server):
    own_api = await KubeClient.connect(api_server)
    first = election.join("first", QUICK, own_api)
    await first.wait_until_leading()
    second = election.join("second", QUICK)
    address = own_api.configuration.host

    # A server that accepts and never answers, as the far side of a partition.
    silent = []
    async with await asyncio.start_server(lambda _, writer: silent.append(writer), "127.0.0.1", 0) as server:
        own_api.configuration.host = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await election.watch_until(lambda: second.leading)
        for writer in silent:
            writer.close()

    own_api.configuration.host = address
    await election.leave(second)
    await election.watch_until(lambda: first.leading)
    await election.leave(first)
    await own_api.close()


async def test_a_lease_is_waited_out_on_our_own_clock_whatever_time_it_bears(election):
    spec = {"holderIdentity": "dead", "leaseDurationSeconds": 1, "renewTime": "2001-01-01T00:00:00.000000Z"}
    lease = {"metadata": {"name": election.name}, "spec": spec}
    await election.api.create(election.path.rpartition("/")[0], lease)
    started = time.monotonic()
    await election.join("next", PATIENT).wait_until_leading()
    assert time.monotonic() - started >= 1


async def test_deleting_the_lease_does_not_make_two_leaders(election, eventually):
    first = election.join("first", Timing(lease=600, renew_deadline=400, renew_every=1))
    await first.wait_until_leading()
    second = election.join("second", PATIENT)
    await eventually(lambda: second._seen)
    await election.api.request("DELETE", election.path)
    lease = await eventually(lambda: election.api.get(election.path))
    assert (lease["spec"]["holderIdentity"], second.leading) == ("first", False)


async def test_a_leader_whose_lease_was_given_to_another_stops_at_once(election, eventually):
    leader = election.join("first", PATIENT)
    await leader.wait_until_leading()
    await election.api.patch(election.path, {"spec": {"holderIdentity": "another"}})
    await eventually(lambda: not leader.leading)
    await election.leave(leader)
    assert (await election.api.get(election.path))["spec"]["holderIdentity"] == "another"
