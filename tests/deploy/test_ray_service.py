"""The chart's RayService, checked against Ray's own config parsers and `groundplan cluster`."""

import json
from importlib.metadata import version

import pytest
import yaml

from deploy.tools import (
    ALL_FEATURE_OPTIONS,
    PROFILES,
    VISION_PROFILES,
    index_resources,
    render_chart,
    render_chart_text,
    render_overlay_text,
)
from groundplan.config.profiles import load_effective_config
from groundplan.config.settings import Settings
from groundplan.worlds.registry import WORLDS
from groundplan_cli.models import render_cluster_config
from groundplan_services.deployment.cluster import CONTROLLER_SETTINGS
from groundplan_services.privacy import EVERYWHERE, SINGLE_NODE_ENVIRONMENT

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")

CUSTOM_MODEL_CONFIG = """\
version: 1
hosted: [{name: mine, weights: /weights/mine, engine: vllm, gpu: 0.4}]  # {{ caf\u00e9 }} $(HOME)
routes: {virtualhome/goals: [{model: mine}, interpreter]}
"""
GRAPH_ENCODER_CONFIG = """\
version: 1
hosted: [{name: graphs, weights: /weights/graphs, engine: graph}]
episodes:
  policies: {gig: {kind: graph_in_graph, model: qwen3-32b, memory: true}}
  memory: {encoder: graphs}
"""


def get_serve_config(resources):
    return yaml.safe_load(resources["RayService/models"]["spec"]["serveConfigV2"])


def render_cluster_spec(*options):
    return render_chart(*options)["RayService/models"]["spec"]["rayClusterConfig"]


@pytest.mark.parametrize("profile", PROFILES)
def test_serve_config_is_valid_and_matches_cluster_command(profile):
    schema = pytest.importorskip("ray.serve.schema", reason="needs the `cpu` extra")
    from groundplan_services.app import build

    printed = yaml.safe_load(render_cluster_config(Settings.model_construct(profile=profile)))
    for resources in (render_chart(*PROFILES[profile]), index_resources(render_overlay_text(profile))):
        assert get_serve_config(resources) == printed, "run scripts/render-k8s"
    (application,) = schema.ServeDeploySchema.model_validate(printed).applications
    assert build(application.args)


@pytest.mark.parametrize("profile", PROFILES)
def test_autoscaler_parses_groups_and_minimum_cluster_fits_models(profile):
    reader = pytest.importorskip("ray.autoscaler._private.kuberay.autoscaling_config")
    spec = render_cluster_spec(*PROFILES[profile])
    assert spec["rayVersion"] == version("ray")
    resource = {"metadata": {"name": "models", "namespace": "default"}, "spec": spec}
    groups = reader._derive_autoscaling_config_from_ray_cr(resource)["available_node_types"]
    assert groups["headgroup"]["resources"]["CPU"] == 0
    workers = groups[profile]
    assert workers["max_workers"] > workers["min_workers"]
    hosted = get_serve_config(render_chart(*PROFILES[profile]))["applications"][0]["args"]["hosted"]
    assert workers["min_workers"] * workers["resources"].get("GPU", 0) >= sum(m["gpu"] for m in hosted)
    assert workers["min_workers"] * workers["resources"]["CPU"] >= sum(m["threads"] or 1 for m in hosted)


@pytest.mark.parametrize("options", [*PROFILES.values(), ALL_FEATURE_OPTIONS])
def test_ray_containers_have_privacy_settings_and_no_single_machine_settings(options):
    spec = render_cluster_spec(*options)
    assert spec["authOptions"] == {"mode": "token"}
    groups = [spec["headGroupSpec"], *spec["workerGroupSpecs"]]
    for container in [spec["autoscalerOptions"], *(g["template"]["spec"]["containers"][0] for g in groups)]:
        variables = {entry["name"]: entry.get("value") for entry in container["env"]}
        assert (EVERYWHERE | CONTROLLER_SETTINGS).items() <= variables.items()
    assert [
        word for word in [*SINGLE_NODE_ENVIRONMENT, "127.0.0.1"] if word in render_chart_text(*options)
    ] == []


@pytest.mark.parametrize(("preset", "options"), (PROFILES | VISION_PROFILES).items())
def test_gateway_models_match_hosted_models(preset, options, monkeypatch):
    resources = render_chart(*options)
    for name, value in resources["ConfigMap/gateway"]["data"].items():
        monkeypatch.setenv(name, value)
    config = load_effective_config(Settings.from_options(), WORLDS).config
    hosted = get_serve_config(resources)["applications"][0]["args"]["hosted"]
    assert [model["name"] for model in hosted] == [model.name for model in config.hosted]
    assert bool(config.vision) == (preset in VISION_PROFILES)


def test_graph_encoder_renders_and_vision_requires_matching_serve_config(tmp_path):
    config, document = tmp_path / "serve.yaml", tmp_path / "cluster.yaml"
    config.write_text(GRAPH_ENCODER_CONFIG)
    document.write_text(render_cluster_config(Settings.model_construct(profile="gpu", config=config)))
    options = (f"--set-file=config={config},models.serveConfig={document}", "--set=gateway.memoryClaim=bank")
    assert (
        get_serve_config(render_chart(*options))["applications"][0]["args"]["hosted"][0]["engine"] == "graph"
    )
    with pytest.raises(RuntimeError, match="groundplan cluster --profile gpu --vision"):
        render_chart(*options, "--set=models.vision=true")


def test_replica_override_changes_only_named_model():
    expected = get_serve_config(render_chart())
    expected["applications"][0]["args"]["hosted"][0]["max_replicas"] = 3
    assert get_serve_config(render_chart("--set=models.replicas.qwen3-32b.max=3")) == expected


@pytest.mark.parametrize(
    ("options", "volume"),
    [
        ((), {"persistentVolumeClaim": {"claimName": "groundplan-weights"}}),
        (("--set=weights.existingClaim=mine",), {"persistentVolumeClaim": {"claimName": "mine"}}),
        (("--set=weights.enabled=false",), {"emptyDir": {}}),
    ],
)
def test_workers_mount_configured_weights_volume(options, volume):
    assert render_cluster_spec(*options)["workerGroupSpecs"][0]["template"]["spec"]["volumes"] == [
        {"name": "weights"} | volume
    ]
    assert ("PersistentVolumeClaim/weights" in render_chart(*options)) == (not options)


def test_additional_worker_group_keeps_default_group():
    group = {
        "minReplicas": 0,
        "maxReplicas": 2,
        "resources": {"limits": {"cpu": 8}},
        "nodeSelector": {"a": "b"},
    }
    default, spot = render_cluster_spec(f"--set-json=models.workerGroups.spot={json.dumps(group)}")[
        "workerGroupSpecs"
    ]
    assert default == render_cluster_spec()["workerGroupSpecs"][0]
    assert (spot["groupName"], spot["minReplicas"], spot["template"]["spec"]["nodeSelector"]) == (
        "spot",
        0,
        {"a": "b"},
    )


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_custom_models_require_serve_config_and_config_is_preserved(tmp_path, encoding, newline):
    config, document = tmp_path / "serve.yaml", tmp_path / "cluster.yaml"
    config.write_text(CUSTOM_MODEL_CONFIG, encoding, newline=newline)
    with pytest.raises(RuntimeError, match="groundplan cluster --profile gpu"):
        render_chart(f"--set-file=config={config}")
    with pytest.raises(RuntimeError, match=r"needs models\.enabled"):
        render_chart(f"--set-file=config={config}", "--set=models.enabled=false")
    printed = render_cluster_config(Settings.model_construct(profile="gpu", config=config))
    document.write_text(printed, encoding, newline=newline)
    resources = render_chart(f"--set-file=config={config},models.serveConfig={document}")
    assert get_serve_config(resources) == yaml.safe_load(printed)
    assert resources["ConfigMap/config"]["data"]["serve.yaml"] == CUSTOM_MODEL_CONFIG.replace("\n", newline)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_non_utf8_config_is_rejected(tmp_path, encoding):
    (config := tmp_path / "serve.yaml").write_text(CUSTOM_MODEL_CONFIG, encoding)
    with pytest.raises(RuntimeError, match="not in UTF-8"):
        render_chart(f"--set-file=config={config}")
