"""Answers goal prompts, which allow no refusal.

Labels hold goals that their instructions only hint at. Each candidate goal has a basis, and the examples
show how often that basis is right.
"""

from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from groundplan.io.disk_cache import cache_once
from groundplan.language.commands import InstructionError
from groundplan.language.example_index import Example, ExampleIndex, normalize_instruction
from groundplan.language.interpreter import InstructionInterpreter
from groundplan.language.tokenizer import MAX_INSTRUCTION_LENGTH
from groundplan.logic.atoms import Fact
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.behavior.eai.example_objects import (
    from_example_objects,
    parse_label_fact,
    to_example_objects,
)
from groundplan.worlds.behavior.language.claims import DEPARTURE, EXCLUSION, FORBIDDEN, STATED, fold_claims
from groundplan.worlds.behavior.language.interpreter import WORLD
from groundplan.worlds.behavior.language.mapper import BehaviorMapper
from groundplan.worlds.behavior.language.object_index import SUPPORT_RELATIONS, ObjectIndex
from groundplan.worlds.behavior.objects import strip_instance_number
from groundplan.worlds.behavior.scene import BehaviorScene
from groundplan.worlds.behavior.vocabulary import DIRT_STATES

if TYPE_CHECKING:
    from groundplan.language.encoder import SentenceEncoder

# F1 is maximized by taking every goal whose probability exceeds about half of the achievable F1.
_MIN_PROBABILITY = 0.45
_PRIORS = {STATED: 0.9, "described": 0.6, "elsewhere": 0.6, "undoes": 0.2}
_DEFAULT_PRIOR = 0.4
_PRIOR_TASK_COUNT = 2


class _Outcome(NamedTuple):
    """`precision` is the share of one task's candidates with `basis` that its label holds."""

    title: str
    basis: str
    precision: float


class GoalPredictor:
    """Predicts the goals of benchmark prompts with `library` and `encoder`. Thread-safe."""

    def __init__(self, library: ExampleIndex, encoder: "SentenceEncoder | None") -> None:
        self._library = library
        self._encoder = encoder
        self._get_outcomes = cache_once(self._count_outcomes)

    def predict_goals(
        self, scene: BehaviorScene, instruction: str, title: str, *, leave_out: bool
    ) -> Interpretation:
        """Return the most probable goals. `leave_out` excludes every example with this `title`."""
        instruction, title = instruction[:MAX_INSTRUCTION_LENGTH], title[:MAX_INSTRUCTION_LENGTH]
        index = ObjectIndex.from_state(scene.initial_state)
        excluded_title = normalize_instruction(title) if leave_out else None
        text = normalize_instruction(instruction)
        for example in self._library.get_examples(WORLD):
            is_allowed = (
                normalize_instruction(example.instruction) == text
                and normalize_instruction(example.title) != excluded_title
            )
            # A label names each object, so it is stale as soon as the scene differs.
            if is_allowed and example.objects == to_example_objects(index):
                return Interpretation(example.goals, source="library")
        task_counts: Counter[str] = Counter()
        totals: dict[str, float] = {}
        for outcome in self._get_outcomes():
            if outcome.title != excluded_title:
                task_counts[outcome.basis] += 1
                totals[outcome.basis] = totals.get(outcome.basis, 0) + outcome.precision
        probabilities = {}
        for fact, basis in self._generate_candidates(index, instruction, title).items():
            prior = _PRIOR_TASK_COUNT * _PRIORS.get(basis.partition(" ")[0], _DEFAULT_PRIOR)
            probabilities[fact] = (totals.get(basis, 0) + prior) / (task_counts[basis] + _PRIOR_TASK_COUNT)
        likely = {fact: p for fact, p in probabilities.items() if p >= _MIN_PROBABILITY} or probabilities
        supports = [fact for fact in likely if fact.positive and fact.predicate in SUPPORT_RELATIONS]
        best = {fact.args[0]: fact for fact in sorted(supports, key=lambda fact: -likely[fact], reverse=True)}
        goals = [fact for fact in likely if fact not in supports or best[fact.args[0]] == fact]
        return Interpretation(
            tuple(map(str, goals)), confidence=sum(map(likely.__getitem__, goals)) / max(len(goals), 1)
        )

    def _count_outcomes(self) -> list[_Outcome]:
        examples = self._library.get_examples(WORLD)
        return [
            outcome for example in examples if example.objects for outcome in self._score_example(example)
        ]

    def _score_example(self, example: Example) -> list[_Outcome]:
        label = {_generalize_fact(parse_label_fact(goal)) for goal in example.goals}
        candidates = self._generate_candidates(
            from_example_objects(example.objects), example.instruction, example.title
        )
        hits: dict[str, list[bool]] = {}
        for fact, basis in candidates.items():
            hits.setdefault(basis, []).append(_generalize_fact(fact) in label)
        title = normalize_instruction(example.title)
        return [_Outcome(title, basis, sum(values) / len(values)) for basis, values in hits.items()]

    def _generate_candidates(self, scene: ObjectIndex, instruction: str, title: str) -> dict[Fact, str]:
        """Return every goal that may be meant, with its basis."""
        bases = self._parse_text(scene, instruction) or self._parse_text(scene, title.replace("_", " "))
        stated = [fact for fact, basis in bases.items() if basis == STATED]
        is_cleaning = any(fact.predicate in DIRT_STATES for fact in stated)
        named = {fact.args[0] for fact in stated}
        for fact in sorted(scene.facts):
            if len(fact.args) == 1 and fact not in bases:
                context = f"{is_cleaning if fact.predicate in DIRT_STATES else ''} {fact.args[0] in named}"
                bases.setdefault(fact.negate(), f"undoes {fact.predicate} {context}")
        return {
            fact: basis for fact, basis in bases.items() if fact.predicate != "holding"
        }  # no label has it

    def _parse_text(self, scene: ObjectIndex, text: str) -> dict[Fact, str]:
        grounding = InstructionInterpreter(
            BehaviorMapper(scene, is_prompt=True), self._encoder
        ).ground_leniently(text)
        claims = [claim for step in grounding.steps for claim in step.effects]
        goals: tuple[str, ...] = ()
        with suppress(InstructionError):
            goals = fold_claims(grounding.steps, is_lenient=True).goals
        bases = {
            fact: STATED
            for fact, basis in claims
            if str(fact) in goals and basis in (STATED, DEPARTURE, EXCLUSION)
        }
        for fact, basis in claims:
            if (
                basis not in (STATED, DEPARTURE, EXCLUSION, FORBIDDEN)
                and fact.negate() not in bases
                and len(set(fact.args)) == len(fact.args)
            ):
                bases.setdefault(fact, basis)
        # An object that is moved with no destination may go from its floor to the other one.
        floors = scene.by_type.get("floor", [])
        placed = {fact.args[0] for fact in bases if fact.positive}
        for entity in grounding.discourse.gathered:
            others = [floor for floor in floors if floor not in scene.get_ancestors(entity)]
            if entity.id not in placed and len(others) == 1 < len(floors):
                bases.setdefault(Fact("onfloor", (entity.id, others[0].id)), "elsewhere")
        return bases


def _generalize_fact(fact: Fact) -> Fact:
    """A label keeps one of a goal's alternatives, so which candle goes in which basket does not count."""
    return fact._replace(args=tuple(map(strip_instance_number, fact.args))) if fact.args[1:] else fact
