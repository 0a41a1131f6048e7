"""Run by test_cluster.py under the supervisor: a Ray cluster on loopback, configured by `serve deploy`.

Its arguments are the config file and each node's GPU count. The GPUs are only logical Ray resources.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import ray
from ray import serve
from ray.cluster_utils import Cluster

from groundplan.hosting import HostedModel
from groundplan.runtime.loopback import LOOPBACK, find_free_port
from groundplan_services.app import build_deployment_options
from groundplan_services.deployment.node import print_report
from groundplan_services.privacy import bind_replica_to_loopback


class StubModel:
    """A deployment that reserves the same GPU share as a model."""

    def __init__(self, *others):
        bind_replica_to_loopback()
        self.others = others

    async def get_placements(self):
        own = f"{ray.get_runtime_context().get_node_id()}/{ray.get_gpu_ids()}"
        return [own] + [(await other.get_placements.remote())[0] for other in self.others]


def bind_stub_model(name, gpu, *others):
    options = build_deployment_options(HostedModel(name=name, weights="unused", engine="vllm", gpu=gpu))
    return serve.deployment(StubModel).options(**options).bind(*others)


def main(config, *gpus):
    cluster = Cluster()
    for node_index, gpu_count in enumerate(gpus):
        head = {"include_dashboard": True, "dashboard_host": LOOPBACK, "dashboard_port": find_free_port()}
        node = {"node_ip_address": LOOPBACK, "num_cpus": 8, "num_gpus": int(gpu_count)}
        cluster.add_node(dashboard_agent_listen_port=0, **node | ({} if node_index else head))
    command = [Path(sys.executable).with_name("serve"), "deploy", config, "-a", f"http://{cluster.webui_url}"]
    subprocess.run(command, check=True)
    print_report(deployed=config)

    sys.stdin.readline()
    ray.init(address=cluster.address, _node_ip_address=LOOPBACK)
    small = [bind_stub_model(f"small{node_index}", 0.125) for node_index in range(4)] + [
        bind_stub_model("medium", 0.5)
    ]
    large = serve.run(bind_stub_model("large", 1, *small), name="tenants", route_prefix=None)
    print_report(places=json.dumps(large.get_placements.remote().result()))
    time.sleep(600)


if __name__ == "__main__":
    main(*sys.argv[1:])
