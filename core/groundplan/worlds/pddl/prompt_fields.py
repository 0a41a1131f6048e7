"""Builds the template fields of a PDDL task."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from groundplan.logic.atoms import Fact
from groundplan.pipeline.tasks import ActionsTask, SubgoalsTask, Task
from groundplan.planning.learning.evidence import Attempt
from groundplan.planning.operators import Operator
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.formatter import format_signatures, format_typed_list
from groundplan.worlds.pddl.learner import infer_signatures
from groundplan.worlds.pddl.problem import get_scene
from groundplan.worlds.pddl.tasks import LearningTask, TranslationTask

_MAX_ATTEMPTS_PER_OUTCOME = 3
_MAX_FACTS = 60


def build_fields(task: Task[Any]) -> dict[str, str]:
    """Return the template fields for `task`. Raises TypeError if it is not a task of the PDDL world."""
    match task:
        case TranslationTask():
            return {"domain": task.domain.strip(), "instruction": task.instruction.strip()}
        case ActionsTask() | SubgoalsTask():
            scene = get_scene(task.problem)
            return {"domain": scene.domain.strip(), "problem": scene.problem.strip()}
        case LearningTask():
            traces = task.traces.load(unlimited := Deadline(math.inf))
            signatures = infer_signatures(traces, unlimited)
            names = [name for name in task.actions if name in signatures]
            empty_operators = (
                Operator(name, f"({format_typed_list(signatures[name])})", "()", "()") for name in names
            )
            return {
                "predicates": format_signatures(traces.predicates),
                "schemas": "\n".join(map(str, empty_operators)),
                "traces": "\n".join(
                    line for name in names for line in _describe_attempts(traces.attempts, name)
                ),
            }
    raise TypeError(task)


def _describe_attempts(attempts: list[Attempt], name: str) -> Iterator[str]:
    """Yield descriptions of a few successful and failed `attempts` of the action `name`.

    If a state is too large, the facts most relevant to the arguments are kept.
    """
    for failed in (False, True):
        matching = (
            attempt for attempt in attempts if attempt.action.verb == name and attempt.failed == failed
        )
        for _, _, before, action, after, _ in islice(matching, _MAX_ATTEMPTS_PER_OUTCOME):
            ranked_facts = sorted(
                before, key=lambda fact: (len(set(fact.args).difference(action.args)), fact)
            )
            added, removed = _format_facts(after - before), _format_facts(before - after)
            outcome = "failed" if failed else f"worked: it added {added} and removed {removed}"
            yield f"Given {_format_facts(ranked_facts[:_MAX_FACTS])}, {action} {outcome}."


def _format_facts(facts: Iterable[Fact]) -> str:
    return " ".join(map(str, sorted(facts))) or "nothing"
