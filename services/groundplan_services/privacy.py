"""Network isolation. By default Ray and vLLM report usage, probe cloud metadata addresses and listen on all
interfaces.
"""

import os
import site
import sys
from ipaddress import ip_address
from pathlib import Path

EVERYWHERE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "USE_HUB_KERNELS": "NO",  # On a GPU, transformers would fetch code from the hub and run it.
}

# Only for a single node: these variables would break a multi-node cluster.
SINGLE_NODE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_worker_niceness": "0",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_LOOPBACK_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",  # the weights are fetched before Ray starts
}


def create_isolated_environment(directory: Path) -> dict[str, str]:
    """Return the environment variables for a single-node Ray process whose home and temporary files are in
    `directory`. Writes one file there.
    """
    # Even with usage reports disabled, Ray queries the cloud metadata address unless this file exists in
    # HOME.
    (directory / "ray_bootstrap_config.yaml").write_text("{}")
    cache_directory = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    user_paths = {
        "XDG_CACHE_HOME": cache_directory,
        "HF_HOME": f"{cache_directory}/huggingface",
        "PYTHONUSERBASE": site.getuserbase(),
    }
    # The user's own Ray settings could name another cluster, or turn on a proxy that binds every interface.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    directories = dict.fromkeys(["HOME", "TMPDIR", "RAY_TMPDIR"], str(directory))
    return user_paths | inherited | EVERYWHERE | SINGLE_NODE_ENVIRONMENT | directories


def bind_replica_to_loopback() -> None:
    """Bind the replica's gRPC port to the node's address if that is a loopback address.

    Call it in the replica's constructor: immediately afterwards, Serve would open the port on `[::]`.
    """
    import ray
    from ray.serve._private import replica

    node_address = ray.util.get_node_ip_address()
    if ip_address(node_address).is_loopback:
        add_port = vars(replica)["add_port_to_grpc_server"]
        vars(replica)["add_port_to_grpc_server"] = lambda server, _: add_port(server, f"{node_address}:0")
