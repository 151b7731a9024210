"""What the API server refuses at kubectl apply, and that the CRD is the models'."""

import pytest

from dev import crd
from streamherd.api.spec import Spec
from streamherd.kube.client import KubeError

PASSWORD = {"name": "redis", "key": "password"}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"name": "x" * 53}, "metadata.name must have at most 52"),
        ({"name": "a.b"}, "metadata.name must hold no dot"),
        (
            {"autoscaling": {"minReplicas": 5, "maxReplicas": 4}},
            "spec.autoscaling.*minReplicas must not be above",
        ),
        ({"recovery": {"ackTimeout": "30 minutes"}}, "spec.recovery.ackTimeout.*such as 500ms, 90s"),
        ({"recovery": {"ackTimeout": "0s"}}, "spec.recovery.ackTimeout.*above zero"),
        ({"recovery": {"requeueAfter": "45"}}, "spec.recovery.requeueAfter.*such as"),
        ({"recovery": {"requeueAfter": 45}}, "spec.recovery.requeueAfter.*must be of type string"),
        ({"recovery": {"redelivery": "requeue"}}, "spec.recovery.redelivery.*supported values"),
        ({"recovery": {"ackTimout": "1m"}}, "unknown field.*ackTimout"),
        ({"redis": {"url": "redis://:hunter2@redis"}}, "spec.redis.url.*use passwordFrom"),
        ({"redis": {"url": "redis://redis?password=hunter2"}}, "spec.redis.url.*no options"),
        ({"redis": {"url": "redis:6379"}}, "spec.redis.url.*must begin with redis://"),
        ({"redis": {"passwordFrom": PASSWORD}}, "spec.redis.*exactly one of url and urlFrom"),
        ({"redis": {"url": "redis://redis", "tls": {}}}, "tls needs a rediss://"),
        ({"streams": []}, "spec.streams.*at least 1"),
        ({"streams": [{"name": "a"}, {"name": "a"}]}, r"spec.streams\[1\].*Duplicate"),
        ({"streams": [{"name": "jobs\n"}]}, r"spec.streams\[0\].name.*white space"),
        ({"streams": [{"name": "a,b"}, {"name": "c"}]}, "no name may hold a comma"),
        ({"deadLetter": {"stream": "jobs"}}, "deadLetter.stream must not be one of streams"),
        ({"startFrom": "earliest"}, "spec.startFrom.*Beginning, End or an entry id"),
        ({"retry": {"managedBy": "Worker"}, "recovery": {"maxEntryAge": "1h"}}, "maxEntryAge writes dead"),
    ],
)
async def test_a_bad_spec_is_refused_by_name(site, spec, message):
    with pytest.raises(KubeError, match=message):
        await site.create(**spec)


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("90s", 90), ("1m30s", 90), ("1m 30s", 90), ("1.5m", 90), ("500ms", 0.5), ("7d", 604800)],
)
async def test_durations_are_read_as_people_write_them(site, written, seconds):
    stored = await site.create(installation="none", recovery={"ackTimeout": written})
    assert Spec.model_validate(stored["spec"]).recovery.ack_timeout.seconds == seconds


async def test_the_api_server_fills_in_the_models_defaults(site):
    manifest = site.manifest(autoscaling={})
    stored = await site.create(installation="none", autoscaling={})
    assert stored["spec"] == Spec.model_validate(manifest["spec"]).model_dump(exclude_none=True)


async def test_the_group_cannot_be_changed(site):
    await site.create(installation="none")
    with pytest.raises(KubeError, match=r"spec\.group.*immutable"):
        await site.change(group="others")


def test_the_generated_files_match_the_models():
    assert [path.name for path, text in crd.generated().items() if path.read_text() != text] == []
