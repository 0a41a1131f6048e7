"""Prompts that ask a model for a cost program, in the terms of Language to Rewards, VoxPoser or ReKep."""

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from groundplan.api import convert_validation_error
from groundplan.api.cost_programs import PROGRAM_FIELD_NAMES, Constraint, CostProgram, SolverName
from groundplan.config.schema import TRAJECTORY_ROUTE
from groundplan.control.functions import FUNCTION_NAMES
from groundplan.control.solving import SceneSummary
from groundplan.control.tasks import TrajectoryTask
from groundplan.io.json_extraction import iter_json_values
from groundplan.pipeline.prompting.prompter import BasePrompter, Prompt
from groundplan.pipeline.prompting.template_files import Templates

TEMPLATE_DIRECTORY = TRAJECTORY_ROUTE.partition("/")[0]
STYLES_BY_SOLVER: dict[SolverName, str] = {
    "mpc": "language_to_rewards",
    "value_map": "voxposer",
    "keypoint": "rekep",
}


def _create_object_schema(**properties: Any) -> dict[str, Any]:
    """Return the schema of an object with exactly `properties`, as strict structured output requires."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _create_array_schema(**properties: Any) -> dict[str, Any]:
    return {"type": "array", "items": _create_object_schema(**properties)}


_STRING = {"type": "string"}
_ANSWER_SCHEMA = _create_object_schema(
    stages=_create_array_schema(
        name=_STRING,
        costs=_create_array_schema(name=_STRING, expression=_STRING, weight={"type": "number"}),
        subgoal_constraints=_create_array_schema(name=_STRING, expression=_STRING),
        path_constraints=_create_array_schema(name=_STRING, expression=_STRING),
        gripper={"type": "string", "enum": ["open", "close", "keep", "free"]},
        grasp={"anyOf": [_STRING, {"type": "null"}]},
        release={"type": "boolean"},
        max_steps={"type": "integer"},
    )
)


@dataclass(frozen=True)
class CostProgramPrompter(BasePrompter):
    """Builds prompts from the template `trajectories.{style}`, and parses the answers as cost programs."""

    templates: Templates
    style: str

    def render_template(self, name: str, fields: dict[str, str]) -> str:
        """Return the control template `name` with `fields`, and with the answer format as `$format`."""
        answer_format = self.templates.render_template(
            self.templates.resolve_name(TEMPLATE_DIRECTORY, "program_format"),
            {"functions": ", ".join(FUNCTION_NAMES)},
        )
        return self.templates.render_template(
            self.templates.resolve_name(TEMPLATE_DIRECTORY, name), fields | {"format": answer_format}
        )

    def build_prompt(self, task: Any) -> Prompt:
        """Return the prompt for the trajectory task `task`."""
        summary: SceneSummary = task.summary
        fields = {
            "task": _describe_task(task),
            "variables": "\n".join(
                f"{name} = {value}" + (f"  ({note})" if (note := summary.descriptions.get(name)) else "")
                for name, value in summary.values.items()
            ),
            "max_steps": str(summary.max_steps),
            "step_duration_s": f"{summary.step_duration_s:.3g}",
        }
        return Prompt(self.render_template(f"trajectories.{self.style}", fields), False, _ANSWER_SCHEMA)

    def format_answer(self, prompt: Prompt, task: Any, answer: Any) -> str:
        """Return the cost program `answer` to `task` as JSON."""
        return str(task.format_answer(answer))

    def parse_answer(self, prompt: Prompt, task: Any, text: str) -> CostProgram:
        """Return the last cost program in the model's reply `text`, or raise ValueError."""
        for value in iter_json_values(text):
            if isinstance(value, dict) and "stages" in value:
                try:
                    return CostProgram.model_validate(value)
                except ValidationError as error:
                    raise ValueError(convert_validation_error(error, PROGRAM_FIELD_NAMES).detail) from None
        raise ValueError('it contains no JSON object with the key "stages"')


def _describe_task(task: TrajectoryTask) -> str:
    request = task.request

    def join_constraints(constraints: list[Constraint]) -> str:
        return "; ".join(constraint.expression for constraint in constraints)

    parts = {
        "Scene": getattr(request.scene, "task", None),
        "Instruction": request.instruction,
        "Steps": ", ".join(request.plan or ()),
        "At the end": "; ".join(filter(None, [*request.goals, join_constraints(request.goal_constraints)])),
        "In this order": "; then ".join(map(" and ".join, request.ordered_goals)),
        "Avoid": ", ".join(request.avoid),
        "At all times": join_constraints(request.path_constraints),
    }
    return "\n".join(f"{label}: {text}" for label, text in parts.items() if text)
