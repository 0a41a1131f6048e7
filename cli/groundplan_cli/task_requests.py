"""Builds a request from files and options, opens a client for it, and maps errors to exit codes."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from groundplan import Client
from groundplan.client.scenes import to_list
from groundplan.config.options import CLIENT_TIMEOUT_S
from groundplan.errors import GroundplanError, InvalidRequest, create_field_error
from groundplan.io.files import STDIN, describe_path, is_json, read_text
from groundplan.io.request_files import Fields, read_plan_file, read_scene_file
from groundplan.io.sexpr import has_definition
from groundplan.worlds.registry import WORLDS
from groundplan_cli.app import escape_control_characters, print_error
from groundplan_cli.options import load_settings

EXIT_REJECTED, EXIT_INVALID_INPUT, EXIT_NO_ANSWER = 1, 2, 3
_EXIT_CODES = {
    **dict.fromkeys(("no_plan", "no_trajectory", "unsure", "rejected"), EXIT_REJECTED),
    **dict.fromkeys(("invalid_request", "too_large"), EXIT_INVALID_INPUT),
}
TASK_FIELDS = ("instruction", "goals", "ordered_goals", "must_do")
_FLAGS = {"ordered_goals": "--ordered-goal", "goals": "--goal", "must_do": "--must-do", "avoid": "--avoid"}


def build_request(scene: Path | None, domain: Path | None, plan: Path | None, **options: Any) -> Fields:
    """Return request fields from the files `scene`, `domain` and `plan`, and from `options`.

    `scene` may hold a whole request. `plan` overrides it, and `options` override both; `avoid` lists are
    merged.

    Raises:
        InvalidRequest: A file is invalid, several files are stdin, or a PDDL problem has no domain.
    """
    if [scene, domain, plan].count(STDIN) > 1:
        raise InvalidRequest("only one file can come from standard input")
    fields = read_scene_file(scene) if scene else {}
    given_options = {name: value for name, value in options.items() if value is not None}
    for overrides in (read_plan_file(plan) if plan else {}, given_options):
        if overrides.keys() & {"instruction", "goals", "ordered_goals"}:  # A new task replaces the old one.
            fields = omit_fields(fields, *TASK_FIELDS)
        match fields.get("avoid"), overrides.get("avoid"):
            # An override never removes an `avoid` entry.
            case str() | list() as existing, str() | list() as additional:
                overrides["avoid"] = to_list(existing) + [
                    x for x in to_list(additional) if x not in to_list(existing)
                ]
        fields |= overrides
    if domain:
        is_name = str(domain).replace("-", "_").isidentifier() and domain != STDIN and not domain.exists()
        fields["domain"] = str(domain) if is_name else read_text(domain)
        fields["world"] = options.get("world") or "pddl"
    if not isinstance(fields.setdefault("world", WORLDS.infer_name(fields.get("scene"))), str):
        raise create_field_error("world", "must be a string")
    if scene and fields["world"] == "pddl" and "domain" not in fields:
        raise InvalidRequest(
            f"{describe_path(scene)} is a PDDL problem; add --domain FILE, or --world behavior"
        )
    return fields


def is_domain_file(path: Path) -> bool:
    """Return whether `path` is a regular file that defines a PDDL domain and no problem."""
    text = read_text(path) if path.is_file() else ""
    return not is_json(text) and has_definition(text, "domain") and not has_definition(text, "problem")


def parse_ordered_goals(options: list[str] | None) -> Fields:
    """Return the `ordered_goals` field for `options`, each a list of facts separated by `;`."""
    stages = [[fact.strip() for fact in option.split(";") if fact.strip()] for option in options or ()]
    return {"ordered_goals": stages} if stages else {}


def omit_fields(fields: Fields, *names: str) -> Fields:
    """Return a copy of `fields` without the keys `names`."""
    return {name: value for name, value in fields.items() if name not in names}


@contextmanager
def open_client(context: typer.Context) -> Iterator[Client]:
    """Yield a client for the `--url` in `context`, or else an in-process client with its hosted models
    running.
    """
    if url := context.params["url"]:
        with Client(url, api_key=context.params["api_key"], timeout=CLIENT_TIMEOUT_S) as client:
            yield client
        return
    from groundplan_cli.models import run_hosted_models

    with (
        run_hosted_models(load_settings(context)) as settings,
        Client(settings=dict(settings), timeout=None) as client,
    ):
        yield client


@contextmanager
def exit_on_error(as_json: bool) -> Iterator[None]:
    """Print a GroundplanError from the block, also as JSON if `as_json`, and exit.

    The exit code is 1 for a refused task, 2 for invalid input, and 3 for any other error.
    """
    try:
        yield
    except GroundplanError as error:
        if as_json:
            typer.echo(json.dumps({"code": error.code, "detail": error.detail, **error.extra}))
        print_error(error)
        for interpretation in error.extra.get("readings", []):
            options = (
                part
                for name, flag in _FLAGS.items()
                for x in interpretation.get(name, [])
                for part in (flag, x if isinstance(x, str) else "; ".join(x))
            )
            typer.echo(f"  it may mean: {escape_control_characters(shlex.join(options))}", err=True)
        raise typer.Exit(_EXIT_CODES.get(error.code, EXIT_NO_ANSWER)) from None
