"""The StatefulSet, and the conditions for what admission cannot see."""

import asyncio
import json
import time
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from dev.redis_server import RedisServer
from dev.shell import eventually, free_port
from streamherd.kube.paths import DISRUPTION_BUDGETS, EVENTS, PODS, RESOURCES, STATEFUL_SETS
from streamherd.policy.conditions import timestamp


def template(**worker):
    return {"spec": {"containers": [{"name": "worker", "image": "worker:1"} | worker]}}


def worker_of(spec):
    return spec["template"]["spec"]["containers"][0]


async def test_workers_get_their_variables_ahead_of_their_own(site, redis):
    own = {"name": "TOPIC", "value": "$(STREAM_NAME)"}
    await site.create(
        streams=[{"name": "jobs$(X)"}, {"name": "bulk"}], template=template(env=[own]), replicas=2
    )
    spec = await site.workload()
    assert (spec["replicas"], spec["podManagementPolicy"]) == (2, "Parallel")
    *ours, last = worker_of(spec)["env"]
    values = {variable["name"]: variable.get("value") or variable["valueFrom"] for variable in ours}
    assert last == own
    assert values["CONSUMER_NAME"]["fieldRef"]["fieldPath"] == "metadata.name"
    assert (values["STREAM_NAME"], values["STREAM_NAMES"]) == ("jobs$$(X)", "jobs$$(X),bulk")
    assert (values["CONSUMER_GROUP"], values["REDIS_URL"]) == ("workers", site.redis_url)
    assert f"{values['REDIS_HOST']}:{values['REDIS_PORT']}" in site.redis_url
    assert [group["name"] for group in await redis.xinfo_groups("bulk")] == [b"workers"]
    await site.pod("jobs-1")
    await site.condition("Reconciling", "WorkersStarting")


async def test_a_changed_template_is_rolled_out_and_drift_is_repaired(site):
    await site.create()
    await site.ready()
    await site.change(template=template(image="worker:2"))
    wanted = await site.workload(lambda spec: worker_of(spec)["image"] == "worker:2")
    added = {
        "op": "add",
        "path": "/spec/template/spec/containers/0/env/-",
        "value": {"name": "X", "value": "1"},
    }
    path = STATEFUL_SETS.path(site.namespace, "jobs")
    for drift in (
        [added],
        {"spec": {"replicas": 3}},
        {"metadata": {"labels": None}, "spec": {"minReadySeconds": 9}},
    ):
        await site.api.patch(path, drift)
        await site.workload(lambda spec: spec == wanted)
    await site.event("DriftRepaired")
    await site.delete(kind=STATEFUL_SETS)
    await site.workload(lambda spec: spec == wanted)


async def test_kubectl_scale_and_rollout_restart_work(site, control_plane):
    await site.create()
    await site.ready()
    control_plane.kubectl("rollout", "restart", "statefulset/jobs", "--namespace", site.namespace)
    control_plane.kubectl("scale", "scg/jobs", "--replicas", 3, "--namespace", site.namespace)
    spec = await site.workload(lambda spec: spec["replicas"] == 3)
    assert "kubectl.kubernetes.io/restartedAt" in spec["template"]["metadata"]["annotations"]
    await site.status(lambda status: status.replicas == 3)
    scale = await site.api.get(RESOURCES.path(site.namespace, "jobs/scale"))
    assert scale["status"] == {
        "replicas": 3,
        "selector": "app.kubernetes.io/managed-by=streamherd,streamherd.dev/group=jobs",
    }


async def test_an_annotation_overrides_paused(site):
    await site.create(replicas=2)
    await site.workload(lambda spec: spec["replicas"] == 2)
    await site.change(annotations={"streamherd.dev/paused": "True"})
    await site.workload(lambda spec: spec["replicas"] == 0)
    await site.condition("Ready", "Paused")
    await site.change(annotations={"streamherd.dev/paused": "maybe"})
    await site.condition("Stalled", "InvalidAnnotation")
    await site.change(annotations={"streamherd.dev/paused": "false"}, paused=True)
    await site.workload(lambda spec: spec["replicas"] == 2)


async def test_a_suspended_group_changes_nothing_and_says_what_it_would(site, strand, holders):
    await site.create()
    await site.ready()
    await site.change(suspend=True, replicas=1)
    await site.condition("Suspended", "Suspended")
    await strand("jobs-7", 3)
    status = await site.status(lambda status: len(status.would_do or ()) == 3)
    assert status.would_do == [
        "Release up to 3 entries on jobs: 3 from jobs-7 (its pod is gone).",
        "Delete 1 consumer of jobs: jobs-7.",
        "Scale from 0 to 1.",
    ]
    assert await holders() == {b"jobs-7": 3}
    assert (await site.workload())["replicas"] == 0
    assert (status.desired_replicas, status.condition("Ready").status) == (0, "True")


async def test_what_a_suspended_group_would_do_is_what_it_then_does(site, redis, strand, holders):
    await site.api.create(PODS.path(site.namespace), {"metadata": {"name": "legacy-abc"}} | template())
    await redis.xgroup_create("jobs", "workers", mkstream=True)
    await strand("legacy-abc", 2)
    await strand("legacy-gone", 3)
    await site.create(suspend=True, recovery={"unknownConsumerTimeout": "1ms"})
    # Silence counts only once Redis has been in reach for a while.
    status = await site.status(lambda status: len(status.would_do or ()) > 1)
    assert status.would_do == [
        "Release up to 3 entries on jobs: 3 from legacy-gone (no such pod, and long silent).",
        "Delete 1 consumer of jobs: legacy-gone.",
        "Make the StatefulSet, with 0 replicas.",
    ]
    assert (status.scaling_reason_code, await holders()) == (
        "Unchanged",
        {b"legacy-abc": 2, b"legacy-gone": 3},
    )
    await site.change(suspend=False)
    status = await site.status(lambda status: status.ready and status.totals.ghosts_deleted)
    assert (status.would_do, status.scaling_reason_code) == (None, "Fixed")
    assert await holders() == {b"legacy-abc": 2, b"streamherd:released": 3}


async def test_a_resource_that_is_suspended_from_the_start_makes_nothing(site, redis):
    await site.create(suspend=True, replicas=2)
    await site.condition("Stalled", "Suspended")
    assert (await site.status()).would_do == [
        "Make the group on jobs.",
        "Make the StatefulSet, with 2 replicas.",
    ]
    assert (await redis.keys(), await site.get(STATEFUL_SETS)) == ([], None)


async def test_one_entry_wakes_a_group_and_its_spec_is_never_written(site, redis):
    created = await site.create(autoscaling={"minReplicas": 0, "maxReplicas": 4}, replicas=1)
    await site.status(lambda status: (status.ready, status.scaling_reason_code) == (True, "Idle"))
    await redis.xadd("jobs", {"n": 1})
    await site.workload(lambda spec: spec["replicas"] == 1)
    await site.status(lambda status: status.scaling_reason_code == "Estimated")
    await site.event("ScaledUp")
    now = await site.get()
    assert (now["spec"], now["metadata"]["generation"]) == (created["spec"], 1)


async def test_a_stranded_entry_wakes_a_group(site, strand):
    await site.create(autoscaling={"minReplicas": 0})
    await site.condition("Ready", "Idle")
    await strand("jobs-0")
    await site.workload(lambda spec: spec["replicas"] == 1)


def total(metrics, name, **labels):
    lines = "\n".join(line for line in metrics.splitlines() if line.startswith(name))
    samples = [sample for family in text_string_to_metric_families(lines) for sample in family.samples]
    return sum(each.value for each in samples if all(each.labels[key] in labels[key] for key in labels))


async def test_an_idle_group_causes_no_writes_up_to_and_in_its_next_pass(site, control_plane, operator_port):
    def writes():
        """As requests, since one that changes nothing leaves no new resourceVersion. Controllers use PUT."""
        ours = {kind.plural for kind in (RESOURCES, STATEFUL_SETS, DISRUPTION_BUDGETS)}
        metrics = control_plane.kubectl("get", "--raw", "/metrics")
        return total(metrics, "apiserver_request_total", verb=("POST", "PATCH", "APPLY"), resource=ours)

    def passes():
        with urllib.request.urlopen(f"http://127.0.0.1:{operator_port}/metrics") as reply:
            return total(reply.read().decode(), "streamherd_operator_reconcile_duration_seconds_count")

    async def written():
        return writes(), await site.api.list(EVENTS.path(site.namespace))

    at_first = writes()
    await site.create(disruptionBudget={})
    await site.ready()
    await site.event("GroupCreated")
    await asyncio.sleep(3)
    before, passes_before, since = await written(), passes(), time.monotonic()
    assert before[0] >= at_first + 4, "the resource, its status and its two children were counted"

    await eventually(lambda: passes() > passes_before, timeout=90, interval=1)
    assert time.monotonic() - since > 30, "that was the pass which an idle group gets once a minute"
    await asyncio.sleep(3)  # Status follows a pass within two seconds.
    assert await written() == before


async def test_a_stream_with_history_needs_start_from(site, redis):
    await redis.xadd("jobs", {"n": 1})
    await site.create(replicas=1)
    assert "startFrom" in (await site.condition("Stalled", "StartFromRequired")).message
    assert await redis.keys() == [b"jobs"]
    assert await site.get(STATEFUL_SETS) is None
    await site.change(startFrom="End", replicas=0)
    assert (await site.ready()).backlog == 0
    await site.event("Mended")


async def test_a_key_of_the_wrong_type_clears_once_mended(site, redis):
    await redis.lpush("jobs", "x")
    await site.create()
    assert "holds a list" in (await site.condition("Stalled", "WrongKeyType")).message
    await redis.delete("jobs")
    await site.ready()


async def test_credentials_are_reported_by_cause_and_never_shown(site, operator_log):
    with RedisServer("--requirepass", "hunter2") as server:
        await site.create(redis={"url": server.url, "passwordFrom": {"name": "redis", "key": "password"}})
        await site.condition("Stalled", "SecretMissing")
        await site.secret("redis", password="hunter1")
        await site.condition("Stalled", "RedisAuthenticationFailed")
        await site.secret("redis", password="hunter2\n")
        assert (await site.ready()).condition("UntidySecret")
        written = [
            await site.get(),
            await site.get(STATEFUL_SETS),
            await site.api.list(EVENTS.path(site.namespace)),
        ]
        assert "hunter" not in json.dumps(written) + operator_log.read_text()


async def test_a_rejected_template_is_named_and_does_not_stop_scaling(site):
    await site.create()
    await site.ready()
    await site.change(template=template(imagePullPolcy="Never"), replicas=2)
    assert "imagePullPolcy" in (await site.condition("Stalled", "TemplateRejected")).message
    await site.workload(lambda spec: spec["replicas"] == 2)
    await site.change(template=template(imagePullPolcy=None), workerContainer="wroker")
    assert "only: worker" in (await site.condition("Stalled", "TemplateInvalid")).message
    await site.change(template=template(), workerContainer=None, replicas=0)
    await site.ready()


async def test_pods_that_pod_security_refuses_are_reported(site):
    namespace, label = f"/api/v1/namespaces/{site.namespace}", "pod-security.kubernetes.io/enforce"
    await site.api.patch(namespace, {"metadata": {"labels": {label: "restricted"}}})
    await site.create(replicas=1)
    assert "violates PodSecurity" in (await site.condition("Stalled", "PodsRejected")).message
    await site.api.patch(namespace, {"metadata": {"labels": {label: None}}})
    await site.condition("Reconciling", "WorkersStarting")


async def test_anothers_stateful_set_is_left_alone(site, redis):
    labels = {"app": "theirs"}
    spec = {
        "replicas": 0,
        "selector": {"matchLabels": labels},
        "template": template() | {"metadata": {"labels": labels}},
    }
    theirs = await site.api.create(
        STATEFUL_SETS.path(site.namespace), {"metadata": {"name": "jobs"}, "spec": spec}
    )
    await site.create()
    await site.condition("Stalled", "NameTaken")
    assert (await site.get(STATEFUL_SETS))["spec"] == theirs["spec"]
    assert await redis.keys() == []
    await site.delete(kind=STATEFUL_SETS)
    await site.ready()


async def test_without_redis_the_size_is_held_but_pausing_works(site):
    with RedisServer() as server:
        await site.create(redis={"url": server.url}, autoscaling={"minReplicas": 2, "scaleDownDelay": "0s"})
        await site.workload(lambda spec: spec["replicas"] == 2)
        server.stop()
        await site.change(autoscaling={"minReplicas": 0})
        await site.condition("Reconciling", "RedisUnreachable")
        assert (await site.status()).backlog is None
        assert (await site.workload())["replicas"] == 2
        await site.change(paused=True)
        await site.workload(lambda spec: spec["replicas"] == 0)


async def test_a_redis_that_never_answers_delays_no_other_group(site):
    accepted = []
    silent = await asyncio.start_server(
        lambda _, writer: accepted.append(writer), "127.0.0.1", port := free_port()
    )
    await site.create("hung", redis={"url": f"redis://127.0.0.1:{port}"})
    await eventually(lambda: accepted)
    await site.create()
    await site.ready()
    assert (await site.get(name="hung"))["status"]["observedGeneration"] == -1
    silent.close()
    for writer in accepted:
        writer.close()


async def test_a_disruption_budget_comes_and_goes_with_its_field(site):
    await site.create(disruptionBudget={})
    assert (await eventually(lambda: site.get(DISRUPTION_BUDGETS)))["spec"]["maxUnavailable"] == 1
    await site.change(disruptionBudget=None)
    await site.status()
    assert await site.get(DISRUPTION_BUDGETS) is None


async def test_a_disruption_budget_that_is_deleted_or_changed_is_restored(site, redis):
    async def allowance():
        found = await site.get(DISRUPTION_BUDGETS)
        return found and found["spec"].get("maxUnavailable") == 2

    await site.create(disruptionBudget={"maxUnavailable": 2})
    await site.ready()
    await redis.xadd("jobs", {"n": 1})  # An idle group's next pass is up to a minute away.
    await site.delete(kind=DISRUPTION_BUDGETS)
    await eventually(allowance, timeout=15)
    changed = {"spec": {"maxUnavailable": None, "minAvailable": 9}}
    await site.api.patch(DISRUPTION_BUDGETS.path(site.namespace, "jobs"), changed)
    await eventually(allowance, timeout=15)
    await site.event("DriftRepaired")


def redis_url_of(spec):
    given = next(each for each in worker_of(spec)["env"] if each["name"] == "REDIS_URL")
    return given.get("value") or given["valueFrom"]["secretKeyRef"]


async def test_a_url_with_the_password_in_env_from_is_passed_on_if_it_names_the_same_redis(site):
    with RedisServer("--requirepass", "hunter2") as server:
        login = server.url.replace("//", "//:hunter2@")
        redis = {"url": server.url, "passwordFrom": {"name": "app", "key": "password"}}
        await site.secret("app", password="hunter2", REDIS_URL=f"{login}?socket_timeout=5")
        await site.secret("short", URL=login)
        await site.secret("cache", REDIS_URL=f"redis://:hunter2@127.0.0.1:{server.port}/7")
        app, cache, absent = ({"secretRef": {"name": name}} for name in ("app", "cache", "absent"))
        await site.create(redis=redis)
        for bundles, expected in (
            ([cache, app, absent], {"name": "app", "key": "REDIS_URL"}),
            ([app, cache], server.url),
            ([{"prefix": "REDIS_", "secretRef": {"name": "short"}}], {"name": "short", "key": "URL"}),
        ):
            await site.change(template=template(envFrom=bundles))
            spec = await site.workload(
                lambda spec, bundles=bundles: worker_of(spec).get("envFrom") == bundles
            )
            assert redis_url_of(spec) == expected
        assert "hunter" not in json.dumps(spec)


async def test_no_working_pod_is_restarted_for_the_url_in_env_from_but_a_crashing_one_is(site, own_operator):
    async def after_a_restart(replicas):
        await site.change(replicas=replicas)
        with own_operator("hiding"):
            return await site.workload(lambda spec: spec["replicas"] == replicas)

    with RedisServer("--requirepass", "hunter2") as server:
        await site.secret("app", password="hunter2")
        with own_operator("hiding"):
            await site.create(
                installation="hiding",
                redis={"url": server.url, "passwordFrom": {"name": "app", "key": "password"}},
                template=template(envFrom=[{"secretRef": {"name": "app"}}]),
                replicas=1,
            )
            await site.pod("jobs-0")
        # This is how an earlier release left it: the Secret has a URL, and the pods have ours.
        await site.secret("app", REDIS_URL=server.url.replace("//", "//:hunter2@"))
        assert redis_url_of(await after_a_restart(2)) == server.url

        crashing = {
            "name": "worker",
            "image": "worker:1",
            "restartCount": 3,
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": 1, "finishedAt": timestamp(time.time())}},
        }
        status = {"status": {"phase": "Running", "containerStatuses": [crashing]}}
        await site.api.patch(PODS.path(site.namespace, "jobs-0/status"), status)
        assert redis_url_of(await after_a_restart(3)) == {"name": "app", "key": "REDIS_URL"}

        await site.api.request("DELETE", PODS.path(site.namespace))
        await site.pod("jobs-0")
        assert redis_url_of(await after_a_restart(4)) == {"name": "app", "key": "REDIS_URL"}
