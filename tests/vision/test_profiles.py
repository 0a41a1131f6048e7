"""Selection of the vision model by profile and config."""

import subprocess
import sys

import pytest
import yaml

from groundplan.config.profiles import load_effective_config, vision
from groundplan.config.settings import Settings
from groundplan.errors import InvalidRequest
from groundplan.worlds.registry import WORLDS
from groundplan_cli.models import apply_hosted_url
from groundplan_services.deployment.gpus import pack_replicas

CLI_MODEL_OPTIONS = {"model_url": "http://127.0.0.1:9/v1", "model": "given"}


@pytest.fixture
def config_loader(tmp_path):
    def load_vision_config(profile, options=None, **config):
        (tmp_path / "c.yaml").write_text(yaml.safe_dump({"version": 1, **config}))
        config, notices = load_effective_config(
            Settings(profile=profile, config=tmp_path / "c.yaml", **options or {}), WORLDS
        )
        return config, [notice for notice in notices if "vision" in notice]

    return load_vision_config


def test_cpu_profile_hosts_stock_vision_model(config_loader):
    config, (notice,) = config_loader("cpu")
    assert ([model.name for model in config.hosted], config.vision.reasoned) == (["smol", "smolvlm"], False)
    assert "demonstration" in notice


@pytest.mark.parametrize("profile", ["cpu", "gpu"])
def test_vision_model_is_not_hosted_if_disabled_or_extra_missing(config_loader, monkeypatch, profile):
    disabled = config_loader(profile, vision=None)
    monkeypatch.setattr(vision, "find_spec", lambda name: name == "PIL")
    for config, notices in (disabled, config_loader(profile)):
        assert (config.vision, notices) == (None, [])
        assert not [model for model in config.hosted if "VL" in model.weights]


def test_gpu_profile_uses_base_model_without_adapter_weights(config_loader):
    config, (notice,) = config_loader("gpu")
    assert (config.vision.model, "gpu-vision.yaml" in notice) == (["qwen3-vl-8b"], True)
    config, notices = config_loader("gpu", weights={"robodecision": "a/b"})
    assert (config.vision.model[0], notices) == ("robodecision", [])
    assert config.hosted_by_name["robodecision"].name == "qwen3-vl-8b"


def test_all_gpu_profile_models_fit_on_two_gpus(config_loader):
    optional_models = ["virtualhome-goals", "virtualhome-transitions", "evaluator", "robodecision"]
    config, _ = config_loader("gpu", weights=dict.fromkeys(optional_models, "a/b"))
    assert (len(config.hosted), len(pack_replicas(config.hosted))) == (8, 2)


def test_vision_is_opt_in_on_cluster_and_preserved_by_local_hosting(config_loader):
    cluster = {"hosted_url": "http://127.0.0.1:9/v1"}
    assert (
        config_loader("gpu", cluster)[0].vision is config_loader("gpu", {"vision": False})[0].vision is None
    )
    assert config_loader("gpu", cluster | {"vision": True})[0].vision.model == ["qwen3-vl-8b"]
    assert config_loader("gpu", cluster, weights={"robodecision": "a/b"})[0].vision.model[0] == "robodecision"
    local = apply_hosted_url(cluster["hosted_url"], Settings(profile="cpu"))
    assert load_effective_config(local, WORLDS).config.vision.model == ["smolvlm"]
    with pytest.raises(InvalidRequest, match="hosts no vision model"):
        config_loader("embedded", {"vision": True})


def test_cli_model_does_not_override_dedicated_vision_model(config_loader):
    assert config_loader("cpu", CLI_MODEL_OPTIONS)[0].vision.model == ["given"]
    assert config_loader("gpu", CLI_MODEL_OPTIONS)[0].vision.model == ["qwen3-vl-8b"]
    assert (
        config_loader("embedded", CLI_MODEL_OPTIONS, vision={"model": "given", "max_tokens": 9})[
            0
        ].vision.max_tokens
        == 9
    )


def test_vision_config_typo_gets_suggestion(config_loader):
    for section, cause in (
        ({"model": "smolvl"}, "'smolvlm'"),
        ({"model": "smolvlm", "reason": 0}, "'reasoned'"),
    ):
        with pytest.raises(InvalidRequest, match=f"did you mean {cause}"):
            config_loader("cpu", vision=section)


def test_gateway_and_client_do_not_import_pillow():
    check = "import sys, groundplan.client, groundplan_gateway.app; sys.exit('PIL' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
