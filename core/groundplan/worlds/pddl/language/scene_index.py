"""The objects and facts of a PDDL scene, as the instruction parser sees them."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from groundplan.language.lexicon import Lexicon, make_key, split_name
from groundplan.language.scene_index import Entity, SceneIndex
from groundplan.worlds.pddl.language import vocabulary
from groundplan.worlds.pddl.language.domain_model import Operator, get_domain_model
from groundplan.worlds.pddl.language.locations import (
    find_location_predicates,
    has_type_word,
    is_moved_directly,
)
from groundplan.worlds.pddl.language.senses import get_noun_key, has_word, match_symbol, split_symbol
from groundplan.worlds.pddl.notation import Atom
from groundplan.worlds.pddl.type_hierarchy import ROOT_TYPE

_LEXICON = Lexicon(vocabulary.NOUN_SYNONYMS, substitutes=vocabulary.NOUN_SUBSTITUTES)
_LABEL_SUFFIX = re.compile(r"(?:[-_]?\d+[a-z]?|[-_][a-z]\d*)+$")
_ADJECTIVE = re.compile(
    r"\w+(?:[ai]ble|[^e]ed|ous|ile|ent|ive|ful)|heavy|light|large|small|big|hot|cold|ripe|dry|dirty|clean|empty"
    r"|red|blue|green|yellow|black|white|toxic|critical|broken|frozen|faulty|open|safe|spare|full|new|old"
)
_DESCRIPTIVE_KEYS = re.compile(
    r"colou?r|size|stat(?:e|us)|priority|condition|weight|material|shape|owner|side"
)
_NAME_KEYS = ("name", "label", "alias", "aliases", "nickname", "title", "id")


class SceneDescription(NamedTuple):
    """The input of the instruction parser: a `domain`'s text, and the state of one problem."""

    domain: str
    objects: Mapping[str, str]
    """The type of each object and constant."""
    facts: Collection[tuple[str, tuple[str, ...], bool]]
    """The true atoms."""
    attributes: Mapping[str, Mapping[str, Any]] = {}
    values: Mapping[Atom, float] = {}
    """The value of each numeric fluent."""


class PddlSceneIndex(SceneIndex):
    """Indexes `description`. `synonyms` gives further names for objects, types, predicates and operators."""

    def __init__(self, description: SceneDescription, synonyms: Mapping[str, Sequence[str]] = {}) -> None:
        self.description, self.synonyms = description, synonyms
        self.domain = domain = get_domain_model(description.domain)
        self.location_predicates = find_location_predicates(domain)
        self.facts = frozenset(description.facts)
        self.facts_by_predicate: dict[str, list[Atom]] = defaultdict(list)
        self.facts_by_object: dict[str, list[Atom]] = defaultdict(list)
        for fact in sorted(Atom(*fact) for fact in self.facts):
            self.facts_by_predicate[fact.predicate].append(fact)
            for name in fact.args:
                self.facts_by_object[name].append(fact)
        self._types = {name: tuple(dict.fromkeys(self._iter_types(name))) for name in description.objects}
        self._agent_names = self._find_agents()
        self.by_id = {name: self._create_entity(name) for name in description.objects}
        if not any(entity.is_portable for entity in self.by_id.values()):  # `everything` means the fixtures.
            fixtures = [e for e in self.by_id.values() if not e.is_room and e.id not in self._agent_names]
            self.by_id |= {entity.id: replace(entity, is_portable=True) for entity in fixtures}
        if not any("room" in entity.types for entity in self.by_id.values()):  # An office is a room, too.
            rooms = [entity for entity in self.by_id.values() if entity.is_room]
            self.by_id |= {entity.id: replace(entity, types=(*entity.types, "room")) for entity in rooms}
        self.agents = [self.by_id[name] for name in self._agent_names]
        super().__init__(self.by_id.values(), self._iter_locations(), _LEXICON)
        self._alias_words: set[str] = set()
        for name, entity in self.by_id.items():
            aliases = [text for key, text in self._iter_attributes(name) if key in _NAME_KEYS]
            for words in map(split_name, (*aliases, *synonyms.get(name, ()))):
                self._alias_words.update(words)
                if entity not in self.by_name[make_key(words)]:
                    self.by_name[make_key(words)].append(entity)

    @cached_property
    def words(self) -> frozenset[str]:
        """Every word that occurs in a name of a type or an object."""
        return super().words | self._alias_words

    def is_true(self, literal: Atom) -> bool:
        """Return whether the ground `literal` holds in the scene."""
        return ((literal.predicate, literal.args, True) in self.facts) == literal.positive

    def has_type(self, name: str, type_name: str) -> bool:
        """Return whether the object `name` has the declared type `type_name`."""
        return self.domain.types.is_subtype(self.description.objects[name], type_name)

    def can_bind(self, operator: Operator, variable: str, name: str) -> bool:
        """Return whether the object `name` has the type of `variable` in `operator`.

        The static unary preconditions of a variable without a type serve as its type.
        """
        type_name = operator.types.get(variable, ROOT_TYPE)
        if type_name != ROOT_TYPE:
            return self.has_type(name, type_name)
        return all(
            self.is_true(Atom(each.predicate, (name,), each.positive))
            for each in operator.preconditions
            if each.args == (variable,) and each.predicate not in self.domain.fluents
        )

    def can_change(self, predicate: str, index: int, name: str) -> bool:
        """Return whether an operator adds `predicate` with the object `name` as its argument `index`."""
        return any(
            self.can_bind(operator, term, name) if term.startswith("?") else term == name
            for operator, effect in self.domain.get_achievers(predicate, True)
            for term in [effect.args[index]]
        )

    def is_carrier(self, entity: Entity) -> bool:
        """Return whether `entity` is a robot or a gripper, among which the planner may choose."""
        return entity in self.agents or any(has_word(each, vocabulary.HOLDER_NOUNS) for each in entity.types)

    def get_symbol_names(self, symbol: str) -> tuple[str, ...]:
        """Return `symbol` and the user's synonyms for it."""
        return symbol, *self.synonyms.get(symbol, ())

    def get_associates(self, entity: Entity) -> list[Entity]:
        """Return the objects that a fact other than a location, or an attribute, relates `entity` to."""
        facts = (
            fact for fact in self.facts_by_object[entity.id] if fact.predicate not in self.location_predicates
        )
        related = [self.by_id[name] for fact in facts for name in fact.args if name != entity.id]
        related += [each for _, each in self.get_contents(entity) if entity.is_room and self._is_person(each)]
        for _, text in self._iter_attributes(entity.id):
            related += self.by_name.get(make_key(split_name(text)), ())
        return [each for each in related if each is not entity and not (each.is_room and entity.is_room)]

    def evaluate_attribute(self, entity: Entity, word: str) -> bool | None:
        """Return whether `word` holds of `entity` by its attributes or a unary predicate, or None."""
        if word in entity.attributes:
            return True
        if word == "held":
            locations = [
                self.location_predicates.get(fact.predicate) for fact in self.facts_by_object[entity.id]
            ]
            return entity.is_portable and any(each and each.relation == "held" for each in locations)
        ranked = []
        for predicate, types in self.domain.predicates.items():
            if len(types) == 1:
                for match in filter(None, (match_symbol(word, n) for n in self.get_symbol_names(predicate))):
                    known = {get_noun_key(each) for name in entity.types for each in split_symbol(name)}
                    other_count = sum(get_noun_key(each) not in known for each in match.other_words)
                    value = self.is_true(Atom(predicate, (entity.id,), match.is_positive))
                    if not self.has_type(entity.id, types[0]):
                        ranked += [((True, other_count, match.closeness), False)] * (word == predicate)
                    elif not other_count or predicate in self.domain.fluents:
                        ranked.append(((False, other_count, match.closeness), value))
        if values := {value for rank, value in ranked if rank == min(ranked)[0]}:
            return values.pop() if len(values) == 1 else None
        if word in self._false_attributes or word in self.attribute_words:
            return False
        return super().evaluate_attribute(entity, word)

    def get_signature(self, entity: Entity) -> Hashable:
        """Return a value that is equal for objects that have the same facts. Places and people are unique."""
        if entity.is_room or self._is_person(entity):
            return entity
        facts = [(fact, True) for fact in self.facts_by_object[entity.id]]
        values = [(term, value) for term, value in self.description.values.items() if entity.id in term.args]
        relations = frozenset(
            (atom.predicate, tuple(name for name in atom.args if name != entity.id), value)
            for atom, value in (*facts, *values)
        )
        return super().get_signature(entity), relations, tuple(sorted(self._iter_attributes(entity.id)))

    @cached_property
    def attribute_pairs(self) -> list[tuple[str, str]]:
        """Each `(key, value)` that occurs in the attributes of some object."""
        return sorted({pair for name in self.description.attributes for pair in self._iter_attributes(name)})

    @cached_property
    def _false_attributes(self) -> set[str]:
        attributes = self.description.attributes.values()
        return {key.lower() for each in attributes for key, value in each.items() if value is False}

    def _iter_attributes(self, name: str) -> Iterator[tuple[str, str]]:
        """Yield `(key, text)` for the attributes of the object `name`. A true flag has its key as text."""
        for key, value in self.description.attributes.get(name, {}).items():
            for item in value if isinstance(value, list) else [value]:
                if item is not None and str(item).lower() not in ("false", "no", ""):
                    is_flag = str(item).lower() in ("true", "yes")
                    yield ("state", key.lower()) if is_flag else (key.lower(), str(item).lower())

    def _iter_types(self, name: str) -> Iterator[str]:
        declared = self.description.objects[name]
        types = [declared, *sorted(self.domain.types.get_ancestors(declared))]
        for fact in self.facts_by_object[name]:
            if len(fact.args) == 1 and fact.predicate not in self.domain.fluents:
                noun = re.sub(r"^(?:.*[-_])?is[-_](?:an?[-_])?", "", fact.predicate)
                is_description = has_word(noun, {"has", "can", "for", "at", *vocabulary.NEGATING_WORDS})
                types += [noun] * (not is_description and not _ADJECTIVE.fullmatch(noun))
        stem = _LABEL_SUFFIX.sub("", name)
        for type_name in [stem] * (1 < len(stem) < len(name) and stem.isalpha()) + types:
            yield from self.get_symbol_names(type_name) if type_name != ROOT_TYPE else ()
        if len(stem) > 1:
            words = split_name(stem)
            # `door_lab` is a door, and no lab.
            yield (
                words[0] if words[0] in types or get_noun_key(words[0]) in map(get_noun_key, types) else stem
            )
        for key, text in self._iter_attributes(name):
            is_noun = not _DESCRIPTIVE_KEYS.search(key) and not _ADJECTIVE.fullmatch(text)
            if is_noun and text.replace(" ", "").isalpha() and text not in self.description.objects:
                yield text
        if has_type_word(self.domain, declared, vocabulary.PERSON_NOUNS):
            yield "person"
        yield ROOT_TYPE

    @staticmethod
    def _is_person(entity: Entity) -> bool:
        return any(not vocabulary.PERSON_NOUNS.isdisjoint(split_symbol(each)[-1:]) for each in entity.types)

    def _find_agents(self) -> list[str]:
        """Return the robots: by their type's name, or else the objects that operators move directly."""
        domain, objects = self.domain, self.description.objects
        named = [
            name
            for name, type_name in objects.items()
            if has_type_word(domain, type_name, vocabulary.AGENT_NOUNS)
            or (type_name == ROOT_TYPE and not vocabulary.AGENT_NOUNS.isdisjoint(self._types[name]))
        ]
        locations = [
            each for each in self.location_predicates.values() if is_moved_directly(domain, each.name)
        ]
        if named or any(each.theme_index is None for each in locations):
            return named
        return [
            name
            for name in objects
            if any(
                self.can_bind(operator, effect.args[each.theme_index or 0], name)
                for each in locations
                for operator, effect in domain.get_achievers(each.name, True)
                if any(other.predicate == each.name and not other.positive for other in operator.effects)
            )
        ]

    def _create_entity(self, name: str) -> Entity:
        attributes = [pair for pair in self._iter_attributes(name) if pair[1] not in self.description.objects]
        numbers = [text for key, text in attributes if key == "number"] + re.findall(r"\d+$", name)
        words = {
            word for _, text in attributes for word in (text, *split_name(text)) if not word[0].isdigit()
        }
        is_portable = is_room = False
        for each in self.location_predicates.values():
            if each.theme_index is not None and name not in self._agent_names:
                is_portable |= self.can_change(each.name, each.theme_index, name)
            if each.anchor_index is not None and each.relation != "held":
                is_agent_location = each.theme_index is None or any(
                    self.can_change(each.name, each.theme_index, agent) for agent in self._agent_names[:1]
                )
                is_room |= is_agent_location and self.can_change(each.name, each.anchor_index, name)
        if is_portable and is_room:  # The domain has no types, so only the facts tell them apart.
            is_portable = any(self.get_placement(fact)[0] == name for fact in self.facts_by_object[name])
            is_room = not is_portable
        number = int(numbers[0]) if numbers and numbers[0].isdecimal() and len(numbers[0]) < 10 else None
        return Entity(name, self._types[name], name, number, frozenset(words), is_portable, is_room)

    def get_placement(self, literal: Atom) -> tuple[str | None, str | None]:
        """Return the theme and the anchor of `literal`. Each is None if `literal` does not name it."""
        location = self.location_predicates.get(literal.predicate)
        theme, anchor = (
            None if index is None else literal.args[index]
            for index in ((location.theme_index, location.anchor_index) if location else (None, None))
        )
        return theme, anchor

    def _iter_locations(self) -> Iterator[tuple[Entity, str, Entity]]:
        for location in self.location_predicates.values():
            for theme, anchor in map(self.get_placement, self.facts_by_predicate[location.name]):
                if theme and anchor:
                    yield self.by_id[theme], location.relation.replace("held", "on"), self.by_id[anchor]
