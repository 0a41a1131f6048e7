"""`groundplan evaluate` and `groundplan compare`, against a scripted model."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest
from typer.testing import CliRunner

from groundplan import Client
from groundplan.config.schema import RemoteModel
from groundplan.eai.scoring import benchmark_prompts
from groundplan.models.wire import Query
from groundplan_cli.evaluation.prompt_rows import PromptRow
from groundplan_cli.evaluation.run_directory import RunDirectory
from groundplan_cli.evaluation.sampling import OutputSampler
from groundplan_cli.evaluation.statistics import (
    compute_bootstrap_interval,
    compute_f1_score,
    compute_mcnemar_p_value,
    compute_permutation_p_value,
    compute_wilson_interval,
)
from groundplan_cli.main import app
from support.mock_model import HANG, HttpReply


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def run_evaluation(prompts, mock_server, directory, *options):
    model_options = ("--model-url", mock_server.url, "--model", "mock")
    return run_command("evaluate", prompts, *model_options, "-o", directory, *options)


def parse_last_line(result):
    return json.loads(result.stdout.splitlines()[-1])


def set_replies(mock_server, replies):
    mock_server.set_script(lambda request: replies.get(request["messages"][0]["content"], "<b>No.</b>"))


@pytest.fixture(scope="module", params=["virtualhome", "behavior"])
def generated(request, tmp_path_factory):
    """A file of three generated prompts, and a correct reply to each by prompt."""
    path = tmp_path_factory.mktemp("prompts") / "prompts.json"
    assert run_command("prompts", "as", "--generate", 3, "--world", request.param, "-o", path).exit_code == 0
    with Client() as client:
        rows = json.loads(path.read_text())
        return path, {row["llm_prompt"]: "\n".join(client.actions(**row["task"]).plan) for row in rows}


def test_runs_on_generated_tasks_are_scored_and_compared(generated, mock_server, tmp_path):
    path, replies = generated
    set_replies(mock_server, dict([*replies.items()][:1]))
    summary = parse_last_line(run_evaluation(path, mock_server, tmp_path / "a"))
    assert (summary["score"], summary["errors"]) == (33.3333, {"parse_error": 2})
    assert summary["confidence_interval"] == [6.15, 79.23]
    assert "&lt;b&gt;No." in (tmp_path / "a/report.html").read_text()
    set_replies(mock_server, replies)
    assert parse_last_line(run_evaluation(path, mock_server, tmp_path / "b"))["score"] == 100
    comparison = parse_last_line(run_command("compare", tmp_path / "a", tmp_path / "b"))
    assert (len(comparison["improved"]), comparison["regressed"], comparison["p_value"]) == (2, [], 0.5)


@pytest.mark.parametrize("generated", ["virtualhome"], indirect=True)
def test_run_resumes_with_only_the_unanswered_prompts(generated, mock_server, tmp_path):
    path, replies = generated
    set_replies(mock_server, replies | {(failing_prompt := next(iter(replies))): HttpReply(404)})
    result = run_evaluation(path, mock_server, tmp_path)
    summary = parse_last_line(result)
    assert (result.exit_code, summary["score"], summary["tasks"], summary["unanswered_tasks"]) == (
        3,
        100,
        2,
        1,
    )
    assert "1 of 3 prompts got no output" in result.stderr
    assert "leaves out 1 tasks" in (tmp_path / "report.html").read_text()
    with (tmp_path / "outputs.jsonl").open("a") as file:
        file.write('{"identifier": "cut off')
    set_replies(mock_server, replies)
    assert parse_last_line(run_evaluation(path, mock_server, tmp_path))["score"] == 100
    assert mock_server.get_prompts() == [failing_prompt]
    assert "temperature=0" in run_evaluation(path, mock_server, tmp_path, "--temperature", 1).stderr


@pytest.mark.parametrize("generated", ["virtualhome"], indirect=True)
def test_killed_run_keeps_its_outputs(generated, mock_server, tmp_path):
    path, replies = generated
    is_second_call_open = threading.Event()
    mock_server.set_script(next(iter(replies.values())), lambda _: is_second_call_open.set() or HANG)
    options = ("--model-url", mock_server.url, "--model", "mock", "--concurrency", "1", "-o", tmp_path)
    with subprocess.Popen([sys.executable, "-m", "groundplan_cli", "evaluate", path, *options]) as process:
        try:
            assert is_second_call_open.wait(120)
            assert "another evaluation" in run_evaluation(path, mock_server, tmp_path).stderr
        finally:
            process.kill()
    set_replies(mock_server, replies)
    assert parse_last_line(run_evaluation(path, mock_server, tmp_path))["score"] == 100
    assert sorted(mock_server.get_prompts()) == sorted([*replies][1:])


@pytest.mark.parametrize("generated", ["virtualhome"], indirect=True)
def test_directory_with_outputs_refuses_another_model(generated, mock_server, tmp_path):
    path, replies = generated
    mock_server.set_script(HttpReply(404), model="misspelled")
    result = run_evaluation(path, mock_server, tmp_path, "--model", "misspelled")
    assert (result.exit_code, parse_last_line(result)["score"]) == (3, None)
    set_replies(mock_server, replies)
    assert run_evaluation(path, mock_server, tmp_path).exit_code == 0
    assert "model='mock'" in run_evaluation(path, mock_server, tmp_path, "--model", "other").stderr
    url_option = ("--model-url", f"{mock_server.url}/moved?key=secret")
    assert "--allow-url-change" in run_evaluation(path, mock_server, tmp_path, *url_option).stderr
    assert run_evaluation(path, mock_server, tmp_path, *url_option, "--allow-url-change").exit_code == 0
    assert "secret" not in (tmp_path / "run.json").read_text()
    assert len(mock_server.get_prompts()) == len(replies)


def test_prompts_that_always_fail_do_not_block_the_others(mock_server, tmp_path):
    rows = {str(number): PromptRow(str(number), None) for number in range(7)}
    set_replies(mock_server, dict.fromkeys("01234", HttpReply(500)))
    remote = RemoteModel(url=mock_server.url, model="mock", retries=0)
    sampler = OutputSampler(remote, Query([]), RunDirectory(tmp_path), concurrency=1)
    failures = asyncio.run(sampler.sample_outputs(rows, outputs := {}))
    assert (sorted(outputs), sorted(failures)) == (["5", "6"], list("01234"))


@pytest.mark.parametrize("world", ["virtualhome", "behavior"])
@pytest.mark.parametrize("module", ["gi", pytest.param("tm", marks=pytest.mark.slow)])
def test_f1_runs_are_compared_by_their_own_score(simulator_factory, mock_server, tmp_path, world, module):
    prompts = dict([*benchmark_prompts(module, world).items()][:3])
    rows = [{"identifier": task, "llm_prompt": prompt} for task, prompt in prompts.items()]
    (path := tmp_path / "prompts.json").write_text(json.dumps(rows))
    with Client() as client:
        replies = [(prompt, client.answer(prompt).output) for prompt in prompts.values()]
    scores = []
    for name, reply_count in (("a", 1), ("b", 3)):
        set_replies(mock_server, dict(replies[:reply_count]))
        summary = parse_last_line(run_evaluation(path, mock_server, tmp_path / name))
        low, high = summary["confidence_interval"]
        assert low - 0.01 <= summary["score"] <= high + 0.01
        scores.append(summary["score"])
    assert "95% confidence interval" in (tmp_path / "a/report.html").read_text()
    comparison = parse_last_line(run_command("compare", tmp_path / "a", tmp_path / "b"))
    assert (comparison["test"], comparison["scores"]) == ("permutation", pytest.approx(scores, abs=0.01))
    assert set() < set(comparison["improved"]) <= set(prompts)


def test_benchmark_prompts_are_scored_by_the_official_scorer(simulator_factory, mock_server, tmp_path):
    prompts = benchmark_prompts("as")
    rows = [{"identifier": task, "llm_prompt": prompts[task]} for task in ("11_1", "27_2")]
    (path := tmp_path / "prompts.json").write_text(json.dumps(rows))
    plan = '{"WALK": ["floor_lamp", "1000"], "SWITCHON": ["floor_lamp", "1000"]}'
    set_replies(mock_server, {prompts["11_1"]: plan})
    summary = parse_last_line(run_evaluation(path, mock_server, tmp_path / "run"))
    assert summary["success_rate"] == summary["score"] == 100 / summary["tasks"]
    assert json.loads((tmp_path / "run/error_info.json").read_text())["11_1"] == {
        "executable": True,
        "actions": ["[WALK] <floor_lamp> (1000)", "[SWITCHON] <floor_lamp> (1000)"],
        "error_type": None,
        "error_action": None,
    }


def test_statistics_match_reference_values():
    assert compute_wilson_interval(0, 10) == [0, 27.75]
    assert compute_mcnemar_p_value(0, 0) == 1
    assert compute_mcnemar_p_value(9, 1) == pytest.approx(22 / 1024)
    hit, miss = [1, 0, 0], [0, 1, 1]
    assert compute_f1_score([hit, miss]) == compute_f1_score([[*hit, 1], [*miss, 0]]) == 50
    assert compute_bootstrap_interval([hit, miss] * 50) == pytest.approx([40, 60], abs=1)
    p_value = compute_permutation_p_value([miss] * 9 + [hit], [hit] * 9 + [miss])
    assert p_value == pytest.approx(22 / 1024, abs=0.005)
