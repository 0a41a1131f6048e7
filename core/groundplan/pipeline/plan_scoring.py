"""Scores many plans for one task. Plans with a common prefix share its execution."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import takewhile
from typing import Any, NamedTuple, cast

from groundplan.api import MAX_STEPS
from groundplan.api.rewards import ErrorType
from groundplan.errors import is_unknown_name_message, suppress_name_suggestions
from groundplan.logic.atoms import Action
from groundplan.logic.goal import GoalStage
from groundplan.logic.verdict import Verdict, create_rejected_verdict
from groundplan.logic.world import AffordanceError, PreconditionError, RedundantActionError
from groundplan.pipeline.tasks import ActionsTask
from groundplan.planning.problem import SearchNode
from groundplan.planning.validation import validate_final_state, validate_plan
from groundplan.runtime.deadline import Deadline

MAX_INVALID_REWARD = 0.8
"""The upper bound of an invalid plan's reward, so that a valid plan has a clear advantage."""
_FAILURE_PENALTY = 0.5  # In goals. Less than one, so that one more achieved goal always raises the reward.
_MAX_STEP_LENGTH = 1000
_MAX_SCHEDULE_FAILURES = 10  # Each costs one more validation. A schedule with more gets no reward.
_MAX_CACHED_PREFIXES = 50_000


class PlanScore(NamedTuple):
    """The fields of a `RewardResult`, in a form that is cheap to send between processes."""

    reward: float
    verdict: Verdict
    error_type: ErrorType | None
    executed_step_count: int
    unsatisfied_goals: tuple[str, ...]


class StepFailure(NamedTuple):
    """Why a step cannot be parsed or applied."""

    error_type: ErrorType
    reason: str


class _Progress(NamedTuple):
    """The rewards of an invalid plan that ends in a state, without and with a failing step."""

    reward: float
    failure_reward: float
    unsatisfied_goals: tuple[str, ...]


@lru_cache(maxsize=1024)
def _compute_rewards(achieved_count: int, unsatisfied_count: int) -> tuple[float, float]:
    """Return both rewards of a `_Progress`. `achieved_count` excludes goals that held initially."""
    if not achieved_count:
        return 0.0, 0.0
    goal_value = MAX_INVALID_REWARD / (achieved_count + unsatisfied_count)
    return round(goal_value * achieved_count, 9), round(goal_value * (achieved_count - _FAILURE_PENALTY), 9)


class _Prefix:
    """A node of the trie of executed steps."""

    __slots__ = ("children", "failure_scores", "length", "parent", "progress", "score", "search_node")

    def __init__(self, search_node: SearchNode[Any], parent: "_Prefix | None" = None) -> None:
        self.search_node, self.parent = search_node, parent
        self.length: int = parent.length + 1 if parent else 0
        self.children: dict[str, _Prefix | StepFailure] = {}
        self.failure_scores: dict[str, PlanScore] = {}
        self.progress: _Progress | None = None
        self.score: PlanScore | None = None


class PlanScorer:
    """Scores plans for `task`, raising TimedOut at `deadline`."""

    def __init__(self, task: ActionsTask, deadline: Deadline) -> None:
        self._task, self._deadline, self._is_sequential = task, deadline, task.is_sequential
        self._problem = problem = task.get_bounded_problem(deadline)
        self._root, self._prefix_count = _Prefix(SearchNode(problem.scene.initial_state)), 0
        self._create_rejected_verdict = cache(create_rejected_verdict)
        self._actions: dict[str, Action | StepFailure] = {}
        is_violated = problem.find_forbidden_fact(problem.scene.initial_state) is not None
        self._initial_verdict = validate_plan(problem, [], deadline)[0] if is_violated else None
        goal = problem.goal
        final_stages = [
            *(GoalStage((fact,)) for fact in goal.facts),
            *(GoalStage((), (formula,)) for formula in goal.formulas),
        ]
        # Timed initial literals can achieve a goal without any step.
        idle_end = self._root if self._is_sequential else _Prefix(task.execute_plan([], deadline)[1])
        # Each goal as (conditions, text, whether it is false both initially and after the empty plan).
        self._ordered_stages, self._final_stages = (
            [
                (stage, str(stage), not any(self._is_satisfied(end, stage) for end in {self._root, idle_end}))
                for stage in stages
            ]
            for stages in (goal.ordered_goals, final_stages)
        )
        self._required_actions = tuple(map(str, goal.must_do))

    def parse_step(self, step: str) -> Action | StepFailure:
        """Return the action that the text `step` denotes, or why it denotes none."""
        if (action := self._actions.get(step)) is None:
            action = self._actions[step] = _parse_step(self._problem.scene.parse_action, step)
        return action

    def score_unparsed_answer(self, reason: str) -> PlanScore:
        """Return the score of an answer that contains no plan. `reason` states why."""
        unsatisfied_goals = self._get_progress(self._root).unsatisfied_goals
        return PlanScore(0.0, create_rejected_verdict(None, reason), "parse_error", 0, unsatisfied_goals)

    def score_steps(self, steps: Sequence[str]) -> PlanScore:
        """Return the score of the plan `steps`, which are in request syntax."""
        if len(steps) > MAX_STEPS:
            return self.score_unparsed_answer(f"it has {len(steps)} steps; the limit is {MAX_STEPS}")
        if not self._is_sequential:
            return self._score_schedule(list(steps))
        if self._initial_verdict:
            unsatisfied_goals = self._get_progress(self._root).unsatisfied_goals
            return PlanScore(0.0, self._initial_verdict, "unmet_goal", 0, unsatisfied_goals)
        if self._prefix_count > _MAX_CACHED_PREFIXES:
            self._root, self._prefix_count = _Prefix(self._root.search_node), 0
        prefix = self._root
        for step in steps:
            child = prefix.children.get(step) or self._expand_prefix(prefix, step)
            if not isinstance(child, _Prefix):
                return self._score_failed_plan(steps, prefix, child)
            prefix = child
        prefix.score = prefix.score or self._score_executed_plan(
            prefix, len(steps), validate_final_state(self._problem, prefix.search_node)
        )
        return prefix.score

    def _score_schedule(self, steps: list[str]) -> PlanScore:
        """Return the score of `steps` by validating them whole, and again without each failing step."""
        score, reward = None, MAX_INVALID_REWARD
        for _ in range(_MAX_SCHEDULE_FAILURES + 1):
            parsed_steps = list(map(self.parse_step, steps))
            actions = cast(list[Action], [*takewhile(lambda step: isinstance(step, Action), parsed_steps)])
            (verdict, *_), node = self._task.execute_plan(actions, self._deadline)
            end, index = _Prefix(node), len(actions) if verdict.step is None else verdict.step
            if index == len(steps) and score is None:
                return self._score_executed_plan(end, index, verdict)
            progress = self._get_progress(end)
            reward = min(reward, progress.failure_reward)
            if score is None:
                error_type = self._classify_scheduled_step(node, steps[index])
                if isinstance(failure := parsed_steps[index], StepFailure):
                    verdict = create_rejected_verdict(index, failure.reason)
                score = PlanScore(0.0, verdict, error_type, index, progress.unsatisfied_goals)
            if index == len(steps) or not reward:
                return score._replace(reward=reward)
            del steps[index]
        assert score is not None
        return score

    def _classify_scheduled_step(self, node: SearchNode[Any], step: str) -> ErrorType:
        prefix = None
        for ancestor in node.get_path():
            prefix = _Prefix(ancestor, prefix)
        assert prefix is not None
        child = self._expand_prefix(prefix, step)
        # A step that is applicable by itself fails because of its timing.
        if isinstance(child, _Prefix):
            return "wrong_order"
        return self._score_failed_step(prefix, step, child).error_type or child.error_type

    def _score_executed_plan(self, end: _Prefix, step_count: int, verdict: Verdict) -> PlanScore:
        if verdict.status != "rejected":
            return PlanScore(1.0, verdict, None, step_count, ())
        progress = self._get_progress(end)
        return PlanScore(progress.reward, verdict, "unmet_goal", step_count, progress.unsatisfied_goals)

    def _score_failed_plan(self, steps: Sequence[str], prefix: _Prefix, failure: StepFailure) -> PlanScore:
        """Return the score of `steps`, which fail with `failure` after `prefix`.

        The reward is the minimum over the state at each failing step and the final state, with failing steps
        skipped. Otherwise inserting a failing step before a step that undoes a goal would raise it.
        """
        step = steps[prefix.length]
        if (score := prefix.failure_scores.get(step)) is None:
            score = prefix.failure_scores[step] = self._score_failed_step(prefix, step, failure)
        if not (reward := score.reward):
            return score
        for step in steps[prefix.length + 1 :]:
            child = prefix.children.get(step) or self._expand_prefix(prefix, step)
            if isinstance(child, _Prefix):
                prefix = child
            else:
                reward = min(reward, (prefix.progress or self._get_progress(prefix)).failure_reward)
        reward = min(reward, self._get_progress(prefix).failure_reward)
        return score if reward == score.reward else score._replace(reward=reward)

    def _score_failed_step(self, prefix: _Prefix, step: str, failure: StepFailure) -> PlanScore:
        error_type, earlier = failure.error_type, prefix.parent
        # As in the benchmark, a step is in the wrong order if it was applicable in an earlier state.
        while earlier and error_type == "missing_step":
            if isinstance(earlier.children.get(step) or self._expand_prefix(earlier, step), _Prefix):
                error_type = "wrong_order"
            earlier = earlier.parent
        progress = self._get_progress(prefix)
        verdict = self._create_rejected_verdict(prefix.length, failure.reason)
        return PlanScore(
            progress.failure_reward, verdict, error_type, prefix.length, progress.unsatisfied_goals
        )

    def _expand_prefix(self, prefix: _Prefix, step: str) -> _Prefix | StepFailure:
        self._deadline.raise_if_expired()
        self._prefix_count += 1
        child: _Prefix | StepFailure
        if isinstance(action := self.parse_step(step), StepFailure):
            child = action
        else:
            try:
                child = _Prefix(self._problem.apply_action(prefix.search_node, action), prefix)
            except PreconditionError as error:
                child = StepFailure(classify_precondition_error(error), error.reason)
        prefix.children[step] = child
        return child

    def _get_progress(self, prefix: _Prefix) -> _Progress:
        if prefix.progress is None:
            self._deadline.raise_if_expired()
            node = prefix.search_node
            stage_count = self._problem.count_reached_stages(node)
            achieved_count = node.completed_required_count + sum(
                is_credited for _, _, is_credited in self._ordered_stages[:stage_count]
            )
            unsatisfied = [text for _, text, _ in self._ordered_stages[stage_count:]]
            for stage, text, is_credited in self._final_stages:
                if self._is_satisfied(prefix, stage):
                    achieved_count += is_credited
                else:
                    unsatisfied.append(text)
            unsatisfied += self._required_actions[node.completed_required_count :]
            prefix.progress = _Progress(
                *_compute_rewards(achieved_count, len(unsatisfied)), tuple(unsatisfied)
            )
        return prefix.progress

    def _is_satisfied(self, prefix: _Prefix, stage: GoalStage) -> bool:
        return self._problem.find_unsatisfied_condition(prefix.search_node.state, stage) is None


def classify_precondition_error(error: PreconditionError) -> ErrorType:
    """Return the error type that `error` implies without regard to the plan's other steps."""
    if isinstance(error, RedundantActionError):
        return "additional_step"
    return "affordance" if isinstance(error, AffordanceError) else "missing_step"


def _parse_step(parse_action: Callable[[str], Action], step: str) -> Action | StepFailure:
    if len(step) > _MAX_STEP_LENGTH:
        return StepFailure("parse_error", f"it has {len(step)} characters; the limit is {_MAX_STEP_LENGTH}")
    try:
        with suppress_name_suggestions():
            return parse_action(step)
    except ValueError as error:
        reason = str(error).encode(errors="replace").decode()  # JSON in a text can decode to a surrogate.
        # Prose without brackets is read as one unknown verb, but names nothing.
        is_hallucination = is_unknown_name_message(reason) and ("(" in step or "[" in step)
        return StepFailure("hallucination" if is_hallucination else "parse_error", reason)
