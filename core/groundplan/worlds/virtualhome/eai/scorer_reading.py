"""Reads an answer as strictly as the benchmark's VirtualHome scorers do."""

import json
import re
from collections.abc import Collection, Iterator
from typing import cast

import msgspec

from groundplan.eai.answer_text import NO_SUBGOALS_FAULT, read_subgoal_entries, split_subgoal_entry
from groundplan.errors import quote_text
from groundplan.pipeline.prompt_adapter import ScorerReading
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, SubgoalsTask
from groundplan.worlds.virtualhome.affordances import VERB_SIGNATURES
from groundplan.worlds.virtualhome.eai.subgoal_prompts import SUBGOAL_VERBS
from groundplan.worlds.virtualhome.eai.subgoal_translation import translate_subgoal
from groundplan.worlds.virtualhome.scene import VirtualHomeScene
from groundplan.worlds.virtualhome.vocabulary import HANDS, PROPERTIES, STATES

_STEP = re.compile(r'"(\w++)" ?: ?(\[[^\]]++\])')
_UNSCORED_VERBS = ("PLUGIN", "PLUGOUT", "RELEASE")  # The prompt offers them.
_ARITY_BY_VERB = {verb: len(roles) for verb, roles in VERB_SIGNATURES.items() if verb not in _UNSCORED_VERBS}
_ARITY_BY_VERB |= dict.fromkeys(("LOOKAT_SHORT", "LOOKAT_MEDIUM", "LOOKAT_LONG"), 1)
_EMPTY_STEP = re.compile(r'"(\w++)" ?: ?\[\]')
_SUBGOAL_NAMES = frozenset(
    {*STATES, *PROPERTIES, *HANDS, *SUBGOAL_VERBS, "ONTOP", "INSIDE", "BETWEEN", "NEXT_TO", "FACING"}
)
_GOAL_SYMBOL = re.compile(r'"(?:state|relation)"\s*+:\s*+"([^"]*+)"')


def read_plan_as_scorer(task: ActionsTask, text: str) -> ScorerReading:
    """Return the steps that the action scorer finds in `text` for `task`, and its objections."""
    names, steps, faults = _get_object_names(task), [], []
    # Without a later `]`, no step can match, and the search would take quadratic time.
    text = " ".join(text[: text.rfind("]") + 1].replace("\n", "").replace("'", '"').split())
    for verb, listing in _STEP.findall(text):
        try:
            words = msgspec.json.decode(listing)
        except (msgspec.DecodeError, ValueError, RecursionError):
            faults.append(f"the arguments of {verb}, {quote_text(listing)}, are not JSON")
            continue
        args = [f"{name}.{number}" for name, number in zip(words[::2], words[1::2], strict=False)]
        if verb not in _ARITY_BY_VERB:
            faults.append(_describe_unknown_symbol("action", verb, _ARITY_BY_VERB))
        elif len(words) != 2 * _ARITY_BY_VERB[verb]:
            faults.append(f"{verb} needs a name and an id for each object, but has {quote_text(listing)}")
        elif not names.issuperset(args):
            faults += _iter_name_faults(args, names)
        steps.append(f"{verb}({', '.join(args)})")
    if not (steps or faults):
        faults.append('the scorer finds no step of the form "VERB": ["name", "id"]')
    dropped_entries = [
        f"the scorer drops {quote_text(verb)}, because it has [] in place of [ ]"
        for verb in dict.fromkeys(_EMPTY_STEP.findall(text))
    ]
    return ScorerReading(steps, faults, dropped_entries)


def read_subgoals_as_scorer(task: SubgoalsTask, text: str) -> ScorerReading:
    """Return the subgoals that the scorer finds in the answer `text` to `task`, and its objections."""
    names, steps, faults, dropped_entries = _get_object_names(task), [], [], []
    for entry in read_subgoal_entries(text):
        if "(" not in entry and entry not in ("SLEEP", "WAKEUP", "STANDUP"):
            dropped_entries.append(f"the scorer drops {quote_text(entry)}, because it has no parentheses")
            continue
        for literal, symbol, args in split_subgoal_entry(entry):
            if symbol not in _SUBGOAL_NAMES:
                faults.append(_describe_unknown_symbol("predicate", symbol, _SUBGOAL_NAMES))
            elif literal.startswith("not "):
                faults.append(f"the scorer does not support the negation {quote_text(literal)}")
            faults += _iter_name_faults(args, names)
            steps.append(literal)
    return ScorerReading(steps, faults if steps else [NO_SUBGOALS_FAULT], dropped_entries, translate_subgoal)


def read_goals_as_scorer(task: GoalsTask, text: str) -> ScorerReading:
    """Return the scorer's objections to the format of the answer `text` to `task`."""
    text = text.replace("<|eot_id|>", "").replace("'", '"')
    if text.startswith("```json"):
        text = text.removeprefix("```json").strip("`")
    try:
        answer = json.loads(text.replace("\n", ""))
    except (ValueError, RecursionError):
        answer = None
    if not (isinstance(answer, dict) and answer.keys() & {"node goals", "edge goals", "action goals"}):
        return ScorerReading([], ["the whole text is not one JSON object with `node goals`"])
    symbols = (symbol for symbol in _GOAL_SYMBOL.findall(text) if symbol != symbol.upper())
    return ScorerReading([], [f"{quote_text(symbol)} is not in upper case" for symbol in symbols])


def _describe_unknown_symbol(category: str, symbol: str, known_symbols: Collection[str]) -> str:
    hint = ", only its upper-case form" * (symbol.upper() in known_symbols)
    return f"the scorer does not know the {category} {quote_text(symbol)}{hint}"


def _get_object_names(task: ActionsTask | SubgoalsTask) -> set[str]:
    return set(map(str, cast(VirtualHomeScene, task.problem.scene).graph.objects.values()))


def _iter_name_faults(args: list[str], names: Collection[str]) -> Iterator[str]:
    return (f"{quote_text(name)} is not a name and id in the prompt" for name in args if name not in names)
