"""The task types of the symbolic modules, and the validation of their answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

from groundplan.errors import InvalidRequest, NoPlan
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.interpretation import Interpretation
from groundplan.logic.verdict import Verdict, create_rejected_verdict, create_unchecked_verdict
from groundplan.logic.world import Scene
from groundplan.planning.conflicts import check_goal_consistency, check_goal_reachability
from groundplan.planning.operators import Operator
from groundplan.planning.problem import Problem, SearchNode, parse_planning_problem
from groundplan.planning.subgoals import Subgoal, validate_subgoals
from groundplan.planning.validation import validate_plan
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.worker_pool import WorkerPool

Module = Literal["goals", "subgoals", "actions", "transitions", "trajectories"]
A = TypeVar("A")


class ValidationResult(NamedTuple):
    """The verdict on an answer, and the answer's side effects."""

    verdict: Verdict
    side_effects: tuple[Fact, ...] = ()
    details: Mapping[str, Any] = {}
    """Additional response fields."""


@dataclass(frozen=True)
class Task(Generic[A]):
    """Base class of tasks. `A` is the answer type."""

    module: ClassVar[Module]
    world: str
    prompt: str | None = field(default=None, kw_only=True)
    """The benchmark prompt that the task was parsed from, if any.

    Such a task gets a best-effort answer instead of an error.
    """
    title: str = field(default="", kw_only=True)
    leave_out: bool = field(default=False, kw_only=True)
    """Whether to exclude indexed examples that have this task's title."""

    def validate_answer(self, answer: A, deadline: Deadline) -> ValidationResult:
        """Return the result of checking `answer` against this task before `deadline`."""
        raise NotImplementedError

    async def validate_answer_async(
        self, answer: A, workers: WorkerPool, deadline: Deadline
    ) -> ValidationResult:
        """Return the result of `validate_answer` for `answer`, run through the pool `workers`."""
        return await workers.run_job(self.validate_answer, answer, deadline=deadline)

    def format_answer(self, answer: A) -> str | None:
        """Return `answer` as text if this task type has its own answer format, and otherwise None."""
        return None

    def check_feasibility(self) -> None:
        """Raise if the task evidently has no answer, so that no model is called."""


@dataclass(frozen=True)
class GoalsTask(Task[Interpretation]):
    """Interpret `instruction` in `scene`."""

    module = "goals"
    scene: Scene[Any]
    instruction: str

    def validate_answer(self, answer: Interpretation, deadline: Deadline) -> ValidationResult:
        """Reject `answer` if its goals are invalid or infeasible.

        Otherwise it is `unchecked`, since rules cannot verify an instruction's meaning.
        """
        try:
            problem = parse_planning_problem(
                self.scene, answer.goals, answer.must_do, ordered_goals=answer.ordered_goals
            )
            check_goal_consistency(problem)
            # Built-in parsers check affordances.
            if answer.source == "model" and self.prompt is None:
                check_goal_reachability(problem, deadline)
        except (InvalidRequest, NoPlan) as error:
            return ValidationResult(create_rejected_verdict(None, error.detail))
        return ValidationResult(create_unchecked_verdict(answer.confidence))


@dataclass(frozen=True)
class ProblemTask(Task[A]):
    """Base class of the tasks that solve a planning `problem`."""

    problem: Problem[Any]

    def check_feasibility(self) -> None:
        """Raise NoPlan if the goal is contradictory."""
        check_goal_consistency(self.problem)

    def replace_goal(self, **changes: Any) -> Self:
        """Return this task with the fields of its goal replaced by `changes`."""
        return replace(self, problem=replace(self.problem, goal=replace(self.problem.goal, **changes)))


@dataclass(frozen=True)
class SubgoalsTask(ProblemTask[list[Subgoal]]):
    """Decompose the goal of `problem` into ordered subgoals."""

    module = "subgoals"

    def validate_answer(self, answer: list[Subgoal], deadline: Deadline) -> ValidationResult:
        """Return the result of achieving the subgoals in `answer` in order."""
        return ValidationResult(validate_subgoals(self.problem, answer, deadline))


@dataclass(frozen=True)
class ActionsTask(ProblemTask[list[Action]]):
    """Find a plan for `problem`."""

    module = "actions"

    def validate_answer(self, answer: list[Action], deadline: Deadline) -> ValidationResult:
        """Return the result of executing the plan `answer`."""
        return self.execute_plan(answer, deadline)[0]

    def execute_plan(
        self, plan: Sequence[Action], deadline: Deadline
    ) -> tuple[ValidationResult, SearchNode[Any]]:
        """Execute `plan`, and return the validation result and the last node reached."""
        problem = self.get_bounded_problem(deadline)
        verdict, node = validate_plan(problem, plan, deadline)
        side_effects = tuple(effect.fact for effect in problem.get_side_effects(node))
        return ValidationResult(verdict, side_effects, self.get_plan_details(node.extract_plan())), node

    @property
    def is_sequential(self) -> bool:
        """Whether `execute_plan` only applies the steps in turn, so that plans can share prefixes."""
        return True

    def get_bounded_problem(self, deadline: Deadline) -> Problem[Any]:
        """Return the problem to validate against.

        A world whose steps can be slow overrides this to make them check `deadline`.
        """
        return self.problem

    def get_plan_details(self, plan: Sequence[Action]) -> dict[str, Any]:
        """Return additional response fields for the executed steps `plan`."""
        return {}


@dataclass(frozen=True)
class TransitionsTask(Task[dict[str, Operator]]):
    """Provide operators for `actions`.

    An answer maps action names to operators, and omits unknown actions.
    """

    module = "transitions"
    actions: tuple[str, ...]

    def validate_answer(self, answer: dict[str, Operator], deadline: Deadline) -> ValidationResult:
        """Return an `unchecked` result with the mean confidence of `answer` over all requested actions."""
        return ValidationResult(
            create_unchecked_verdict(
                sum(operator.confidence for operator in answer.values()) / len(self.actions)
            )
        )
