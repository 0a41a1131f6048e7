"""Commands for the benchmark's prompts and scores."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from groundplan.config.options import ConfigFile, Model, Url, create_option
from groundplan_cli.app import escape_control_characters, register_command
from groundplan_cli.options import (
    ApiKey,
    Deadline,
    EaiWheel,
    EncoderDir,
    Examples,
    HostedUrl,
    ModelUrl,
    Offline,
    Profile,
    World,
    load_settings,
)


@register_command("answer")
def answer_prompts(
    context: typer.Context,
    prompts: Annotated[Path, typer.Argument(help="A JSON list, or JSON Lines, of {identifier, llm_prompt}.")],
    output: Annotated[
        Path, create_option("output", "Where to write the {identifier, llm_output, source} list.", "-o")
    ],
    url: Url = None,
    api_key: ApiKey = None,
    leave_one_out: Annotated[
        bool, create_option("leave_one_out", "Exclude library examples that have each task's name.")
    ] = False,
    profile: Profile = None,
    config: ConfigFile = None,
    model_url: ModelUrl = None,
    model: Model = None,
    hosted_url: HostedUrl = None,
    deadline_s: Deadline = None,
    examples: Examples = None,
    offline: Offline = False,
    eai_wheel: EaiWheel = None,
    encoder_dir: EncoderDir = None,
) -> None:
    """Answer a file of benchmark prompts. Exits with 1 if a row failed; the others are still written."""
    from groundplan_cli import batch_answers

    if url:
        answerer = batch_answers.open_remote_answerer(url, api_key, leave_one_out)
    else:
        answerer = batch_answers.open_local_answerer(load_settings(context), leave_one_out)
    if not batch_answers.answer_file(prompts, output, answerer):
        raise typer.Exit(1)


@register_command("score")
def score_answers(
    files: Annotated[list[Path], typer.Argument(help="Output of `groundplan answer`.")],
    module: Annotated[
        Literal["gi", "sd", "as", "tm"] | None,
        create_option("module", "By default, inferred from the answers."),
    ] = None,
    sample: Annotated[int | None, create_option("sample", "Score a fixed sample of this many tasks.")] = None,
    world: Annotated[
        World | None, create_option("world", "By default, inferred from the identifiers.")
    ] = None,
    html: Annotated[
        Path | None, create_option("html", "Also write a report, with a trace of each failure.")
    ] = None,
    unseen: Annotated[
        list[Path] | None,
        create_option("unseen", "A file whose model never saw these tasks. The report marks it as unseen."),
    ] = None,
) -> None:
    """Score answers with the benchmark's own scorer. Prints one JSON object for each file."""
    from groundplan.eai.scoring import score_file
    from groundplan.io.files import prepare_output_path

    unseen_files = {file.resolve(): file for file in unseen or []}
    files += [
        file for resolved_path, file in unseen_files.items() if resolved_path not in map(Path.resolve, files)
    ]
    if html:
        prepare_output_path(html, files)
    runs = []
    for file in files:
        scored = score_file(file, module, sample, world)
        runs.append((scored, "unseen" if file.resolve() in unseen_files else "seen"))
        typer.echo(json.dumps(scored.to_summary()))
        if scored.sources:
            counts = ", ".join(f"{name} {count}" for name, count in scored.row_counts_by_source.items())
            typer.echo(escape_control_characters(f"{file}: rows by source: {counts}"), err=True)
        if scored.unscored_tasks and not sample:
            typer.echo(f"{file}: the official scorer skips {len(scored.unscored_tasks)} rows", err=True)
        if scored.unanswered_count:
            fraction = f"{scored.unanswered_count} of {scored.findings['tasks']}"
            typer.echo(f"{file} has no answer to {fraction} tasks, which count as wrong", err=True)
    if html:
        from groundplan.score_report import write_report

        write_report(runs, html)
        typer.echo(f"The report is in {html}", err=True)


@register_command("prompts")
def export_prompts(
    module: Annotated[
        Literal["gi", "sd", "as", "tm"], typer.Argument(help="Goals, subgoals, actions or transitions.")
    ],
    output: Annotated[
        Path, create_option("output", "Where to write the {identifier, llm_prompt} list.", "-o")
    ],
    world: Annotated[
        World, create_option("world", "The world of the prompts (virtualhome).")
    ] = "virtualhome",
    generate: Annotated[
        int | None,
        create_option("generate", "For `as`: write this many new tasks for `evaluate` instead.", min=1),
    ] = None,
    seed: Annotated[int, create_option("seed", "The random seed of --generate (0).")] = 0,
) -> None:
    """Write the benchmark's public prompts for one module."""
    from groundplan.eai.scoring import write_prompts
    from groundplan.errors import create_field_error
    from groundplan.io.files import prepare_output_path

    if not generate:
        write_prompts(module, output, world)
        return
    if module != "as":
        raise create_field_error("--generate", f"only the module `as` has generated tasks, not `{module}`")
    from groundplan_cli.evaluation.prompt_rows import generate_prompt_rows

    prepare_output_path(output, [])
    output.write_text(json.dumps(generate_prompt_rows(world, generate, seed)) + "\n")
