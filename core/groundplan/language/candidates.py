"""Finds every entity that a noun phrase describes: by its name, its modifiers or an antecedent."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from groundplan.errors import quote_text
from groundplan.language.commands import Argument, InstructionError, Phrase, Quantifier, is_anaphoric
from groundplan.language.discourse import Discourse
from groundplan.language.function_words import GENERIC_NOUNS, SINGULAR_PRONOUNS
from groundplan.language.matching import Candidates, DescriptionError, NameMatcher
from groundplan.language.morphology import iter_stems
from groundplan.language.scene_index import CONTAINMENT_RELATIONS, Entity, SceneIndex

if TYPE_CHECKING:
    from groundplan.language.encoder import SentenceEncoder

MAX_OPTION_COUNT = 8
_HEADLESS_WORDS = ("one", "ones", "other", "others", "rest")
_WHOLE_SCENE_WORDS = (("house",), ("home",), ("apartment",), ("flat",), ("building",))
_LOCATIVE_RELATIONS = (*CONTAINMENT_RELATIONS, "from", "of")
_ASSOCIATIVE_RELATIONS = ("of", "for", "to", "among")


class CandidateFinder:
    """Finds candidates in `scene`, given the current `discourse`. Its methods raise `InstructionError`."""

    def __init__(self, scene: SceneIndex, encoder: "SentenceEncoder | None", *, is_lenient: bool) -> None:
        self.scene = scene
        self.matcher = NameMatcher(scene, encoder, is_lenient=is_lenient)
        self.discourse = Discourse()

    @property
    def is_lenient(self) -> bool:
        """Whether words that fit no object are ignored."""
        return self.matcher.is_lenient

    @is_lenient.setter
    def is_lenient(self, value: bool) -> None:
        self.matcher.is_lenient = value

    def find_candidates(self, phrase: Phrase, is_allowed: Callable[[Entity], bool] = bool) -> Candidates:
        """Return every entity that `phrase` describes. A pronoun takes the latest group that `is_allowed`."""
        words = phrase.words
        if is_anaphoric(phrase):
            candidates = self._find_antecedent(phrase, is_allowed)
        elif not words or (words[-1] in _HEADLESS_WORDS and not self._is_numbered(words)):
            candidates = self._find_headless(phrase)
        elif words[0] in ("everything", "anything", "something", "whatever"):
            portable = [entity for entity in self.scene.entities if entity.is_portable]
            if not portable or not (phrase.modifiers or phrase.attributes or words[1:]):
                raise InstructionError(f"cannot tell which objects {quote_text(phrase.text)} means")
            qualifiers = [word for word in words[1:] if word not in ("is", "else", "to")]
            candidates = Candidates([portable], words[0] != "something", words[0] == "something")
            candidates = self.matcher.filter_candidates(phrase, candidates, qualifiers, ())
        elif self.discourse.container and len(words) == 1 and words[0] in self.scene.names.lexicon.parts:
            candidates = Candidates([[self.discourse.container]])
        elif self._is_part_of(phrase):
            return self.find_candidates(phrase.modifiers[0].phrases[0], is_allowed)
        else:
            name = [
                w
                for w in words[:-1]
                if not w.endswith("ed") or self.discourse.verbs.isdisjoint(iter_stems(w))
            ]
            named = replace(phrase, words=(*name, words[-1]))
            candidates = self.matcher.match_phrase(named, is_inclusive=phrase.is_universal)
        try:
            tiers = [self._apply_restrictions(phrase, tier) for tier in candidates.tiers]
        except InstructionError:
            if not self.is_lenient:
                raise
            tiers = []
        if not any(tiers):
            if (
                self.is_lenient
                and phrase.words[:1] not in (("everything",), ("anything",))
                and GENERIC_NOUNS.isdisjoint(phrase.words)
            ):
                return candidates
            restrictions = [("not " * m.is_negated) + m.text for m in phrase.modifiers]
            restrictions += [("not " * (not value)) + word for word, value in phrase.attributes]
            listed = ", ".join(map(str, candidates.tiers[0][:MAX_OPTION_COUNT]))
            raise DescriptionError(
                f"the scene has {listed}, but none is {quote_text(' and '.join(restrictions))}"
            )
        return candidates._replace(tiers=list(filter(None, tiers)))

    def _is_part_of(self, phrase: Phrase) -> bool:
        is_part = phrase.words[-1] in self.scene.names.lexicon.parts and len(phrase.words) == 1
        return is_part and [modifier.relation for modifier in phrase.modifiers] == ["of"]

    def _is_numbered(self, words: Sequence[str]) -> bool:
        """Tell `jar one` from `the bedroom one`."""
        if words[-1] != "one" or len(words) == 1:
            return False
        try:
            self.matcher.match_phrase(Phrase(tuple(words)))
        except InstructionError:
            return False
        return True

    def _find_antecedent(self, phrase: Phrase, is_allowed: Callable[[Entity], bool]) -> Candidates:
        discourse = self.discourse
        is_plural = phrase.words != ("there",) and not SINGULAR_PRONOUNS.issuperset(phrase.words or ["all"])
        groups = [group for group in reversed(discourse.mentions) if group]
        if is_plural and discourse.gathered and all(map(is_allowed, discourse.gathered)):
            groups.insert(0, discourse.gathered)
        if not groups:
            raise InstructionError(f"cannot tell what {quote_text(phrase.text)} refers to")
        allowed = [group for group in groups if all(map(is_allowed, group))]
        plural = [group for group in allowed[:3] if is_plural and len(group) > 1]
        return Candidates([list(next(iter(plural or allowed), groups[0]))], is_plural=True)

    def _find_headless(self, phrase: Phrase) -> Candidates:
        """`The other one` and `the bedroom one` take the type of the latest mention."""
        groups = [group for group in (*self.discourse.mentions, *self.discourse.current) if group]
        is_plural = phrase.words[-1:] in (("ones",), ("others",), ("rest",)) or "rest" in phrase.text
        error = InstructionError(f"cannot tell what {quote_text(phrase.text)} refers to")
        for group in reversed(groups[-3:]):
            types = dict.fromkeys(entity.types[0] for entity in group)
            entities = [entity for type_name in types for entity in self.scene.by_type[type_name]]
            try:
                if len(entities) > 1 and not entities[0].is_room:
                    return self.matcher.filter_candidates(
                        phrase, Candidates([entities], is_plural), phrase.words[:-1], ()
                    )
            except InstructionError as mismatch:
                error = mismatch
        raise error

    def _apply_restrictions(self, phrase: Phrase, entities: list[Entity]) -> list[Entity]:
        for word, expected in phrase.attributes:
            if word not in self.scene.unverifiable_words:
                entities = [entity for entity in entities if self.evaluate_state(entity, word) == expected]
        for modifier in phrase.modifiers:
            if modifier.phrases[0].words not in _WHOLE_SCENE_WORDS or self._is_scene_name(
                modifier.phrases[0]
            ):
                related = self.filter_related(entities, modifier)
                entities = [entity for entity in entities if (entity in related) != modifier.is_negated]
        return entities

    def _is_scene_name(self, phrase: Phrase) -> bool:
        return phrase.words[0] in self.scene.by_name or phrase.words[0] in self.scene.by_type

    def evaluate_state(self, entity: Entity, state: str) -> bool:
        """Return whether all adjectives of `state` hold of `entity` in the scene."""
        values = [self.scene.evaluate_attribute(entity, word) for word in state.split(" and ")]
        if None in values:
            raise InstructionError(f"the scene does not record whether {entity} is {quote_text(state)}")
        return all(values)

    def _find_anchors(self, argument: Argument) -> list[Entity]:
        anchors: list[Entity] = []
        for phrase in argument.phrases:
            if phrase.words in _WHOLE_SCENE_WORDS and not self._is_scene_name(phrase):
                continue
            found = self.find_candidates(phrase).tiers[0]
            if phrase.words == ("there",):
                anchors += filter(None, map(self.scene.get_room, found))
            anchors += self._filter_salient(found) if phrase.quantifier == Quantifier.DEFINITE else found
        return anchors

    def filter_related(self, entities: Iterable[Entity], argument: Argument) -> set[Entity]:
        """Return the `entities` that the scene places as `argument` says."""
        scene, relation, anchors = self.scene, argument.relation, set(self._find_anchors(argument))
        if relation in _ASSOCIATIVE_RELATIONS:
            is_related = anchors.issubset if relation == "among" else anchors.intersection
            if associated := {entity for entity in entities if is_related(scene.get_associates(entity))}:
                return associated
        if relation in _LOCATIVE_RELATIONS:
            inside = {entity for entity in entities if not anchors.isdisjoint(scene.get_ancestors(entity))}
            exact = {
                entity for entity in inside if not anchors.isdisjoint(scene.get_anchors(entity, relation))
            }
            if inside or relation != "at":
                return exact if exact and not any(anchor.is_room for anchor in anchors) else inside
        if relation == "under":
            return {
                entity for entity in entities if not anchors.isdisjoint(scene.get_anchors(entity, "under"))
            }
        if relation == "with":
            holders = {holder for anchor in anchors for holder in scene.get_ancestors(anchor)}
            return holders.intersection(entities)
        if relation not in ("near", "at", "touching"):
            raise InstructionError(f"the scene does not record what is {quote_text(argument.text)}")
        return scene.filter_near(entities, anchors)

    def _filter_salient(self, entities: list[Entity], *, is_plural: bool = False) -> list[Entity]:
        """Return those of `entities` that were mentioned last, or else those in the current room."""
        for group in map(set, reversed(self.discourse.mentions)):
            mentioned = [entity for entity in entities if entity in group]
            if len(mentioned) > is_plural:
                return mentioned
        room = self.discourse.room
        return [entity for entity in entities if room and self.scene.get_room(entity) is room] or entities
