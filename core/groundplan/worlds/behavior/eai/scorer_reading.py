"""Reads an answer as strictly as the benchmark's BEHAVIOR scorers do."""

import ast
import re

from groundplan.eai.answer_text import (
    NO_SUBGOALS_FAULT,
    parse_first_flat_object,
    read_subgoal_entries,
    split_subgoal_entry,
)
from groundplan.errors import quote_text
from groundplan.pipeline.prompt_adapter import ScorerReading
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, SubgoalsTask
from groundplan.worlds.behavior.eai.subgoal_translation import translate_subgoal
from groundplan.worlds.behavior.vocabulary import ARITY, VERBS

_DROPPED_SUBGOAL = re.compile("agent|forall|exists|forpairs|forn")
_SUBGOAL_NAMES = {*ARITY, "touching", "toggledon"} - {"holding", "toggled_on"}


def read_plan_as_scorer(task: ActionsTask, text: str) -> ScorerReading:
    """Return the steps that the scorer finds in `text` for `task`, and its objections."""
    try:
        entries = list(ast.literal_eval(text[text.find("[") : text.find("]") + 1]))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return ScorerReading([], ["the text from the first [ to the first ] is not a list literal"])
    names, steps, faults = task.problem.scene.initial_state.objects.by_name, [], []
    for entry in entries:
        if not (isinstance(entry, dict) and {"action", "object"} <= entry.keys()):
            continue  # The scorer drops it.
        verb, args = str(entry["action"]), [name.strip() for name in str(entry["object"]).split(",")]
        if verb not in VERBS:
            faults.append(f"the scorer does not know the action {quote_text(verb)}")
        elif len(args) != VERBS[verb]:
            faults.append(f"{verb} takes {VERBS[verb]} objects, not {len(args)}")
        faults += (f"{quote_text(name)} is not a name in the prompt" for name in args if name not in names)
        steps.append(f"{verb}({', '.join(args)})")
    return ScorerReading(steps, faults if steps else ["the scorer finds no entry with `action` and `object`"])


def read_subgoals_as_scorer(task: SubgoalsTask, text: str) -> ScorerReading:
    """Return the subgoals that the scorer finds in the answer `text` to `task`, and its objections."""
    objects, steps, faults, dropped_entries = task.problem.scene.initial_state.objects.by_name, [], [], []
    names = {name.replace(".", "_") for name in objects}
    for entry in read_subgoal_entries(text):
        if _DROPPED_SUBGOAL.search(entry):
            dropped_entries.append(f"the scorer drops {quote_text(entry)}: it has a quantifier or the agent")
            continue
        for literal, symbol, args in split_subgoal_entry(entry):
            if symbol not in _SUBGOAL_NAMES:
                faults.append(f"the scorer does not know the predicate {quote_text(symbol)}")
            unknown_names = (name for name in args if name.replace(".", "_") not in names)
            faults += (f"{quote_text(name)} is not a name in the prompt" for name in unknown_names)
            steps.append(literal)
    return ScorerReading(steps, faults if steps else [NO_SUBGOALS_FAULT], dropped_entries, translate_subgoal)


def read_goals_as_scorer(task: GoalsTask, text: str) -> ScorerReading:
    """Return the scorer's objections to the format of the answer `text` to `task`."""
    keys = parse_first_flat_object(text.lower().replace("'", '"')).keys() & {"node goals", "edge goals"}
    return ScorerReading([], [] if keys else ["the first {...} is not JSON with `node goals`"])
