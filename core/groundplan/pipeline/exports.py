"""Converts a validated plan to the format that a request's `export` names."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from groundplan.api import ScheduleEntry
from groundplan.errors import attribute_errors_to_field, create_field_error, quote_text
from groundplan.logic.atoms import Action
from groundplan.planning.behavior_tree import TreeStep, format_behavior_tree
from groundplan.planning.problem import Problem, SearchNode
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.protocol import World


class ExportTask(NamedTuple):
    """A `plan` that is valid for `problem`, its `schedule` if it has one, and the `format` to write."""

    format: str
    problem: Problem[Any]
    plan: Sequence[Action]
    schedule: Sequence[ScheduleEntry] | None = None


class PlanExporter(ABC):
    """Capability: the world writes its plans in `export_formats`."""

    export_formats: Collection[str]

    @abstractmethod
    def export_plan(self, task: ExportTask, deadline: Deadline) -> str:
        """Return the plan of `task` as text. Raises ValueError if the format cannot express it."""


def check_export_format(world: World[Any, Any], export_format: str | None) -> None:
    """Raise InvalidRequest unless `export_format` is None or a format of `world`."""
    exporter = world.get_capability(PlanExporter)
    formats = exporter.export_formats if exporter else ()
    if export_format is not None and export_format not in formats:
        options = f"choose from {', '.join(formats)}" if formats else "it has no export format"
        raise create_field_error(
            "export", f"the {world.name} world cannot export {quote_text(export_format)}; {options}"
        )


def run_export(world: World[Any, Any], task: ExportTask, deadline: Deadline) -> str:
    """Return the text that `world` writes for `task`. Raises InvalidRequest if the plan does not fit."""
    exporter = world.get_capability(PlanExporter)
    assert exporter is not None
    with attribute_errors_to_field("export"):
        return exporter.export_plan(task, deadline)


def format_sequential_tree(task: ExportTask, deadline: Deadline) -> str:
    """Return a behavior tree that executes the plan of `task` in order and checks each step's main effect."""
    problem, steps = task.problem, []
    node = SearchNode(problem.scene.initial_state)
    for action in task.plan:
        deadline.raise_if_expired()
        effect = problem.scene.get_primary_effect(node.state, action)
        node = problem.apply_action(node, action)
        checks = [str(effect)] if effect and problem.scene.evaluate_fact(node.state, effect) else []
        steps.append(TreeStep(action.verb, str(action), postconditions=checks))
    return format_behavior_tree(steps, map(str, problem.goal.conditions), deadline)
