"""The four task types of the PDDL world: translation, subgoals, actions and operator learning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from groundplan.config.schema import Vocabulary
from groundplan.errors import NoPlan
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.interpretation import Interpretation
from groundplan.logic.verdict import create_rejected_verdict, create_unchecked_verdict
from groundplan.logic.world import PreconditionError
from groundplan.pipeline.tasks import ActionsTask, SubgoalsTask, Task, TransitionsTask, ValidationResult
from groundplan.planning.operators import Operator
from groundplan.planning.problem import SearchNode
from groundplan.planning.subgoals import Subgoal
from groundplan.planning.validation import validate_final_state
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.worker_pool import WorkerPool
from groundplan.worlds.pddl.json_scene import JsonScene
from groundplan.worlds.pddl.planner import SubprocessPlanner
from groundplan.worlds.pddl.problem import PddlProblem, bind_deadline, get_scene
from groundplan.worlds.pddl.replay import validate_operators
from groundplan.worlds.pddl.scene import State
from groundplan.worlds.pddl.sentences.replies import list_untranslated_sentences
from groundplan.worlds.pddl.subgoals import build_subgoal_problem
from groundplan.worlds.pddl.temporal.validation import build_response_fields, validate_schedule
from groundplan.worlds.pddl.traces import SerializedTraces

TRANSLATION_NOTICE = (
    "A model translated the instruction into `problem`. It is well formed and fits the domain, but the "
    "translation itself is unchecked: read it before you act on a plan for it."
)


@dataclass(frozen=True)
class Translation(Interpretation):
    """An interpretation that includes the full PDDL `problem` that a model wrote."""

    problem: str = ""
    canonical_form: str = ""
    """Equal for two problems that differ only in formatting and order."""


class SceneInstruction(NamedTuple):
    """The instruction `text`, the `scene` that it refers to, and the `vocabulary` of its domain."""

    text: str
    scene: JsonScene
    vocabulary: Vocabulary = Vocabulary()


@dataclass(frozen=True)
class TranslationTask(Task[Interpretation]):
    """Translate a natural-language description of a state and a goal to a PDDL problem, as in LLM+P (Liu et
    al., 2023).
    """

    module = "goals"
    domain: str
    instruction: str
    example: tuple[str, str] | None
    """An example instruction and its PDDL problem."""
    scene_instruction: SceneInstruction | None = None
    """The input of the instruction parser, if the request has a scene."""

    def format_answer(self, answer: Interpretation) -> str:
        """Return the canonical form of `answer`, by which answers are compared."""
        return answer.canonical_form if isinstance(answer, Translation) else repr(answer)

    def validate_answer(self, answer: Interpretation, deadline: Deadline) -> ValidationResult:
        """Return an `unchecked` verdict for `answer`.

        Parsing has validated its syntax and types; no rule can validate its meaning.
        """
        verdict = create_unchecked_verdict(answer.confidence)
        if not isinstance(answer, Translation):
            return ValidationResult(verdict)
        notice = TRANSLATION_NOTICE
        if sentences := list_untranslated_sentences(answer.problem):
            notice += f" These sentences are not part of it: {' '.join(sentences)}"
        return ValidationResult(verdict, details={"problem": answer.problem, "notice": notice})


@dataclass(frozen=True)
class SearchOptions:
    """The planner for a request, and whether to optimize plan cost.

    The request's subgoals and plan come from one search.
    """

    planner: SubprocessPlanner
    should_optimize: bool = False


@dataclass(frozen=True)
class PddlActionsTask(ActionsTask):
    """Find a plan for a PDDL problem, with the `search` options."""

    search: SearchOptions

    def check_feasibility(self) -> None:
        """Do nothing: the planner detects contradictory goals in its own process."""

    @property
    def is_sequential(self) -> bool:
        """Whether the problem is classical. Otherwise a plan is validated as a schedule."""
        return get_scene(self.problem).is_classical

    def get_bounded_problem(self, deadline: Deadline) -> PddlProblem:
        """Return the problem with rule evaluation limited by `deadline`."""
        return bind_deadline(self.problem, deadline)

    def execute_plan(
        self, plan: Sequence[Action], deadline: Deadline
    ) -> tuple[ValidationResult, SearchNode[Any]]:
        """Execute `plan`, and return the validation result and the last node reached."""
        if get_scene(self.problem).is_classical:
            return super().execute_plan(plan, deadline)
        problem = self.get_bounded_problem(deadline)
        execution = validate_schedule(problem, plan)
        side_effects = tuple(effect.fact for effect in problem.get_side_effects(execution.node))
        details = build_response_fields(problem, execution)
        return ValidationResult(execution.verdict, side_effects, details), execution.node

    def get_plan_details(self, plan: Sequence[Action]) -> dict[str, Any]:
        """Return the `cost` of `plan` as a response field."""
        return {"cost": get_scene(self.problem).compute_plan_cost(plan)}


@dataclass(frozen=True)
class PddlSubgoalsTask(SubgoalsTask):
    """Find subgoals for a PDDL problem, with the `search` options."""

    search: SearchOptions

    def check_feasibility(self) -> None:
        """Do nothing: the planner detects contradictory goals in its own process."""

    async def validate_answer_async(
        self, answer: list[Subgoal], workers: WorkerPool, deadline: Deadline
    ) -> ValidationResult:
        """Return the validation result of the subgoals `answer`, by planning from each to the next and
        applying the steps found.
        """
        problem, node = self.problem, SearchNode(State())
        if get_scene(problem).timed_literals:
            reason = "subgoals have no times, so they cannot be checked against timed initial literals"
            return ValidationResult(create_rejected_verdict(None, reason))
        for index, subgoal in enumerate(answer):
            try:
                steps = await self._plan_to_subgoal(subgoal, problem, node.state, deadline)
                problem, node = await workers.run_job(_apply_steps, problem, node, steps, deadline=deadline)
            except PreconditionError as error:
                return ValidationResult(create_rejected_verdict(index, error.reason))
            except NoPlan:
                return ValidationResult(
                    create_rejected_verdict(index, f"no plan brings about {subgoal} from there")
                )
        return await workers.run_job(_validate_final_state, problem, node, deadline=deadline)

    async def _plan_to_subgoal(
        self, subgoal: Subgoal, problem: PddlProblem, state: State, deadline: Deadline
    ) -> list[Action]:
        if not isinstance(subgoal, Fact):
            return [subgoal]
        if problem.scene.evaluate_fact(state, subgoal):
            return []
        return (
            await self.search.planner.find_plan(
                build_subgoal_problem(problem, subgoal),
                deadline,
                start=state,
                target=subgoal,
                is_sequential=True,
            )
        ).plan


@dataclass(frozen=True)
class LearningTask(TransitionsTask):
    """Learn operators from `traces`."""

    traces: SerializedTraces

    def validate_answer(self, answer: dict[str, Operator], deadline: Deadline) -> ValidationResult:
        """Return the result of replaying the traces with the operators `answer` before `deadline`."""
        return validate_operators(self.traces.load(deadline), answer, deadline)


def _apply_steps(
    problem: PddlProblem, node: SearchNode[State], steps: list[Action], deadline: Deadline
) -> tuple[PddlProblem, SearchNode[State]]:
    """Apply `steps` to `node`, and return `problem` with the resulting node, without its history.

    A state's bits are defined by its scene, so the worker returns both.
    """
    timed_problem = bind_deadline(problem, deadline)
    for step in steps:
        node = timed_problem.apply_action(node, step)
    return problem, SearchNode(
        node.state, node.completed_required_count, prior_stage_count=node.prior_stage_count
    )


def _validate_final_state(
    problem: PddlProblem, node: SearchNode[State], deadline: Deadline
) -> ValidationResult:
    return ValidationResult(validate_final_state(bind_deadline(problem, deadline), node))
