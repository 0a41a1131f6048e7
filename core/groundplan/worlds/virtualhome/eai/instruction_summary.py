"""Reduces a VirtualHome goals task to the objects, facts and words that a terse prompt shows."""

from collections.abc import Iterator, Sequence
from typing import cast

from groundplan.errors import Unsure
from groundplan.language.function_words import CORRECTION_CUES, ORDER_CUES
from groundplan.language.tokenizer import MAX_INSTRUCTION_LENGTH, tokenize_instruction
from groundplan.logic.atoms import Fact
from groundplan.logic.world import RelevantFacts
from groundplan.pipeline.prompting.terse import InstructionSummary
from groundplan.pipeline.tasks import GoalsTask
from groundplan.worlds.virtualhome.affordances import has_affordance
from groundplan.worlds.virtualhome.graph import SceneGraph, SceneObject
from groundplan.worlds.virtualhome.language.house_index import HouseIndex
from groundplan.worlds.virtualhome.language.vocabulary import VERBS
from groundplan.worlds.virtualhome.preconditions import make_fact
from groundplan.worlds.virtualhome.scene import VirtualHomeScene

_MAX_OBJECT_COUNT = 8
_MAX_WORD_COUNT = 40
_SHOWN_VERBS = ("SWITCHON", "PLUGIN", "OPEN", "GRAB", "SIT", "LIE", "READ", "DRINK")
_DETERMINERS = frozenset({"a", "an", "the", "my", "your", "some"})
_OMITTED_WORDS = _DETERMINERS | {"and", "will", "would", "me"}
# A terse answer has no `avoid`, `ordered_goals`, alternatives, conditions or quantifiers.
_UNSUPPORTED_WORDS = frozenset(
    {"not", "never", "without", "avoid", "nor", "except", "but", "besides", "excluding", "instead", "leave"}
    | {"if", "unless", "or", "all", "every", "each", "both", "first", *ORDER_CUES, *CORRECTION_CUES}
)

_Token = str | SceneObject


def summarize_instruction(task: GoalsTask) -> InstructionSummary:
    """Return the objects that `task` mentions, in order, with their classes and affordances, and its words.

    A benchmark prompt lists only objects that its task involves, so its other objects follow.

    Raises:
        Unsure: `task` is not from a benchmark prompt, and the summary would lose part of its instruction.
    """
    graph = cast(VirtualHomeScene, task.scene).graph
    house = HouseIndex(graph)
    title_words, words = (
        tokenize_instruction(text[:MAX_INSTRUCTION_LENGTH]) for text in (task.title, task.instruction)
    )
    title, instruction = (list(_resolve_names(house, each)) for each in (title_words, words))
    mentioned = [token for token in (*title, *instruction) if isinstance(token, SceneObject)]
    if task.prompt is None:
        _require_complete_summary(house, words, mentioned, len(instruction))
    listed = [obj for obj in graph.objects.values() if _has_function(graph, obj)] if task.prompt else []
    objects = sorted(dict.fromkeys([*mentioned, *listed]), key=lambda obj: obj.is_room)[:_MAX_OBJECT_COUNT]

    def format_tokens(tokens: Sequence[_Token]) -> list[str]:
        return [str(token) for token in tokens if isinstance(token, str) or token in objects]

    return InstructionSummary(
        RelevantFacts(list(map(str, objects)), [fact for obj in objects for fact in _iter_facts(obj)]),
        format_tokens(title)[:_MAX_WORD_COUNT],
        format_tokens(instruction)[-_MAX_WORD_COUNT:],
    )


def _iter_names(house: HouseIndex, words: Sequence[str]) -> Iterator[tuple[range, frozenset[str]]]:
    """Yield the span and classes of each name in `words`, except verbs such as `pet` in `pet cat`."""
    for span, class_names in house.names.iter_names(words):
        word, is_after_determiner = words[span.start], span.start and words[span.start - 1] in _DETERMINERS
        if len(span) > 1 or word not in VERBS or word in class_names or is_after_determiner:
            yield span, class_names


def _resolve_names(house: HouseIndex, words: Sequence[str]) -> Iterator[_Token]:
    """Yield the content words of `words`, with each name replaced by the first object that it can mean."""
    tokens: list[_Token | None] = [
        word if len(word) > 1 and word.isalpha() and word not in _OMITTED_WORDS else None for word in words
    ]
    for span, class_names in _iter_names(house, words):
        if class_names:
            obj = house.graph.objects_by_class[min(class_names)][0]
            tokens[span.start : span.stop] = [obj, *[None] * (len(span) - 1)]
    return filter(None, tokens)


def _require_complete_summary(
    house: HouseIndex, words: Sequence[str], mentioned: Sequence[SceneObject], token_count: int
) -> None:
    """Raise Unsure unless `words` are a short, unordered and positive request about unique objects."""
    match_counts = [
        sum(len(house.graph.objects_by_class[name]) for name in class_names)
        for _, class_names in _iter_names(house, words)
    ]
    if not match_counts or set(match_counts) != {1}:
        cause = "names no object, or a name does not match exactly one"
    elif unsupported_words := sorted(_UNSUPPORTED_WORDS.intersection(words)):
        cause = f"has the word {unsupported_words[0]!r}"
    elif token_count > _MAX_WORD_COUNT or len(set(mentioned)) > _MAX_OBJECT_COUNT:
        cause = f"has more than {_MAX_WORD_COUNT} words or {_MAX_OBJECT_COUNT} objects"
    else:
        return
    raise Unsure(f"the terse prompt cannot state the instruction, which {cause}", readings=[])


def _has_function(graph: SceneGraph, obj: SceneObject) -> bool:
    return obj is not graph.robot and not obj.is_room and bool(obj.properties - {"MOVABLE"})


def _iter_facts(obj: SceneObject) -> Iterator[Fact]:
    yield make_fact("ROOM" if obj.is_room else obj.class_name, obj)
    yield from (make_fact(f"CAN_{verb}", obj) for verb in _SHOWN_VERBS if has_affordance(verb, obj))
