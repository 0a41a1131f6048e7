"""Runs a container's command and environment as a local process, with addresses and paths mapped to this
machine.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from deploy.tools import ROOT, find_tool
from groundplan.runtime.loopback import LOOPBACK
from support.model_fixtures import wait_until


def parse_dockerfile_stage(dockerfile, target):
    """The instructions of a stage and of those it is built on, as (keyword, text)."""
    stages = {}
    for line in (ROOT / dockerfile).read_text().replace("\\\n", "").splitlines():
        keyword, _, text = line.partition(" ")
        if keyword == "FROM":
            parent, _, name = text.split()
            stages[name] = list(stages.get(parent, [(keyword, parent)]))
        elif keyword.isupper():
            stages[name].append((keyword, text.strip()))
    return stages[target]


def get_image_instructions(service):
    return parse_dockerfile_stage(service["build"]["dockerfile"], service["build"].get("target", "gateway"))


def get_image_variables(instructions):
    pairs = (pair for keyword, text in instructions if keyword == "ENV" for pair in shlex.split(text))
    return dict(pair.split("=", 1) for pair in pairs)


def get_health_check_command(instructions):
    command = dict(instructions)["HEALTHCHECK"].partition("CMD ")[2]
    return json.loads(command) if command.startswith("[") else ["sh", "-c", command]


def get_compose_command(service):
    """The command and the variables of a Compose service."""
    variables = get_image_variables(get_image_instructions(service)) if "build" in service else {}
    variables |= {name: value for name, value in service["environment"].items() if value is not None}
    return [*(service.get("entrypoint") or []), *service["command"]], variables


def get_pod_command(resources, component, secret):
    """The command and the variables of a Deployment's container, resolved as the kubelet does."""
    (container,) = resources[f"Deployment/{component}"]["spec"]["template"]["spec"]["containers"]
    variables = {}

    def expand_variables(text):
        return re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], text)

    for source in container.get("envFrom", []):
        variables |= resources[f"ConfigMap/{source['configMapRef']['name'].removeprefix('groundplan-')}"][
            "data"
        ]
    for entry in container["env"]:
        key = entry.get("valueFrom", {}).get("secretKeyRef", {}).get("key")
        variables[entry["name"]] = secret[key] if key else expand_variables(entry["value"])
    return [expand_variables(word) for word in container["command"] + container.get("args", [])], variables


def localize_variables(variables, port, **hosts):
    """Return `variables` for a local process on `port`.

    `hosts` maps service names to local ports; other hosts map to a closed port.
    """

    def replace_address(match):
        return f"{LOOPBACK}:{next((port for name, port in hosts.items() if name in match[1]), 1)}"

    localized = {
        name: re.sub(r"(?<=[/@])([\w.-]+):\d+", replace_address, value) for name, value in variables.items()
    }
    for path_variable in ("PATH", "HOME", "HF_HOME", "GROUNDPLAN_CACHE_DIR", "GROUNDPLAN_DATA_DIR"):
        localized.pop(path_variable, None)
    if "GROUNDPLAN_CONFIG" in localized:
        localized["GROUNDPLAN_CONFIG"] = str(ROOT / "docker" / localized["GROUNDPLAN_CONFIG"].lstrip("/"))
    return localized | {"GROUNDPLAN_HOST": LOOPBACK, "GROUNDPLAN_PORT": str(port)}


def build_host_environment(*directories):
    """Return the variables that locate the programs and downloads that the image would contain."""
    inherited_pattern = re.compile(r"HOME|PYTHONPATH|XDG_CACHE_HOME|HF_.*|GROUNDPLAN_CACHE_DIR")
    path = [*directories, Path(sys.executable).parent, ROOT / "docker", os.environ["PATH"]]
    inherited = {name: value for name, value in os.environ.items() if inherited_pattern.fullmatch(name)}
    return inherited | {"PATH": os.pathsep.join(map(str, path))}


def write_wrapper_script(directory, program, *options):
    """Write a wrapper for `program` in `directory` that appends `options`, which bind it to loopback."""
    script = directory / program
    script.write_text(
        f'#!/bin/sh\nexec {shlex.quote(find_tool(program))} "$@" {shlex.join(map(str, options))}\n'
    )
    script.chmod(0o755)
    return directory


@contextmanager
def run_process(command, environment, is_ready):
    with subprocess.Popen(command, env=environment) as process:
        try:
            wait_until(lambda: process.poll() is not None or is_ready())
            assert process.poll() is None, f"{command} exited"
            yield process
        finally:
            process.terminate()


def is_responding(port, path):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://{LOOPBACK}:{port}{path}", trust_env=False).is_success
