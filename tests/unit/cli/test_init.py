"""init, on manifests as people have them."""

import json
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from streamherd.cli import root

KEDA = (Path(__file__).parent / "manifests/keda.yaml").read_text(encoding="utf-8")
WHAT = {"STREAM_NAME": "jobs", "CONSUMER_GROUP": "workers"}


def init(content, *words, exits=0):
    result = CliRunner().invoke(root, ["init", "-f", "-", *words], input=content, catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result


def spec_of(content, *words):
    return yaml.safe_load(init(content, *words).stdout)["spec"]


def deployment(**variables):
    env = [
        {"name": name, "valueFrom" if isinstance(value, dict) else "value": value}
        for name, value in variables.items()
    ]
    pod = {"containers": [{"name": "worker", "image": "worker:1", "env": env}]}
    return json.dumps(
        {"kind": "Deployment", "metadata": {"name": "jobs"}, "spec": {"template": {"spec": pod}}}
    )


def test_a_deployment_and_its_scaled_object_become_one_resource():
    result = init(KEDA)
    resource = yaml.safe_load(result.stdout)
    template = resource["spec"].pop("template")
    assert resource["metadata"] == {"name": "mailer", "namespace": "shop", "labels": {"team": "growth"}}
    assert resource["spec"] == {
        "redis": {
            "url": "rediss://redis.data:6380/2",
            "passwordFrom": {"name": "redis-auth", "key": "password"},
        },
        "streams": [{"name": "stream:mail"}],
        "group": "mailers",
        "autoscaling": {
            "minReplicas": 0,
            "maxReplicas": 30,
            "backlogPerReplica": 50,
            "scaleDownDelay": "120s",
        },
        "workerContainer": "worker",
    }
    assert template["metadata"] == {"labels": {"app": "mailer"}}
    assert template["spec"]["terminationGracePeriodSeconds"] == 90
    assert template["spec"]["containers"][1]["env"] == [
        {"name": "CONSUMER_ID", "value": "$(CONSUMER_NAME)"},
        {"name": "REDIS_PORT", "value": "6380"},
        {"name": "GREETING", "value": "Grüße"},
    ]
    assert "the cpu trigger" in result.stderr


@pytest.mark.parametrize(
    "content",
    [
        KEDA.replace("\n", "\r\n").encode("utf-8-sig"),
        KEDA.encode("utf-16"),
        f"---\n# Source: chart\n---\n{KEDA}\n---\n",
        KEDA.replace('"6380"', "6380").replace('"2"', "2").replace('"true"', "true").replace('"50"', "50"),
        json.dumps({"kind": "List", "items": list(yaml.safe_load_all(KEDA))}, indent="\t"),
    ],
    ids=["windows", "powershell", "helm", "unquoted", "json-list"],
)
def test_the_way_in_which_the_file_was_saved_makes_no_difference(content):
    assert init(content).stdout == init(KEDA).stdout


@pytest.mark.parametrize(
    ("variables", "redis"),
    [
        ({"REDIS_URL": "redis://redis:6379/1\n"}, {"url": "redis://redis:6379/1"}),
        ({"APP_REDIS_ADDR": "redis"}, {"url": "redis://redis:6379/0"}),
        ({"HOST": "cache", "REDIS_URL": "redis://$(HOST):7000"}, {"url": "redis://cache:7000"}),
        ({"REDIS_URL": {"secretKeyRef": {"name": "s", "key": "k"}}}, {"urlFrom": {"name": "s", "key": "k"}}),
    ],
)
def test_without_keda_redis_is_found_in_the_variables(variables, redis):
    assert spec_of(deployment(**WHAT, **variables))["redis"] == redis


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"REDIS_URL": "redis://:hunter2@redis"}, []),
        ({"REDIS_HOST": "redis", "REDIS_PASSWORD": "hunter2"}, []),
        ({"REDIS_URL": "redis://redis", "CACHE": "redis://:hunter2@cache"}, []),
        ({"REDIS_PASSWORD": "hunter2", "REDIS_URL": "redis://:$(REDIS_PASSWORD)@redis"}, []),
        ({}, ["--url", "redis://:hunter2@redis"]),
    ],
)
def test_a_password_in_plain_text_is_never_written_out(variables, words):
    result = init(deployment(**WHAT, **variables), *words)
    assert "hunter2" not in result.output
    assert "kubectl create secret generic jobs-redis" in result.stderr


def test_a_password_among_the_arguments_goes_through_a_secret_too():
    content = deployment(**WHAT, REDIS_HOST="redis").replace(
        '"env"', '"args": ["--url=redis://:hunter2@redis/0"], "env"'
    )
    [worker] = spec_of(content)["template"]["spec"]["containers"]
    assert worker["args"] == ["--url=$(REDIS_SECRET_URL)"]
    assert worker["env"][-1]["valueFrom"] == {"secretKeyRef": {"name": "jobs-redis", "key": "url"}}


def test_what_could_make_the_resource_differ_from_the_worker_is_noted():
    content = KEDA.replace("kind: ConfigMap", "kind: Elsewhere")
    notes = init(content, "--url", "redis://redis", "--group", "others", "--container", "worker").stderr
    assert "The ConfigMap mailer was not found" in notes
    assert "own CONSUMER_GROUP differs" in notes


def test_a_url_built_round_a_secret_password_keeps_that_secret():
    secret = {"secretKeyRef": {"name": "s", "key": "k"}}
    redis = spec_of(deployment(**WHAT, PASS=secret, REDIS_URL="redis://app:$(PASS)@redis/3"))["redis"]
    assert (redis["url"], redis["passwordFrom"]) == ("redis://redis/3", {"name": "s", "key": "k"})


def test_a_sentinel_trigger_keeps_all_its_sentinels():
    content = KEDA.replace("redis-streams", "redis-sentinel-streams").replace(
        "hostFromEnv: REDIS_HOST", "hosts: a, b\n        sentinelMaster: main"
    )
    assert spec_of(content)["redis"]["sentinel"] == {"masterName": "main", "addresses": ["a:6380", "b:6380"]}


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (deployment(**WHAT), "--url"),
        (deployment(REDIS_HOST="redis", STREAM="jobs"), "--group"),
        (
            deployment(REDIS_HOST="redis", GROUP="g", ORDERS_STREAM="a", MAIL_STREAM="b"),
            "ORDERS_STREAM and MAIL_STREAM",
        ),
        (KEDA.replace("name: mailer\n", "name: {{ .Release.Name }}\n"), "Helm template"),
        (KEDA.replace("maxReplicaCount: 30", "maxReplicaCount: many"), "maxReplicaCount"),
    ],
)
def test_what_cannot_be_known_is_asked_for_and_not_guessed(content, named):
    assert named in init(content, exits=1).stderr


def with_env_from(content, *bundles):
    return content.replace('"env"', f'"envFrom": {json.dumps(bundles)}, "env"')


def references(spec):
    [worker] = spec["template"]["spec"]["containers"]
    return [(each["name"], each["valueFrom"]) for each in worker.get("env", ()) if "valueFrom" in each]


def test_the_operators_variables_do_not_hide_what_a_secret_in_env_from_may_have():
    content = deployment(**WHAT, REDIS_HOST="redis", REDIS_PORT="6379")
    bundles = {"secretRef": {"name": "app"}}, {"prefix": "REDIS_", "secretRef": {"name": "short"}}
    assert references(spec_of(with_env_from(content, *bundles))) == [
        ("REDIS_URL", {"secretKeyRef": {"name": "app", "key": "REDIS_URL", "optional": True}}),
        ("REDIS_URL", {"secretKeyRef": {"name": "short", "key": "URL", "optional": True}}),
    ]


def test_a_config_map_in_env_from_keeps_the_values_that_differ_from_the_operators():
    data = {"DEAD_LETTER_STREAM": "failed", "REDIS_URL": "redis://redis"} | WHAT
    config_map = json.dumps({"kind": "ConfigMap", "metadata": {"name": "app"}, "data": data})
    content = f"{with_env_from(deployment(), {'configMapRef': {'name': 'app'}})}\n---\n{config_map}"
    assert references(spec_of(content)) == [
        (
            "DEAD_LETTER_STREAM",
            {"configMapKeyRef": {"name": "app", "key": "DEAD_LETTER_STREAM", "optional": True}},
        )
    ]
    assert "Where envFrom has DEAD_LETTER_STREAM" in init(content).stderr
