"""Tests of the resources that the Helm chart renders."""

import json
import re

import pytest
import yaml

from deploy.containers import get_pod_command
from deploy.tools import (
    ALL_FEATURE_OPTIONS,
    CHART,
    PROFILES,
    get_pod_templates,
    render_chart,
    render_chart_text,
    run_tool,
)

DEFAULT_RESOURCES = {
    *("Deployment/gateway", "Service/gateway", "ConfigMap/gateway", "HorizontalPodAutoscaler/gateway"),
    *("PodDisruptionBudget/gateway", "Deployment/redis", "Service/redis", "RayService/models"),
    *(
        "NetworkPolicy/gateway",
        "NetworkPolicy/redis",
        "NetworkPolicy/models",
        "PersistentVolumeClaim/weights",
        "PersistentVolumeClaim/redis",
    ),
}
TOGGLES = {
    "gateway.autoscaling": {"HorizontalPodAutoscaler/gateway"},
    "gateway.podDisruptionBudget": {"PodDisruptionBudget/gateway"},
    "ingress": {"Ingress/gateway"},
    "redis": {"Deployment/redis", "Service/redis", "NetworkPolicy/redis", "PersistentVolumeClaim/redis"},
    "redis.persistence": {"PersistentVolumeClaim/redis"},
    "models": {"RayService/models", "NetworkPolicy/models", "PersistentVolumeClaim/weights"},
    "models.autoscaling": set(),
    "weights": {"PersistentVolumeClaim/weights"},
    "networkPolicy": {"NetworkPolicy/gateway", "NetworkPolicy/redis", "NetworkPolicy/models"},
    "monitoring.serviceMonitor": {"ServiceMonitor/gateway"},
    "monitoring.prometheusRule": {"PrometheusRule/alerts"},
    "monitoring.dashboard": {"ConfigMap/dashboard"},
}
SECRET = {
    "api-keys": "one,two",
    "metrics-key": "scraper",
    "redis-password": "word",
    "redis-url": "rediss://own",
}


def get_gateway_variables(*options):
    return get_pod_command(render_chart(*options), "gateway", SECRET)[1]


@pytest.mark.parametrize("options", [*PROFILES.values(), ALL_FEATURE_OPTIONS])
def test_helm_lint_passes(options):
    assert "0 chart(s) failed" in run_tool("helm", "lint", "--strict", CHART, *options)


def test_defaults_render_expected_resources_and_no_secret():
    assert render_chart().keys() == DEFAULT_RESOURCES
    assert not [name for name in render_chart(*ALL_FEATURE_OPTIONS) if name.startswith("Secret/")]


@pytest.mark.parametrize(("toggle", "resources"), TOGGLES.items())
def test_toggle_adds_and_removes_resources(toggle, resources):
    on, off = (render_chart(f"--set={toggle}.enabled={value}") for value in ("true", "false"))
    assert (on.keys(), off.keys()) == (DEFAULT_RESOURCES | resources, DEFAULT_RESOURCES - resources)
    assert on != off


def test_all_toggles_are_tested():
    def find_toggles(values, path):
        if isinstance(values, dict):
            yield from [".".join(path)] * ("enabled" in values)
            for key, value in values.items():
                yield from find_toggles(value, [*path, key])

    assert set(find_toggles(yaml.safe_load((CHART / "values.yaml").read_text()), [])) == TOGGLES.keys()


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("gateway.replica=3", "replica"),
        ("apiKeys=secret", "apiKeys"),
        ("existingSecret=", "existingSecret"),
        ("gateway.image.tag=latest", "tag"),
        ("redis.image.tag=", "tag is empty"),
        ("gateway.rateLimit=fast", "rateLimit"),
        ("gateway.autoscaling.minReplicas=11", "below minReplicas"),
        ("models.profile=tpu", "profile"),
        ("models.workerGroups.gpu.minReplicas=5", "below minReplicas"),
        ("models.workerGroups.gpu=null", "the head runs no model"),
        ("models.externalUrl=http://ray:8000/v1", "needs models.enabled=false"),
        ("models.replicas.qwen.max=2", "qwen is none of behavior-actions"),
        ("models.replicas.qwen3-32b.min=3,models.replicas.qwen3-32b.max=2", "below min"),
        ("models.enabled=false,models.vision=true", "models.vision needs"),
        ("models.serveConfig=serve.yaml", "--set-file"),
        ("config=serve.yaml", "--set-file"),
        ("ingress.enabled=true,ingress.tlsSecret=tls", "needs ingress.host"),
    ],
)
def test_invalid_value_error_names_setting(setting, cause):
    with pytest.raises(RuntimeError, match=cause):
        render_chart(f"--set={setting}")


def test_api_keys_and_redis_url_come_from_secret():
    default, scraped = get_gateway_variables(), get_gateway_variables(*ALL_FEATURE_OPTIONS)
    assert (default["GROUNDPLAN_API_KEYS"], scraped["GROUNDPLAN_API_KEYS"]) == ("one,two", "one,two,scraper")
    assert default["GROUNDPLAN_REDIS_URL"] == "redis://:word@groundplan-redis:6379/0"
    assert get_gateway_variables("--set=redis.enabled=false")["GROUNDPLAN_REDIS_URL"] == "rediss://own"
    text = json.dumps(render_chart("--set=existingSecret=mine", *ALL_FEATURE_OPTIONS))
    assert "groundplan-keys" not in text
    assert set(re.findall(r'"key": "([\w-]+)", "optional": true', text)) == {"hf-token"}


def test_gateway_model_settings_follow_chart_values():
    def get_model_settings(*options):
        return [
            get_gateway_variables(*options).get(f"GROUNDPLAN_{name}") for name in ("PROFILE", "HOSTED_URL")
        ]

    assert get_model_settings(*PROFILES["cpu"]) == ["cpu", "http://groundplan-models-serve-svc:8000/v1"]
    assert get_model_settings("--set=models.enabled=false") == [None, None]
    assert get_model_settings("--set=models.enabled=false,models.externalUrl=http://ray/v1") == [
        "gpu",
        "http://ray/v1",
    ]


def test_memory_policy_requires_volume_claim(tmp_path):
    (config := tmp_path / "serve.yaml").write_text("episodes: {policies: {mine: {memory: true}}}")
    with pytest.raises(RuntimeError, match=r"mine has a memory, so gateway\.memoryClaim"):
        render_chart(f"--set-file=config={config}")
    resources = render_chart(f"--set-file=config={config}", "--set=gateway.memoryClaim=bank")
    pod = resources["Deployment/gateway"]["spec"]["template"]["spec"]
    assert {"name": "memory", "persistentVolumeClaim": {"claimName": "bank"}} in pod["volumes"]
    assert {"name": "memory", "mountPath": "/data"} in pod["containers"][0]["volumeMounts"]


def test_reused_values_may_omit_newer_keys():
    lacking = "--set=redis.persistence=null,models.vision=null,gateway.memoryClaim=null"
    assert render_chart(lacking) == render_chart("--set=redis.persistence.enabled=false")


def test_settings_change_restarts_gateways_with_sufficient_grace_period():
    longer = render_chart("--set=gateway.deadlineSeconds=200")["Deployment/gateway"]["spec"]["template"]
    assert longer["metadata"] != render_chart()["Deployment/gateway"]["spec"]["template"]["metadata"]
    assert longer["spec"]["terminationGracePeriodSeconds"] > 205


@pytest.mark.parametrize(
    ("options", "expected"), [((), "330"), (("--set=gateway.deadlineSeconds=500",), "530")]
)
def test_ingress_timeout_exceeds_deadline(options, expected):
    ingress = render_chart("--set=ingress.enabled=true", *options)["Ingress/gateway"]
    assert ingress["metadata"]["annotations"]["nginx.ingress.kubernetes.io/proxy-read-timeout"] == expected


def test_replicas_are_omitted_when_autoscaling():
    assert "replicas" not in render_chart()["Deployment/gateway"]["spec"]
    assert (
        render_chart("--set=gateway.autoscaling.enabled=false")["Deployment/gateway"]["spec"]["replicas"] == 2
    )


@pytest.mark.parametrize("options", [*PROFILES.values(), ALL_FEATURE_OPTIONS])
def test_containers_are_pinned_unprivileged_and_memory_limited(options):
    pods = [template["spec"] for template in get_pod_templates(render_chart(*options))]
    assert len(pods) == 4
    for pod in pods:
        (container,) = pod["containers"]
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["enableServiceLinks"] is False
        assert re.search(r":\d+\.\d+\.\d+", container["image"])
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert container["resources"]["limits"]["memory"]
        if not container["name"].startswith("ray-"):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["readinessProbe"] != container["livenessProbe"]


def test_only_gateway_can_be_exposed():
    options = (*ALL_FEATURE_OPTIONS, "--set=gateway.service.type=LoadBalancer")
    resources = render_chart(*options)
    assert resources["Service/redis"]["spec"]["type"] == "ClusterIP"
    assert (
        resources["RayService/models"]["spec"]["rayClusterConfig"]["headGroupSpec"]["serviceType"]
        == "ClusterIP"
    )
    assert not re.search("hostPort|hostNetwork|nodePort|enableIngress|10001", render_chart_text(*options))


def test_network_policies_allow_only_required_ports():
    resources = render_chart()
    pods = {
        t["metadata"]["labels"]["app.kubernetes.io/component"]: t["metadata"]["labels"]
        for t in get_pod_templates(resources)
    }

    def matches_selector(selector, labels):
        return selector["podSelector"]["matchLabels"].items() <= labels.items()

    def get_allowed_ports(source, target):
        (policy,) = (
            r["spec"]
            for r in resources.values()
            if r["kind"] == "NetworkPolicy" and matches_selector(r["spec"], pods[target])
        )
        rules = [
            r
            for r in policy["ingress"]
            if "from" not in r or any(matches_selector(p, source) for p in r["from"])
        ]
        return {port["port"] for rule in rules for port in rule.get("ports", [{"port": "all"}])}

    operator = {"app.kubernetes.io/component": "kuberay-operator"}
    other_release = pods["gateway"] | {"app.kubernetes.io/instance": "other"}
    sources = [pods["gateway"], pods["models"], operator, other_release, {}]
    assert [get_allowed_ports(source, "models") for source in sources] == [
        {8000},
        {"all"},
        {8000, 8265},
        set(),
        set(),
    ]
    assert [get_allowed_ports(source, "redis") for source in sources] == [{6379}, set(), set(), set(), set()]
    assert get_allowed_ports({}, "gateway") == {8000}


def test_long_release_names_fit_kuberay_limit_and_stay_unique():
    names = [
        resource["metadata"]["name"]
        for ending in "ab"
        for resource in render_chart(release="w" * 52 + ending).values()
        if resource["kind"] == "RayService"
    ]
    assert len(set(names)) == 2
    assert max(map(len, names)) <= 47


def test_image_registry_prefixes_only_project_images():
    templates = get_pod_templates(render_chart("--set=imageRegistry=registry.example.com/robots/"))
    images = {template["spec"]["containers"][0]["image"].rpartition(":")[0] for template in templates}
    assert images == {
        "redis",
        *(f"registry.example.com/robots/groundplan-{n}" for n in ("gateway", "models")),
    }
