"""Argo CD runs health checks in Lua 5.1, and so does Redis."""

import json

import pytest
import yaml

from dev.shell import ROOT
from streamherd.api import names

SETTINGS = yaml.safe_load((ROOT / "examples/argocd/argocd-cm.yaml").read_text())["data"]
CHECK = SETTINGS[f"resource.customizations.health.{names.API_GROUP}_{names.KIND}"]


def group(*, seen=2, spec=None, annotations=None, **conditions):
    listed = [
        {"type": kind, "status": holds, "message": f"about {kind}"} for kind, holds in conditions.items()
    ]
    return {
        "metadata": {"generation": 2} | ({"annotations": annotations} if annotations else {}),
        "spec": spec or {},
        "status": {"observedGeneration": seen, "conditions": listed},
    }


WAITING = "Waiting for the operator to see this spec"
CASES = {
    "new": ({"metadata": {"generation": 1}, "spec": {}}, "Progressing", WAITING),
    "changed": (group(seen=1, Ready="True"), "Progressing", WAITING),
    "ready": (group(Ready="True"), "Healthy", "about Ready"),
    "rolling out": (group(Ready="False", Reconciling="True"), "Progressing", "about Ready"),
    "stalled": (group(Ready="False", Stalled="True"), "Degraded", "about Stalled"),
    "failing": (group(Ready="True", WorkFailing="True"), "Degraded", "about WorkFailing"),
    "stuck": (group(Ready="True", NotProgressing="True"), "Degraded", "about NotProgressing"),
    "throttled": (group(Ready="True", Throttled="True"), "Healthy", "about Ready"),
    "paused": (group(spec={"paused": True}, Ready="True"), "Suspended", "about Ready"),
    "suspended on call": (
        group(annotations={names.SUSPEND_ANNOTATION: "true"}, Ready="True"),
        "Suspended",
        "about Ready",
    ),
    "resumed on call": (
        group(spec={"paused": True}, annotations={names.PAUSED_ANNOTATION: "false"}, Ready="True"),
        "Healthy",
        "about Ready",
    ),
}


@pytest.mark.parametrize(("resource", "status", "message"), CASES.values(), ids=CASES)
async def test_argo_cd_is_told_how_a_group_is_doing(redis, resource, status, message):
    script = f"local function check(obj)\n{CHECK}\nend return cjson.encode(check(cjson.decode(ARGV[1])))"
    health = json.loads(await redis.eval(script, 0, json.dumps(resource)))
    assert health == {"status": status, "message": message}
