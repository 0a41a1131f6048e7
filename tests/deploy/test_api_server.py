"""A strict dry run on a real kube-apiserver, in a namespace that enforces the `restricted` pod standard."""

import json
import secrets
import subprocess
from contextlib import ExitStack, suppress

import pytest
import yaml

from deploy.custom_resources import generate_definitions
from deploy.tools import (
    ALL_FEATURE_OPTIONS,
    CHART,
    PROFILES,
    find_tool,
    get_pod_templates,
    index_resources,
    render_chart,
    render_chart_text,
    render_overlay_text,
    run_tool,
)
from groundplan.runtime.loopback import LOOPBACK, find_free_port
from support.model_fixtures import wait_until

pytestmark = pytest.mark.slow

MINIMAL_OPTIONS = (
    "--set=gateway.autoscaling.enabled=false,redis.enabled=false",
    "--set=models.autoscaling.enabled=false,weights.enabled=false,ingress.enabled=true",
)


def serialize_resource_list(resources):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": list(resources)})


@pytest.fixture(scope="module")
def kubeconfig(tmp_path_factory):
    directory, token, port = tmp_path_factory.mktemp("cluster"), secrets.token_hex(), find_free_port()
    etcd, peers = (f"http://{LOOPBACK}:{find_free_port()}" for _ in range(2))
    (directory / "tokens").write_text(f"{token},tester,1,system:masters")
    run_tool("openssl", "genrsa", "-out", directory / "key", "2048")
    servers = {
        "etcd": {
            "listen-client-urls": etcd,
            "advertise-client-urls": etcd,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
        },
        "kube-apiserver": {
            "etcd-servers": etcd,
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "endpoint-reconciler-type": "none",  # It would refuse to advertise loopback.
            "secure-port": port,
            "cert-dir": ".",
            "token-auth-file": "tokens",
            "authorization-mode": "RBAC",
            "service-account-issuer": f"https://{LOOPBACK}",
            "service-account-key-file": "key",
            "service-account-signing-key-file": "key",
        },
    }
    cluster = {"server": f"https://{LOOPBACK}:{port}", "certificate-authority": "apiserver.crt"}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "fleet"}}],
        "current-context": "test",
    }
    (directory / "config").write_text(json.dumps(config))
    with ExitStack() as stack:
        for name, options in servers.items():
            command = [find_tool(name), *(f"--{option}={value}" for option, value in options.items())]
            stack.callback(stack.enter_context(subprocess.Popen(command, cwd=directory, env={})).kill)
        yield {"KUBECONFIG": str(directory / "config"), "HOME": str(directory)}


@pytest.fixture(scope="module")
def kubectl(kubeconfig):
    def run_kubectl(*arguments, **options):
        return run_tool("kubectl", *arguments, variables=kubeconfig, **options)

    def is_ready():
        with suppress(RuntimeError):
            return run_kubectl("get", "--raw=/readyz")

    wait_until(is_ready)
    run_kubectl("create", "namespace", "fleet")
    run_kubectl("label", "namespace", "fleet", "pod-security.kubernetes.io/enforce=restricted")
    run_kubectl("create", "serviceaccount", "default")
    run_kubectl("apply", "--filename=-", input=serialize_resource_list(generate_definitions()))
    run_kubectl("wait", "--for=condition=Established", "--all", "customresourcedefinitions")
    return run_kubectl


@pytest.fixture
def dry_run(kubectl):
    options = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-"]
    return lambda text: kubectl("apply", *options, input=text).splitlines()


def generate_pods(resources):
    for number, template in enumerate(get_pod_templates(resources)):
        metadata = template["metadata"] | {"name": f"pod-{number}"}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


@pytest.mark.parametrize(
    "source",
    [(), ALL_FEATURE_OPTIONS, MINIMAL_OPTIONS, *PROFILES],
    ids=["default", "everything", "least", *PROFILES],
)
def test_all_resources_and_pods_pass_dry_run(dry_run, source):
    text = render_overlay_text(source) if source in PROFILES else render_chart_text(*source)
    assert len(dry_run(text)) == len(index_resources(text))
    assert len(dry_run(serialize_resource_list(generate_pods(index_resources(text))))) >= 3


def test_dry_run_rejects_unknown_field_and_privileged_pod(dry_run):
    for field in ("readinessProbe", "minReplicas: 2\n        max"):
        with pytest.raises(RuntimeError, match="unknown field"):
            dry_run(render_chart_text().replace(field, "x" + field))
    with pytest.raises(RuntimeError, match="violates PodSecurity"):
        dry_run(
            serialize_resource_list(
                generate_pods(render_chart("--set=podSecurityContext.runAsNonRoot=false"))
            )
        )


def test_helm_install_upgrade_uninstall_retains_weights_claim(kubectl, kubeconfig):
    notes = run_tool("helm", "install", "robots", CHART, variables=kubeconfig)
    assert "create secret generic groundplan-keys" in notes
    run_tool(
        "helm",
        "upgrade",
        "robots",
        CHART,
        *ALL_FEATURE_OPTIONS,
        "--set=weights.storageClass=",
        variables=kubeconfig,
    )
    assert kubectl("get", "ingress,rayservice", "--output=name").count("robots-groundplan") == 2
    run_tool("helm", "uninstall", "robots", variables=kubeconfig)
    listed = yaml.safe_load(kubectl("get", "deployment,rayservice,pvc", "--output=yaml"))["items"]
    # No controller runs here, so a deleted claim stays listed.
    remaining = [item["metadata"]["name"] for item in listed if "deletionTimestamp" not in item["metadata"]]
    assert remaining == ["robots-groundplan-weights"]
