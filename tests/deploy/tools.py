"""Runs the programs that read the deployment files. scripts/deploy-tools installs them."""

import json
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
import yaml

from groundplan.io.downloads import get_cache_directory

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm"
PROFILES = {"gpu": (), "cpu": (f"--values={CHART / 'values-cpu.yaml'}",)}
VISION_PROFILES = {
    f"{name}-vision": (*options, "--set=models.vision=true") for name, options in PROFILES.items()
}
SECRETS = {
    "GROUNDPLAN_API_KEYS": "robot-one,robot-two",
    "METRICS_KEY": "scraper",
    "REDIS_PASSWORD": "cache-word",
    "GRAFANA_PASSWORD": "viewer",
}
ALL_FEATURE_OPTIONS = (
    "--set=ingress.enabled=true,ingress.host=plan.example.com,ingress.tlsSecret=tls,ingress.className=edge",
    "--set=monitoring.serviceMonitor.enabled=true,monitoring.prometheusRule.enabled=true",
    "--set=monitoring.dashboard.enabled=true,weights.storageClass=shared,imagePullSecrets[0].name=pull",
    "--set=gateway.rateLimit=100/second,gateway.maxInFlight=64",
    "--set=networkPolicy.gatewayFrom[0].podSelector.matchLabels.role=robot",
    f"--set-file=config={ROOT / 'docker/config/serve.yaml'}",
)


def find_tool(name):
    path = shutil.which(name, path=get_cache_directory() / "deploy-tools/bin") or shutil.which(name)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}: run scripts/deploy-tools")
    return path


def run_tool(name, *arguments, variables=None, **options):
    """Run the tool `name` and return its stdout.

    It inherits only PATH, so it cannot use the user's keys, clusters or engines.
    """
    environment = {"PATH": os.environ["PATH"], "HOME": "/nonexistent"} | (variables or {})
    command = [find_tool(name), *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, **options)
    if done.returncode:
        raise RuntimeError(done.stderr + done.stdout)
    return done.stdout


def index_resources(text):
    """Return the resources in the YAML stream `text`, by `Kind/name` without the release prefix."""
    resources = list(filter(None, yaml.load_all(text, yaml.CSafeLoader)))
    named = {f"{r['kind']}/{r['metadata']['name'].removeprefix('groundplan-')}": r for r in resources}
    assert len(named) == len(resources)
    return named


@cache
def render_chart_text(*options, release="groundplan"):
    return run_tool("helm", "template", release, CHART, *options)


def render_chart(*options, **release):
    return index_resources(render_chart_text(*options, **release))


def render_overlay_text(profile):
    return run_tool("kustomize", "build", ROOT / "k8s/overlays" / profile)


def get_pod_templates(resources):
    for resource in resources.values():
        if resource["kind"] == "Deployment":
            yield resource["spec"]["template"]
        elif resource["kind"] == "RayService":
            cluster = resource["spec"]["rayClusterConfig"]
            yield from (
                group["template"] for group in [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
            )


def load_compose_services(*options, env_file=os.devnull, **variables):
    """The services, as Compose would start them."""
    files = ["--env-file", env_file, "--file", ROOT / "docker-compose.yml"]
    text = run_tool("docker-compose", *files, *options, "config", "--format=json", variables=variables)
    return json.loads(text.replace("$$", "$"))["services"]
