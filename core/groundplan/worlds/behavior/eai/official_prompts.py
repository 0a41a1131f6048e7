"""The benchmark's prompt templates, and its stored prompts for the 100 public tasks."""

import json
from collections.abc import Iterable
from typing import Any

from groundplan.eai.prompt_text import fill_template
from groundplan.eai.wheel import Wheel
from groundplan.worlds.behavior.eai.task_text import TaskSections
from groundplan.worlds.behavior.eai.transition_prompts import format_empty_schemas, load_benchmark_operators

_EVALUATION_DIRECTORY = "behavior_eval/evaluation"


class OfficialPrompts:
    """Renders the official BEHAVIOR prompts from the templates in `wheel`."""

    def __init__(self, wheel: Wheel) -> None:
        self._wheel = wheel
        self._operators = load_benchmark_operators(wheel)
        self._goals_template = self._read_resource(
            "goal_interpretation", "prompt_template/behavior_goal_interpretation.txt"
        )
        self._actions_template = self._read_template(
            "action_sequencing", "prompt_templates/one_shot.py", "prompt"
        )
        self._transitions_template = self._read_template(
            "transition_modeling", "prompt_templates/prompts.py", "prompt2"
        )
        self._subgoal_rules, self._subgoal_template = (
            self._read_template("subgoal_decomposition", "prompt_template/meta_prompt.py", name)
            for name in ("system_prompt", "target_task_info")
        )

    def render_goals_prompt(self, text: TaskSections) -> str:
        """Return the goal-interpretation prompt with the sections of `text`."""
        return fill_template(
            self._goals_template,
            object_in_scene=text.objects,
            all_initial_states=text.state,
            instructions_str=text.goals,
        )

    def render_subgoals_prompt(self, title: str, text: TaskSections) -> str:
        """Return the subgoal-decomposition prompt for the task `title` with the sections of `text`."""
        fields = {"relevant_objects": text.objects, "initial_states": text.state, "goal_states": text.goals}
        return self.prepend_subgoal_rules(fill_template(self._subgoal_template, task_name=title, **fields))

    def render_actions_prompt(self, text: TaskSections) -> str:
        """Return the action-sequencing prompt with the sections of `text`."""
        objects, state, goals = (f"{part}\n" for part in text)
        return self._actions_template.format(init_state=state, target_state=goals, obj_list=objects)

    def render_transitions_prompt(self, names: Iterable[str], problem: str = "") -> str:
        """Return the transition-modeling prompt for the operators `names` and the PDDL text `problem`."""
        schemas = format_empty_schemas(names, self._operators, ")")
        return self._transitions_template.format(problem_file=problem, action_handler=schemas)

    def load_stored_prompts(self, module: str) -> dict[str, str]:
        """Return the wheel's prompts for `module` (`gi`, `sd`, `as` or `tm`) by identifier.

        A few `sd` and `as` prompts have outdated goals.
        """
        if module == "gi":
            return dict(
                json.loads(
                    self._read_resource("goal_interpretation", "data/goal_interpretation_prompts.json")
                )
            )
        if module == "tm":  # The stored prompts list other operators than the scorer checks.
            directory = "virtualhome_eval/resources/behavior/problem_pddl"
            return {
                task: self.render_transitions_prompt(
                    [n.replace("-", "_") for n in names], self._wheel.read_text(f"{directory}/{task}.pddl")
                )
                for task, names in self._wheel.read_resource("behavior/id2action.json").items()
            }
        name = "action_sequencing" if module == "as" else "subgoal_decomposition"
        rows: list[dict[str, Any]] = json.loads(self._read_resource(name, "prompts/helm_prompts.json"))
        complete_prompt = str if module == "as" else self.prepend_subgoal_rules
        return {row["identifier"]: complete_prompt(row["llm_prompt"]) for row in rows}

    def prepend_subgoal_rules(self, task: str) -> str:
        """Return the subgoal `task` text preceded by the official system prompt."""
        return f"{self._subgoal_rules}\n\n{task}"

    def _read_resource(self, module: str, file: str) -> str:
        return self._wheel.read_text(f"{_EVALUATION_DIRECTORY}/{module}/resources/{file}")

    def _read_template(self, module: str, file: str, name: str) -> str:
        return self._wheel.read_template(f"{module}/resources/{file}", name, _EVALUATION_DIRECTORY)
