"""A worker that logs in with nothing but the REDIS_URL in its `envFrom`."""

import json

import yaml

CONNECT = "import os, redis, time; redis.from_url(os.environ['REDIS_URL']).ping(); open('/tmp/in', 'w')"


async def test_the_worker_still_connects_in_a_hand_written_resource_and_in_one_from_init(lab, plugin):
    await lab.redis.config_set("requirepass", "swordfish")
    literals = ("password=swordfish", "REDIS_URL=redis://:swordfish@redis:6379")
    lab.kubectl("create", "secret", "generic", "app", *(f"--from-literal={each}" for each in literals))
    redis = {"url": f"redis://redis.{lab.namespace}/0", "passwordFrom": {"name": "app", "key": "password"}}
    by_hand = lab.example("plain", autoscaling=None, redis=redis)
    by_hand.spec["template"]["spec"]["terminationGracePeriodSeconds"] = 1
    by_hand.worker.update(
        command=["python", "-c", f"{CONNECT}; time.sleep(3600)"],
        envFrom=[{"secretRef": {"name": "app"}}],
        readinessProbe={"exec": {"command": ["test", "-e", "/tmp/in"]}, "periodSeconds": 1},
    )
    deployment = {"kind": "Deployment", "metadata": {"name": "converted"}, "spec": by_hand.spec}
    flags = ("--url", redis["url"], "--stream", "jobs", "--group", "workers")
    written = await plugin("init", "-f", "-", *flags, stdin=json.dumps(deployment))
    converted = lab.example("plain")
    converted.manifest.update(yaml.safe_load(written.stdout))
    converted.manifest["spec"]["redis"] = redis

    for group in (by_hand, converted):
        group.apply()
    for group in (by_hand, converted):
        await group.ready(replicas=1)
    # The Secret has no such key, so the optional reference leaves the operator's value.
    assert lab.kubectl("exec", "converted-0", "--", "printenv", "REDIS_PORT").strip() == "6379"
