"""The Serve config, validated by Ray and deployed with `serve deploy`."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from groundplan.hosting import HostedModel
from groundplan_services.deployment.cluster import build_serve_config
from groundplan_services.local import REPORT_PREFIX
from groundplan_services.privacy import EVERYWHERE, SINGLE_NODE_ENVIRONMENT
from support.model_fixtures import QUESTION, build_hosted_model, wait_until

pytestmark = [
    pytest.mark.usefixtures("hosting_extra"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:ray"),
]


def test_serve_config_is_valid_and_omits_single_node_settings():
    from ray.serve.schema import ServeDeploySchema

    config = build_serve_config(
        [HostedModel(name="big", weights="org/big", engine="vllm", adapters={"a": "org/a"})]
    )
    (application,) = ServeDeploySchema.model_validate(config).applications
    assert application.runtime_env["env_vars"] == EVERYWHERE
    text = json.dumps(config)
    assert [word for word in [*SINGLE_NODE_ENVIRONMENT, "HOME", "127.0.0.1"] if word in text] == []


@contextmanager
def deploy_model(model, directory, gpus):
    """Deploy `model`. Yield a client, and a function that deploys six stub models and returns their GPU
    placements.
    """
    from groundplan.runtime.loopback import LOOPBACK, find_free_port
    from groundplan_services.deployment.supervisor import run_supervised

    port = find_free_port()
    loopback_options = {"proxy_location": "HeadOnly", "http_options": {"host": LOOPBACK, "port": port}}
    config = directory / "serve.yaml"
    config.write_text(json.dumps(build_serve_config([model]) | loopback_options))
    script = Path(__file__).with_name("cluster_node.py")

    def read_next_report():
        for line in output:
            print(line, end="")
            if line.startswith(REPORT_PREFIX):
                return json.loads(line.removeprefix(REPORT_PREFIX))
        pytest.fail("the cluster exited")

    def place_stub_models():
        print(file=commands, flush=True)
        return json.loads(read_next_report()["places"])

    with (
        run_supervised([sys.executable, str(script), str(config), *map(str, gpus)]) as (commands, output),
        httpx.Client(base_url=f"http://{LOOPBACK}:{port}", timeout=120) as client,
    ):
        read_next_report()
        wait_until(lambda: get_replica_count(client))
        yield client, place_stub_models


def get_replica_count(client):
    with suppress(httpx.HTTPError):
        return client.get("/health").raise_for_status().json()["replicas"]["qwen"]


def request_answer(client, **options):
    body = {"model": "qwen", "messages": QUESTION, "temperature": 0} | options
    return client.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]["content"]


def test_deployed_model_responds_and_scales_up_under_load(tiny_qwen_directory, tmp_path):
    model = build_hosted_model("qwen", tiny_qwen_directory, max_running=1, max_replicas=2)
    with deploy_model(model, tmp_path, gpus=[0]) as (client, _), ThreadPoolExecutor(4) as pool:
        assert (request_answer(client), get_replica_count(client)) == ("It is shut \N{SNOWMAN}.", 1)

        def has_scaled_up():
            assert all(pool.map(lambda _: request_answer(client, ignore_eos=True, max_tokens=400), range(4)))
            return get_replica_count(client) == 2

        wait_until(has_scaled_up, seconds=180)


@pytest.mark.slow
@pytest.mark.parametrize("gpus", [[2], [1, 1]], ids=["one node", "two nodes"])
def test_small_models_share_one_gpu_and_large_model_gets_the_other(tiny_qwen_directory, tmp_path, gpus):
    with deploy_model(build_hosted_model("qwen", tiny_qwen_directory), tmp_path, gpus) as (
        _,
        place_stub_models,
    ):
        large, *small = place_stub_models()
    assert len(small) == 5
    assert len(set(small)) == 1
    assert large not in small
