"""The process that runs Ray and Serve on a single machine. `local.hosting` starts it under the supervisor."""

import json
import os
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import ray
from ray import serve

from groundplan.errors import Unavailable
from groundplan.hosting import HostedModel, group_by_deployment
from groundplan.runtime.loopback import LOOPBACK, find_free_port
from groundplan_services.app import create_application
from groundplan_services.deployment.cluster import APPLICATION_NAME, CONTROLLER_SETTINGS
from groundplan_services.deployment.gpus import list_visible_gpus
from groundplan_services.local import REPORT_PREFIX
from groundplan_services.privacy import EVERYWHERE, SINGLE_NODE_ENVIRONMENT

_OBJECT_STORE_BYTES = 256 << 20  # only requests pass through it, and the default is 30% of all memory
_EXCEPTION_PATTERN = re.compile(r"\b(?:\w+Error|Unavailable): (.+)")


def _start_models(hosted: Sequence[HostedModel]) -> str:
    ray.init(
        address="local",
        _node_ip_address=LOOPBACK,
        include_dashboard=False,
        # Ray's CPUs are logical resources. Declare enough for all replicas: sharing a core is better than
        # never starting.
        num_cpus=sum((model.threads or 1) * model.max_replicas for model, *_ in group_by_deployment(hosted)),
        num_gpus=len(list_visible_gpus()),
        object_store_memory=_OBJECT_STORE_BYTES,
    )
    port = find_free_port()
    serve.start(
        http_options={"host": LOOPBACK, "port": port},
        logging_config={"log_level": "WARNING", "enable_access_log": False},
        controller_options={"runtime_env": {"env_vars": CONTROLLER_SETTINGS}},
    )
    try:
        serve.run(create_application(hosted, start_attempts=1), name=APPLICATION_NAME)
    except RuntimeError:
        for name, deployment in serve.status().applications[APPLICATION_NAME].deployments.items():
            if deployment.status == "DEPLOY_FAILED":
                raise Unavailable(f"{name}: {_extract_root_cause(deployment.message)}") from None
        raise
    return f"http://{LOOPBACK}:{port}/v1"


def _extract_root_cause(failure: str) -> str:
    """Return the root error message of `failure`.

    Serve wraps a replica's error in tracebacks, and vLLM writes its own to a worker log.
    """
    messages = _EXCEPTION_PATTERN.findall(failure)
    cause: str = messages[-1] if messages else failure
    if "root cause" in cause:
        for log in Path(os.environ["RAY_TMPDIR"]).glob("ray/session_latest/logs/worker-*"):
            if match := _EXCEPTION_PATTERN.search(log.read_text(errors="replace")):
                return match[1]
    return cause


def print_report(**outcome: str) -> None:
    """Print `outcome` to stdout as one JSON line after `REPORT_PREFIX`, for the parent process."""
    print(f"\n{REPORT_PREFIX}{json.dumps(outcome)}", flush=True)


def main() -> None:
    """Start the models given as JSON on stdin, report the URL or the error, and run until the supervisor
    exits.
    """
    supervisor_pid = os.getppid()
    if any(os.environ.get(name) != value for name, value in (EVERYWHERE | SINGLE_NODE_ENVIRONMENT).items()):
        sys.exit("the network isolation variables are not set; use groundplan_services.local.hosting")
    hosted = [HostedModel.model_validate(model) for model in json.loads(sys.stdin.readline())]
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
    try:
        print_report(url=_start_models(hosted))
    except Exception as error:
        print_report(error=str(error))
    while os.getppid() == supervisor_pid:
        time.sleep(1)


if __name__ == "__main__":
    main()
