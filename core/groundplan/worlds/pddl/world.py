"""Any PDDL domain as a `World`."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from groundplan.errors import InvalidRequest, NoPlan, Rejected, create_field_error
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.interpretation import Interpretation
from groundplan.logic.observation import Observation
from groundplan.logic.world import PreconditionError
from groundplan.pipeline.exports import ExportTask
from groundplan.pipeline.world_pipeline import WorldPipeline
from groundplan.planning.behavior_tree import BEHAVIOR_TREE
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.episode_goal import EpisodeGoal
from groundplan.worlds.fact_world import (
    MAX_REPLANNING_ATTEMPTS,
    NO_DEADLINE,
    FactWorld,
    create_invalid_action_error,
    exclude_actions,
    require_goals,
)
from groundplan.worlds.pddl.demo import DOMAIN, PROBLEM
from groundplan.worlds.pddl.episode_state import (
    PddlState,
    convert_problem,
    has_action_succeeded,
)
from groundplan.worlds.pddl.exports import PLANSYS2, format_plan_tree, format_timed_plan
from groundplan.worlds.pddl.json_scene import JsonScene, JsonSceneParser
from groundplan.worlds.pddl.language.proposer import PddlInterpreterProposer, interpret_instruction
from groundplan.worlds.pddl.notation import Atom, Step
from groundplan.worlds.pddl.numeric import format_number
from groundplan.worlds.pddl.ordering import find_ordered_plan
from groundplan.worlds.pddl.problem import PddlProblem, add_constraints, bind_deadline
from groundplan.worlds.pddl.prompt_adapter import PddlPromptAdapter
from groundplan.worlds.pddl.prompter import PddlPrompter
from groundplan.worlds.pddl.proposers import OperatorLearner, PddlPlanProposer
from groundplan.worlds.pddl.scene import PddlScene
from groundplan.worlds.pddl.scene_problem import parse_scene_problem
from groundplan.worlds.pddl.task_builder import PddlTaskBuilder
from groundplan.worlds.pddl.tasks import SceneInstruction
from groundplan.worlds.protocol import (
    C,
    EpisodeExample,
    FactFormatter,
    Outcome,
    Plan,
    PlanningTask,
    SceneChangeObserver,
    SceneParser,
)


class PddlWorld(FactWorld[PddlState], FactFormatter, SceneChangeObserver):
    """Serves every endpoint for a PDDL `domain` with a `problem` or a `scene`."""

    name = "pddl"
    state_type = PddlState
    goal_fields = ("domain", "problem", "scene")
    export_formats = (BEHAVIOR_TREE, PLANSYS2)

    def get_capability(self, capability_type: type[C]) -> C | None:
        """Return the instance of `capability_type`. Includes a pipeline for PDDL requests."""
        if capability_type is SceneParser:
            return cast(C, JsonSceneParser())
        if capability_type is not WorldPipeline:
            return super().get_capability(capability_type)
        pipeline = WorldPipeline(
            PddlPromptAdapter(),
            self._task_builder,
            PddlPlanProposer(),
            OperatorLearner(),
            PddlInterpreterProposer(),
            prompter_class=PddlPrompter,
            unsupported_options=("cleanup", "examples", "state_tool", "two_step"),
            has_per_goal_voting=False,
        )
        return cast(C, pipeline)

    def export_plan(self, task: ExportTask, deadline: Deadline) -> str:
        """Return the plan of `task` as a behavior tree with parallel branches, or as PlanSys2's plan text."""
        if task.format == PLANSYS2:
            return format_timed_plan(task.plan, task.schedule)
        return format_plan_tree(task.problem, task.plan, task.schedule, deadline)

    def parse_goal(self, goal: Any, deadline: Deadline) -> tuple[EpisodeGoal, PddlState]:
        """Parse `goal`, and return it with the state of its `scene` or `problem` in its `domain`.

        A `problem` supplies the goal conditions. Raises InvalidRequest or Unsure.
        """
        parsed, fields = EpisodeGoal.from_request(goal, self.goal_fields)
        for name in ("domain", "problem"):
            if not isinstance(fields.get(name, ""), str):
                raise create_field_error(name, "expected text")
        domain = self._task_builder.resolve_domain(fields.get("domain"))
        if ("scene" in fields) == ("problem" in fields):
            raise create_field_error("scene", "give either `scene` or `problem`")
        if "scene" in fields:
            parsed, scene = require_goals(parsed), JsonSceneParser().load_scene(fields["scene"])
        elif parsed.goals or parsed.instruction:
            raise create_field_error(
                "goal", "the problem's :goal applies; give only constraints, or omit `goal`"
            )
        else:
            scene, conditions = convert_problem(domain, fields["problem"], deadline)
            parsed = replace(parsed, goals=conditions)
            parsed = replace(parsed, text=parsed.format_text())
        state = PddlState.from_scene(domain, scene, deadline)
        return self.resolve_goal(parsed, state, deadline), state

    def resolve_goal(self, goal: EpisodeGoal, state: PddlState, deadline: Deadline) -> EpisodeGoal:
        """Return `goal` with its instruction interpreted in `state`. Raises InvalidRequest or Unsure."""
        if goal.instruction:
            goal = goal.add_interpretation(self._interpret_instruction(goal.instruction, state, deadline))
        self.get_problem(state, goal, deadline)
        return goal

    def parse_problem(self, state: PddlState, goal: EpisodeGoal, deadline: Deadline) -> PddlProblem:
        """Return the problem of achieving `goal` from `state`. Raises InvalidRequest."""
        return _add_goal_constraints(state.create_problem(goal.goals, deadline), goal)

    def get_problem(
        self, state: PddlState, goal: EpisodeGoal, deadline: Deadline = NO_DEADLINE
    ) -> PddlProblem:
        """Return the cached problem of `state` and `goal`, with rule evaluation limited by `deadline`."""
        return bind_deadline(super().get_problem(state, goal, deadline), deadline)

    def get_rules(self, state: PddlState) -> PddlScene:
        """Return the domain's rules, with `state` as their initial state."""
        return state.rules

    def get_facts(self, state: PddlState, goal: EpisodeGoal | None = None) -> Sequence[Fact]:
        """Return all true atoms of `state`, sorted, and then its function values as `=` facts."""
        atoms = sorted(
            Atom(name, tuple(args)) for name, *args in (f[1:-1].split() for f in state.scene.facts)
        )
        return atoms + [Atom("=", (term, format_number(value))) for term, value in state.scene.values.items()]

    def format_fact(self, fact: Fact) -> str:
        """Return `fact` in PDDL syntax."""
        return str(Atom(*fact))

    def format_action(self, state: PddlState, action: Action) -> str:
        """Return `action` in PDDL syntax."""
        return str(Step(*action))

    def apply_action(self, state: PddlState, action: Action, deadline: Deadline) -> PddlState:
        """Return the successor of `state` under `action`. Raises PreconditionError."""
        return PddlState.from_scene(state.rules.domain, state.predict_scene(action, deadline), deadline)

    def update_state(
        self, previous: PddlState | None, action: Action | None, observation: Observation, deadline: Deadline
    ) -> tuple[PddlState, Outcome]:
        """Return the state that `observation` describes after `action` in `previous`, and the outcome."""
        assert previous is not None  # `parse_goal` always returns a state.
        predicted = None
        if action and not observation.failed:
            with suppress(PreconditionError):
                predicted = previous.predict_scene(action, deadline)
        scene = previous.observe_scene(observation.content, predicted or previous.scene)
        outcome: Outcome = "failed" if observation.failed else "unexplained"
        if scene == predicted:
            outcome = "predicted"
        elif predicted:
            outcome = "succeeded" if has_action_succeeded(previous.scene, predicted, scene) else "failed"
        try:
            return PddlState.from_scene(previous.rules.domain, scene, deadline), outcome
        except InvalidRequest as error:
            raise create_field_error("observation", error.detail.partition(": ")[2]) from None

    async def find_plan(
        self, task: PlanningTask[PddlState, EpisodeGoal], context: Context
    ) -> Plan[EpisodeGoal]:
        """Return the planner's plan for `task`, after validating it. Raises as the planner does."""
        allowed_actions, invalid_actions = self.get_allowed_actions(task), list[Action]()
        workers, deadline = context.worker_pool, context.deadline
        problem = await workers.run_job(_parse_search_problem, task.state, task.goal, deadline=deadline)
        while len(invalid_actions) <= MAX_REPLANNING_ATTEMPTS:
            restricted = exclude_actions(problem, [*task.excluded_actions, *invalid_actions])
            try:
                plan = (
                    await find_ordered_plan(
                        self._task_builder.planner, restricted, workers, deadline, is_sequential=True
                    )
                ).plan
            except NoPlan:
                if invalid_actions:
                    break
                raise
            if allowed_actions and plan and plan[0] not in allowed_actions:
                invalid_actions.append(plan[0])
                continue
            if not await workers.run_job(
                self.is_plan_valid, task._replace(stored_plan=plan), deadline=deadline
            ):
                raise Rejected("the rules reject the planner's answer")
            return Plan(plan, task.goal)
        raise create_invalid_action_error(invalid_actions[0])

    def encode_state(self, state: PddlState) -> bytes:
        """Return the domain's text and the scene of `state` as JSON."""
        return msgspec.json.encode((state.rules.domain, state.scene))

    def decode_state(self, data: bytes, deadline: Deadline) -> PddlState:
        """Return the state that `encode_state` encoded as `data`."""
        return PddlState.from_scene(*msgspec.json.decode(data, type=tuple[str, JsonScene]), deadline)

    def create_example(self) -> EpisodeExample:
        """Return an episode for the demo problem, in which every action succeeds."""
        return EpisodeExample({"domain": DOMAIN, "problem": PROBLEM})

    def _interpret_instruction(
        self, instruction: str, state: PddlState, deadline: Deadline
    ) -> Interpretation:
        domain = state.rules.domain
        request = SceneInstruction(instruction, state.scene, self._task_builder.get_vocabulary(domain))
        return interpret_instruction(domain, request, deadline)

    @cached_property
    def _task_builder(self) -> PddlTaskBuilder:
        return PddlTaskBuilder(self.config)


def _parse_search_problem(state: PddlState, goal: EpisodeGoal, deadline: Deadline) -> PddlProblem:
    """Return the problem of `state` and `goal`, with the PDDL text that a planner reads."""
    return _add_goal_constraints(
        parse_scene_problem(state.rules.domain, state.scene, goal.goals, deadline), goal
    )


def _add_goal_constraints(problem: PddlProblem, goal: EpisodeGoal) -> PddlProblem:
    return add_constraints(problem, goal.must_do, goal.avoid, goal.skills, goal.ordered_goals)
