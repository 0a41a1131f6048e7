"""Commands that evaluate a model by itself, and compare two evaluations."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from groundplan.config.options import create_option
from groundplan_cli.app import escape_control_characters, register_command


@register_command("evaluate")
def evaluate_model(
    prompts: Annotated[Path, typer.Argument(help="Output of `groundplan prompts`, or some of its rows.")],
    model_url: Annotated[str, create_option("model_url", "The model's OpenAI base URL.")],
    model: Annotated[str, create_option("model", "The model's name at --model-url.")],
    output: Annotated[Path, create_option("output", "The run's directory. An existing run resumes.", "-o")],
    concurrency: Annotated[int, create_option("concurrency", "Requests in flight (8).", min=1, max=256)] = 8,
    temperature: Annotated[float, create_option("temperature", "The sampling temperature (0).", min=0)] = 0,
    max_tokens: Annotated[
        int | None, create_option("max_tokens", "The limit on an output (the server's).", min=1)
    ] = None,
    module: Annotated[
        Literal["gi", "sd", "as", "tm"] | None,
        create_option("module", "By default, inferred from the prompts."),
    ] = None,
    allow_url_change: Annotated[
        bool, create_option("allow_url_change", "Resume a run whose model has moved to another URL.")
    ] = False,
) -> None:
    """Score a model's own outputs, with no planner, library or repair. The last line is a JSON summary.

    The model's key is read from GROUNDPLAN_MODEL_API_KEY. Exits with 3 if a call to the model failed.
    """
    import asyncio

    from filelock import FileLock, Timeout
    from pydantic import ValidationError
    from yarl import URL

    from groundplan.config.schema import RemoteModel
    from groundplan.errors import InvalidRequest, create_field_error
    from groundplan.models.wire import Query
    from groundplan_cli.evaluation import graders, prompt_rows, results, run_directory, sampling

    try:
        remote = RemoteModel(url=model_url, model=model, api_key_env="GROUNDPLAN_MODEL_API_KEY")
    except ValidationError as error:
        raise create_field_error("--model-url", error.errors()[0]["msg"]) from None
    rows, run = prompt_rows.read_prompt_rows(prompts), run_directory.RunDirectory(output)
    is_benchmark = next(iter(rows.values())).task is None
    grader = graders.BenchmarkGrader(rows, module) if is_benchmark else graders.TaskGrader(rows)
    query = Query(
        [],
        temperature,
        max_tokens=max_tokens or 0,
        unset_fields=frozenset(() if max_tokens else ["max_tokens"]),
    )
    # The stored URL has no credentials and no query, which can hold a key.
    address = str(URL(str(remote.url)).with_user(None).with_query(None)).rstrip("/")
    settings = {"model": model, "model_url": address, "temperature": temperature, "max_tokens": max_tokens}
    digests = {identifier: row.digest for identifier, row in rows.items()}
    summary: dict[str, Any] = {"score": None, "model": model, "tasks": 0, "unanswered_tasks": len(rows)}
    output.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(output / ".lock", blocking=False):
            outputs = run.prepare_run(settings, digests, allow_url_change)
            sampler = sampling.OutputSampler(remote, query, run, concurrency)
            failures = asyncio.run(sampler.sample_outputs(rows, outputs))
            run.write_json("failed_calls.json", {task: error.detail for task, error in failures.items()})
            if outputs:
                typer.echo(f"Scoring {len(outputs)} outputs", err=True)
                grades = grader.grade_outputs(outputs, run)
                summary = results.write_results(run, model, rows, grades, len(failures))
    except Timeout:
        raise InvalidRequest(f"another evaluation is writing to {output}") from None
    if failures:
        message = (
            f"{len(failures)} of {len(rows)} prompts got no output, and the score leaves them out: "
            f"{next(iter(failures.values())).detail}. Repeat the command to retry them."
        )
        typer.echo(escape_control_characters(message), err=True)
    typer.echo(json.dumps(summary))
    if failures:
        raise typer.Exit(3)


@register_command("compare")
def compare_evaluations(
    run_a: Annotated[Path, typer.Argument(help="The directory of an evaluation.")],
    run_b: Annotated[Path, typer.Argument(help="The directory of the evaluation to compare with it.")],
) -> None:
    """List the tasks that changed between two evaluations. The last line is JSON, with a paired test."""
    from groundplan_cli.evaluation.results import compare_runs
    from groundplan_cli.evaluation.run_directory import RunDirectory

    comparison = compare_runs(RunDirectory(run_a), RunDirectory(run_b))
    for change in ("improved", "regressed"):
        for task, description in comparison[change].items():
            typer.echo(escape_control_characters(f"{change} {task}: {description}"))
        comparison[change] = list(comparison[change])
    typer.echo(json.dumps(comparison))
