"""Workers that are stopped, killed and frozen, with no operator."""

import asyncio
import signal
import urllib.error
import urllib.request
from collections import Counter

import pytest
from prometheus_client.parser import text_string_to_metric_families

from dev.shell import free_port
from streamherd.streams import leases

PORT = "STREAMHERD_PROBE_PORT"


def get(port, path):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}") as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return None, ""


@pytest.mark.parametrize("app", ["app", "blocking"])
async def test_a_job_far_longer_than_the_lease_runs_once(jobs, app):
    await jobs.add(until="go")
    jobs.spawn(app, lease="2s")
    await jobs.calls(at_least=1)
    async with jobs.running(lambda message: pytest.fail("stolen"), name="pod-1", lease="1s", attempts=1):
        await asyncio.sleep(3)
        assert list(await jobs.pending()) == ["pod-0"]
        await jobs.redis.set("go", 1)
        await jobs.drained()
    assert await jobs.calls("finished") == [(0, 1, "pod-0")]
    assert await jobs.dead_letters() == []


async def test_a_frozen_worker_loses_its_entries_to_a_peer_and_joins_again(jobs):
    taken = []
    await jobs.add(until="go")
    frozen = jobs.spawn(lease="1s")
    await jobs.calls(at_least=1)
    frozen.send_signal(signal.SIGSTOP)
    async with jobs.running(lambda message: taken.append(message.attempt), name="pod-1", lease="1s"):
        await jobs.drained()
        await jobs.leased("pod-1")
    assert taken == [1]  # It might have been a lost node.

    await jobs.redis.set("go", 1)
    frozen.send_signal(signal.SIGCONT)
    await jobs.redis.xadd("jobs", {"n": 1})
    await jobs.drained()
    assert (await jobs.calls())[1:] == [(1, 1, "pod-0")]


async def test_a_restarted_process_keeps_its_name_and_takes_up_what_it_held(jobs):
    await jobs.add(until="go")
    first = jobs.spawn(lease="1h")
    await jobs.calls(at_least=1)
    first.kill()
    await jobs.exit_code(first)
    await jobs.redis.set("go", 1)
    jobs.spawn(lease="1h")
    await jobs.drained()
    assert await jobs.calls() == [(0, 1, "pod-0"), (0, 2, "pod-0")]


async def test_an_entry_that_kills_the_process_is_dead_lettered_and_its_neighbours_are_done(jobs):
    await jobs.add(9, seconds=0.1)
    await jobs.redis.xadd("jobs", {"n": 9, "poison": 1})
    async with jobs.restarting("concurrent", attempts=3):
        await jobs.drained()

    [letter] = await jobs.dead_letters()
    assert [letter[name] for name in (b"n", b"streamherd-reason", b"streamherd-attempts")] == [
        b"9",
        b"Crashed",
        b"3",
    ]
    assert {n for n, *_ in await jobs.calls("finished")} == set(range(9))
    assert {attempt for n, attempt, _ in await jobs.calls() if n != 9} == {1}


async def test_attempts_and_due_time_survive_a_restart(jobs, eventually):
    def fail(message):
        raise OSError

    [entry_id] = await jobs.add()
    due_key = jobs.group.keys.key(b"due")
    async with jobs.running(fail, backoff="1s"):
        due = await eventually(lambda: jobs.redis.zscore(due_key, entry_id))
    jobs.spawn(backoff="1s")
    assert await jobs.calls(at_least=1) == [(0, 2, "pod-0")]
    assert (await jobs.group.observe()).now * 1000 >= due


async def test_two_processes_with_one_name_handle_no_entry_twice(jobs):
    await jobs.add(until="go")
    jobs.spawn()
    await jobs.calls(at_least=1)
    jobs.spawn()
    await jobs.leased("pod-0", "pod-0~2")
    await jobs.add(200)
    await jobs.redis.set("go", 1)
    await jobs.drained()
    assert Counter(n for n, *_ in await jobs.calls()) == Counter([0, *range(200)])


async def test_a_live_lease_from_another_machine_is_not_taken_over(jobs):
    await jobs.group.ensure()
    await leases.join(jobs.group, b"pod-0", "another-laptop:1", 60, "")
    [entry_id] = await jobs.add()
    await jobs.redis.xreadgroup("workers", "pod-0", {"jobs": ">"})
    async with jobs.running(lambda message: None):
        await jobs.leased("pod-0", "pod-0~2")
    assert await jobs.pending() == {"pod-0": {entry_id: 1}}


async def test_a_new_pod_succeeds_the_old_one_which_does_not_strike_back(jobs, monkeypatch):
    # Pods do not see one another's locks.
    monkeypatch.setattr("streamherd.engine.name_lock._lock_in_network_namespace", lambda *_: "")
    monkeypatch.setattr("streamherd.engine.name_lock._lock_file", lambda *_: "")
    pod = {"variables": {"KUBERNETES_SERVICE_HOST": "127.0.0.1"}, "lease": "2s"}
    async with jobs.running(lambda message: None, **pod):
        await jobs.leased("pod-0")
        async with jobs.running(lambda message: None, **pod):
            await jobs.leased("pod-0", "pod-0~2")
        await jobs.leased("pod-0~2")


async def test_sigterm_finishes_what_has_started_and_leaves_nothing_behind(jobs, eventually):
    await jobs.add(5, until="go")
    port = free_port()
    process = jobs.spawn(variables={PORT: str(port)})
    await jobs.calls(at_least=1)
    assert get(port, "/readyz")[0] == 200
    process.terminate()
    await eventually(lambda: get(port, "/readyz") == (503, "stopping\n"))
    assert get(port, "/healthz")[0] == 200
    await jobs.redis.set("go", 1)

    assert await jobs.exit_code(process) == 0
    assert await jobs.calls("finished") == await jobs.calls() == [(0, 1, "pod-0")]
    snapshot = await jobs.group.observe()
    assert (snapshot.pending, snapshot.counted, snapshot.consumers, snapshot.leases) == (0, 4, [], {})


@pytest.mark.parametrize("app", ["app", "blocking"])
async def test_what_outlasts_the_grace_period_is_handed_back_at_no_cost(jobs, eventually, app):
    [entry_id] = await jobs.add(until="never")
    process = jobs.spawn(app, gracePeriodSeconds=1)
    await jobs.calls(at_least=1)
    process.terminate()
    await jobs.leased()
    assert await jobs.pending() == {"streamherd:released": {entry_id: 0}}
    assert await jobs.exit_code(process) == 0


async def test_a_process_that_a_handler_forks_can_be_terminated(jobs):
    await jobs.add(fork=1)
    jobs.spawn()
    assert await jobs.calls("finished", at_least=1) == [(0, 1, "pod-0")]


async def test_a_draining_pod_fetches_nothing_until_it_is_wanted_again(jobs, eventually):
    seen = []
    await jobs.group.ensure()
    await jobs.group.set_draining([b"pod-0"], 60)
    await jobs.add(3)
    async with jobs.running(lambda message: seen.append(message), lease="1s"):
        await jobs.leased("pod-0")
        await asyncio.sleep(0.3)
        assert (seen, await jobs.pending()) == ([], {})
        await jobs.group.set_draining([], 60)
        await jobs.drained()
    assert len(seen) == 3


async def test_metrics_count_outcomes_and_handler_time(jobs, eventually):
    def handle(message):
        assert message.fields[b"n"] != b"1"

    def samples():
        families = text_string_to_metric_families(get(port, "/metrics")[1])
        return {
            (
                sample.name.removeprefix("streamherd_worker_"),
                sample.labels.get("outcome") or sample.labels.get("le"),
            ): sample.value
            for family in families
            for sample in family.samples
        }

    port = free_port()
    await jobs.add(4)
    async with jobs.running(handle, attempts=2, variables={PORT: str(port)}):
        await jobs.drained()
        found = samples()
        assert get(port, "/other")[0] == 404
    assert (found["entries_total", "succeeded"], found["entries_total", "failed"]) == (3, 2)
    assert (
        found["handler_duration_seconds_count", None] == found["handler_duration_seconds_bucket", "30.0"] == 5
    )
    assert found["handler_duration_seconds_sum", None] > 0
