"""Recognizes the predicates that say where an object is, or who holds it."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from groundplan.language.function_words import invert_table
from groundplan.worlds.pddl.language import vocabulary
from groundplan.worlds.pddl.language.domain_model import DomainModel
from groundplan.worlds.pddl.language.senses import has_word, split_symbol

_RELATIONS = invert_table(
    """
    at: at, located, location, loc, position, pos, placed, parked, near
    in: in, inside, within, stored, loaded, onboard, aboard, contained, inserted
    on: on, onto, atop, stacked, shelved, mounted
    holds: holding, holds, hold, carrying, carries, carry, has, have, gripping, grasping, lifting, contains
    held: held, carried, grasped, gripped
    """
)
_NON_LOCATIVE_WORDS = frozenset({"can", "goal", "target", "destination", "needs", "belongs", "should", "not"})
_CARRIER_NOUNS = vocabulary.AGENT_NOUNS | vocabulary.HOLDER_NOUNS


class LocationPredicate(NamedTuple):
    """The predicate `name` places its argument `theme_index` at its argument `anchor_index`."""

    name: str
    relation: str
    """`at`, `in`, `on` or `held`."""
    theme_index: int | None
    """None if the theme is a robot that is no object: `(robot-at ?room)`."""
    anchor_index: int | None
    """None if the anchor is no object: `(holding ?x)`, `(on-table ?x)`."""
    anchor_words: tuple[str, ...] = ()
    """The name of an anchor that is no object: `table`."""


@lru_cache(maxsize=16)
def find_location_predicates(domain: DomainModel) -> dict[str, LocationPredicate]:
    """Return the location predicates of `domain`, by name."""
    return {each.name: each for name in domain.predicates for each in _classify_predicate(domain, name)}


def has_type_word(domain: DomainModel, type_name: str, words: frozenset[str]) -> bool:
    """Return whether the name of `type_name` or of one of its supertypes ends with one of `words`."""
    ancestors = (each for option in type_name.split("|") for each in domain.types.get_ancestors(option))
    return any(not words.isdisjoint(split_symbol(each)[-1:]) for each in ancestors)


def is_moved_directly(domain: DomainModel, predicate: str) -> bool:
    """Return whether one operator both deletes and adds `predicate`, as a movement does."""
    return any(
        other.predicate == predicate and not other.positive
        for operator, _ in domain.get_achievers(predicate, True)
        for other in operator.effects
    )


def _classify_predicate(domain: DomainModel, name: str) -> Iterator[LocationPredicate]:
    types, words = domain.predicates[name], split_symbol(name)
    relation = next((_RELATIONS[word] for word in words if word in _RELATIONS), None)
    if not relation or not types or not _NON_LOCATIVE_WORDS.isdisjoint(words):
        return
    others = tuple(word for word in words if word not in _RELATIONS and word not in vocabulary.NEUTRAL_WORDS)
    type_words = {word for type_name in domain.types.parents for word in split_symbol(type_name)}
    is_plain = (type_words | _CARRIER_NOUNS | {"obj", "item"}).issuperset(others)
    carriers = [has_type_word(domain, type_name, _CARRIER_NOUNS) for type_name in types]
    if relation in ("holds", "held"):
        is_possession = not {"has", "have"}.isdisjoint(words)
        if not is_plain or all(carriers) or (is_possession and others and len(types) == 1):
            return
        theme_index = carriers.index(False) if any(carriers) else (len(types) - 1) * (relation == "holds")
        anchor_index = next((index for index in range(len(types)) if index != theme_index), None)
        yield LocationPredicate(name, "in" if "contains" in words else "held", theme_index, anchor_index)
    elif len(types) == 2:
        places = [has_type_word(domain, type_name, vocabulary.PLACE_NOUNS) for type_name in types]
        if is_plain or not any(word.endswith("ed") for word in others):
            theme_index = int(places == [True, False])
            is_held = carriers[1 - theme_index] and not carriers[theme_index]
            yield LocationPredicate(name, "held" if is_held else relation, theme_index, 1 - theme_index)
    elif len(types) == 1:
        if is_moved_directly(domain, name) and (not others or has_word(name, vocabulary.AGENT_NOUNS)):
            yield LocationPredicate(name, "at", None, 0)
        elif others and words[-1] == others[-1] and not carriers[0] and others[-1] in _CARRIER_NOUNS:
            yield LocationPredicate(name, "held", 0, None)
        elif others and words[-1] == others[-1] and not {"at", "in", "on"}.isdisjoint(words):
            anchor_words = tuple(word for word in others if word not in split_symbol(types[0]))
            yield LocationPredicate(name, relation, 0, None, anchor_words)
