"""Converts the benchmark's labelled BEHAVIOR instructions to entries of the example index."""

import json
from collections.abc import Iterable
from typing import Any

from groundplan.eai.example_cache import load_cached_examples
from groundplan.eai.wheel import Wheel
from groundplan.language.example_index import Example
from groundplan.logic.atoms import Fact
from groundplan.worlds.behavior.eai.example_objects import to_example_objects
from groundplan.worlds.behavior.eai.goal_prompts import parse_goal_prompt, parse_list_fact
from groundplan.worlds.behavior.language.interpreter import WORLD
from groundplan.worlds.behavior.language.object_index import SUPPORT_RELATIONS, ObjectIndex
from groundplan.worlds.behavior.vocabulary import LINK_RELATIONS

_CACHE_VERSION = 3  # Increment whenever the output of `_build_examples` changes.
_DATA_DIRECTORY = "behavior_eval/evaluation/goal_interpretation/resources/data"


def load_benchmark_examples(wheel: Wheel) -> list[Example]:
    """Return the labelled examples in `wheel`.

    The result is cached on disk, because goals have thousands of alternatives to compare.
    """
    return load_cached_examples(WORLD, _CACHE_VERSION, lambda: _build_examples(wheel))


def _build_examples(wheel: Wheel) -> list[Example]:
    prompts = json.loads(wheel.read_text(f"{_DATA_DIRECTORY}/goal_interpretation_prompts.json"))
    labels = json.loads(wheel.read_text(f"{_DATA_DIRECTORY}/all_conditions.json"))
    examples = []
    for task, prompt in prompts.items():
        goal_prompt = parse_goal_prompt(prompt)
        goals = tuple(map(str, _select_alternatives(labels[task]["goal_conditions"].values())))
        objects = to_example_objects(ObjectIndex.from_state(goal_prompt.scene.initial_state))
        examples.append(Example(WORLD, goal_prompt.instruction, goal_prompt.title, goals, objects=objects))
    return examples


def _select_alternatives(goals: Iterable[list[list[Any]]]) -> list[Fact]:
    """Return the facts of one alternative per goal, chosen greedily to minimize conflicts with earlier
    choices.
    """
    chosen: list[Fact] = []
    for alternatives in goals:
        candidates = ([parse_list_fact(atom) for atom in alternative] for alternative in alternatives)
        chosen += min(candidates, key=lambda alternative: _count_conflicts(alternative, chosen))
    return list(dict.fromkeys(chosen))


def _count_conflicts(alternative: list[Fact], chosen: list[Fact]) -> int:
    support_facts = {
        fact.args[0]: fact for fact in chosen if fact.positive and fact.predicate in SUPPORT_RELATIONS
    }
    link_by_pair = {frozenset(fact.args): fact.predicate for fact in chosen if _is_link(fact)}
    return sum(
        fact.negate() in chosen
        or len(set(fact.args)) < len(fact.args)
        or (
            fact.positive
            and fact.predicate in SUPPORT_RELATIONS
            and support_facts.get(fact.args[0], fact) != fact
        )
        or (_is_link(fact) and link_by_pair.get(frozenset(fact.args), fact.predicate) != fact.predicate)
        for fact in alternative
    )


def _is_link(fact: Fact) -> bool:
    """Return whether `fact` is a positive link. Two objects have at most one link."""
    return fact.positive and fact.predicate in LINK_RELATIONS
