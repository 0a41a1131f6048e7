"""Negative sampling: random perturbations of plans and subgoal lists, which the world model then labels."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from random import Random

from groundplan.errors import NoPlan, TimedOut
from groundplan.logic.atoms import Action, Fact
from groundplan.pipeline.tasks import ActionsTask, SubgoalsTask
from groundplan.planning.planner import find_plan
from groundplan.planning.subgoals import Subgoal, find_subgoals
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.virtualhome.rules import STATE_BY_TOGGLE_VERB
from groundplan.worlds.virtualhome.vocabulary import OPPOSITE
from groundplan_training.text.training_context import compute_verdict

_SEARCH_TIMEOUT_S = 60
_VERB_BY_STATE = {state: verb for verb, state in STATE_BY_TOGGLE_VERB.items()}
# Plausible confusions of verbs and predicates. A perturbation that the world cannot parse is skipped.
_SUBSTITUTIONS = (
    *OPPOSITE.items(),
    *((verb, _VERB_BY_STATE[OPPOSITE[state]]) for verb, state in STATE_BY_TOGGLE_VERB.items()),
    *(("ON", "INSIDE"), ("INSIDE", "ON"), ("PUTIN", "PUTBACK"), ("PUTBACK", "PUTIN"), ("ONTOP", "INSIDE")),
    *(("HOLDS_RH", "HOLDS_LH"), ("HOLDS_LH", "HOLDS_RH"), ("SITTING", "LYING"), ("LYING", "SITTING")),
    *(("FACING", "CLOSE"), ("CLOSE", "FACING")),
)


def generate_perturbations(
    task: ActionsTask | SubgoalsTask, steps: Sequence[Subgoal], rng: Random, attempt_count: int
) -> Iterator[list[Subgoal]]:
    """Yield up to `attempt_count` copies of `steps`, each with one random change.

    A step is deleted, moved, substituted, undone at the end or given another target, or the list is
    truncated. A perturbed list may still solve `task`.
    """
    scene = task.problem.scene
    object_names = sorted({name for step in steps for name in step.args} - {scene.robot})
    for _ in range(attempt_count if steps else 0):
        perturbed, index = list(steps), rng.randrange(len(steps))
        step = perturbed.pop(index)
        match rng.choices(["lose", "end", "move", "mix up", "undo", "misaim"], [4, 1, 2, 2, 1, 2])[0]:
            case "end":
                del perturbed[index:]
            case "move":
                perturbed.insert(rng.randrange(len(steps)), step)
            case "mix up":
                perturbed.insert(index, _substitute_symbol(step, rng))
            case "undo":
                perturbed = [*steps, _substitute_symbol(step, rng)]
            case "misaim" if step.args and object_names:
                perturbed.insert(index, step._replace(args=(*step.args[:-1], rng.choice(object_names))))
        with suppress(ValueError):
            if perturbed and perturbed != list(steps):
                yield [
                    (scene.parse_fact if isinstance(s, Fact) else scene.parse_action)(str(s))
                    for s in perturbed
                ]


def generate_omissions(task: ActionsTask | SubgoalsTask, rng: Random) -> Iterator[list[Subgoal]]:
    """Yield the planner's answer to `task` without one goal or required action, for each in random order.

    Only answers that fail `task` are yielded. This is a small student's most common mistake. Unlike a
    deleted step, it leaves no gap in the answer.
    """
    goal = task.problem.goal
    reduced_tasks = [
        task.replace_goal(**{field: entries[:index] + entries[index + 1 :]})
        for field, entries in (("facts", goal.facts), ("must_do", goal.must_do))
        for index in range(len(entries))
    ]
    search = find_subgoals if isinstance(task, SubgoalsTask) else find_plan
    for reduced_task in rng.sample(reduced_tasks, len(reduced_tasks)):
        with suppress(NoPlan, TimedOut):
            answer = list(search(reduced_task.problem, Deadline.from_timeout(_SEARCH_TIMEOUT_S)))
            if compute_verdict(task, answer).status == "rejected":
                yield answer


def _substitute_symbol(step: Subgoal, rng: Random) -> Subgoal:
    symbol = rng.choice(
        [substitute for original, substitute in _SUBSTITUTIONS if original == step[0]] or [step[0]]
    )
    return Action(symbol, step.args) if isinstance(step, Action) else step._replace(predicate=symbol)
