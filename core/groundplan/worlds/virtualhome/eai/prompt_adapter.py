"""The `PromptAdapter` for VirtualHome: parses benchmark prompts and formats their answers."""

import json
import re
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, cast

from groundplan.eai.wheel import Wheel
from groundplan.io.json_extraction import iter_json_values
from groundplan.language.example_index import Example, ExampleIndex
from groundplan.logic.atoms import parse_fact
from groundplan.logic.interpretation import Interpretation
from groundplan.logic.world import RelevantFacts
from groundplan.pipeline.eai_adapter import EaiPromptAdapter, PromptFormat
from groundplan.pipeline.prompt_adapter import InstructionParser
from groundplan.pipeline.prompting.terse import InstructionSummary
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, Module, SubgoalsTask, Task
from groundplan.planning.problem import Problem
from groundplan.worlds.virtualhome.affordances import VERB_SIGNATURES
from groundplan.worlds.virtualhome.eai import (
    action_prompts,
    goal_prompts,
    scorer_reading,
    subgoal_prompts,
    transition_prompts,
)
from groundplan.worlds.virtualhome.eai.goal_grounding import ClassGoal, ground_goals
from groundplan.worlds.virtualhome.eai.official_prompts import OfficialPrompts
from groundplan.worlds.virtualhome.eai.prompt_fields import PromptFieldBuilder
from groundplan.worlds.virtualhome.eai.prompt_parts import build_partial_problem
from groundplan.worlds.virtualhome.eai.relevant_facts import select_relevant_facts
from groundplan.worlds.virtualhome.graph import SceneObject
from groundplan.worlds.virtualhome.partial_scene import PartialGraph
from groundplan.worlds.virtualhome.scene import VirtualHomeScene
from groundplan.worlds.virtualhome.script import parse_script

if TYPE_CHECKING:
    from groundplan.language.encoder import SentenceEncoder
    from groundplan.worlds.virtualhome.eai.goal_prediction import GoalPredictor
    from groundplan.worlds.virtualhome.language import HouseInterpreter

WORLD = "virtualhome"
_VERBS_BY_ARITY = [
    "|".join(verb for verb, roles in VERB_SIGNATURES.items() if len(roles) == n) for n in range(3)
]
_STEP = "|".join(
    rf'"({names})": ?\[{listed}\]'
    for names, listed in zip(_VERBS_BY_ARITY, (" ?", "(THING)", "(THING), ?(THING)"), strict=True)
)
_PLAN_PATTERN_PARTS = rf"\{{[ \n]{{0,5}}({_STEP})(,[ \n]{{0,5}}({_STEP}))*[ \n]{{0,5}}\}}".split("THING")


class VirtualHomePromptAdapter(EaiPromptAdapter, InstructionParser):
    """The VirtualHome `PromptAdapter`.

    Without `wheel`, it has no operators and no official prompt templates. The instruction parser is
    imported on first use, since it would add a third to the time of a command that only plans or verifies.
    """

    world = WORLD

    def __init__(self, wheel: Wheel | None, encoder: "SentenceEncoder | None", library: ExampleIndex) -> None:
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
        super().__init__(formats, pddl_domain=WORLD)
        self.operators = transition_prompts.load_benchmark_operators(wheel) if wheel else None
        self._wheel, self._library, self._encoder = wheel, library, encoder
        self._field_builder = PromptFieldBuilder(encoder, self.operators)
        self._official_prompts = OfficialPrompts(wheel, self._field_builder) if wheel else None

    @cached_property
    def _interpreter(self) -> "HouseInterpreter":
        from groundplan.worlds.virtualhome.language import HouseInterpreter

        return HouseInterpreter(self._library, self._encoder)

    @cached_property
    def _predictor(self) -> "GoalPredictor":
        from groundplan.worlds.virtualhome.eai.goal_prediction import GoalPredictor

        return GoalPredictor(self._library, self._encoder)

    def interpret_instruction(self, task: GoalsTask) -> Interpretation:
        """Return the interpretation of the instruction of `task`.

        Only a task from a benchmark prompt gets a best guess.
        """
        graph = cast(VirtualHomeScene, task.scene).graph
        if task.prompt is None:
            return self._interpreter.interpret_instruction(graph, task.instruction)
        return self._predictor.predict_goals(graph, task.instruction, task.title, leave_out=task.leave_out)

    def _parse_subgoal_prompt(self, prompt: str) -> SubgoalsTask:
        problem = subgoal_prompts.parse_subgoal_prompt(prompt)
        return SubgoalsTask(WORLD, problem, title=subgoal_prompts.parse_task_title(prompt))

    def _parse_goal_prompt(self, prompt: str) -> GoalsTask:
        goal_prompt = goal_prompts.parse_goal_prompt(prompt, self._wheel)
        scene = VirtualHomeScene(goal_prompt.graph)
        return GoalsTask(WORLD, scene, goal_prompt.instruction, title=goal_prompt.title)

    def _parse_action_prompt(self, prompt: str) -> ActionsTask:
        return ActionsTask(WORLD, action_prompts.parse_action_prompt(prompt))

    def build_example_task(self, module: Module, example: Example) -> Task[Any]:
        """Return the task of type `module` that corresponds to the labeled `example`."""
        partial_graph = PartialGraph()
        for object_id, example_object in enumerate(example.objects, start=1):
            properties, states = frozenset(example_object.properties), frozenset(example_object.states)
            partial_graph.objects[object_id] = SceneObject(
                object_id, example_object.kind, properties, states, example_object.is_room
            )
        partial_graph.fully_observed_ids.update(partial_graph.objects)
        facts = (fact for fact in map(parse_fact, example.goals) if fact.positive)
        goals = [ClassGoal(fact.predicate, *(name.partition(".")[0] for name in fact.args)) for fact in facts]
        problem = build_partial_problem(partial_graph, ground_goals(partial_graph, goals), example.must_do)
        if module == "goals":
            return GoalsTask(WORLD, problem.scene, example.instruction, title=example.title)
        return (ActionsTask if module == "actions" else SubgoalsTask)(WORLD, problem, title=example.title)

    def format_official_prompt(self, task: Task[Any]) -> str | None:
        """Return `task` in the benchmark's prompt template, or None if the wheel is unavailable."""
        return self._official_prompts.format_prompt(task) if self._official_prompts else None

    def get_template_fields(self, task: Task[Any]) -> Mapping[str, str]:
        """Return the template fields for `task`, by field name."""
        return self._field_builder.build_fields(task)

    def get_relevant_facts(self, problem: Problem[Any]) -> RelevantFacts:
        """Return the objects and facts that are relevant to `problem`."""
        return select_relevant_facts(problem)

    def summarize_instruction(self, task: GoalsTask) -> InstructionSummary:
        """Return the objects, facts and words that a terse prompt shows for `task`."""
        from groundplan.worlds.virtualhome.eai.instruction_summary import summarize_instruction

        return summarize_instruction(task)

    @staticmethod
    def decode_answer(task: Task[Any], text: str) -> Mapping[str, list[str]]:
        """Parse `text` in the benchmark's output format into response fields for `task`.

        Empty for any other format.
        """
        if isinstance(task, GoalsTask):
            return _decode_goals(text)
        steps = action_prompts.parse_action_answer(text) or [
            str(step) for step in parse_script(text) if step.verb.upper() in VERB_SIGNATURES
        ]
        return {"plan": steps} if steps and isinstance(task, ActionsTask) else {}

    def get_answer_pattern(self, task: Task[Any]) -> str | None:
        """Return a regular expression for the answers to an actions `task`, or None for other tasks.

        Plans repeat JSON keys, which a JSON schema cannot express.
        """
        if not isinstance(task, ActionsTask):
            return None
        graph = cast(VirtualHomeScene, task.problem.scene).graph
        objects = graph.objects if task.prompt else self._field_builder.build_partial_graph(task).objects
        object_pattern = "|".join(
            [f'{_escape_class_name(t.class_name)}, ?"{t.id}"' for t in objects.values() if t.id >= 0]
        )
        return object_pattern.join(_PLAN_PATTERN_PARTS)


@lru_cache(maxsize=1024)
def _escape_class_name(class_name: str) -> str:
    return re.escape(json.dumps(class_name))


def _decode_goals(text: str) -> Mapping[str, list[str]]:
    for answer in iter_json_values(text):
        if isinstance(answer, dict) and answer.keys() & {"node goals", "edge goals", "action goals"}:
            try:
                nodes = [f"{goal['state']}({goal['name']})" for goal in answer.get("node goals", []) if goal]
                edges = [
                    f"{goal['relation']}({goal['from_name']}, {goal['to_name']})"
                    for goal in answer.get("edge goals", [])
                    if goal
                ]
                actions = [str(goal["action"]) for goal in answer.get("action goals", []) if goal]
            except (KeyError, TypeError) as error:
                raise ValueError(f"a goal lacks one of its keys: {error}") from None
            return {"goals": nodes + edges, "must_do": actions}
    return {}
