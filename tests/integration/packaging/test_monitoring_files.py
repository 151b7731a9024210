"""The alert rules, by promtool, and what the chart makes of them."""

import json
import re
from pathlib import Path

import pytest
import yaml

from dev import tools
from dev.cluster.base import CHART
from dev.shell import ROOT, DevError, run
from streamherd.controller.http import metrics
from streamherd.controller.http.health import Health

CASES = Path(__file__).with_name("alerts.yaml")
RULES = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"][0]["rules"]


def render(**monitoring):
    command = ["template", "herd", CHART, "--namespace=ops", "--values=-"]
    text = run(tools.program("helm"), *command, stdin=json.dumps({"monitoring": monitoring}))
    return {document["kind"]: document for document in yaml.load_all(text, yaml.CSafeLoader) if document}


def test_each_alert_fires_when_it_should_and_not_otherwise():
    tools.system_packages({"promtool": "prometheus"})
    run("promtool", "test", "rules", CASES)
    assert {rule["alert"] for rule in RULES} == set(re.findall(r"Streamherd\w+", CASES.read_text()))


def test_each_alert_links_to_its_section_of_the_runbook():
    sections = re.findall(r"^### (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    links = {rule["alert"]: rule["annotations"]["runbook_url"] for rule in RULES}
    assert links == {section: f"docs/runbook.md#{section.lower()}" for section in sections}


def test_the_rules_and_the_manual_name_the_metrics_that_the_operator_has():
    suffixes = {"counter": "_total", "info": "_info"}
    families = metrics.registry({}, Health()).collect()
    served = {each.name + suffixes.get(each.type, "") for each in families if each.name.startswith("stream")}
    assert set(re.findall(r"streamherd_\w+", " ".join(rule["expr"] for rule in RULES))) <= served
    assert served == set(re.findall(r"`(streamherd_\w+)`", (ROOT / "docs/monitoring.md").read_text()))


def test_the_chart_fits_the_monitoring_objects_to_its_release():
    on = {"enabled": True}
    alerts = on | {"runbookUrl": "https://example.com/runbook", "disabled": ["StreamherdRedisNotDurable"]}
    made = render(serviceMonitor=on, dashboard=on, alerts=alerts, labels={"release": "prometheus"})

    monitor, service = made["ServiceMonitor"], made["Service"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"

    rules = {rule["alert"]: rule for rule in made["PrometheusRule"]["spec"]["groups"][0]["rules"]}
    assert len(rules) == len(RULES) - 1
    down = rules["StreamherdOperatorDown"]
    assert f'{{job="{service["metadata"]["name"]}", namespace="ops"}}' in down["expr"]
    assert down["annotations"]["runbook_url"] == "https://example.com/runbook#streamherdoperatordown"
    assert json.loads(made["ConfigMap"]["data"]["streamherd.json"])["title"] == "Streamherd"


def test_a_mistyped_alert_is_refused_by_name():
    with pytest.raises(DevError, match="no alert NotDurable"):
        render(alerts={"enabled": True, "disabled": ["NotDurable"]})
