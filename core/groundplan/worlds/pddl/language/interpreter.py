"""Runs the shared instruction parser on a PDDL scene."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from groundplan.config.schema import Vocabulary
from groundplan.errors import Unsure, quote_text
from groundplan.language.commands import Command, Condition, InstructionError
from groundplan.language.interpreter import InstructionInterpreter
from groundplan.language.lexicon import split_name
from groundplan.language.parser import Parse
from groundplan.language.resolver import Resolver
from groundplan.language.scene_index import Entity
from groundplan.language.tokenizer import check_instruction
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.pddl.language.actions import map_frames
from groundplan.worlds.pddl.language.binding import Objective
from groundplan.worlds.pddl.language.examples import match_examples
from groundplan.worlds.pddl.language.frames import find_frames
from groundplan.worlds.pddl.language.mapper import PddlMapper, get_operator_verb
from groundplan.worlds.pddl.language.quantities import evaluate_comparison, extract_comparisons
from groundplan.worlds.pddl.language.rewriting import assign_subjects, rewrite_text
from groundplan.worlds.pddl.language.scene_index import PddlSceneIndex, SceneDescription

_QUESTION = re.compile(r"\b(?:check|see|verify|confirm|test|find out|tell me|know) (?:if|whether)\b")
_MAX_SUGGESTION_COUNT = 3
_MAX_TRIED_PHRASING_COUNT = 10


class PddlInterpreter(InstructionInterpreter[Objective]):
    """Interprets instructions in `description`, with the user's `vocabulary`."""

    def __init__(self, description: SceneDescription, vocabulary: Vocabulary) -> None:
        self._examples = vocabulary.examples
        synonyms = {
            key.lower(): [each.lower() for each in names] for key, names in vocabulary.synonyms.items()
        }
        self._scene = PddlSceneIndex(description, synonyms)
        self._pddl_mapper = PddlMapper(self._scene)
        super().__init__(self._pddl_mapper)

    def interpret_instruction(self, instruction: str) -> Interpretation:
        """Return the goals of `instruction`. A refusal that has no other advice lists commands that work."""
        check_instruction(instruction)
        if example := match_examples(self._scene, self._examples, instruction):
            return example
        try:
            return super().interpret_instruction(instruction)
        except Unsure as error:
            for placeholder, comparison in self._pddl_mapper.comparisons.items():
                error.detail = error.detail.replace(placeholder, f"{comparison.symbol} {comparison.number}")
            if error.extra.get("readings") or error.extra.get("suggestions"):
                raise
            suggestions = list(islice(self._iter_working_phrasings(instruction), _MAX_SUGGESTION_COUNT))
            advice = f"; these work: {', '.join(map(quote_text, suggestions))}" if suggestions else ""
            raise Unsure(f"{error.detail}{advice}", readings=[], suggestions=suggestions) from None

    def iter_parses(self, instruction: str, *, is_lenient: bool = False) -> Iterator[Parse]:
        """Yield the parses of `instruction`, with the roles of their subjects assigned."""
        text, self._pddl_mapper.comparisons = extract_comparisons(
            self._scene, rewrite_text(self._scene, instruction)
        )
        if question := _QUESTION.search(text):
            yield Parse(
                [], 1.0, InstructionError(f"{quote_text(question[0])} asks a question, which is no goal")
            )
            return
        for parse in super().iter_parses(text, is_lenient=is_lenient):
            yield parse._replace(steps=list(assign_subjects(self._scene, parse.steps)))

    def evaluate_condition(
        self, resolver: Resolver, condition: Condition, changed: Collection[Entity]
    ) -> bool:
        """Return whether `condition` holds. Its subject may be part of a predicate's name: `light-on`."""
        before = resolver.discourse
        if any(each.state in self._pddl_mapper.comparisons for each in condition.statements):
            if changed or len(condition.statements) > 1:
                raise InstructionError("a numeric condition must stand alone, before any other command")
            comparison = self._pddl_mapper.comparisons[condition.statements[0].state]
            value = evaluate_comparison(self._scene, comparison, condition.statements[0], resolver)
            resolver.end_command()
            return value == condition.expected
        try:
            return super().evaluate_condition(resolver, condition, changed)
        except InstructionError as error:
            resolver.discourse = before
            with suppress(InstructionError):
                values = [self._evaluate_statement(resolver, each, changed) for each in condition.statements]
                return (any(values) if condition.is_disjunction else all(values)) == condition.expected
            raise error from None

    def _evaluate_statement(
        self, resolver: Resolver, statement: Command, changed: Collection[Entity]
    ) -> bool:
        frames = [each for each in find_frames(self._scene, statement.state) if each.is_assertion]
        objectives = map_frames(
            self._scene, frames, statement.state, replace(statement, is_negated=False), resolver
        )
        literals = [literal for objective in objectives for literal in objective.literals]
        if (
            len(literals) != 1
            or any(entity.id in literals[0].args for entity in changed)
            or (changed and not literals[0].args)
        ):
            raise InstructionError(f"the scene does not answer the condition {quote_text(statement.text)}")
        resolver.end_command()
        return self._scene.is_true(literals[0]) != statement.is_negated

    def _iter_working_phrasings(self, instruction: str) -> Iterator[str]:
        """Yield commands that this scene accepts, about the objects in `instruction` if possible."""
        scene, words = self._scene, set(split_name(instruction[:200]))
        entities = sorted(scene.entities, key=lambda each: -len(words.intersection(split_name(each.id))))
        rooms = [each for each in entities if each.is_room]
        phrasings = [f"move {each} to {room}" for each in entities if each.is_portable for room in rooms[:1]][
            :1
        ]
        for operator in scene.domain.operators:
            terms = [
                effect.args[0] for effect in operator.effects if len(effect.args) == 1 and effect.positive
            ]
            themes = (
                each for each in entities if any(scene.can_bind(operator, t, each.id) for t in terms[-1:])
            )
            phrasings += [f"{get_operator_verb(operator.name)} {theme}" for theme in islice(themes, 1)]
        phrasings += [f"go to {room}" for room in rooms[:1]]
        phrasings.sort(key=lambda each: -len(words.intersection(split_name(each))))
        for phrasing in islice(dict.fromkeys(phrasings), _MAX_TRIED_PHRASING_COUNT):
            with suppress(Unsure):
                InstructionInterpreter.interpret_instruction(self, phrasing)
                yield phrasing
