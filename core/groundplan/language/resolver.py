"""Resolves noun phrases to entities, given the scene and what earlier clauses mentioned."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from groundplan.errors import quote_text
from groundplan.language.candidates import MAX_OPTION_COUNT, CandidateFinder
from groundplan.language.commands import Command, InstructionError, Phrase, Quantifier, is_anaphoric
from groundplan.language.discourse import Ambiguity, Discourse
from groundplan.language.matching import Candidates
from groundplan.language.scene_index import Entity, Requirement, SceneIndex

if TYPE_CHECKING:
    from groundplan.language.encoder import SentenceEncoder

_MAX_MENTION_COUNT = 40
_MAX_SELECTED_COUNT = 1000
# The certainty of a reference that rests on a looser name, on similarity or on a convention.
_LOOSE_NAME_CERTAINTY, _SIMILAR_NAME_CERTAINTY, _DEFAULT_CERTAINTY = 0.95, 0.8, 0.9


class RequirementError(InstructionError):
    """A phrase names an object of the scene, but the command does not apply to that object."""


class Resolver(CandidateFinder):
    """Resolves the phrases of one instruction in `scene`. Its methods raise `InstructionError`.

    An ambiguous phrase resolves to its entry in `choices`, or else to its first option, and is then recorded
    in `discourse.ambiguities`. With `is_lenient`, a description that fits no object is ignored.
    """

    def __init__(
        self,
        scene: SceneIndex,
        encoder: "SentenceEncoder | None" = None,
        choices: Mapping[str, Entity] = {},
        *,
        is_lenient: bool = False,
    ) -> None:
        super().__init__(scene, encoder, is_lenient=is_lenient)
        self._choices = choices

    def end_command(self) -> None:
        """Make the entities that the current command named available to later pronouns."""
        mentions = (*self.discourse.mentions, *reversed(self.discourse.current))
        self.discourse = replace(self.discourse, mentions=mentions[-_MAX_MENTION_COUNT:], current=())

    def introduce_phrases(self, phrases: Sequence[Phrase], *, is_gathered: bool = False) -> None:
        """Make `phrases` available to pronouns without their command.

        If `is_gathered`, they await a destination.
        """
        before = self.discourse
        if phrases and not any(map(is_anaphoric, phrases)):
            with suppress(InstructionError):
                group = tuple(self.resolve_list(phrases))
                gathered = group if is_gathered and all(each.is_portable for each in group) else ()
                before = replace(
                    before, mentions=(*before.mentions, group), gathered=before.gathered + gathered
                )
        self.discourse = before

    def add_mention(self, entities: Iterable[Entity]) -> None:
        """Record that the current command names `entities`."""
        self.discourse = replace(self.discourse, current=(*self.discourse.current, tuple(entities)))

    def resolve_themes(
        self,
        command: Command,
        requirement: Requirement | None = None,
        get_cost: Callable[[Entity], float] | None = None,
    ) -> list[Entity]:
        """Return the entities that `command` acts on. An omitted theme is a shared one, or else `them`.

        Each must meet `requirement`. Where any would do, `get_cost` ranks them before the scene's own cost.
        """
        phrases = command.themes or command.shared_themes or (Phrase(("them",), command.text),)
        if command.has_alternative_themes and not command.is_negated:
            if any(phrase.quantifier != Quantifier.INDEFINITE for phrase in phrases) and not self.is_lenient:
                raise InstructionError(f"{quote_text(command.text)} leaves a choice; request one of them")
            phrases = phrases[:-1] if len(phrases) == 2 or self.is_lenient else phrases[:1]
        return self.resolve_list(phrases, requirement, get_cost, is_universal=command.is_negated)

    def resolve_list(
        self,
        phrases: Sequence[Phrase],
        requirement: Requirement | None = None,
        get_cost: Callable[[Entity], float] | None = None,
        *,
        is_universal: bool = False,
        excluded: Collection[Entity] = (),
    ) -> list[Entity]:
        """Return the entities of all `phrases`, except `excluded`. `is_universal` selects every match."""
        start, entities = len(self.discourse.current), list[Entity]()
        for phrase in self._distribute_shared_words(phrases):
            before = self.discourse
            try:
                found = self._resolve_phrase(phrase, requirement, get_cost, is_universal, excluded)
            except InstructionError:
                if (items := self.matcher.split_list(phrase, has_siblings=len(phrases) > 1)) is None:
                    if self.is_lenient and (entities or phrase is not phrases[-1]):
                        continue
                    raise
                found = self.resolve_list(items, requirement, get_cost, excluded=excluded)
            last = phrases[-1]
            if self.discourse.ambiguities != before.ambiguities and last.modifiers and not phrase.modifiers:
                found = self._retry_with_modifiers(phrase, last, requirement, before) or found
            entities += found
            self.add_mention(found)
        if not (entities := list(dict.fromkeys(entities))):
            raise InstructionError("the command names no object")
        current = self.discourse.current
        anchors = tuple(group for group in current[start:] if set(group).isdisjoint(entities))
        self.discourse = replace(self.discourse, current=(*current[:start], tuple(entities), *anchors))
        return entities

    def _retry_with_modifiers(
        self, phrase: Phrase, last: Phrase, requirement: Requirement | None, before: Discourse
    ) -> list[Entity] | None:
        """In `the TV and the lamp in the bedroom`, the room may restrict both."""
        ambiguous, self.discourse = self.discourse, before
        try:
            return self._resolve_phrase(
                replace(phrase, modifiers=last.modifiers), requirement, None, False, ()
            )
        except InstructionError:
            self.discourse = ambiguous
            return None

    def _distribute_shared_words(self, phrases: Sequence[Phrase]) -> list[Phrase]:
        """Complete `the kitchen and bedroom lights`, and `every TV and computer`."""
        completed = list(phrases)
        for index, phrase in enumerate(phrases):
            following = phrases[-1]
            if (
                phrase.words
                and following.words[1:]
                and phrase is not following
                and self._is_qualifier(phrase)
            ) and self._is_qualifier(replace(following, words=following.words[:-1])):
                words = (*phrase.words, following.words[-1])
                completed[index] = replace(phrase, words=words, text=f"{phrase.text} {words[-1]}", count=None)
            is_bare = phrase.text == " ".join(phrase.words)
            if (
                index
                and is_bare
                and phrases[0].quantifier in (Quantifier.EACH, Quantifier.ALL)
                and not phrases[0].count
            ):
                completed[index] = replace(completed[index], quantifier=phrases[0].quantifier)
        return completed

    def _is_qualifier(self, phrase: Phrase) -> bool:
        scene, match = self.scene, self.scene.names.find_name(phrase.words)
        if match and match.tiers:
            return scene.by_type[min(match.tiers[0])][0].is_room
        return phrase.words[-1] in scene.attribute_words or phrase.words[-1] in scene.names.lexicon.attributes

    def _resolve_phrase(
        self,
        phrase: Phrase,
        requirement: Requirement | None,
        get_cost: Callable[[Entity], float] | None,
        is_universal: bool,
        excluded: Collection[Entity],
    ) -> list[Entity]:
        def is_allowed(entity: Entity) -> bool:
            return entity not in excluded and (requirement is None or requirement.accepts(entity))

        candidates = self.find_candidates(phrase, is_allowed)
        tiers = [list(filter(is_allowed, tier)) for tier in candidates.tiers]
        entities = next(filter(None, tiers), None)
        is_pronoun = is_anaphoric(phrase)
        if entities is None or (is_pronoun and len(entities) < len(candidates.tiers[0])):
            unfit = next(entity for entity in candidates.tiers[0] if not is_allowed(entity))
            failure = (
                requirement.failure if requirement and unfit not in excluded else "cannot have both roles"
            )
            raise RequirementError(f"{unfit} {failure}")
        if candidates.is_approximate or entities is not tiers[0]:
            self.lower_certainty(
                _SIMILAR_NAME_CERTAINTY if candidates.is_approximate else _LOOSE_NAME_CERTAINTY
            )
        entities = self._remove_exceptions(phrase, entities)
        selected = self._select_entities(phrase, candidates, entities, get_cost, is_universal)
        if len(selected) > _MAX_SELECTED_COUNT:
            raise InstructionError(
                f"{quote_text(phrase.text)} means {len(selected)} objects; the limit is {_MAX_SELECTED_COUNT}"
            )
        for modifier in phrase.modifiers if len(selected) == 1 else ():
            anchors = set(self._find_anchors(modifier)).intersection(self.scene.get_ancestors(selected[0]))
            if len(anchors) == 1 and not modifier.is_negated:
                self.add_mention(anchors)
        return selected

    def _remove_exceptions(self, phrase: Phrase, entities: list[Entity]) -> list[Entity]:
        discourse = self.discourse
        if phrase.is_other or phrase.words[-1:] in (("other",), ("others",), ("rest",), ("else",)):
            groups = (*discourse.mentions, *discourse.current)
            mentioned = {entity for group in groups if not set(group) >= set(entities) for entity in group}
            entities = (
                [entity for entity in entities if entity not in mentioned]
                if len(entities) > 1
                else [e for e in entities if all(e not in group for group in groups)]
            )
        for exception in phrase.exceptions:
            self.discourse = replace(discourse, current=(*discourse.current, tuple(entities)))
            found = self.find_candidates(exception).tiers[0]
            named = set(found)
            covered = {e for e in entities if e in named or not named.isdisjoint(self.scene.get_ancestors(e))}
            if not covered and len(entities) == 1:
                spared = (*discourse.spared, *(entity for entity in found if not entity.is_room))
                discourse = replace(discourse, spared=spared)
            entities = [entity for entity in entities if entity not in covered]
        self.discourse = discourse
        if not entities:
            raise InstructionError(f"no object is left for {quote_text(phrase.text)}")
        return entities

    def _select_entities(
        self,
        phrase: Phrase,
        candidates: Candidates,
        entities: list[Entity],
        get_cost: Callable[[Entity], float] | None,
        is_universal: bool,
    ) -> list[Entity]:
        scene, discourse = self.scene, self.discourse
        is_free = phrase.quantifier == Quantifier.INDEFINITE or candidates.is_free_choice
        if is_universal or (phrase.is_universal and not phrase.count):
            return entities
        if (
            is_free
            and candidates.is_plural
            and not phrase.count
            and phrase.text.startswith("some ")
            and len(entities) > 1
            and phrase.words[-1] not in scene.names.lexicon.collectives
        ):
            raise InstructionError(f"cannot tell how many objects {quote_text(phrase.text)} means")
        if not is_free and not is_anaphoric(phrase) and len(entities) != phrase.count:
            salient = self._filter_salient(entities, is_plural=candidates.is_plural)
            entities = salient if len(salient) >= (phrase.count or 1) else entities
        if not phrase.count and candidates.is_plural and (not is_free or phrase.text.startswith("any ")):
            return entities
        count = phrase.count or 1
        used = {entity for group in discourse.current for entity in group}
        if not is_free and not used.issuperset(entities):  # "the wine glass and the glass"
            types = {entity.types for entity in used}
            entities = [entity for entity in entities if entity.types not in types] or entities
        if is_free and not is_anaphoric(phrase):
            unavailable = used.union(discourse.placed)
            entities = [entity for entity in entities if entity not in unavailable] or (
                [] if used.intersection(entities) or entities[0].is_portable else entities
            )
        if len(entities) < count and not (self.is_lenient and entities):
            raise InstructionError(
                f"{quote_text(phrase.text)} needs {count}, but the scene has {len(entities)}"
            )
        mentioned = {entity for group in discourse.mentions for entity in group}

        def get_rank(entity: Entity) -> tuple[float, ...]:
            is_elsewhere = discourse.room is not None and scene.get_room(entity) is not discourse.room
            cost = get_cost(entity) if get_cost else 0.0
            return (
                entity not in discourse.gathered,
                is_elsewhere,
                cost,
                entity in mentioned,
                scene.get_cost(entity),
            )

        if not is_free and len(entities) > count:
            entities = self._disambiguate(
                phrase, sorted(entities, key=get_cost) if get_cost else entities, count
            )
        return sorted(sorted(entities, key=get_rank)[:count], key=scene.positions.__getitem__)

    def _disambiguate(self, phrase: Phrase, entities: list[Entity], count: int) -> list[Entity]:
        """Return interchangeable entities that the definite `phrase` means, recording any ambiguity."""
        if count == 1 and (defaults := self.scene.select_default(entities)) != entities:
            self.lower_certainty(_DEFAULT_CERTAINTY)
            entities = defaults
        classes: dict[object, list[Entity]] = {}
        for entity in entities:
            classes.setdefault(self.scene.get_signature(entity), []).append(entity)
        if len(classes) == 1 and phrase.quantifier == Quantifier.DEFINITE:
            return entities
        if self.is_lenient and count > 1:
            return entities
        if count > 1:
            raise InstructionError(
                f"{quote_text(phrase.text)} means {count}, but {len(entities)} objects match"
            )
        if (chosen := self._choices.get(phrase.text)) in entities and chosen:
            return [chosen]
        options = tuple(members[0] for members in classes.values())
        ambiguity = Ambiguity(phrase.text, options[:MAX_OPTION_COUNT], len(entities))
        self.discourse = replace(self.discourse, ambiguities=(*self.discourse.ambiguities, ambiguity))
        return [options[0]]

    def resolve_options(self, text: str, options: list[Entity]) -> list[Entity]:
        """Return the one of `options` that the implied phrase `text` means, recording any ambiguity."""
        return self._disambiguate(Phrase.from_name(text), self._filter_salient(options), 1)

    def lower_certainty(self, certainty: float) -> None:
        """Record that the interpretation rests on a guess that is right with probability `certainty`."""
        self.discourse = replace(self.discourse, certainty=min(self.discourse.certainty, certainty))
