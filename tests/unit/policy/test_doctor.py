"""The doctor's judgements."""

import pytest

from streamherd.api.inspection import ConsumerFigures, Durability, Snapshot, StreamFigures
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.status import Condition, Status
from streamherd.policy.doctor import DoctorInput, entries_in_trouble, examine, reported

HOUR = 3600


def consumer(name, pending=0, silent_for=1, held_for=0, leased=False):
    return ConsumerFigures(
        name=name.encode(), pending=pending, silent_for=silent_for, oldest_held_for=held_for, leased=leased
    )


def resource(container=None, **spec):
    template = {"spec": {"containers": [{"name": "worker", **(container or {})}]}}
    fixed = {"redis": {"url": "redis://r"}, "streams": [{"name": "jobs"}], "group": "g", "template": template}
    return StreamConsumerGroup.model_validate({"metadata": {"name": "jobs"}, "spec": fixed | spec})


def findings(*consumers, stream=None, **facts):
    figures = {
        "name": b"jobs", "kind": "stream", "group_exists": True, "length": 9, "trimmed": True,
        "lag_known": True, "undelivered": 0, "oldest_waiting_age": 0, "released": 0, "most_deliveries": 1,
        "managed": False,
    }  # fmt: skip
    seen = Snapshot(
        now=0,
        streams=[StreamFigures(**figures | (stream or {}))],
        consumers=consumers,
        consumer_count=len(consumers),
        dead_letter_stream=b"dead",
        dead_letter_kind="none",
        dead_letters=0,
    )
    patient = DoctorInput(
        seen=seen, silent_after=300, **{"durability": Durability(known=True, risks=[])} | facts
    )
    return {finding.check: finding for finding in examine(patient)}


def test_the_incident_is_named_with_its_size():
    ghosts = [consumer(f"old-{n}", 1084 + (n < 7), 7 * 24 * HOUR, 7 * 24 * HOUR) for n in range(10)]
    found = findings(*ghosts, consumer("alive", 5))
    assert found["stranded entries"].level == "failure"
    assert found["stranded entries"].message.startswith("10,847 entries held by 10 silent consumers")
    assert found["ghosts"].message.startswith("10 consumers")


def test_a_holder_that_has_only_just_gone_quiet_is_in_doubt_and_not_fine():
    assert findings(consumer("old", 40, 20, 20))["stranded entries"].level == "warning"


@pytest.mark.parametrize(
    ("silent", "facts"),
    [
        (consumer("laptop", 1, HOUR, leased=True), {}),
        (consumer("jobs-0~2", 0, HOUR), {"resource": resource(), "pods": {"jobs-0"}}),
        (consumer("host:jobs-0:17", 0, HOUR), {"resource": resource(), "pods": {"jobs-0"}}),
        (consumer("another-pod", 0, HOUR), {"resource": resource(), "pods": {"another-pod"}}),
    ],
)
def test_silence_makes_no_ghost_of_a_consumer_with_a_pod_or_a_lease(silent, facts):
    assert findings(silent, **facts)["ghosts"].level == "ok"


@pytest.mark.parametrize(
    ("name", "level"),
    [
        ("mailer-7d9f8b6c5d-x2x4z", "warning"),
        ("0b1e6a52-9c1d-4a5e-8f00-3d2c1b0a9f8e", "warning"),
        ("worker-3f2a9c0d1e4b", "warning"),
        ("host:48213", "warning"),
        ("notifications-12", "ok"),
        ("order-service-worker", "ok"),
    ],
)
def test_names_that_a_restart_would_change_are_told_from_lasting_ones(name, level):
    assert findings(consumer(name))["consumer names"].level == level


@pytest.mark.parametrize(
    ("container", "held_for", "level"),
    [
        ({}, 29, "ok"),
        ({}, 31, "warning"),
        ({"command": ["/bin/sh", "-c"], "args": ["migrate && python worker.py"]}, 0, "warning"),
        ({"command": ["/bin/sh", "-c", "migrate && exec python worker.py"]}, 0, "ok"),
    ],
)
def test_the_grace_period_must_outlast_a_job_and_reach_the_worker(container, held_for, level):
    found = findings(consumer("jobs-0", 1, held_for=held_for), resource=resource(container))
    assert found["grace period"].level == level


@pytest.mark.parametrize(
    ("facts", "level"),
    [
        ({"resource": resource()}, "warning"),
        ({"resource": resource(), "outside_scalers": ["hpa"]}, "ok"),
        ({"resource": resource(autoscaling={})}, "ok"),
        ({"resource": resource(autoscaling={}), "outside_scalers": ["hpa"]}, "warning"),
        ({"stream": {"undelivered": 5, "oldest_waiting_age": HOUR}}, "failure"),
        ({"stream": {"lag_known": False}}, "warning"),
    ],
)
def test_exactly_one_thing_should_follow_the_load(facts, level):
    assert findings(**facts)["autoscaling"].level == level


def test_what_redis_will_not_tell_is_not_reported_as_fine():
    found = findings(stream={"trimmed": None}, durability=Durability(known=False, risks=[]))
    assert {found[check].level for check in ("persistence", "eviction", "stream length")} == {"unknown"}


def ready_with(kind, **spec):
    conditions = [
        Condition(
            type=each, status="True", reason="", message="", observed_generation=1, last_transition_time=""
        )
        for each in ("Ready", kind)
    ]
    return resource(**spec).model_copy(update={"status": Status(conditions=conditions)})


@pytest.mark.parametrize(
    ("kind", "level"),
    [
        *((kind, "failure") for kind in ("DataLost", "EntriesDestroyed", "WorkFailing", "NotProgressing")),
        *((kind, "warning") for kind in ("NodeLost", "Throttled")),
    ],
)
def test_a_ready_group_is_still_in_trouble_when_its_entries_are(kind, level):
    group = ready_with(kind)
    assert [finding.level for finding in reported(group)] == ["ok", level]
    assert entries_in_trouble(group) == (level == "failure")


@pytest.mark.parametrize("kind", ["WorkFailing", "NotProgressing", "Throttled"])
@pytest.mark.parametrize("spec", [{}, {"autoscaling": {}}])
def test_more_workers_are_not_advised_while_they_would_not_help(kind, spec):
    behind = {"undelivered": 5, "oldest_waiting_age": HOUR}
    found = findings(stream=behind, resource=ready_with(kind, **spec))["autoscaling"]
    assert (found.remedy, kind in found.message) == ("", True)
