"""Predicts the official scorer's decision on an answer, and compares an answer with a reference."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from groundplan.logic.atoms import Action
from groundplan.logic.interpretation import Interpretation
from groundplan.logic.verdict import Verdict, create_accepted_verdict, create_rejected_verdict
from groundplan.logic.world import PreconditionError, RedundantActionError
from groundplan.pipeline.prompt_adapter import SubgoalTranslator
from groundplan.planning.operators import Operator
from groundplan.planning.problem import Problem, SearchNode
from groundplan.planning.subgoals import Subgoal
from groundplan.planning.validation import validate_final_state
from groundplan.runtime.deadline import Deadline

_LITERAL = re.compile(r"(?:\(not\s*)?\([^()]+\)")
_MAX_BRANCHES = 64


def predict_plan_verdict(problem: Problem[Any], plan: Sequence[Action], deadline: Deadline) -> Verdict:
    """Return the scorer's expected verdict on `plan` for `problem`.

    The scorer skips a redundant step. It stops at any other failing step, but still accepts the plan if the
    goals hold by then.
    """
    node, notes, failure = SearchNode(problem.scene.initial_state), [], None
    for index, action in enumerate(plan):
        deadline.raise_if_expired()
        try:
            node = problem.apply_action(node, action)
        except RedundantActionError as error:
            notes.append(f"the scorer skips step {index + 1}: {error.reason}")
        except PreconditionError as error:
            failure = create_rejected_verdict(index, error.reason)
            notes.append(f"the scorer accepts the steps before the failure; {failure.failure_message}")
            break
    verdict = validate_final_state(problem, node)
    if verdict.status == "rejected":
        return failure or verdict
    return create_accepted_verdict([*notes, *verdict.assumptions])


def predict_subgoal_verdict(
    problem: Problem[Any], subgoals: Sequence[Subgoal], translate: SubgoalTranslator, deadline: Deadline
) -> tuple[Verdict, list[Action]]:
    """Return the scorer's expected verdict on `subgoals` for `problem`, and the actions that it executes.

    The scorer does not search: `translate` gives each subgoal a few fixed action sequences. It skips a
    redundant action, and accepts the answer if any choice of sequences executes and reaches the goal.
    """
    nodes, index = [SearchNode(problem.scene.initial_state)], 0
    while index < len(subgoals):
        successors, reason = [], "it is an action, but the scorer takes only facts"
        for node in nodes:
            deadline.raise_if_expired()
            consumed_count, sequences = translate(node.state, subgoals[index : index + 2])
            for sequence in sequences:
                try:
                    successors.append(_apply_sequence(problem, node, sequence))
                except PreconditionError as error:
                    reason = f"the scorer runs {', '.join(map(str, sequence))}, but {error.reason}"
        if not successors:
            return create_rejected_verdict(index, reason), nodes[0].extract_plan()
        nodes, index = successors[:_MAX_BRANCHES], index + consumed_count
    end = next((node for node in nodes if problem.find_unsatisfied_goal(node) is None), nodes[0])
    return validate_final_state(problem, end), end.extract_plan()


def _apply_sequence(problem: Problem[Any], node: SearchNode[Any], plan: Sequence[Action]) -> SearchNode[Any]:
    for action in plan:
        with suppress(RedundantActionError):
            node = problem.apply_action(node, action)
    return node


def extract_answer_parts(answer: Interpretation | dict[str, Operator]) -> set[str]:
    """Return the goals of `answer`, or the literals of its operators, as comparable texts."""
    if isinstance(answer, Interpretation):
        return {*answer.goals, *answer.must_do}
    return {
        f"{' '.join(literal.lower().split())}{')' * (literal.count('(') - 1)} in the {field_name} of {name}"
        for name, operator in answer.items()
        for field_name in ("precondition", "effect")
        for literal in _LITERAL.findall(getattr(operator, field_name))
    }
