"""Answers goal prompts, which allow no refusal, from the parser, stored examples and the ranker."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from groundplan.io.disk_cache import cache_once
from groundplan.language.commands import InstructionError
from groundplan.language.example_index import ExampleIndex, Match, normalize_instruction
from groundplan.language.interpreter import InstructionInterpreter
from groundplan.language.tokenizer import MAX_INSTRUCTION_LENGTH
from groundplan.logic.atoms import parse_action, parse_fact
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.virtualhome.eai.goal_ranker import GoalRanker
from groundplan.worlds.virtualhome.eai.prompt_graph import get_relation_targets, is_target_allowed
from groundplan.worlds.virtualhome.graph import SceneGraph, SceneObject, normalize_class_name
from groundplan.worlds.virtualhome.language.example_voting import ground_labels, vote_labels
from groundplan.worlds.virtualhome.language.intents import Topic
from groundplan.worlds.virtualhome.language.mapper import HouseMapper
from groundplan.worlds.virtualhome.language.task_retrieval import WORLD

if TYPE_CHECKING:
    from groundplan.language.encoder import SentenceEncoder

_VOTER_COUNT = 60
_NEIGHBOR_COUNT = 400  # a prompt's objects may bring a distant example to the front
_MIN_TASK_SIMILARITY = 0.75
_OBJECT_WEIGHT = 0.3
_SAME_OBJECTS_BONUS = 0.3  # the list of objects survives any rewording
_PARTIAL_PARSE_CONFIDENCE = 0.3


class GoalPredictor:
    """Predicts the goals of benchmark prompts with `library` and `encoder`. Thread-safe."""

    def __init__(self, library: ExampleIndex, encoder: "SentenceEncoder | None") -> None:
        self._library = library
        self._encoder = encoder
        self._get_ranker = cache_once(self._create_ranker)

    def predict_goals(
        self, graph: SceneGraph, instruction: str, title: str, *, leave_out: bool
    ) -> Interpretation:
        """Return the most probable goals. `leave_out` excludes every example with this `title`."""
        instruction, title = instruction[:MAX_INSTRUCTION_LENGTH], title[:MAX_INSTRUCTION_LENGTH]
        mapper = HouseMapper(graph)
        grounding = InstructionInterpreter(mapper, self._encoder).ground_leniently(instruction or title)
        partial = Interpretation()
        with suppress(InstructionError):
            partial = replace(
                mapper.build_interpretation(grounding.steps, grounding.discourse), ordered_goals=()
            )
        literal = Interpretation() if any(step.error for step in grounding.steps) else partial
        if (literal.goals or literal.must_do) and self._is_standalone(instruction, title):
            return literal
        nearest = self._library.find_nearest(
            WORLD, instruction, title, count=_NEIGHBOR_COUNT, excluded_title=title if leave_out else None
        )
        matches = _select_same_task(nearest, graph)
        if matches and (recalled := _recall_labels(matches, graph, instruction)):
            is_stored = normalize_instruction(matches[0].example.instruction) == normalize_instruction(
                instruction
            )
            # The text of a recording narrates each walk, and its labels ignore most of it.
            is_narration = any(
                intent.topic == Topic.VISIT for step in grounding.steps for intent in step.effects
            )
            return recalled if is_stored or is_narration else reconcile_goals(recalled, literal, graph)
        if ranker := self._get_ranker():
            return reconcile_goals(
                ranker.rank_goals(graph, instruction, title, leave_out=leave_out), literal, graph
            )
        return replace(partial, confidence=_PARTIAL_PARSE_CONFIDENCE)

    def _is_standalone(self, instruction: str, title: str) -> bool:
        """Return whether the prompt names no task.

        A named task's labels follow its name more than its words.
        """
        texts = {normalize_instruction(instruction), normalize_instruction(title)} - {""}
        examples = self._library.get_examples(WORLD)
        stored = (normalize_instruction(text) for each in examples for text in (each.title, each.instruction))
        return len(texts) == 1 and texts.isdisjoint(stored)

    def _create_ranker(self) -> GoalRanker | None:
        examples = [example for example in self._library.get_examples(WORLD) if example.objects]
        return GoalRanker(examples, self._encoder) if examples and self._encoder else None


def _select_same_task(matches: Iterable[Match], graph: SceneGraph) -> list[Match]:
    """Rank `matches` by their text and objects.

    Return none for a new task: a similar task's goals mislead.
    """
    listed = {(obj.class_name, obj.states) for obj in graph.objects.values() if obj is not graph.robot}
    scored = []
    for example, similarity in matches:
        stored = {(obj.kind, frozenset(obj.states)) for obj in example.objects if obj.kind != "character"}
        # A prompt's graph keeps one object of a class, so the example's others must not count against it.
        classes = {class_name for class_name, _ in listed | stored}
        overlap = len(listed & stored) / len(classes) if stored else similarity
        score = (1 - _OBJECT_WEIGHT) * similarity + _OBJECT_WEIGHT * overlap
        scored.append(Match(example, score + _SAME_OBJECTS_BONUS * (overlap == 1)))
    scored.sort(key=lambda match: -match.similarity)
    return scored if scored and scored[0].similarity >= _MIN_TASK_SIMILARITY else []


def _recall_labels(matches: list[Match], graph: SceneGraph, instruction: str) -> Interpretation | None:
    def resolve_name(name: str) -> SceneObject | None:
        with suppress(ValueError):
            return graph.find_object(name)
        return next(
            iter(graph.objects_by_class.get(normalize_class_name(name.rpartition(".")[0] or name), ())), None
        )

    best, text = matches[0].similarity, normalize_instruction(instruction)
    verbatim = [
        match
        for match in matches
        if best - match.similarity < 1e-4 and normalize_instruction(match.example.instruction) == text
    ]
    voted = vote_labels(verbatim or matches[:_VOTER_COUNT], graph.objects_by_class)
    interpretation = ground_labels(voted, resolve_name, best)
    return interpretation if verbatim or interpretation.goals or interpretation.must_do else None


def reconcile_goals(predicted: Interpretation, literal: Interpretation, graph: SceneGraph) -> Interpretation:
    """Return `predicted` with the placements that only `literal` has, or `literal` if the two share nothing.

    Labels differ from their text in many small ways, so the prediction stands unless it misses the request.
    """
    facts = [
        fact for fact in map(parse_fact, literal.goals) if fact.positive and fact.args[0] != str(graph.robot)
    ]
    is_contradicted = any(
        fact.predicate == "OFF" and str(fact._replace(predicate="ON")) in predicted.goals for fact in facts
    )
    if is_contradicted or (facts and _collect_keys(literal).isdisjoint(_collect_keys(predicted))):
        return literal
    targets = get_relation_targets(graph)
    placements = {
        fact.args: fact
        for fact in facts
        if fact.args[1:]
        and is_target_allowed((fact.predicate, graph.find_object(fact.args[1]).class_name), targets)
    }
    goals = [placements.get(goal.args, goal) for goal in map(parse_fact, predicted.goals)]
    covered = {name for goal in goals for name in goal.args}
    goals += [fact for fact in placements.values() if fact.args[0] not in covered]
    return replace(predicted, goals=tuple(dict.fromkeys(map(str, goals))))


def _collect_keys(interpretation: Interpretation) -> set[object]:
    """A relation counts by its objects alone, as labels say ON for much that goes into a machine."""
    facts = (fact.args if fact.args[1:] else fact for fact in map(parse_fact, interpretation.goals))
    actions = (action for choices in interpretation.must_do for action in choices.split("|"))
    return {*facts, *(parse_action(action).verb for action in actions)}
