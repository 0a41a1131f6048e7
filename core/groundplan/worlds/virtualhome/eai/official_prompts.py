"""Formats a typed task with the benchmark's own templates, on which its fine-tuned models were trained."""

from typing import Any, cast

from groundplan.eai.prompt_text import fill_template
from groundplan.eai.wheel import Wheel
from groundplan.logic.goal import Goal
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, SubgoalsTask, Task, TransitionsTask
from groundplan.worlds.virtualhome.eai import action_prompts, subgoal_prompts
from groundplan.worlds.virtualhome.eai.prompt_fields import PromptFieldBuilder
from groundplan.worlds.virtualhome.partial_scene import PartialGraph


class OfficialPrompts:
    """The benchmark's prompt templates from `wheel`. `field_builder` selects the scene content for them."""

    def __init__(self, wheel: Wheel, field_builder: PromptFieldBuilder) -> None:
        self._field_builder = field_builder
        self._goal_template = wheel.read_template("goal_interpretation/prompts/one_shot.py", "prompt")
        self._action_template = wheel.read_template("action_sequencing/prompts/one_shot.py", "prompt")
        self._transition_template = wheel.read_template("transition_modeling/prompts/one_shot.py", "prompt")
        parts = ("system_prompt", "target_task_prompt")
        self._subgoal_template = "".join(
            wheel.read_template("subgoal_decomposition/prompts/meta_prompt.py", p) for p in parts
        )
        self._possible_states = wheel.read_resource("object_states.json")
        self._goal_vocabulary = {
            "relation_types": str(wheel.read_resource("virtualhome/relation_types.json")),
            "action_space": str(wheel.read_resource("virtualhome/action_space.json")),
            "rel_obj_pairs": str(wheel.read_resource("virtualhome/relation_object_pairs.json")),
        }

    def format_action_prompt(self, partial_graph: PartialGraph, goal: Goal) -> str:
        """Return the action-sequencing prompt for `partial_graph` and `goal`."""
        prefix, suffix = (
            self._action_template.rpartition("Input:")[0],
            self._action_template.rpartition("<action_goals>")[2],
        )
        return prefix + action_prompts.format_action_task(partial_graph, goal) + "\n" + suffix

    def format_prompt(self, task: Task[Any]) -> str:
        """Return the official prompt for `task`."""
        if isinstance(task, TransitionsTask):
            return fill_template(
                self._transition_template,
                problem_file="",
                action_handlers=self._field_builder.format_empty_schemas(task),
            )
        partial_graph = self._field_builder.build_partial_graph(task)
        if isinstance(task, ActionsTask):
            return self.format_action_prompt(partial_graph, task.problem.goal)
        if isinstance(task, SubgoalsTask):
            fields = subgoal_prompts.format_subgoal_fields(partial_graph, task.problem.goal)
            return fill_template(self._subgoal_template, task_name=task.title or "Household chores", **fields)
        objects = (
            f"{obj.class_name}, initial states: {sorted(obj.states)}, possible states: "
            f"{[state.upper() for state in self._possible_states.get(obj.class_name, [])]}\n"
            for obj in partial_graph.objects.values()
        )
        instruction = cast(GoalsTask, task).instruction
        goal = f"Goal name: {task.title or instruction}\n\nGoal description: {instruction}\n\n"
        object_listing = "".join(dict.fromkeys(objects))
        return fill_template(
            self._goal_template, object_in_scene=object_listing, goal_str=goal, **self._goal_vocabulary
        )
