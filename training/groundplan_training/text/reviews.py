"""Training targets for an evaluator model: verdicts on answers."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.goal import RequiredAction
from groundplan.pipeline.prompting.prompter import Prompt
from groundplan.pipeline.prompting.terse import TerseNotation
from groundplan.pipeline.strategies.critics import APPROVAL
from groundplan.pipeline.tasks import ActionsTask, SubgoalsTask
from groundplan.planning.means_ends import MeansEndsSearch
from groundplan.planning.subgoals import Subgoal, achieve_subgoals
from groundplan.planning.validation import validate_plan
from groundplan.runtime.deadline import Deadline
from groundplan_training.text.training_context import compute_verdict


class Review(NamedTuple):
    """An answer, whether the world model accepts it, and the text that an evaluator should generate
    for it.
    """

    answer: Any
    is_correct: bool
    text: str


def build_review(prompt: Prompt, task: ActionsTask | SubgoalsTask, answer: Sequence[Subgoal]) -> Review:
    """Validate `answer` to `task` and return its `Review`.

    If `prompt` has a terse notation, the text includes a goal checklist.
    """
    verdict = compute_verdict(task, answer)
    is_correct = verdict.status != "rejected"
    if not prompt.notation:
        return Review(answer, is_correct, APPROVAL if is_correct else verdict.failure_message)
    checklist = _format_checklist(prompt.notation, task, answer)
    if verdict.step is not None:
        checklist += f" cannot {prompt.notation.format_steps([answer[verdict.step]])}"
    return Review(answer, is_correct, f"{checklist}\n{APPROVAL if is_correct else 'WRONG'}")


def _format_checklist(
    notation: TerseNotation, task: ActionsTask | SubgoalsTask, answer: Sequence[Subgoal]
) -> str:
    """List each goal with whether `answer` satisfies it.

    A small model learns little from a one-bit verdict.
    """
    problem, deadline = task.problem, Deadline.from_timeout(60)
    if isinstance(task, SubgoalsTask):
        node = achieve_subgoals(MeansEndsSearch(problem, deadline), answer)[0]
    else:
        node = validate_plan(problem, cast(Sequence[Action], answer), deadline)[1]
    checks: list[tuple[Fact | RequiredAction, bool]] = [
        (f, problem.scene.evaluate_fact(node.state, f)) for f in problem.goal.facts
    ]
    checks += [
        (required_action, index < node.completed_required_count)
        for index, required_action in enumerate(problem.goal.must_do)
    ]
    return " ".join(f"{notation.format_steps([part])} {'yes' if is_met else 'no'}" for part, is_met in checks)
