"""Grounds a parsed instruction in a scene, through a world's `GoalMapper`, or explains why it cannot."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, product
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

from groundplan.errors import Unsure, quote_text
from groundplan.language.calibration import calibrate_confidence
from groundplan.language.commands import Argument, Command, Condition, InstructionError, Step
from groundplan.language.discourse import Ambiguity, Discourse
from groundplan.language.lexicon import embed_words
from groundplan.language.matching import DescriptionError
from groundplan.language.morphology import iter_stems
from groundplan.language.parser import Parse, parse_instruction
from groundplan.language.resolver import Resolver
from groundplan.language.scene_index import Entity, SceneIndex
from groundplan.language.statements import apply_remark, evaluate_condition
from groundplan.language.tokenizer import check_instruction
from groundplan.language.verbs import VAGUE_ACTIONS, UnknownActionError
from groundplan.logic.interpretation import Interpretation

if TYPE_CHECKING:
    from groundplan.language.encoder import SentenceEncoder

Effect = TypeVar("Effect")

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_CLAUSE_END = re.compile(r"[,.;!?]+(?:\s+|$)|\s(?=(?:if|when|unless|until)\s)")
_MIN_PARSE_PROBABILITY = 0.1
_CONTEXT_STEP_COUNT = 4
_MAX_SUGGESTION_COUNT = 3
_MIN_VERB_SIMILARITY = 0.35


class GroundStep(NamedTuple, Generic[Effect]):
    """The effects that one command requests. A command that was skipped has its `error` and no effects."""

    command: Command
    effects: Sequence[Effect]
    starts_stage: bool
    error: InstructionError | None = None


class GoalMapper(Protocol[Effect]):
    """A world's mapping from commands to goals, for one scene. Its methods raise `InstructionError`."""

    @property
    def scene(self) -> SceneIndex:
        """The objects that instructions can name."""

    @property
    def verbs(self) -> Mapping[str, str]:
        """The action of each verb phrase. The first phrase of an action is the one to suggest."""

    def map_command(self, command: Command, resolver: Resolver) -> Sequence[Effect]:
        """Return the effects of `command`, using every part of it. It changes only `resolver.discourse`."""

    def build_interpretation(
        self, steps: Sequence[GroundStep[Effect]], discourse: Discourse
    ) -> Interpretation:
        """Return the goals of all `steps`, usually through a `GoalTimeline`."""


@dataclass
class Grounding(Generic[Effect]):
    """The steps of one parse, resolved in a scene."""

    steps: list[GroundStep[Effect]] = field(default_factory=list)
    discourse: Discourse = field(default_factory=Discourse)
    has_false_condition: bool = False


class InstructionInterpreter(Generic[Effect]):
    """Interprets instructions with `mapper`. With an `encoder`, unknown names may match by similarity."""

    def __init__(self, mapper: GoalMapper[Effect], encoder: "SentenceEncoder | None" = None) -> None:
        self._mapper = mapper
        self._encoder = encoder

    def iter_parses(self, instruction: str, *, is_lenient: bool = False) -> Iterator[Parse]:
        """Yield the parses of `instruction`. `is_lenient` drops the words that fit no clause."""
        verbs = frozenset(phrase.partition(" ")[0] for phrase in self._mapper.verbs)
        return parse_instruction(instruction, self._mapper.scene.words, verbs, is_lenient=is_lenient)

    def interpret_instruction(self, instruction: str) -> Interpretation:
        """Return the goals of `instruction`.

        Raises:
            Unsure: Some word is not accounted for, or a phrase is ambiguous. `readings` lists the goals under
                each choice, and `suggestions` lists similar commands that work.
            InvalidRequest: `instruction` is empty.
            TooLarge: `instruction` is too long.
        """
        check_instruction(instruction)
        parses = self.iter_parses(instruction)
        best = next(parses)
        errors: list[InstructionError] = []
        for parse in chain([best], parses):
            try:
                if parse.error:
                    raise parse.error
                if parse.probability < _MIN_PARSE_PROBABILITY:
                    raise InstructionError(f"cannot understand {quote_text(instruction)}")
                grounding = self.ground_steps(parse.steps)
                interpretation = self._build_interpretation(grounding)
            except InstructionError as error:
                errors.append(error)
                continue
            if grounding.discourse.ambiguities:
                raise self._list_readings(parse.steps, grounding.discourse)
            score = parse.probability * grounding.discourse.certainty
            clauses = tuple(self._iter_clauses(grounding, interpretation))
            return replace(interpretation, confidence=calibrate_confidence(score), clauses=clauses)
        suggestions = self._suggest_commands(best.steps) if isinstance(errors[0], UnknownActionError) else []
        suggestions = suggestions or self._suggest_clauses(instruction)
        advice = f"; these work: {', '.join(map(quote_text, suggestions))}" if suggestions else ""
        readings = []
        if isinstance(errors[0], DescriptionError):  # offer the reading without the description
            with suppress(InstructionError):
                grounding = self.ground_steps(best.steps, is_lenient=True)
                readings.append(format_reading(self._build_interpretation(grounding)))
        raise Unsure(f"{errors[0]}{advice}", readings=readings, suggestions=suggestions)

    def ground_leniently(self, text: str) -> Grounding[Effect]:
        """Return whatever can be grounded of `text`, for benchmark prompts, which allow no refusal."""
        steps: list[Step] = []
        for sentence in _SENTENCE_END.split(text):
            best: tuple[int, list[Step]] | None = None
            for parse in self.iter_parses(sentence, is_lenient=True):
                candidate = [replace(step, conditions=()) for step in parse.steps]
                grounding = self.ground_steps(
                    steps[-_CONTEXT_STEP_COUNT:] + candidate, skips_errors=True, is_lenient=True
                )
                commands = {command for step in candidate for command, _ in step.variants}
                failed = [step.command for step in grounding.steps if step.error and step.command in commands]
                failed_word_count = sum(len(command.text.split()) for command in failed)
                if candidate and (best is None or failed_word_count < best[0] - 1):
                    best = failed_word_count, candidate
                if best and not best[0]:
                    break
            steps += best[1] if best else []
        return self.ground_steps(steps, skips_errors=True, is_lenient=True)

    def ground_steps(
        self,
        steps: Sequence[Step],
        choices: Mapping[str, Entity] = {},
        *,
        skips_errors: bool = False,
        is_lenient: bool = False,
    ) -> Grounding[Effect]:
        """Resolve `steps`, with `choices` for ambiguous phrases.

        A step that fails raises its error, unless `skips_errors`. `is_lenient` ignores false descriptions.
        """
        resolver = Resolver(self._mapper.scene, self._encoder, choices, is_lenient=is_lenient)
        grounding = Grounding[Effect]()
        changed: set[Entity] = set()
        values: dict[tuple[Command, ...], bool] = {}
        fronted: tuple[Argument, ...] = ()
        starts_stage = False
        for step in steps:
            starts_stage |= step.starts_stage
            resolver.introduce_phrases(step.antecedents)
            resolver.is_lenient = is_lenient
            before, command = resolver.discourse, step.command
            try:
                for condition in step.conditions:
                    if condition.statements not in values:
                        value = self.evaluate_condition(resolver, replace(condition, expected=True), changed)
                        values[condition.statements] = value
                if any(values[condition.statements] != condition.expected for condition in step.conditions):
                    self._check_action(resolver, step)
                    grounding.has_false_condition = True
                elif command.is_statement:
                    self._apply_statement(resolver, step, changed, is_last=step is steps[-1])
                elif not (command.verb or command.themes or command.state) and step is not steps[-1]:
                    fronted = self._apply_setting(resolver, command)
                else:
                    command, effects = self._map_step(resolver, step, fronted)
                    grounding.steps.append(GroundStep(command, effects, starts_stage))
                    changed.update(*resolver.discourse.current)
                    verbs = resolver.discourse.verbs.union(iter_stems(command.verb))
                    resolver.discourse = replace(resolver.discourse, verbs=verbs)
                    fronted, starts_stage = (), False
            except InstructionError as error:
                if not skips_errors:
                    raise
                resolver.discourse = before
                if is_lenient:
                    resolver.introduce_phrases(command.themes, is_gathered=True)
                grounding.steps.append(GroundStep(command, (), starts_stage, error))
            resolver.end_command()
        grounding.discourse = resolver.discourse
        return grounding

    def evaluate_condition(
        self, resolver: Resolver, condition: Condition, changed: Collection[Entity]
    ) -> bool:
        """Return whether `condition` holds before the `changed` entities change. A world may extend this."""
        return evaluate_condition(resolver, condition, changed)

    def _check_action(self, resolver: Resolver, step: Step) -> None:
        """A step whose condition is false has no effect, but it must still be a known action.

        Its objects stay available to pronouns: `if ..., open the fridge, otherwise close it`.
        """
        before = resolver.discourse
        try:
            self._map_step(resolver, step, ())
            before = replace(before, current=resolver.discourse.current)
        except InstructionError as error:
            if isinstance(error, UnknownActionError):
                raise
        resolver.discourse = before

    @staticmethod
    def _apply_statement(resolver: Resolver, step: Step, changed: set[Entity], *, is_last: bool) -> None:
        if step.is_awaited:  # "once it is in the fridge" may restate an earlier command
            if not changed.issuperset(resolver.resolve_list(step.command.themes)):
                raise InstructionError(f"cannot wait until {quote_text(step.command.text)}")
        else:
            apply_remark(resolver, step.command, must_hold=is_last or bool(changed))

    @staticmethod
    def _apply_setting(resolver: Resolver, command: Command) -> tuple[Argument, ...]:
        """`In the bedroom, ...` says where to look.

        Any other fronted argument belongs to the next command.
        """
        if len(command.arguments) == 1 and command.arguments[0].relation in ("in", "at"):
            rooms = resolver.find_candidates(command.arguments[0].phrases[0]).tiers[0]
            if len(rooms) == len(command.arguments[0].phrases) == 1 and rooms[0].is_room:
                resolver.discourse = replace(resolver.discourse, room=rooms[0])
                return ()
        if not command.arguments or command.particles or command.is_negated:
            raise InstructionError(f"cannot understand {quote_text(command.text)}")
        return command.arguments

    def _map_step(
        self, resolver: Resolver, step: Step, fronted: tuple[Argument, ...]
    ) -> tuple[Command, Sequence[Effect]]:
        """Map the first variant of `step` that fits the scene."""
        before = resolver.discourse
        errors: list[InstructionError] = []
        # A lenient pass would accept the first variant by ignoring words that another variant can use.
        for is_lenient, (command, probability) in product(
            sorted({False, resolver.is_lenient}), step.variants
        ):
            resolver.is_lenient = is_lenient
            resolver.discourse = replace(before, certainty=min(before.certainty, 0.5 + 0.5 * probability))
            try:
                command = replace(command, arguments=command.arguments + fronted)
                return command, self._mapper.map_command(command, resolver)
            except InstructionError as error:
                errors.append(error)
        raise errors[0]

    def _build_interpretation(self, grounding: Grounding[Effect]) -> Interpretation:
        interpretation = self._mapper.build_interpretation(grounding.steps, grounding.discourse)
        is_empty = not (interpretation.goals or interpretation.must_do or interpretation.avoid)
        if is_empty and not grounding.has_false_condition:
            raise InstructionError("the instruction requests nothing")
        return interpretation

    def _iter_clauses(
        self, grounding: Grounding[Effect], interpretation: Interpretation
    ) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Yield each command's words, with the entries of `interpretation` that it requests by itself."""
        entries = set(interpretation.entries)
        for step in grounding.steps:
            partial = interpretation if len(grounding.steps) == 1 else Interpretation()
            if len(grounding.steps) > 1:
                with suppress(InstructionError):
                    partial = self._mapper.build_interpretation([step], grounding.discourse)
            yield step.command.text, tuple(entry for entry in partial.entries if entry in entries)

    def _list_readings(self, steps: Sequence[Step], discourse: Discourse) -> Unsure:
        ambiguity, readings = discourse.ambiguities[0], []
        for option in ambiguity.options:
            with suppress(InstructionError):
                grounding = self.ground_steps(steps, {ambiguity.text: option})
                readings.append(format_reading(self._build_interpretation(grounding)))
        return describe_ambiguity(ambiguity, readings)

    def _suggest_clauses(self, instruction: str) -> list[str]:
        """Return the clauses of a short `instruction` that are commands and work on their own."""
        clauses = [clause.strip() for clause in _CLAUSE_END.split(instruction) if clause.strip()]
        suggestions = []
        for clause in clauses if 1 < len(clauses) <= _MAX_SUGGESTION_COUNT else ():
            parse = next(self.iter_parses(clause))
            if parse.probability < _MIN_PARSE_PROBABILITY or not any(s.command.verb for s in parse.steps):
                continue
            with suppress(InstructionError):
                grounding = self.ground_steps(parse.steps)
                if self._build_interpretation(grounding).goals and not grounding.discourse.ambiguities:
                    suggestions.append(clause)
        return suggestions

    def _suggest_commands(self, steps: Sequence[Step]) -> list[str]:
        """Return commands that work on the objects of the first step with an unknown verb."""
        grounding = self.ground_steps(steps, skips_errors=True)
        command = next(step.command for step in grounding.steps if step.error)
        if not command.verb or not command.themes:
            return []
        verbs = reversed(list(self._mapper.verbs.items()))
        phrases = {action: phrase for phrase, action in verbs if action not in VAGUE_ACTIONS}
        vector = embed_words(command.verb.split())
        objects = " ".join(
            [" and ".join(t.text for t in command.themes), *(a.text for a in command.arguments)]
        )
        suggestions = []
        similarities = {
            phrase: float(embed_words(phrase.split()[:1]) @ vector) for phrase in phrases.values()
        }
        for phrase in sorted(similarities, key=lambda each: -similarities[each]):
            if similarities[phrase] < _MIN_VERB_SIMILARITY:
                break
            verb, *particles = phrase.split()
            variant = replace(command, verb=verb, particles=tuple(particles), state="")
            with suppress(InstructionError):
                result = self.ground_steps([Step(((variant, 1.0),))])
                if self._build_interpretation(result).goals and not result.discourse.ambiguities:
                    suggestions.append(f"{phrase} {objects}")
        return suggestions[:_MAX_SUGGESTION_COUNT]


def describe_ambiguity(ambiguity: Ambiguity, readings: list[dict[str, object]]) -> Unsure:
    """Return the refusal for `ambiguity`, with the `readings` of its options."""
    options = ", ".join(map(str, ambiguity.options))
    detail = f"{quote_text(ambiguity.text)} fits {ambiguity.entity_count} objects; choose among {options}"
    return Unsure(detail, readings=readings)


def format_reading(interpretation: Interpretation) -> dict[str, object]:
    """Return `interpretation` as an entry of a refusal's `readings`, which is a request to the planner."""
    reading: dict[str, object] = {
        name: list(getattr(interpretation, name)) for name in ("goals", "must_do", "avoid")
    }
    if interpretation.ordered_goals:
        reading["ordered_goals"] = list(map(list, interpretation.ordered_goals))
    return reading
