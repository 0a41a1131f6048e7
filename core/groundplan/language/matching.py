"""Finds the entities that a name describes, by their types, numbers, attributes and locations."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from groundplan.errors import quote_text
from groundplan.language.commands import InstructionError, Phrase
from groundplan.language.function_words import GENERIC_NOUNS, NUMBERS, ORDINALS
from groundplan.language.lexicon import MAX_NAME_LENGTH, NameMatch, make_key, split_name
from groundplan.language.scene_index import Entity, SceneIndex

if TYPE_CHECKING:
    from groundplan.language.encoder import SentenceEncoder

_MAX_PHRASE_LENGTH = 24
_MAX_RANGE_LENGTH = 1000
_NEUTRAL_WORDS = frozenset({"nice", "whole", "entire", "own", "available"})
_NEAREST_WORDS = frozenset({"nearest", "closest", "nearby"})
_ID_WORDS = frozenset({"number", "no", "with", "id", "and", ","})


class UnknownNameError(InstructionError):
    """No word of a phrase names an object of the scene."""


class DescriptionError(InstructionError):
    """The scene has the named type of object, but none that fits the rest of the phrase."""


class Candidates(NamedTuple):
    """The entities that fit a name. `tiers` go from the closest match to the loosest; none is empty."""

    tiers: list[list[Entity]]
    is_plural: bool = False
    is_free_choice: bool = False
    """Whether the words let the robot choose: `the nearest cup`."""
    is_approximate: bool = False
    """Whether the name matched only by similarity."""


class NameMatcher:
    """Matches names against `scene`. With an `encoder`, an unknown name may match by similarity.

    With `is_lenient`, an adjective that fits no candidate is ignored.
    """

    def __init__(
        self, scene: SceneIndex, encoder: "SentenceEncoder | None", *, is_lenient: bool = False
    ) -> None:
        self.is_lenient = is_lenient
        self._scene = scene
        self._encoder = encoder

    def match_phrase(self, phrase: Phrase, *, is_inclusive: bool = False) -> Candidates:
        """Return the candidates for the name of `phrase`. Raises `InstructionError` if there are none."""
        scene, words = self._scene, phrase.words
        if len(words) > _MAX_PHRASE_LENGTH:
            raise InstructionError(f"cannot understand {quote_text(phrase.text)}")
        digits = [str(NUMBERS.get(word, word)) for word in words]
        named = scene.by_name.get(make_key(words)) or scene.by_name.get(make_key(digits))
        if named and not (phrase.quantifier.name != "DEFINITE" and scene.names.find_name(words)):
            return Candidates([named])
        if (
            words[-1] in ("room", "rooms")
            and not any(self._is_present(words[start:]) for start in range(len(words)))
            and (rooms := [entity for entity in scene.entities if entity.is_room])
        ):
            return self.filter_candidates(phrase, Candidates([rooms], words[-1] == "rooms"), words[:-1], ())
        errors: list[InstructionError] = []
        for span, match in self._iter_heads(words, is_inclusive):
            try:
                if not match.tiers:
                    raise UnknownNameError(self._describe_absence(phrase))
                candidates = Candidates([self._get_entities(types) for types in match.tiers], match.is_plural)
                if match.omits_words and candidates.tiers[0][0].is_room:  # the kitchen door is no kitchen
                    raise UnknownNameError(self._describe_absence(phrase))
                return self.filter_candidates(phrase, candidates, words[: span.start], words[span.stop :])
            except InstructionError as error:
                errors.append(error)
        if errors and not (self.is_lenient and isinstance(errors[0], UnknownNameError)):
            raise errors[0]
        for start in range(1, len(words)):  # "the broken pump3", "doctor alice"
            if named := scene.by_name.get(make_key(digits[start:])):
                return self.filter_candidates(phrase, Candidates([named]), words[:start], ())
        if words[-1] in GENERIC_NOUNS:
            portable = [entity for entity in scene.entities if entity.is_portable]
            if portable and (words[1:] or phrase.modifiers or phrase.attributes or self.is_lenient):
                return self.filter_candidates(
                    phrase, Candidates([portable], words[-1][-1] in "sf"), words[:-1], ()
                )
        elif named := [each for each in scene.entities if each.name and {*words} <= {*split_name(each.name)}]:
            return Candidates([named])
        elif self._encoder and (
            similar := scene.names.find_similar(words, self._encoder, is_lenient=self.is_lenient)
        ):
            return Candidates([self._get_entities(similar.tiers[0])], similar.is_plural, is_approximate=True)
        raise UnknownNameError(self._describe_absence(phrase))

    def split_list(self, phrase: Phrase, *, has_siblings: bool) -> list[Phrase] | None:
        """Return the phrases of an unpunctuated list (`fork plate cup`), or None if `phrase` is no list.

        Two names alone are more often a compound (`cat food`), unless the phrase `has_siblings` in a list.
        """
        names, start = [], 0
        while start < len(phrase.words):
            stops = range(min(len(phrase.words), start + MAX_NAME_LENGTH), start, -1)
            stop = next((stop for stop in stops if self._is_present(phrase.words[start:stop])), None)
            if stop is None:
                return None
            names.append(" ".join(phrase.words[start:stop]))
            start = stop
        if len(names) < (2 if phrase.may_be_list and has_siblings else 3) or phrase.modifiers:
            return None
        return [Phrase(tuple(names[0].split()), names[0], phrase.quantifier, phrase.count)] + [
            Phrase.from_name(name) for name in names[1:]
        ]

    def _is_present(self, words: Sequence[str]) -> bool:
        match = self._scene.names.find_name(words)
        return bool(match and match.tiers)

    def _get_entities(self, types: frozenset[str]) -> list[Entity]:
        entities = {entity for type_name in types for entity in self._scene.by_type[type_name]}
        return sorted(entities, key=self._scene.positions.__getitem__)

    def _iter_heads(self, words: Sequence[str], is_inclusive: bool) -> Iterator[tuple[range, NameMatch]]:
        """Yield the known names that end with the rightmost known word, the longest first."""
        for stop in range(len(words), 0, -1):
            spans = (range(start, stop) for start in range(max(0, stop - MAX_NAME_LENGTH), stop))
            names = self._scene.names
            matches = [
                (span, names.find_name(words[span.start : stop], is_inclusive=is_inclusive)) for span in spans
            ]
            if found := [(span, match) for span, match in matches if match]:
                yield from found
                return

    def filter_candidates(
        self, phrase: Phrase, candidates: Candidates, before: Sequence[str], after: Sequence[str]
    ) -> Candidates:
        """Return the `candidates` that fit the words `before` and `after` the head of `phrase`."""
        if not _NEAREST_WORDS.isdisjoint(before):
            candidates = candidates._replace(is_free_choice=True)
        ignored = _NEUTRAL_WORDS | _NEAREST_WORDS | self._scene.unverifiable_words
        before = [word for word in before if word not in ignored]
        tiers = []
        for tier in candidates.tiers:
            entities = self._filter_by_id(phrase, tier, after) if after else tier
            if entities := self._filter_by_qualifiers(phrase, entities, before):
                tiers.append(entities)
        if not tiers:
            listed = ", ".join(map(str, candidates.tiers[0][:8]))
            raise DescriptionError(f"no object fits {quote_text(phrase.text)}; the scene has {listed}")
        is_plural = candidates.is_plural or len([word for word in after if word not in _ID_WORDS]) > 1
        return candidates._replace(tiers=tiers, is_plural=is_plural)

    def _filter_by_id(self, phrase: Phrase, entities: list[Entity], words: Sequence[str]) -> list[Entity]:
        """Select by the words after the head: `3`, `1 to 3`, `1 and 2`, `b`, `r1`."""
        labels = [str(NUMBERS.get(word, word)).lstrip("#") for word in words if word not in _ID_WORDS]
        if len(labels) == 3 and labels[1] in ("to", "through") and (labels[0] + labels[2]).isdecimal():
            numbers = range(int(labels[0][:9]), int(labels[2][:9]) + 1)
            labels = list(map(str, numbers[:_MAX_RANGE_LENGTH]))
        elif {"and", ","}.isdisjoint(words) and not (labels[1:] and "".join(labels).isdecimal()):
            labels = [make_key(labels)]
        elif joined := [entity for entity in entities if _has_label(entity, make_key(labels))]:
            return joined if {"and", ","}.isdisjoint(words) else self._select_labels(entities, labels)
        selected = self._select_labels(entities, labels)
        if not selected and not any(character.isdigit() for label in labels for character in label):
            if self.is_lenient:
                return entities
            raise InstructionError(self._describe_unknown(" ".join(words), phrase, entities))
        return selected

    @staticmethod
    def _select_labels(entities: list[Entity], labels: list[str]) -> list[Entity]:
        groups = [[entity for entity in entities if _has_label(entity, label)] for label in labels]
        return [entity for group in groups for entity in group] if all(groups) else []

    def _filter_by_qualifiers(self, phrase: Phrase, entities: list[Entity], words: list[str]) -> list[Entity]:
        """Select by adjectives, ordinals and the names of locations: `the dirty kitchen table`."""
        scene = self._scene
        while words and entities:
            word, unfiltered = words[-1], entities
            values = [scene.evaluate_attribute(entity, word) for entity in entities]
            named = [each for each in entities if word in split_name(each.name) or word in each.types]
            length = 1
            if word in ORDINALS or word == "last":
                entities = entities[ORDINALS.get(word, 0) - 1 :][:1]
            elif None not in values or named:
                entities = [e for e, value in zip(entities, values, strict=True) if value or e in named]
            elif found := self._find_location(words):
                length, anchors = found
                associated = [each for each in entities if not anchors.isdisjoint(scene.get_associates(each))]
                located = [each for each in entities if not anchors.isdisjoint(scene.get_ancestors(each))]
                entities = [each for each in entities if each in associated or each in located]
            elif not self.is_lenient:
                raise DescriptionError(self._describe_unknown(word, phrase, entities))
            entities = entities or unfiltered * self.is_lenient
            words = words[:-length]
        return entities

    def _find_location(self, words: Sequence[str]) -> tuple[int, set[Entity]] | None:
        """Return the length and the entities of the longest name that ends `words`."""
        for start in range(max(0, len(words) - MAX_NAME_LENGTH), len(words)):
            if named := self._scene.by_name.get(make_key(words[start:])):
                return len(words) - start, set(named)
            if (match := self._scene.names.find_name(words[start:])) and match.tiers:
                return len(words) - start, set(self._get_entities(match.tiers[0]))
        return None

    @staticmethod
    def _describe_unknown(words: str, phrase: Phrase, entities: list[Entity]) -> str:
        listed = ", ".join(map(str, entities[:8]))
        return (
            f"cannot understand {quote_text(words)} in {quote_text(phrase.text)}: "
            f"the scene records nothing like it for {listed}"
        )

    def _describe_absence(self, phrase: Phrase) -> str:
        names = self._scene.names
        neighbors = [names.get_spoken_name(type_name) for type_name in names.find_neighbors(phrase.words)]
        advice = f"; the nearest names are {', '.join(map(repr, neighbors))}" if neighbors else ""
        return f"found nothing that matches {quote_text(phrase.text)}{advice}"


def _has_label(entity: Entity, label: str) -> bool:
    if label.isdecimal() and len(label) < 20 and entity.number == int(label):
        return True
    words = split_name(entity.name) if entity.name else ()
    return label in entity.attributes or any(make_key(words[start:]) == label for start in range(len(words)))
