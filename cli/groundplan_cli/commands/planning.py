"""Commands for a single task: `plan`, `verify` and `example`."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from groundplan.config.options import ConfigFile, Model, Url, create_option
from groundplan_cli.app import register_command
from groundplan_cli.options import ApiKey, Deadline, Examples, HostedUrl, ModelUrl, Offline, Profile

AnyWorld = Literal["virtualhome", "behavior", "pddl"]
SceneFile = Annotated[
    Path, typer.Argument(help="A scene or a request as JSON, or a BDDL or PDDL problem. `-` is stdin.")
]
Goals = Annotated[
    list[str] | None, create_option("goal", "A fact to hold at the end. Repeat it for more.", "-g")
]
OrderedGoals = Annotated[
    list[str] | None,
    create_option(
        "ordered_goal", "Facts to hold together at some point, separated by `;`. Repeat it, in order."
    ),
]
MustDo = Annotated[
    list[str] | None, create_option("must_do", "A verb or action to perform. Repeat it, in order.")
]
Avoid = Annotated[
    list[str] | None, create_option("avoid", "An object not to handle, or a fact never to hold.")
]
Skills = Annotated[
    list[str] | None, create_option("skill", "A verb that the robot has. By default it has all.")
]
Domain = Annotated[
    Path | None, create_option("domain", "The PDDL domain: a file, or a name from the config.")
]
WorldOption = Annotated[
    AnyWorld | None, create_option("world", "By default, inferred from the scene.", case_sensitive=False)
]
AsJson = Annotated[bool, create_option("json", "Print the answer, or the error, as JSON.")]
_SOLUTION_HEADER = ";;;; Solution Found\n"  # PlanSys2 reads the lines after it; VAL skips it as a comment.
# PlanSys2 checks a domain by solving a problem that has nothing but a `:domain`.
_EMPTY_PROBLEM = re.compile(r"\A(\(define \(problem [\w-]+\) \(:domain [\w-]+\))\)\s*\Z")
_PLANNING_ONLY_FIELDS = ("instruction", "example", "search", "export")


@register_command("plan")
def plan_task(
    context: typer.Context,
    scene: SceneFile,
    instruction: Annotated[
        str | None, typer.Argument(help="What to do, in English. After a PDDL domain: the problem file.")
    ] = None,
    goals: Goals = None,
    ordered_goals: OrderedGoals = None,
    must_do: MustDo = None,
    avoid: Avoid = None,
    skills: Skills = None,
    domain: Domain = None,
    search: Annotated[
        Literal["first", "best"] | None, create_option("search", "PDDL: the first plan, or the best in time.")
    ] = None,
    export: Annotated[
        str | None,
        create_option("export", "Print only the plan, as behaviortree, plansys2 or virtualhome_script."),
    ] = None,
    world: WorldOption = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
    deadline_s: Deadline = None,
    profile: Profile = None,
    config: ConfigFile = None,
    model_url: ModelUrl = None,
    model: Model = None,
    hosted_url: HostedUrl = None,
    examples: Examples = None,
    offline: Offline = False,
) -> None:
    """Plan for an instruction or for goals. `plan DOMAIN PROBLEM` prints a PDDL planner's output.

    Exits with 1 if refused, 2 on invalid input, 3 if the service fails or times out.
    """
    from groundplan.api import ActionsResponse, PlanResponse
    from groundplan.errors import InvalidRequest
    from groundplan.io.request_files import extract_goal_fields
    from groundplan_cli import task_requests, terminal_output

    with task_requests.exit_on_error(as_json):
        file: Path | None = scene
        header = ""
        if not domain and instruction is not None and task_requests.is_domain_file(scene):
            domain, file, instruction = scene, Path(instruction), None
            if export is None:
                export, header = "plansys2", _SOLUTION_HEADER
        elif domain and instruction is None and " " in str(scene) and not os.path.lexists(scene):
            file, instruction = None, str(scene)  # A model writes the problem.
        if instruction is not None and (goals or ordered_goals):
            raise InvalidRequest("give an instruction or --goal, not both")
        task = {"instruction": instruction, "goals": goals, "must_do": must_do, "avoid": avoid}
        task |= task_requests.parse_ordered_goals(ordered_goals)
        limits = {"skills": skills, "search": search, "export": export, "deadline_s": deadline_s}
        fields = task_requests.build_request(file, domain, None, world=world, **task, **limits)
        fields = task_requests.omit_fields(fields, "plan", "changes")
        if header and isinstance(problem := fields.get("scene"), str):
            fields["scene"] = _EMPTY_PROBLEM.sub(r"\1 (:goal (and)))", problem)
        if isinstance(fields.get("scene"), dict) and not fields.keys() & set(task_requests.TASK_FIELDS):
            raise InvalidRequest("no task was given: add an instruction after the scene, or --goal")
        with task_requests.open_client(context) as client:
            answer: ActionsResponse = (client.plan if "instruction" in fields else client.actions)(**fields)
            if as_json:
                typer.echo(json.dumps(extract_goal_fields(fields) | answer.model_dump(exclude_unset=True)))
                return
            if answer.export is not None:
                typer.echo(header + answer.export, nl=False)
                return
            fields = task_requests.omit_fields(fields, *_PLANNING_ONLY_FIELDS) | extract_goal_fields(
                dict(answer)
            )
            if isinstance(answer, PlanResponse) and answer.problem:
                fields["problem"] = answer.problem
            verification = client.verify(plan=answer.plan, changes=True, **fields)
    terminal_output.print_task(fields, answer if isinstance(answer, PlanResponse) else None)
    terminal_output.print_plan(answer.plan, verification, answer)
    terminal_output.print_verdict(verification.verdict)
    if isinstance(answer, PlanResponse) and answer.problem:
        terminal_output.print_translation_notice()


@register_command("verify")
def verify_plan(
    context: typer.Context,
    scene: SceneFile,
    plan: Annotated[
        Path | None,
        typer.Argument(help="A planner's plan file, a JSON list, or the output of `plan --json`."),
    ] = None,
    goals: Goals = None,
    ordered_goals: OrderedGoals = None,
    must_do: MustDo = None,
    avoid: Avoid = None,
    skills: Skills = None,
    domain: Domain = None,
    world: WorldOption = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
    deadline_s: Deadline = None,
    offline: Offline = False,
) -> None:
    """Validate a plan with the world model.

    Exits with 1 if it fails, 2 on invalid input, 3 if the service fails or times out.
    """
    from groundplan.client.scenes import to_list
    from groundplan.errors import InvalidRequest
    from groundplan_cli import task_requests, terminal_output

    with task_requests.exit_on_error(as_json):
        task = {"goals": goals, "must_do": must_do, "avoid": avoid, "skills": skills}
        task |= task_requests.parse_ordered_goals(ordered_goals)
        fields = task_requests.build_request(scene, domain, plan, world=world, deadline_s=deadline_s, **task)
        fields = task_requests.omit_fields(fields, *_PLANNING_ONLY_FIELDS) | {"changes": True}
        if "plan" not in fields:
            raise InvalidRequest("no plan was given: add the plan file after the scene file")
        with task_requests.open_client(context) as client:
            verification = client.verify(**fields)
    if as_json:
        typer.echo(json.dumps(verification.model_dump(exclude_unset=True)))
    else:
        terminal_output.print_task(fields)
        terminal_output.print_plan(to_list(fields["plan"]), verification)
        has_goals = any(map(fields.get, ("goals", "ordered_goals", "must_do"))) or not isinstance(
            fields.get("scene"), dict
        )
        terminal_output.print_verdict(verification.verdict, has_goals)
    if verification.verdict.status == "rejected":
        raise typer.Exit(task_requests.EXIT_REJECTED)


@register_command("learn")
def learn_domain(
    context: typer.Context,
    traces: Annotated[Path, typer.Argument(help="A log of steps or traces, as JSON or JSON Lines.")],
    domain: Annotated[
        Path | None, create_option("domain", "A PDDL file that declares the types and predicates.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
    deadline_s: Deadline = None,
    offline: Offline = False,
) -> None:
    """Learn a PDDL domain from a log of actions, and print it.

    Exits with 2 on invalid input, 3 if the service fails or times out.
    """
    from groundplan.io.request_files import read_trace_file
    from groundplan_cli import task_requests

    with task_requests.exit_on_error(as_json):
        options: dict[str, Any] = {"domain": domain, "deadline_s": deadline_s}
        fields = read_trace_file(traces) | {name: value for name, value in options.items() if value}
        with task_requests.open_client(context) as client:
            answer = client.transitions(**fields)
    if as_json:
        typer.echo(json.dumps(answer.model_dump(exclude_unset=True)))
        return
    typer.echo(answer.domain)
    for assumption in answer.verdict.assumptions:
        typer.echo(f"; Assumes that {assumption}")


@register_command("example")
def print_example(
    what: Annotated[
        Literal["scene", "plan", "goals", "subgoals", "actions", "verify", "transitions"],
        typer.Argument(help="An endpoint, or `scene`."),
    ] = "plan",
    world: Annotated[
        AnyWorld, create_option("world", "The world of the scene (virtualhome).")
    ] = "virtualhome",
) -> None:
    """Print a demo scene, or an endpoint's request for that scene."""
    from importlib import import_module

    requests = import_module(f"groundplan.worlds.{world}.demo").demo_requests()
    if what != "scene":
        typer.echo(json.dumps(requests[what]))
    elif scene := requests["actions"].get("scene"):
        typer.echo(json.dumps(scene, indent=1))
    else:  # A PDDL problem needs its domain, so print the whole request.
        typer.echo(json.dumps(requests["actions"], indent=1))
