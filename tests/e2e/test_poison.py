"""However an entry ends or stops a worker, it alone is dead-lettered and the rest are done."""

from pathlib import Path

import pytest

from dev.lab import until
from dev.workloads import template_with_code

WORKER = Path(__file__).with_name("poisoned_worker.py")
pytestmark = pytest.mark.long


def library_workers(lab, *, max_attempts=2, replicas=1):
    command = ["streamherd", "worker", f"{WORKER.stem}:app", "--lease=4s"]
    template = template_with_code(lab.cluster, lab.namespace, command, WORKER)
    template["spec"]["terminationGracePeriodSeconds"] = 4
    template["spec"]["volumes"].append({"name": "scratch", "emptyDir": {"sizeLimit": "1Mi"}})
    template["spec"]["containers"][0]["volumeMounts"].append({"name": "scratch", "mountPath": "/scratch"})
    retry = {"maxAttempts": max_attempts, "backoff": {"initial": "200ms", "factor": 1}}
    return lab.example(
        "plain", autoscaling=None, replicas=replicas, template=template, retry=retry, startFrom="Beginning"
    )


async def only_dead_letter(group, poison):
    """Run the poison ahead of five good entries, and return its dead letter."""
    [name] = await group.send(1, work_ms=poison)
    await group.send(5)
    group.apply()

    async def dead_letters():
        stream = (await group.status()).get("deadLetterStream")
        return stream and await group.lab.redis.xrange(stream)

    await until(dead_letters, timeout=300)
    await group.finished(but_for=frozenset([name]))
    [(_, letter)] = await dead_letters()
    assert letter[b"id"].decode() == name
    return letter


async def replacements(group):
    async def posted():
        return [event["message"] for event in await group.events() if event["reason"] == "WorkerReplaced"]

    return await until(posted)


async def test_a_pod_that_an_entry_crashes_is_replaced_and_its_last_words_kept(lab):
    group = library_workers(lab, max_attempts=3)
    assert (await only_dead_letter(group, "crash"))[b"streamherd-reason"] == b"Crashed"
    assert "exited with code 3 (Error), saying: cannot stomach n0" in (await replacements(group))[0]


async def test_an_entry_that_overfills_an_empty_dir_is_dead_lettered(lab):
    group = library_workers(lab, max_attempts=1)
    assert (await only_dead_letter(group, "fill the disk"))[b"streamherd-reason"] == b"Crashed"


async def test_an_entry_that_keeps_the_gil_is_dead_lettered_and_the_frozen_pods_replaced(lab):
    group = library_workers(lab, max_attempts=1, replicas=2)
    assert (await only_dead_letter(group, "keep the GIL"))[b"streamherd-reason"] == b"LeaseExpired"
    assert "has been silent" in (await replacements(group))[0]


async def test_an_entry_that_fails_the_liveness_probe_is_dead_lettered(lab):
    group = library_workers(lab)
    group.worker["livenessProbe"] = {
        "exec": {"command": ["sh", "-c", "! rm /scratch/unwell"]},
        "periodSeconds": 2,
        "timeoutSeconds": 10,
        "failureThreshold": 1,
    }
    assert (await only_dead_letter(group, "fail the probe"))[b"streamherd-reason"] == b"Crashed"


async def test_a_worker_that_reclaims_under_its_own_name_loses_only_the_poison(lab):
    code = WORKER.with_name("habitual_worker.py")
    group = library_workers(lab)
    group.spec["template"] = template_with_code(
        lab.cluster, lab.namespace, ["python", code.name, "reclaims"], code
    )
    await only_dead_letter(group, "crash")
    assert "an entry crashed it" in (await replacements(group))[0]


async def test_a_broken_pod_is_replaced_and_costs_no_entry(lab):
    group = library_workers(lab, max_attempts=5, replicas=2)
    broken, healthy = f"{group.name}-1", f"{group.name}-0"
    await lab.redis.sadd("broken-once", broken)
    await group.start()

    async def both_read():
        return {broken, healthy} <= (await group.consumers()).keys()

    await until(both_read)
    await group.send(200, work_ms=100)
    [message] = await replacements(group)
    assert message == f"Replaced {broken}: its calls keep failing while other workers succeed."
    await group.finished()
    assert (await group.status())["deadLetters"] == 0
