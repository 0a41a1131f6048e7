"""Transition-modeling prompts and answers, whose format is the same for both simulators."""

import json
import re
from collections.abc import Mapping

from groundplan.eai.wheel import Wheel
from groundplan.errors import create_field_error
from groundplan.planning.operators import Operator, format_operators

_ACTION = re.compile(r"\(:action\s+([\w-]+)")


def is_transition_prompt(prompt: str, domain: str) -> bool:
    """Return whether `prompt` is a transition-modeling prompt for the PDDL domain named `domain`."""
    return domain in prompt and bool(re.search(rf"\(\s*:domain\s+{domain}|\(domain {domain}", prompt))


def parse_transition_prompt(prompt: str) -> list[str]:
    """Return the names of the actions that `prompt` asks to define.

    They follow the last problem, since few-shot examples come first. Raises InvalidRequest if there are none.
    """
    _, found, task = prompt.rpartition("(define (problem")
    names = _ACTION.findall(task)
    if not found or not names:
        raise create_field_error("prompt", "no (:action ...) follows the problem")
    return list(dict.fromkeys(names))


def format_transition_answer(operators: Mapping[str, Operator]) -> str:
    """Return `operators` as PDDL inside the benchmark's JSON answer format."""
    return json.dumps({"output": format_operators(operators)})


def read_gold_operators(wheel: Wheel, world: str) -> list[Operator]:
    """Return the benchmark's reference operators for `world` from `wheel`."""
    fields = ("action_name", "action_parameters", "action_preconditions", "action_effects")
    definitions = wheel.read_resource(f"{world}/gold_action.json").values()
    return [Operator(*(entry[field] for field in fields)) for entry in definitions]


def format_predicates(arities: Mapping[str, int]) -> str:
    """Return a PDDL declaration for each predicate name and arity in `arities`, separated by spaces."""
    return " ".join(f"({name}{' ?x' * arity})" for name, arity in arities.items())
