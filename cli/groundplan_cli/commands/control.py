"""`groundplan trajectory`."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from groundplan.config.options import ConfigFile, Model, Url, create_option
from groundplan_cli.app import escape_control_characters, register_command
from groundplan_cli.commands.planning import AsJson, Avoid, Goals
from groundplan_cli.options import ApiKey, Deadline, HostedUrl, ModelUrl, Offline, Profile


@register_command("trajectory")
def find_trajectory(
    context: typer.Context,
    scene: Annotated[
        Path,
        typer.Argument(help="A Meta-World task such as reach-v3, or a file: a scene, a request or MJCF."),
    ],
    instruction: Annotated[str | None, typer.Argument(help="What to do, in English.")] = None,
    seed: Annotated[int | None, create_option("seed", "The seed of the Meta-World scene (0).")] = None,
    goals: Goals = None,
    avoid: Avoid = None,
    plan: Annotated[Path | None, create_option("plan", "A file with the symbolic plan to execute.")] = None,
    cost_program: Annotated[
        Path | None, create_option("cost_program", "A JSON file with a cost program or a saved response.")
    ] = None,
    solver: Annotated[
        Literal["mpc", "value_map", "keypoint", "policy"] | None,
        create_option("solver", "By default, the simulator chooses."),
    ] = None,
    video: Annotated[Path | None, create_option("video", "Also write the replay to this .mp4 file.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
    deadline_s: Deadline = None,
    profile: Profile = None,
    config: ConfigFile = None,
    model_url: ModelUrl = None,
    model: Model = None,
    hosted_url: HostedUrl = None,
    offline: Offline = False,
) -> None:
    """Find a robot trajectory, and verify it in the simulator. It needs the `control` extra.

    Exits with 1 if none is verified, 2 on invalid input, 3 if the service fails or times out.
    """
    from groundplan.api.trajectories import TrajectoryRequest
    from groundplan.control.files import read_program_file, read_trajectory_file
    from groundplan.control.video import check_video_path, write_video
    from groundplan.io.files import prepare_output_path
    from groundplan.io.request_files import read_plan_file
    from groundplan_cli import task_requests

    with task_requests.exit_on_error(as_json):
        is_task_name = (
            str(scene).replace("-", "_").isidentifier() and scene.name != "-" and not scene.is_file()
        )
        fields: dict[str, Any] = (
            {"scene": {"simulator": "metaworld", "task": str(scene)}}
            if is_task_name
            else read_trajectory_file(scene)
        )
        if seed is not None:
            fields["scene"]["seed"] = seed
        task = {
            "instruction": instruction,
            "goals": goals,
            "plan": plan and read_plan_file(plan)["plan"],
            "cost_program": cost_program and read_program_file(cost_program),
        }
        if any(value is not None for value in task.values()):  # A new task replaces the file's.
            fields |= task | {"ordered_goals": None}
        fields |= {name: value for name, value in (("solver", solver), ("deadline_s", deadline_s)) if value}
        request = TrajectoryRequest.from_fields(fields)
        if avoid:  # It adds to the file's entries.
            request = TrajectoryRequest.from_fields(fields := fields | {"avoid": [*request.avoid, *avoid]})
        if video:
            check_video_path(video)
            prepare_output_path(video, filter(None, [scene, plan, cost_program]))
        with task_requests.open_client(context) as client:
            response = client.trajectories(**fields)
        if as_json:
            typer.echo(json.dumps(response.model_dump(exclude_unset=True)))
        else:
            step_count, stages = len(response.trajectory.actions), response.cost_program.stages
            lines = [
                *([f"Goals: {', '.join(response.goals)}"] if response.goals else []),
                *([f"Avoid: {', '.join(response.avoid)}"] if response.avoid else []),
                *([f"Plan: {', '.join(response.plan)}"] if response.plan else []),
                f"Stages ({response.source}): {', '.join(stage.name for stage in stages)}",
                f"Trajectory ({response.solver}): {step_count} actions, "
                f"{step_count * response.trajectory.step_duration_s:.1f} s; --json prints them",
                f"Verdict: {response.verdict.status}",
                *(f"Assumes that {assumption}" for assumption in response.verdict.assumptions),
            ]
            typer.echo("\n".join(map(escape_control_characters, lines)))
        if video:
            write_video(request, response, video)
            typer.echo(f"The video is in {video}", err=True)
