import os

import pytest
import yaml
from typer.testing import CliRunner

from groundplan.config.profiles import load_effective_config
from groundplan.config.settings import Settings
from groundplan.errors import InvalidRequest
from groundplan.language.example_index import ExampleIndex
from groundplan.runtime.loopback import find_free_port
from groundplan.runtime.resources import Resources
from groundplan.service import Service
from groundplan.worlds.registry import WORLDS
from groundplan_cli.main import app
from support.mock_model import HttpReply, write_mock_config

REMOTE = {"url": "http://127.0.0.1:9/v1", "model": "m"}


def write_settings(directory, profile="embedded", **config):
    (directory / "c.yaml").write_text(yaml.safe_dump({"version": 1, **config}))
    return Settings(profile=profile, config=directory / "c.yaml", hosted_url=REMOTE["url"])


def create_service(settings):
    return Service(settings, Resources(None, None, ExampleIndex()))


def build_route_config(*steps, module="actions"):
    return {"models": {"big": REMOTE}, "routes": {f"virtualhome/{module}": list(steps)}}


def test_gpu_profile_serves_published_models_and_reports_missing_ones():
    config, notices = load_effective_config(Settings(profile="gpu"), WORLDS)
    assert not config.models
    assert config.routes["virtualhome/actions"].steps[0].model == ["virtualhome-actions"]
    assert config.routes["virtualhome/subgoals"].steps == ["planner"]
    assert notices[0].startswith(
        "virtualhome/goals: 'virtualhome-goals' is missing, so the interpreter serves."
    )
    assert "gpu-virtualhome-goals.yaml" in notices[0]


def test_full_gpu_profile_fits_two_gpus_with_three_adapters(tmp_path):
    weights = dict.fromkeys(
        ["virtualhome-goals", "virtualhome-transitions", "evaluator", "second-opinion"], "a/b"
    )
    settings = write_settings(
        tmp_path,
        "gpu",
        weights=weights,
        models={"frontier": REMOTE, "frontier-fallback": REMOTE},
        vision=None,
    )
    config, notices = load_effective_config(settings, WORLDS)
    big, *small = config.hosted
    assert (notices, big.gpu, len(big.adapters)) == ([], 1, 3)
    assert sum(model.gpu for model in small) <= 1
    assert config.routes["virtualhome/subgoals"].steps[0].refine.second_opinion == "second-opinion"
    assert create_service(settings).fingerprint


def test_user_model_disables_cpu_demo(tmp_path):
    assert "demonstration" in load_effective_config(Settings(profile="cpu"), WORLDS).notices[0]
    (tmp_path / "student").mkdir()
    routes = {"virtualhome/subgoals": [{"model": "mine"}, "planner"]}
    settings = write_settings(tmp_path, "cpu", hosted=[{"name": "mine", "weights": "student"}], routes=routes)
    config, notices = load_effective_config(settings, WORLDS)
    assert (notices, [model.weights for model in config.hosted]) == ([], [str(tmp_path / "student")])


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"version": 2}, "version: Input should be 1"),
        ({"route": {}}, "did you mean 'routes'"),
        (
            build_route_config({"model": "big", "repare": True}),
            r"steps\[0\].repare: .* did you mean 'repair'",
        ),
        (build_route_config({"model": "bog"}), "did you mean 'big'"),
        (build_route_config("planer"), "Input should be 'planner'"),
        (build_route_config("planner", module="action"), "did you mean 'virtualhome/actions'"),
        (build_route_config("library"), "'planner' can"),
        (build_route_config({"model": "big", "two_step": True}), "two_step is for goals only"),
        (build_route_config({"model": "big", "prompt": "compakt"}), "did you mean 'compact'"),
        (
            build_route_config({"model": "big", "vote": {"samples": 2, "node": 3}}),
            "must not exceed samples=2",
        ),
        ({"weights": {"evaluator": "a/b"}}, "unknown model of this profile"),
        ({"templates": "nowhere"}, "is not a directory"),
    ],
)
def test_invalid_config_error_names_cause(tmp_path, config, cause):
    with pytest.raises(InvalidRequest, match=cause):
        create_service(write_settings(tmp_path, **config))


def test_duplicate_yaml_key_is_rejected(tmp_path):
    (tmp_path / "c.yaml").write_text("version: 1\nroutes: {}\nroutes: {}\n")
    with pytest.raises(InvalidRequest, match="'routes' is given twice"):
        create_service(Settings(config=tmp_path / "c.yaml"))


def test_invalid_template_fails_at_startup(tmp_path):
    (tmp_path / "feedback.txt").write_text("$feedbak")
    with pytest.raises(InvalidRequest, match="did you mean 'feedback'"):
        create_service(write_settings(tmp_path, templates="."))


def test_fingerprint_depends_on_routes_templates_and_weights(tmp_path):
    (weights := tmp_path / "student").mkdir()
    (weights / "model.safetensors").write_text("a")

    def get_fingerprint(revision="", **step):
        config = build_route_config({"model": ["big", "mine"], **step}) | {
            "models": {"big": REMOTE | {"revision": revision}}
        }
        hosted = [{"name": "mine", "weights": "student"}]
        return create_service(write_settings(tmp_path, hosted=hosted, templates=".", **config)).fingerprint

    keys = [get_fingerprint(), get_fingerprint(temperature=0.5), get_fingerprint(revision="2")]
    assert get_fingerprint() == keys[0]
    (tmp_path / "feedback.txt").write_text("Again: $feedback")
    keys.append(get_fingerprint())
    os.utime(weights / "model.safetensors", (0, 0))
    assert len({*keys, get_fingerprint()}) == 5


def test_doctor_checks_endpoints_and_redis(tmp_path, mock_server, redis_server):
    mock_server.set_script("OK")
    mock_server.set_script(HttpReply(404), model="gone")

    def run_doctor(model, redis_url):
        settings = write_mock_config(tmp_path, mock_server, {"virtualhome/actions": [{"model": model}]})
        result = CliRunner().invoke(
            app, ["doctor", "--config", str(settings.config), "--redis-url", redis_url]
        )
        lines = [line.partition(":")[0] for line in result.stdout.splitlines()]
        return result.exit_code, [line for line in lines if "note" not in line][-2:]

    assert run_doctor("mock", redis_server[1]) == (0, ["ok   endpoint mock", "ok   redis"])
    assert run_doctor("gone", f"redis://127.0.0.1:{find_free_port()}") == (
        1,
        ["FAIL endpoint gone", "FAIL redis"],
    )


def test_doctor_finds_missing_weights(tmp_path):
    (tmp_path / "empty").mkdir()
    routes = {"virtualhome/actions": [{"model": "mine"}]}
    settings = write_settings(tmp_path, hosted=[{"name": "mine", "weights": "empty"}], routes=routes)
    result = CliRunner().invoke(app, ["doctor", "--config", str(settings.config)])
    assert result.exit_code == 1
    assert "FAIL mine" in result.stdout
