"""The alert rules and the dashboard. test_containers.py runs both on a real Prometheus."""

import json
import re

import yaml

from deploy.tools import ALL_FEATURE_OPTIONS, CHART, ROOT, render_chart, run_tool
from groundplan_gateway import metrics

ALERTS = (CHART / "files/alerts.yaml").read_text()
DASHBOARD = (CHART / "files/dashboard.json").read_text()


def test_alert_rules_pass_promtool_tests():
    cases = ROOT / "tests/deploy/alerts.test.yaml"
    assert "SUCCESS" in run_tool("promtool", "test", "rules", cases)
    assert set(re.findall(r"alert: (\w+)", ALERTS)) == set(
        re.findall(r'alertname="(\w+)"', cases.read_text())
    )


def test_chart_renders_rules_and_dashboard_for_its_job(tmp_path):
    resources = render_chart("--namespace=fleet", *ALL_FEATURE_OPTIONS)
    (endpoint,) = resources["ServiceMonitor/gateway"]["spec"]["endpoints"]
    job, rules = endpoint["relabelings"][0]["replacement"], resources["PrometheusRule/alerts"]["spec"]
    assert job == "fleet/groundplan"
    assert rules == yaml.safe_load(ALERTS.replace('job="groundplan"', f'job="{job}"'))
    (tmp_path / "rules.yaml").write_text(json.dumps(rules))
    assert "SUCCESS" in run_tool("promtool", "check", "rules", tmp_path / "rules.yaml")
    assert json.loads(resources["ConfigMap/dashboard"]["data"]["groundplan.json"]) == json.loads(DASHBOARD)


def test_referenced_metrics_are_exported_by_gateway():
    exposed = set(re.findall(r"# TYPE (\w+)", metrics.render_metrics().decode()))
    referenced = {
        name.removesuffix("_bucket") for name in re.findall(r"(?<!:)\bgroundplan_\w+", ALERTS + DASHBOARD)
    }
    assert len(referenced) > 5
    assert referenced <= exposed
