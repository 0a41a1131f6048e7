"""Decides whether stored examples may answer an instruction that names a task and not its steps.

Embeddings put "feed the cat" beside "pet the cat", so similarity alone never decides. Each clause is either
interpreted literally, and then kept, or it must use the words of the nearest task.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache

from groundplan.language.commands import Command, InstructionError
from groundplan.language.example_index import Example, ExampleIndex, Match, normalize_instruction
from groundplan.language.interpreter import Grounding, GroundStep, InstructionInterpreter
from groundplan.language.morphology import iter_stems
from groundplan.language.resolver import RequirementError
from groundplan.language.scene_index import Entity
from groundplan.language.tokenizer import tokenize_instruction
from groundplan.logic.atoms import parse_fact
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.virtualhome.language.example_fitting import ExampleFitter, collect_entities
from groundplan.worlds.virtualhome.language.example_voting import vote_labels
from groundplan.worlds.virtualhome.language.intents import Intent, Topic
from groundplan.worlds.virtualhome.language.mapper import HouseMapper
from groundplan.worlds.virtualhome.vocabulary import OPPOSITE, POSTURES

WORLD = "virtualhome"
_MIN_SIMILARITY = 0.62
_NEIGHBOR_COUNT = 60
_MAX_GROUP_COUNT, _MAX_SCORE_GAP = 3, 0.3
_VOTER_COUNT = 8
_MAX_UNPARSED_COUNT = 6
_MAX_CLAUSE_LENGTH = 12

Words = Sequence[str]


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These change the request in ways that no example can stand for, even one that uses them.
_QUALIFYING_WORDS = _split_words(
    "not no never without except unless if whether until or nor instead avoid stop cancel neither nothing"
    " tomorrow tonight later noon midnight clock minute minutes hour hours seconds pm twice already yesterday"
    " red green blue yellow black white grey gray brown pink purple under behind both why who did"
    " off others rest everything all every other left what which how where when was were does should today"
    " away out before let is are"
)
_CREATION_VERBS = _split_words("make prepare brew start")
_LIGHT_VERBS = _CREATION_VERBS | _split_words("go get do use have take begin")
# Intermediate steps, which a task's goals imply.
_TRANSIT_VERBS = _split_words("walk find locate look see reach feel enter head cross")
_STOP_WORDS = _split_words(
    ". , a an the my your our his her their some this that it its them i you we me us he she they myself"
    " yourself to of and then so am be will would can could like want need first next finally after"
    " afterwards for with at there in into on over time going very really bit little while fresh nice"
)


def retrieve_task(
    interpreter: InstructionInterpreter[Intent],
    mapper: HouseMapper,
    instruction: str,
    library: ExampleIndex,
) -> Interpretation | None:
    """Return the goals of the stored task that `instruction` names, merged with its literal clauses, if
    any.
    """
    parse = next(interpreter.iter_parses(instruction))
    grounding = interpreter.ground_steps(parse.steps, skips_errors=True)
    failed = [step.command for step in grounding.steps if step.error]
    is_qualified = any(map(_is_qualified, failed)) or any(step.conditions for step in parse.steps)
    # "Put the fridge on the table" is understood and impossible, so no similar task may replace it.
    if any(isinstance(step.error, RequirementError) and step.command.arguments for step in grounding.steps):
        return None
    if not 0 < len(failed) <= _MAX_UNPARSED_COUNT or is_qualified or grounding.discourse.ambiguities:
        return None
    # Literal clauses about other matters would move the whole text away from the task.
    texts = dict.fromkeys([instruction, *(command.text for command in failed)])
    titles = _select_group_titles(library, mapper, texts, failed)
    nearest = (
        match
        for text in texts
        for match in library.find_nearest(WORLD, text, count=_NEIGHBOR_COUNT, group_titles=titles)
        if match.example.goals or match.example.must_do
    )
    tasks: dict[object, list[Match]] = defaultdict(list)
    for match in sorted(nearest, key=lambda m: -m.similarity):
        tasks[normalize_instruction(match.example.title) or match.example].append(match)
    for matches in tasks.values():
        task = _StoredTask(matches[0].example.title, [match.example.instruction for match in matches], mapper)
        if matches[0].similarity >= _MIN_SIMILARITY and all(task.has_words(c.text.split()) for c in failed):
            merged = task.merge_steps(instruction, grounding, vote_labels(matches[:_VOTER_COUNT]))
            return merged and replace(merged, confidence=0.9 * matches[0].similarity, source="library")
    return None


def _select_group_titles(
    library: ExampleIndex, mapper: HouseMapper, texts: Collection[str], failed: Sequence[Command]
) -> list[str]:
    """Return the titles of the few published tasks that have the words of `failed` and best match `texts`.

    Loading and embedding all tasks takes seconds on a new installation.
    """
    similarities = map(max, zip(*(library.compute_title_similarities(WORLD, t) for t in texts), strict=True))
    stems, scores = _collect_stems(" ".join(texts)) - _STOP_WORDS, {}
    for (title, instructions, _), similarity in zip(library.get_groups(WORLD), similarities, strict=True):
        task = _StoredTask(title, instructions, mapper)
        if all(task.has_words(command.text.split()) for command in failed):
            shared_count = max(
                len(stems & (_collect_stems(title) | _collect_stems(text))) for text in instructions
            )
            scores[title] = similarity + shared_count / max(len(stems), 1)
    best_titles = sorted(scores, key=lambda title: -scores[title])[:_MAX_GROUP_COUNT]
    return [title for title in best_titles if scores[best_titles[0]] - scores[title] <= _MAX_SCORE_GAP]


def _is_qualified(command: Command) -> bool:
    """Return whether `command` has a negation, a list, a number or another detail that no task name has."""
    words = command.text.split()
    is_plain = (
        _QUALIFYING_WORDS.isdisjoint(words) and "".join(words).isalpha() and len(words) <= _MAX_CLAUSE_LENGTH
    )
    return command.is_negated or not is_plain


@lru_cache(maxsize=4096)
def _collect_stems(text: str) -> frozenset[str]:
    return frozenset(stem for word in tokenize_instruction(text) for stem in iter_stems(word))


class _StoredTask:
    """The words of one task's `title`, and of the `instructions` of its examples."""

    def __init__(self, title: str, instructions: Sequence[str], mapper: HouseMapper) -> None:
        self._mapper = mapper
        self._house = mapper.scene
        self._title = _collect_stems(title or instructions[0]) - _STOP_WORDS
        self._stems = self._title.union(*map(_collect_stems, instructions))

    def has_words(self, words: Words) -> bool:
        """A verb that the parser knows would have changed something, so only the title may excuse it."""
        return all(
            stems & (self._title | _TRANSIT_VERBS)
            or (stems & self._stems and stems.isdisjoint(self._mapper.verbs))
            for stems in self._get_content_stems(words)
        )

    def merge_steps(
        self, instruction: str, grounding: Grounding[Intent], example: Example
    ) -> Interpretation | None:
        """Return the goals of `example` with those of the literal steps, or None if they do not fit
        together.
        """
        steps = list(grounding.steps)
        intents = [intent for step in steps for intent in step.effects]
        stored = ExampleFitter(self._house, instruction, intents).fit_example(example)
        entities = collect_entities(stored, self._house)
        failed = {index: step.command.text.split() for index, step in enumerate(steps) if step.error}
        if (
            not all(self._covers_names(words, entities) for words in failed.values())
            or failed.get(0, [""])[-1] == "it"
        ):
            return None
        index = next((index for index, words in failed.items() if self._is_named_by(words)), None)
        if index is not None:
            steps[index] = GroundStep(steps[index].command, [Intent(Topic.TASK, "", entities)], False)
        try:
            literal = self._mapper.build_interpretation(steps, grounding.discourse)
        except InstructionError:
            return None
        if index is not None:
            return _merge_goals(stored, literal, _get_position(grounding.steps, index))
        # The task is not named, so it only excuses steps such as "enter the password".
        return literal if entities and set(entities) <= set(collect_entities(literal, self._house)) else None

    def _get_content_stems(self, words: Words) -> list[set[str]]:
        """Return the stems of each word that is no stop word, light verb or name."""
        names = {index for span, _ in self._house.names.iter_names(words) for index in span}
        stems = (set(iter_stems(word)) for index, word in enumerate(words) if index not in names)
        return [each for each in stems if each.isdisjoint(_STOP_WORDS | _LIGHT_VERBS)]

    def _is_named_by(self, words: Words) -> bool:
        """By the title's own verb, or by a light verb and the title's noun, as in "brew some coffee"."""
        if words[0] in self._title and list(words[1:2]) == ["it"]:  # "toast it"
            return True
        if content := self._get_content_stems(words):
            return any(stems & self._title for stems in content)
        stems = {stem for word in words for stem in iter_stems(word)}
        is_creation = self._title & _CREATION_VERBS and stems & _CREATION_VERBS
        return self._title <= stems or bool(is_creation and self._title - _LIGHT_VERBS <= stems)

    def _covers_names(self, words: Words, entities: tuple[Entity, ...]) -> bool:
        """Each named object must be in the answer, be a room of it, or be what the task creates."""
        rooms = filter(None, map(self._house.get_room, entities))
        classes = {entity.types[0] for entity in (*entities, *rooms)}
        created = self._title if self._title & _CREATION_VERBS else frozenset()
        for span, types in self._house.names.iter_names(words):
            name = list(words[span.start : span.stop + 2])
            name = (
                name[name.index("of") + 1 :][:1] if "of" in name[:-1] else name[: len(span)]
            )  # "a cup of coffee"
            if not (types & classes or created.issuperset(name)):
                return False
        return True


def _get_position(steps: Sequence[GroundStep[Intent]], index: int) -> str:
    """Return where the instruction orders step `index` among those with effects: first, last, middle or
    any.
    """
    precedes = any(step.starts_stage and step.effects for step in steps[index + 1 :])
    follows = any(step.starts_stage for step in steps[: index + 1]) and any(
        step.effects for step in steps[:index]
    )
    return ("any", "last", "first", "middle")[2 * precedes + follows]


def _merge_goals(stored: Interpretation, literal: Interpretation, position: str) -> Interpretation | None:
    """Literal goals override stored ones, but switching off what the task switches on is another task."""
    goals = {_get_variable(goal): goal for goal in stored.goals}
    for goal in literal.goals:
        if goals.get(_get_variable(goal), goal) != goal and parse_fact(goal).predicate in ("OFF", "OPEN"):
            return None
        goals[_get_variable(goal)] = goal
    if position == "middle" or not (stored.goals or stored.must_do):
        return None
    verbs = {action.partition("(")[0] for action in literal.must_do}
    must_do = [action for action in stored.must_do if action.partition("(")[0] not in verbs]
    stages = (*literal.ordered_goals, *stored.ordered_goals)
    if position != "any":
        first, second = (stored, literal) if position == "first" else (literal, stored)
        stages = (*(first.ordered_goals or [first.goals]), *(second.ordered_goals or [second.goals]))
    return Interpretation(
        tuple(goals.values()),
        (*must_do, *literal.must_do) if position == "first" else (*literal.must_do, *must_do),
        (*stored.avoid, *literal.avoid),
        ordered_goals=tuple(filter(None, stages)),
    )


def _get_variable(goal: str) -> object:
    """Return the state variable of `goal`. Two values of one variable cannot both hold."""
    predicate, (first, *rest), _ = parse_fact(goal)
    if predicate in POSTURES or (predicate == "ON" and rest and first.startswith("character.")):
        return "seat" if rest else "posture"
    if not rest:
        return first, min(predicate, OPPOSITE.get(predicate, predicate))
    if predicate.startswith("HOLDS"):
        return rest[0]
    return goal if first.startswith("character.") else first
