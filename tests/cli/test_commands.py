import json
import subprocess
import sys

import httpx
import pytest
from typer.testing import CliRunner

from groundplan.eai.scoring import detect_module
from groundplan.runtime.loopback import find_free_port
from groundplan_benchmarks.harness.servers import serve_gateway
from groundplan_cli.main import app
from support import build_virtualhome_request
from support.prompts import ACTION_PROMPT, SUBGOAL_PROMPT, TRANSITION_PROMPT

ROWS = [
    {"identifier": name, "llm_prompt": prompt}
    for name, prompt in {"as": ACTION_PROMPT, "sd": SUBGOAL_PROMPT, "tm": TRANSITION_PROMPT}.items()
]


def run_cli(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def run_answer_command(directory, content, *options):
    (directory / "in.json").write_bytes(
        content if isinstance(content, bytes) else json.dumps(content).encode()
    )
    result = run_cli("answer", directory / "in.json", "-o", directory / "out.json", *options)
    return result, json.loads((directory / "out.json").read_text()) if (
        directory / "out.json"
    ).exists() else None


def test_local_and_remote_answers_match(tmp_path, gateway):
    result, answers = run_answer_command(tmp_path, json.dumps(ROWS).encode("utf-16"))
    assert result.exit_code == 0
    assert [detect_module([row["llm_output"]], "") for row in answers] == [row["identifier"] for row in ROWS]
    assert run_answer_command(tmp_path, ROWS, "--url", gateway)[1] == answers


@pytest.mark.parametrize("remote", [False, True])
def test_invalid_rows_are_reported_and_valid_rows_written(tmp_path, gateway, remote):
    rows = [ROWS[0], {"identifier": "[b]chat", "llm_prompt": "Hello"}, 7, ROWS[0], ROWS[1]]
    result, answers = run_answer_command(tmp_path, rows, *["--url", gateway] * remote)
    assert result.exit_code == 1
    assert [row["identifier"] for row in answers] == ["as", "sd"]
    for message in ("row 2 ('[b]chat'):", "row 3: a row needs", "row 4 ('as'): an earlier row"):
        assert message in result.stderr


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b"[{", [], "must hold a JSON list"),
        ({"rows": []}, [], "must hold a JSON list"),
        (ROWS, ["--url", f"http://127.0.0.1:{find_free_port()}"], "cannot reach a groundplan service"),
    ],
)
def test_fatal_error_exits_without_writing_output(tmp_path, content, options, cause):
    result, answers = run_answer_command(tmp_path, content, *options)
    assert (result.exit_code, answers) == (1, None)
    assert cause in result.stderr


def test_input_file_is_never_overwritten(tmp_path):
    (prompts := tmp_path / "in.json").write_text(json.dumps(ROWS))
    assert run_cli("answer", prompts, "-o", prompts).exit_code == 1
    assert json.loads(prompts.read_text()) == ROWS


def test_non_loopback_host_requires_api_keys():
    result = run_cli("serve", "--host", "robots.invalid")
    assert result.exit_code == 1
    assert "set GROUNDPLAN_API_KEYS" in result.stderr


def test_fetch_reports_ready_for_offline_use(wheel, encoder):
    assert "Ready to run offline" in run_cli("fetch").stdout


def test_service_plans_without_downloads(tmp_path):
    empty = {"GROUNDPLAN_CACHE_DIR": str(tmp_path), "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    with (
        serve_gateway("--offline", variables=empty) as url,
        httpx.Client(base_url=url, trust_env=False) as client,
    ):
        assert client.get("/readyz").json()["missing"] == ["wheel", "encoder", "bddl"]
        assert (
            len(
                client.post(
                    "/v1/plan", json=build_virtualhome_request(instruction="turn on the toaster")
                ).json()["plan"]
            )
            == 2
        )
        assert (
            client.post("/v1/transitions", content=run_cli("example", "transitions").stdout).status_code
            == 503
        )


def test_encoder_runtime_writes_no_telemetry(encoder, tmp_path):
    from huggingface_hub.constants import HF_HUB_CACHE

    variables = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME"), str(tmp_path)) | {
        "HF_HUB_CACHE": HF_HUB_CACHE
    }
    code = "from groundplan.language.encoder import load_encoder; load_encoder(offline=True).encode(['cup'])"
    subprocess.run([sys.executable, "-c", code], env=variables, check=True)
    assert not list(tmp_path.iterdir())


def test_cli_import_loads_no_heavy_dependencies():
    code = "import sys, groundplan_cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"numpy", "fastapi", "pydantic", "httpx"}.isdisjoint(loaded.split())
