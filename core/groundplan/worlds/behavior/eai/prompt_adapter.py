"""Connects BEHAVIOR scenes, prompts and answer formats to the pipeline."""

from collections.abc import Mapping
from typing import Any

from groundplan.eai import transitions
from groundplan.eai.bddl import Bddl
from groundplan.eai.wheel import Wheel
from groundplan.errors import create_missing_download_error
from groundplan.language.encoder import SentenceEncoder
from groundplan.language.example_index import Example, ExampleIndex
from groundplan.logic.interpretation import Interpretation
from groundplan.pipeline.eai_adapter import EaiPromptAdapter, PromptFormat
from groundplan.pipeline.prompt_adapter import InstructionParser
from groundplan.pipeline.prompting.terse import TerseFields
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, Module, SubgoalsTask, Task, TransitionsTask
from groundplan.planning.problem import parse_planning_problem
from groundplan.worlds.behavior.eai import action_prompts, goal_prompts, scorer_reading, subgoal_prompts
from groundplan.worlds.behavior.eai.goal_prediction import GoalPredictor
from groundplan.worlds.behavior.eai.official_prompts import OfficialPrompts
from groundplan.worlds.behavior.eai.prompt_fields import build_scene_fields, get_official_sections, get_scene
from groundplan.worlds.behavior.eai.terse_prompts import build_terse_fields
from groundplan.worlds.behavior.eai.transition_prompts import (
    PDDL_PREDICATES,
    format_empty_schemas,
    load_benchmark_operators,
)
from groundplan.worlds.behavior.initial_state import ObjectDeclaration, build_initial_conditions
from groundplan.worlds.behavior.language import BehaviorInterpreter
from groundplan.worlds.behavior.objects import Taxonomy
from groundplan.worlds.behavior.parser import parse_scene_fact
from groundplan.worlds.behavior.scene import BehaviorScene

WORLD = "behavior"


class BehaviorPromptAdapter(EaiPromptAdapter, InstructionParser):
    """Prompt adapter for BEHAVIOR.

    Without `wheel` it has no official prompts or operators, and without `bddl` no taxonomy.
    """

    world = WORLD

    def __init__(
        self, wheel: Wheel | None, encoder: SentenceEncoder | None, library: ExampleIndex, bddl: Bddl | None
    ) -> None:
        formats: dict[Module, PromptFormat] = {
            "subgoals": PromptFormat(
                subgoal_prompts.is_subgoal_prompt,
                self._parse_subgoal_prompt,
                subgoal_prompts.format_subgoal_answer,
                scorer_reading.read_subgoals_as_scorer,
            ),
            "goals": PromptFormat(
                goal_prompts.is_goal_prompt,
                self._parse_goal_prompt,
                goal_prompts.format_goal_answer,
                scorer_reading.read_goals_as_scorer,
            ),
            "actions": PromptFormat(
                action_prompts.is_action_prompt,
                self._parse_action_prompt,
                action_prompts.format_action_answer,
                scorer_reading.read_plan_as_scorer,
            ),
        }
        super().__init__(formats, pddl_domain="igibson")
        self.operators = load_benchmark_operators(wheel) if wheel else None
        self._taxonomy = bddl.taxonomy if bddl else None
        self._interpreter = BehaviorInterpreter(library, encoder)
        self._predictor = GoalPredictor(library, encoder)
        self._official = OfficialPrompts(wheel) if wheel else None

    def interpret_instruction(self, task: GoalsTask) -> Interpretation:
        """Return the goals for the instruction of `task`.

        A benchmark prompt always gets a best guess; a typed request may be rejected as ambiguous.
        """
        if task.prompt is None:
            return self._interpreter.interpret_instruction(get_scene(task), task.instruction)
        return self._predictor.predict_goals(
            get_scene(task), task.instruction, task.title, leave_out=task.leave_out
        )

    def _parse_subgoal_prompt(self, prompt: str) -> SubgoalsTask:
        problem = subgoal_prompts.parse_subgoal_prompt(prompt, self._require_taxonomy())
        return SubgoalsTask(WORLD, problem, title=subgoal_prompts.split_subgoal_prompt(prompt)[0])

    def _parse_goal_prompt(self, prompt: str) -> GoalsTask:
        goal_prompt = goal_prompts.parse_goal_prompt(prompt)
        return GoalsTask(WORLD, goal_prompt.scene, goal_prompt.instruction, title=goal_prompt.title)

    def _parse_action_prompt(self, prompt: str) -> ActionsTask:
        return ActionsTask(WORLD, action_prompts.parse_action_prompt(prompt, self._require_taxonomy()))

    def build_example_task(self, module: Module, example: Example) -> Task[Any]:
        """Return the task of `module` that `example` describes."""
        facts = [
            parse_scene_fact(fact) for example_object in example.objects for fact in example_object.states
        ]
        scene = BehaviorScene(
            build_initial_conditions(
                [ObjectDeclaration(example_object.kind) for example_object in example.objects],
                facts,
                self._taxonomy,
            ).state
        )
        if module == "goals":
            return GoalsTask(WORLD, scene, example.instruction, title=example.title)
        problem = parse_planning_problem(scene, example.goals, example.must_do)
        return (ActionsTask if module == "actions" else SubgoalsTask)(WORLD, problem, title=example.title)

    def format_official_prompt(self, task: Task[Any]) -> str | None:
        """Return the official prompt for `task`, or None if the benchmark wheel is missing."""
        if self._official is None:
            return None
        match task:
            case TransitionsTask():
                return self._official.render_transitions_prompt(task.actions)
            case GoalsTask():
                return self._official.render_goals_prompt(get_official_sections(task))
            case SubgoalsTask():
                return self._official.render_subgoals_prompt(
                    task.title or "household_chores", get_official_sections(task)
                )
        return self._official.render_actions_prompt(get_official_sections(task))

    def get_template_fields(self, task: Task[Any]) -> Mapping[str, str]:
        """Return the template fields for `task`."""
        if isinstance(task, TransitionsTask):
            schemas = format_empty_schemas(task.actions, self.operators)
            return {"predicates": transitions.format_predicates(PDDL_PREDICATES), "schemas": schemas}
        return build_scene_fields(task)

    def build_terse_fields(self, task: Task[Any]) -> TerseFields:
        """Return the terse notation and template fields of the goals, subgoals or actions `task`."""
        return build_terse_fields(task)

    @staticmethod
    def decode_answer(task: Task[Any], text: str) -> Mapping[str, list[str]]:
        """Return the goals or plan in `text` if it is in the scorer's format for `task`, otherwise an empty
        mapping.
        """
        if isinstance(task, GoalsTask):
            return goal_prompts.decode_goal_answer(text)
        steps = action_prompts.parse_action_answer(text) if isinstance(task, ActionsTask) else []
        return {"plan": steps} if steps else {}

    def get_answer_pattern(self, task: Task[Any]) -> str | None:
        """Return a regular expression for answers to an actions `task`, or None for other tasks."""
        return (
            action_prompts.build_action_pattern(get_scene(task).objects)
            if isinstance(task, ActionsTask)
            else None
        )

    def _require_taxonomy(self) -> Taxonomy:
        if self._taxonomy is None:
            cause = "benchmark prompts do not list object properties, and the taxonomy is missing"
            raise create_missing_download_error(cause)
        return self._taxonomy
