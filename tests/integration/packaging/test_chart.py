"""What the chart renders. tests/e2e/test_chart.py runs it."""

import json
import tomllib

import pytest
import yaml

from dev import tools
from dev.cluster.base import CHART
from dev.shell import ROOT, DevError, run
from streamherd.cli import root


def render(**values):
    command = ["template", "streamherd", CHART, "--namespace=ops", "--values=-"]
    text = run(tools.program("helm"), *command, stdin=json.dumps(values))
    return [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]


def of_kind(documents, kind):
    return [document for document in documents if document["kind"] == kind]


def test_helm_finds_no_fault():
    assert "0 chart(s) failed" in run(tools.program("helm"), "lint", "--strict", CHART)


def test_the_chart_has_the_version_of_the_package():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert chart["version"] == chart["appVersion"] == version


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replica": 3}, "replica"),
        ({"image": {"pullpolicy": "Never"}}, "pullpolicy"),
        ({"watch": {"namespaces": "shop"}}, "namespaces"),
        ({"watch": {"namespaces": [""]}}, "namespaces"),
        ({"logLevel": "loud"}, "logLevel"),
    ],
)
def test_a_mistyped_value_is_refused_by_name(values, named):
    with pytest.raises(DevError, match=f"(?s)schema.*{named}"):
        render(**values)


def test_a_tag_of_digits_alone_stays_a_tag():
    [deployment] = of_kind(render(image={"tag": 20270102}), "Deployment")
    assert deployment["spec"]["template"]["spec"]["containers"][0]["image"] == "streamherd:20270102"


def test_a_namespaced_install_has_roles_in_those_namespaces_and_no_cluster_role():
    documents = render(watch={"namespaces": ["shop", "2027"]})
    assert not of_kind(documents, "ClusterRole") + of_kind(documents, "ClusterRoleBinding")
    assert {role["metadata"]["namespace"] for role in of_kind(documents, "Role")} == {"ops", "shop", "2027"}


def test_the_operator_understands_every_argument_that_the_chart_gives_it():
    watch = {"namespaces": ["shop", "mail"], "selector": "shard in (a, b),tier!=test"}
    [deployment] = of_kind(render(watch=watch, allowedHosts=["*.svc.cluster.local"]), "Deployment")
    name, *arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    command = root.get_command(root.make_context("streamherd", [name]), name)
    understood = command.make_context(name, arguments).params.values()
    for value in (("shop", "mail"), watch["selector"], ("*.svc.cluster.local",), "streamherd", "ops"):
        assert value in understood


def test_the_api_server_accepts_every_option_under_restricted_pod_security(control_plane):
    control_plane.create_namespace("ops")
    documents = render(
        crds={"enabled": False},
        podDisruptionBudget={"enabled": True},
        imagePullSecrets=[{"name": "registry"}],
        serviceAccount={"annotations": {"role": "operator"}},
        podAnnotations={"a": "b"},
        podLabels={"team": "platform"},
        extraEnv=[{"name": "TZ", "value": "UTC"}],
        nodeSelector={"pool": "system"},
        tolerations=[{"operator": "Exists"}],
    )
    control_plane.apply(*documents, namespace="ops")
    [deployment] = of_kind(documents, "Deployment")
    pod = {"apiVersion": "v1", "kind": "Pod", **deployment["spec"]["template"]}
    pod["metadata"]["name"] = "admitted"
    created = control_plane.kubectl(
        "create", "-n", "ops", "--dry-run=server", "-f", "-", stdin=json.dumps(pod)
    )
    assert created.startswith("pod/admitted created")


def test_the_manual_explains_every_value():
    manual = (ROOT / "docs/install.md").read_text()
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    assert [key for key in values if f"`{key}" not in manual] == []
