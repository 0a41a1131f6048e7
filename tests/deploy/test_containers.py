"""Each container's own command, run as a local process with that container's environment."""

import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from ipaddress import ip_address

import httpx
import pytest
import redis

from deploy.containers import (
    build_host_environment,
    get_compose_command,
    get_health_check_command,
    get_image_instructions,
    get_image_variables,
    get_pod_command,
    is_responding,
    localize_variables,
    run_process,
    write_wrapper_script,
)
from deploy.tools import ALL_FEATURE_OPTIONS, CHART, ROOT, SECRETS, load_compose_services, render_chart
from groundplan.runtime.loopback import LOOPBACK, find_free_port
from support import build_virtualhome_request, get_object_name
from support.model_fixtures import hosting_extra, smol_directory, wait_until  # noqa: F401

TASK = build_virtualhome_request(goals=[f"ON({get_object_name('television')})"])


@contextmanager
def run_redis_container(command, variables, directory):
    port = find_free_port()
    host_environment = build_host_environment(
        write_wrapper_script(
            directory, "redis-server", "--bind", LOOPBACK, "--port", port, "--dir", directory
        )
    )
    ping = ["redis-cli", "-e", "-h", LOOPBACK, "-p", str(port), "ping"]

    def is_ready():
        environment = host_environment | {"REDISCLI_AUTH": SECRETS["REDIS_PASSWORD"]}
        return subprocess.run(ping, env=environment, capture_output=True).returncode == 0

    with run_process(command, host_environment | variables, is_ready):
        assert b"NOAUTH" in subprocess.run(ping, env=host_environment, capture_output=True).stderr
        yield port


@contextmanager
def run_gateway_container(command, variables, **hosts):
    port = find_free_port()
    environment = build_host_environment() | localize_variables(variables, port, **hosts)
    headers = {"Authorization": "Bearer robot-two"}
    with (
        run_process(command, environment, lambda: is_responding(port, "/readyz")),
        httpx.Client(
            base_url=f"http://{LOOPBACK}:{port}", headers=headers, timeout=90, trust_env=False
        ) as client,
    ):
        yield client, environment


@contextmanager
def run_prometheus_container(service, directory, gateway_port):
    """Yields a function that gives the series of a query."""
    port = find_free_port()

    def localize_text(text):
        text = re.sub(r"/(etc/prometheus|tmp|prometheus)\b(?!\.)", str(directory), text)
        return text.replace("gateway:8000", f"{LOOPBACK}:{gateway_port}").replace("15s", "1s")

    for mount in (volume for volume in service["volumes"] if volume["type"] == "bind"):
        (directory / mount["target"].rpartition("/")[2]).write_text(
            localize_text((ROOT / mount["source"]).read_text())
        )
    command, variables = get_compose_command(service)
    host_environment = build_host_environment(
        write_wrapper_script(directory, "prometheus", f"--web.listen-address={LOOPBACK}:{port}")
    )

    def run_query(expression):
        response = httpx.get(
            f"http://{LOOPBACK}:{port}/api/v1/query", params={"query": expression}, trust_env=False
        )
        return response.raise_for_status().json()["data"]["result"]

    with run_process(
        list(map(localize_text, command)),
        host_environment | variables,
        lambda: is_responding(port, "/-/ready"),
    ):
        yield run_query


def assert_plans_and_caches(client, redis_port):
    assert client.get("/readyz").json()["missing"] == []
    assert client.post("/v1/actions", json=TASK, headers={"Authorization": ""}).status_code == 401
    assert client.get("/metrics", headers={"Authorization": "Bearer scraper"}).is_success
    first, second = (client.post("/v1/actions", json=TASK).json() for _ in range(2))
    assert (first["verdict"]["status"], second["plan"]) == ("verified", first["plan"])
    with redis.Redis(LOOPBACK, redis_port, password=SECRETS["REDIS_PASSWORD"]) as store:
        wait_until(lambda: client.post("/v1/actions", json=TASK).json()["cached"] and store.keys("*answer*"))
        assert -1 not in map(store.ttl, store.keys())  # volatile-lru could never evict such a key
        assert store.config_get("maxmemory-policy") == {"maxmemory-policy": "volatile-lru"}
        assert store.config_get("appendonly") == {"appendonly": "yes"}


@pytest.mark.usefixtures("resources")
def test_compose_gateway_redis_and_prometheus_integrate(tmp_path):
    services = load_compose_services(**SECRETS)
    with (
        run_redis_container(*get_compose_command(services["redis"]), tmp_path) as redis_port,
        run_gateway_container(*get_compose_command(services["gateway"]), redis=redis_port) as (
            client,
            environment,
        ),
        run_prometheus_container(services["prometheus"], tmp_path, client.base_url.port) as query,
    ):
        assert_plans_and_caches(client, redis_port)
        subprocess.run(
            get_health_check_command(get_image_instructions(services["gateway"])), env=environment, check=True
        )
        wait_until(lambda: query('job_status:groundplan_requests:share5m{status="200"}'))
        panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
        panels_with_data = {
            panel["title"]
            for panel in panels
            for target in panel["targets"]
            if query(target["expr"].replace("$job", "groundplan").replace("$__rate_interval", "5m"))
        }
        assert panels_with_data >= {"Gateways up", "Requests by status", "Failed or shed", "Latency, median"}


@pytest.mark.usefixtures("resources")
def test_chart_gateway_and_redis_serve_while_models_are_down(tmp_path):
    resources = render_chart(*ALL_FEATURE_OPTIONS)
    secret = {
        "api-keys": "robot-one,robot-two\n",
        "metrics-key": "scraper",
        "redis-password": SECRETS["REDIS_PASSWORD"],
    }
    command, variables = get_pod_command(resources, "gateway", secret)
    variables = get_image_variables(get_image_instructions(load_compose_services()["gateway"])) | variables
    (container,) = resources["Deployment/gateway"]["spec"]["template"]["spec"]["containers"]
    with (
        run_redis_container(*get_pod_command(resources, "redis", secret), tmp_path) as redis_port,
        run_gateway_container(command, variables, redis=redis_port) as (client, _),
    ):
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            assert is_responding(client.base_url.port, container[probe]["httpGet"]["path"])
        answer = client.post("/v1/actions", json=TASK).json()
        assert (answer["source"], answer["verdict"]["status"]) == ("planner", "verified")
        assert (
            'model="virtualhome-actions"'
            in client.get("/metrics", headers={"Authorization": "Bearer scraper"}).text
        )
        # No model serves subgoals in this profile, so this answer is not a fallback and is cached.
        with redis.Redis(LOOPBACK, redis_port, password=SECRETS["REDIS_PASSWORD"]) as store:
            wait_until(lambda: client.post("/v1/subgoals", json=TASK).is_success and store.keys("*answer*"))


@pytest.mark.parametrize(
    ("name", "lacking"),
    [
        ("redis", "REDIS_PASSWORD"),
        ("prometheus", "METRICS_KEY"),
        ("grafana", "GF_SECURITY_ADMIN_PASSWORD"),
        ("models-cpu", "COMPOSE_PROFILES=cpu"),
    ],
)
def test_container_exits_if_required_variable_is_missing(name, lacking, tmp_path):
    command, variables = get_compose_command(load_compose_services("--profile=cpu")[name])
    # No server is on this PATH, so a broken guard could not start one.
    (tmp_path / "sh").symlink_to("/bin/sh")
    environment = variables | {"PATH": f"{tmp_path}:{ROOT / 'docker'}"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=30)
    assert done.returncode
    assert lacking in done.stderr


def test_gateway_refuses_to_start_without_client_api_keys(monkeypatch):
    from groundplan.config.settings import Settings
    from groundplan.errors import InvalidRequest
    from groundplan_gateway.server import check_exposure

    for name, value in get_compose_command(load_compose_services(METRICS_KEY="scraper")["gateway"])[
        1
    ].items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InvalidRequest, match="GROUNDPLAN_API_KEYS"):
        check_exposure(Settings.from_options())


@pytest.mark.slow
@pytest.mark.usefixtures("resources", "smol_directory")
def test_cpu_model_container_serves_gateway(tmp_path):
    import psutil

    from groundplan_services.deployment.supervisor import run_supervised

    services, port = load_compose_services(COMPOSE_PROFILES="cpu", **SECRETS), find_free_port()
    command, variables = get_compose_command(services["models-cpu"])
    variables = localize_variables(variables, port) | {"PATH": build_host_environment()["PATH"]}
    # The supervisor adds the one-machine privacy settings.
    with run_supervised(["env", *map("=".join, variables.items()), *command]) as (_, output):
        threading.Thread(target=sys.stdout.writelines, args=[output], daemon=True).start()
        wait_until(lambda: is_responding(port, "/health"), seconds=400)
        subprocess.run(
            get_health_check_command(get_image_instructions(services["models-cpu"])),
            env=variables,
            check=True,
        )
        descendant_pids = {process.pid for process in psutil.Process().children(recursive=True)}
        listening = [
            c.laddr for c in psutil.net_connections() if c.pid in descendant_pids and c.status == "LISTEN"
        ]
        assert [a for a in listening if not ip_address(a.ip.removeprefix("::ffff:")).is_loopback] == []
        with (
            run_redis_container(*get_compose_command(services["redis"]), tmp_path) as redis_port,
            run_gateway_container(
                *get_compose_command(services["gateway"]), redis=redis_port, models=port
            ) as (client, _),
        ):
            assert client.post("/v1/actions", json=TASK).json()["verdict"]["status"] == "verified"
            assert re.search(
                r'groundplan_model_tokens_total\{model="smol"\} [1-9]', client.get("/metrics").text
            )
