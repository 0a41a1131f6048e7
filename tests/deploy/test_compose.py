"""docker-compose.yml and the Dockerfiles, as far as they can be checked without an engine."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from deploy.containers import get_image_instructions, get_image_variables
from deploy.tools import (
    ALL_FEATURE_OPTIONS,
    CHART,
    PROFILES,
    ROOT,
    SECRETS,
    get_pod_templates,
    load_compose_services,
    render_chart,
)
from groundplan.config.settings import Settings
from groundplan_services.privacy import EVERYWHERE, SINGLE_NODE_ENVIRONMENT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def get_extra_requirements(name):
    for requirement in map(Requirement, PROJECT["optional-dependencies"][name]):
        if requirement.name == PROJECT["name"]:
            yield from (each for inner in requirement.extras for each in get_extra_requirements(inner))
        else:
            yield requirement


@pytest.fixture(scope="module")
def services():
    return load_compose_services("--profile=*", **SECRETS)


@pytest.mark.parametrize("profile", ["", "cpu", "gpu"])
def test_compose_profiles_selects_models_and_gateway_profile(profile):
    services = load_compose_services(COMPOSE_PROFILES=profile)
    models = {f"models-{profile}"} if profile else set()
    assert services.keys() == {"gateway", "redis", "prometheus", "grafana"} | models
    assert {services[name]["environment"]["GROUNDPLAN_PROFILE"] for name in {"gateway"} | models} == {profile}


def test_vision_variable_reaches_gateway_and_models_without_rebuild(services):
    vision_services = load_compose_services(COMPOSE_PROFILES="cpu", GROUNDPLAN_VISION="true")
    for name in ("gateway", "models-cpu"):
        assert vision_services[name]["environment"]["GROUNDPLAN_VISION"] == "true"
        assert services[name]["environment"]["GROUNDPLAN_VISION"] is None
        text = (ROOT / services[name]["build"]["dockerfile"]).read_text()
        assert {"frames" in extras for extras in re.findall(r'"\.(.*)"', text)} == {True}
    assert [requirement.name for requirement in get_extra_requirements("frames")] == ["pillow"]


def test_episodes_and_trajectory_memory_use_volumes(services):
    data = get_image_variables(get_image_instructions(services["gateway"]))["GROUNDPLAN_DATA_DIR"]
    for name, directory in (("gateway", data), ("redis", "/data")):
        assert (directory, "volume") in [(v["target"], v["type"]) for v in services[name]["volumes"]]


def test_only_three_loopback_ports_are_published(services):
    published = {(n, p["host_ip"], p["target"]) for n, s in services.items() for p in s.get("ports", [])}
    assert published == {
        ("gateway", "127.0.0.1", 8000),
        ("prometheus", "127.0.0.1", 9090),
        ("grafana", "127.0.0.1", 3000),
    }


def test_only_gateway_shares_network_with_redis_or_models(services):
    def get_network_members(network):
        return {name for name, service in services.items() if network in service["networks"]}

    assert get_network_members("cache") == {"gateway", "redis"}
    assert get_network_members("models") == {"gateway", "models-cpu", "models-gpu"}
    assert get_network_members("default") == {"gateway", "prometheus", "grafana"}


def test_services_are_pinned_and_unprivileged_and_mounts_exist(services):
    for name, service in services.items():
        assert re.search(r":v?\d+\.\d+\.\d+", service["image"])
        assert service["cap_drop"] == ["ALL"]
        assert service.get("read_only") or name.startswith("models")
        for mount in (volume for volume in service.get("volumes", []) if volume["type"] == "bind"):
            assert mount["read_only"]
            assert Path(mount["source"]).exists()


def test_compose_and_chart_use_same_images_at_project_version(services):
    templates = [
        template for options in PROFILES.values() for template in get_pod_templates(render_chart(*options))
    ]
    in_chart = {template["spec"]["containers"][0]["image"] for template in templates}
    assert in_chart == {services[name]["image"] for name in services.keys() - {"prometheus", "grafana"}}
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == PROJECT["version"]


@pytest.mark.parametrize("name", ["gateway", "models-cpu", "models-gpu"])
def test_image_is_pinned_non_root_and_build_context_has_its_files(services, name):
    instructions = get_image_instructions(services[name])
    assert re.fullmatch(r"python:3\.11\.\d+-slim-\w+", dict(instructions)["FROM"])
    assert dict(instructions)["USER"] == "1000:1000"
    text = (ROOT / services[name]["build"]["dockerfile"]).read_text()
    assert text.count("pip install") == text.count("pip install --constraint")
    included_paths = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:--constraint|--chmod=755) (\S+)", text)) <= set(included_paths)
    assert all((ROOT / path).exists() for path in included_paths)


def test_build_context_includes_all_wheel_packages():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    included_paths = (ROOT / ".dockerignore").read_text().split()
    assert [
        package for package in wheel["packages"] if f"!{Path(package).parts[0]}" not in included_paths
    ] == []


@pytest.mark.parametrize("name", ["models-cpu", "models-gpu"])
def test_model_image_has_cluster_safe_ray_privacy_settings(services, name):
    instructions = get_image_instructions(services[name])
    variables = get_image_variables(instructions)
    assert EVERYWHERE.items() <= variables.items()
    assert not SINGLE_NODE_ENVIRONMENT.keys() & (variables | services[name]["environment"]).keys()
    assert any(
        f"echo '{{}}' > {variables['HOME']}/ray_bootstrap_config.yaml" in text for _, text in instructions
    )


def test_gpu_constraints_satisfy_project_requirements():
    pins = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / "docker/constraints-gpu.txt").read_text(), re.MULTILINE))
    for requirement in [
        *map(Requirement, PROJECT["dependencies"]),
        *get_extra_requirements("gpu"),
        *get_extra_requirements("frames"),
    ]:
        pin = pins.get(canonicalize_name(requirement.name))
        assert pin and pin in requirement.specifier, f"run scripts/pin-gpu for {requirement}"  # noqa: PT018
    assert pins["ray"] == yaml.safe_load((CHART / "values.yaml").read_text())["models"]["rayVersion"]


def test_gpu_image_needs_no_cuda_toolkit(services):
    assert (
        get_image_variables(get_image_instructions(services["models-gpu"]))["VLLM_USE_FLASHINFER_SAMPLER"]
        == "0"
    )


@pytest.mark.parametrize(
    ("extras", "expected"),
    [
        ("gpu", "docker/constraints-gpu.txt"),
        ("dev,gpu", "docker/constraints-gpu.txt"),
        ("cpu", "constraints.txt"),
    ],
)
def test_setup_selects_constraints_for_extras(tmp_path, extras, expected):
    for name in ("scripts/setup", "pyproject.toml", expected):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (pip := tmp_path / ".venv/bin/pip").parent.mkdir(parents=True)
    pip.symlink_to(shutil.which("echo"))
    pip.with_name("python").symlink_to(shutil.which("echo"))
    process = subprocess.run([tmp_path / "scripts/setup", extras], capture_output=True, text=True, check=True)
    assert f"--constraint {expected} " in process.stderr


def test_gateway_variables_are_known_settings(services):
    names = (
        services["gateway"]["environment"].keys()
        | render_chart(*ALL_FEATURE_OPTIONS)["ConfigMap/gateway"]["data"].keys()
    )
    known = {f"GROUNDPLAN_{name.upper()}" for name in Settings.model_fields}
    assert names - known == {"GROUNDPLAN_MODEL_API_KEY", "OTEL_EXPORTER_OTLP_ENDPOINT"}


@pytest.mark.parametrize(
    "before",
    [
        None,
        "GROUNDPLAN_API_KEYS=mine",
        '\ufeffGROUNDPLAN_API_KEYS="mine"\r\nMETRICS_KEY=\r\n# REDIS_PASSWORD=old\r\n',
    ],
)
def test_compose_env_adds_only_missing_secrets_with_mode_600(tmp_path, before):
    (tmp_path / "scripts").mkdir()
    script, file = shutil.copy(ROOT / "scripts/compose-env", tmp_path / "scripts"), tmp_path / ".env"
    if before:
        file.write_text(before)
    subprocess.run([script], check=True)
    first = file.read_bytes()
    subprocess.run([script], check=True)
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (first, 0o600)

    variables = {
        n: v
        for service in load_compose_services(env_file=file).values()
        for n, v in service["environment"].items()
    }
    key, metrics_key = variables["GROUNDPLAN_API_KEYS"].split(",")
    generated_secrets = [metrics_key, variables["REDIS_PASSWORD"], variables["GF_SECURITY_ADMIN_PASSWORD"]]
    assert re.fullmatch("mine" if before else "[0-9a-f]{48}", key)
    assert len({secret for secret in generated_secrets if re.fullmatch("[0-9a-f]{48}", secret)}) == 3
