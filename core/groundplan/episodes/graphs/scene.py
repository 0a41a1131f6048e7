"""Builds the scene graph of a state. Its features omit instance numbers, so similar scenes match."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from heapq import nsmallest
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from groundplan.episodes.graphs.names import normalize_phrase, parse_object_name, split_words
from groundplan.logic.atoms import Fact

MAX_GRAPH_FACTS = 400
MAX_ARGUMENTS = 3
AGENT_PHRASE, GOAL_PHRASE = "the agent", "wanted"
_AGENT_CLASSES = frozenset({"robot", "character", "agent", "player"})
_MAX_GOAL_WORDS = 64

Indices = NDArray[np.int32]


class SceneGraph(NamedTuple):
    """A labelled graph. Node indices refer to `objects`, and label indices to `phrases`."""

    objects: Sequence[str]
    phrases: Sequence[str]
    traits: Indices
    """Rows of (node, phrase): an object's class, its states and its role in the goal."""
    edges: Indices
    """Rows of (source, target, phrase). Each relation has a forward and a reverse edge."""
    goal: Indices
    """Indices of graph-level phrases: the goal's words and the facts without arguments."""


def build_scene_graph(facts: Sequence[Fact], goal_text: str) -> SceneGraph:
    """Return the graph of the at most `MAX_GRAPH_FACTS` `facts` most relevant to `goal_text`."""
    nodes: dict[str, int] = {}
    phrases: dict[str, int] = {}
    traits: list[int] = []
    edges: list[int] = []

    def get_phrase_index(phrase: str) -> int:
        return phrases.setdefault(phrase, len(phrases))

    goal = [get_phrase_index(word) for word in _split_goal_words(goal_text)]
    for predicate, args, positive in select_relevant_facts(facts, goal_text, MAX_GRAPH_FACTS):
        forward_phrase, reverse_phrase = _get_relation_phrases(predicate, positive)
        endpoints = [nodes.setdefault(name, len(nodes)) for name in args[:MAX_ARGUMENTS]]
        if not endpoints:
            goal.append(get_phrase_index(forward_phrase))
        elif len(endpoints) == 1:
            traits += (endpoints[0], get_phrase_index(forward_phrase))
        for other in endpoints[1:]:
            edges += (
                other,
                endpoints[0],
                get_phrase_index(forward_phrase),
                endpoints[0],
                other,
                get_phrase_index(reverse_phrase),
            )
    for name, node in nodes.items():
        class_name = parse_object_name(name).class_name
        for phrase in (class_name, *get_role_phrases(class_name, goal_text)):
            traits += (node, get_phrase_index(phrase))
    return SceneGraph(
        list(nodes),
        list(phrases),
        np.array(traits, np.int32).reshape(-1, 2),
        np.array(edges, np.int32).reshape(-1, 3),
        np.array(goal, np.int32),
    )


@lru_cache(4096)
def get_role_phrases(class_name: str, goal_text: str) -> tuple[str, ...]:
    """Return the phrases that describe the role of `class_name` in `goal_text`.

    For the goal `a fried onion`, the class `onion` gets `wanted` and `wanted fried`.
    """
    if class_name in _AGENT_CLASSES:
        return (AGENT_PHRASE,)
    words, joined_name = _split_goal_words(goal_text), class_name.replace(" ", "")
    for index, word in enumerate(words):
        if {word, "".join(words[index : index + 2])} & {joined_name, f"{joined_name}s", f"{joined_name}es"}:
            return (GOAL_PHRASE, f"{GOAL_PHRASE} {words[index - 1]}") if index else (GOAL_PHRASE,)
    return ()


def select_relevant_facts(facts: Sequence[Fact], goal_text: str, limit: int) -> Sequence[Fact]:
    """Return at most `limit` of `facts`. The selection is independent of their order.

    Facts about the agent and the objects in `goal_text` have priority, then facts about their neighbours.
    """
    if len(facts) <= limit:
        return facts
    names = set(chain.from_iterable(fact.args for fact in facts))
    relevant_names = {
        name for name in names if get_role_phrases(parse_object_name(name).class_name, goal_text)
    }
    related, others = _partition_facts(facts, relevant_names)
    related.sort(key=lambda fact: (not relevant_names.issuperset(fact.args), fact))
    if len(related) < limit:
        near, far = _partition_facts(others, {name for fact in related for name in fact.args})
        for group in (near, far):
            related += nsmallest(limit - len(related), group, key=lambda fact: (len(fact.args), fact))
    return related[:limit]


def _partition_facts(facts: Sequence[Fact], names: Collection[str]) -> tuple[list[Fact], list[Fact]]:
    is_disjoint = frozenset(names).isdisjoint
    related: list[Fact] = []
    others: list[Fact] = []
    for fact in facts:
        (others if fact.args and is_disjoint(fact.args) else related).append(fact)
    return related, others


@lru_cache(256)
def _split_goal_words(goal_text: str) -> tuple[str, ...]:
    return tuple(map(normalize_phrase, split_words(goal_text)[:_MAX_GOAL_WORDS]))


@lru_cache(1024)
def _get_relation_phrases(predicate: str, positive: bool) -> tuple[str, str]:
    phrase = normalize_phrase(predicate) if positive else f"not {normalize_phrase(predicate)}"
    return phrase, f"object of {phrase}"
