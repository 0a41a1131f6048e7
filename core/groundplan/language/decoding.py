"""Decodes the tagger's probabilities into chunks, under constraints that keep every content word visible."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from groundplan.errors import quote_text
from groundplan.language import function_words
from groundplan.language.commands import InstructionError
from groundplan.language.tagger import TagProbabilities
from groundplan.language.tags import CLAUSE_TAGS, Tag
from groundplan.language.tokenizer import PUNCTUATION, STEP_MARK

IGNORED_TAGS = (Tag.REASON, Tag.RETRACTED, Tag.CORRECTION, Tag.UNSUPPORTED)
_MIN_ALTERNATIVE_RATIO = 0.02
_MAX_ALTERNATIVE_COUNT = 5
_ALTERNATIVE_WORD_BUDGET = 100
_MIN_PROBABILITY = 1e-6
_PREPOSITION_TAGS = [Tag.PREPOSITION, Tag.MODIFIER]
_CORRECTION_FILLERS = frozenset({"actually", "sorry", "instead"})
# As `then`, a subordinating word must end its own clause: `when you are done`. Else it would reverse the
# order.
_SUBORDINATORS = frozenset({"when", "once", "after"})
_COMPLETION_WORDS = frozenset({"done", "finish", "finished", "that", "this", "you"})
_NEVER_VERBS = ("this", "that", "these", "those", "them", "my", "an", "everything")
_CLAUSE_SEPARATORS = PUNCTUATION | {"and", "but", "then", STEP_MARK}
_GREETINGS = ("hey", "hi", "hello", "dear")
_DETERMINERS = ("the", "a", "an", "my", "all", "some", "it", "them", "on", "off", "up")


@dataclass
class Chunk:
    """Consecutive words with one tag."""

    tag: Tag
    words: list[str]
    starts_clause: bool = False
    fillers: list[str] = field(default_factory=list)
    """The fillers between the preceding chunk and this one."""
    modifier_probability: float = 0.0
    """For a preposition, the probability that it restricts a noun phrase."""
    retracted: str = ""
    """The words that a self-correction replaces with this chunk."""

    @property
    def text(self) -> str:
        """The words, joined by spaces."""
        return " ".join(self.words)


@dataclass(frozen=True)
class Tagging:
    """A tag and a clause start flag for each word. `probability` is that of the least certain decision."""

    tags: list[Tag]
    clause_starts: list[bool]
    modifier_probabilities: list[float]
    probability: float


@lru_cache(maxsize=4096)
def _get_tag_mask(word: str) -> NDArray[np.bool_]:
    mask = np.array([word in function_words.TAG_WORDS.get(tag, (word,)) for tag in Tag])
    if word in PUNCTUATION or word == STEP_MARK:
        mask[[tag for tag in CLAUSE_TAGS if (tag, word) != (Tag.NAME, ",")]] = False
    if word in _NEVER_VERBS:
        mask[Tag.VERB] = False
    return mask


def generate_taggings(words: Sequence[str], predicted: TagProbabilities) -> Iterator[Tagging]:
    """Yield the most probable tagging of `words`, and then those that differ in one uncertain decision."""
    scores = (predicted.tags + _MIN_PROBABILITY) * np.array([_get_tag_mask(word) for word in words])
    courtesy_indices = [index for index, word in enumerate(words) if word == "please"]
    vocatives = [i for i in range(1, len(words) - 1) if words[i - 1] in _GREETINGS and words[i + 1] in ",."]
    scores[courtesy_indices + vocatives] = np.eye(len(Tag))[Tag.FILLER]
    for index in range(len(words) - 2):  # "before that, ..." orders its clause first, unlike "before ..."
        if (
            words[index] == "before"
            and words[index + 1] in ("that", "this")
            and words[index + 2] not in ".?;"
        ):
            is_phrase = scores[index + 2].argmax() in (Tag.NAME_START, Tag.NAME)
            opens_clause = index > 0 and words[index - 1] in (*PUNCTUATION, "and", "but")
            if not is_phrase and (opens_clause or scores[index].argmax() != Tag.FIRST):
                scores[index : index + 2] = np.eye(len(Tag))[Tag.AFTER_INFIX]
    for index in range(1, len(words) - 3):  # a purpose, "so I can get the milk", extends to its clause's end
        if words[index] == "so" and words[index + 1] in ("i", "we") and words[index + 2] == "can":
            purpose = list(takewhile(lambda word: word not in _CLAUSE_SEPARATORS, words[index:]))
            if scores[index + len(purpose) - 1].argmax() == Tag.REASON:
                scores[index : index + len(purpose)] = np.eye(len(Tag))[Tag.REASON]
    # The scene decides how a preposition attaches, so its two tags count as one here.
    preposition_scores = scores[:, _PREPOSITION_TAGS].sum(axis=1)
    modifiers = (scores[:, Tag.MODIFIER] / (preposition_scores + _MIN_PROBABILITY)).tolist()
    scores[:, Tag.PREPOSITION], scores[:, Tag.MODIFIER] = preposition_scores, 0.0

    def build_tagging(tags: list[Tag], starts: list[bool]) -> Tagging:
        start_scores = np.where(starts, predicted.clause_starts, 1 - predicted.clause_starts)
        start_scores[courtesy_indices] = 1.0
        tag_scores = scores[np.arange(len(words)), tags]
        return Tagging(tags, starts, modifiers, float(min(tag_scores.min(), start_scores.min())))

    tags = [Tag(index) for index in scores.argmax(axis=1)]
    starts = (predicted.clause_starts > 0.5).tolist()
    yield build_tagging(tags, starts)
    alternative_count = min(_MAX_ALTERNATIVE_COUNT, 1 + _ALTERNATIVE_WORD_BUDGET // len(words))
    changes: list[tuple[float, int, Tag, bool]] = []
    for index, (tag, is_start) in enumerate(zip(tags, starts, strict=True)):
        start_probability = float(predicted.clause_starts[index])
        for other in map(
            Tag, np.flatnonzero(scores[index] > _MIN_ALTERNATIVE_RATIO * scores[index, tag]).tolist()
        ):
            if other != tag and other not in IGNORED_TAGS:
                is_other_start = is_start if Tag.VERB not in (tag, other) else other == Tag.VERB
                changes.append((scores[index, other] / scores[index, tag], index, other, is_other_start))
        ratio = min(start_probability, 1 - start_probability) / max(start_probability, 1 - start_probability)
        if ratio > _MIN_ALTERNATIVE_RATIO and tag in CLAUSE_TAGS:
            changes.append((ratio, index, tag, not is_start))
    for _, index, tag, is_start in sorted(changes, reverse=True)[:alternative_count]:
        yield build_tagging(
            [*tags[:index], tag, *tags[index + 1 :]], [*starts[:index], is_start, *starts[index + 1 :]]
        )


def build_chunks(words: Sequence[str], tagging: Tagging) -> list[Chunk]:
    """Group `words` by `tagging`."""
    chunks: list[Chunk] = []
    fillers: list[str] = []
    for word, tag, is_start, modifier_probability in zip(
        words, tagging.tags, tagging.clause_starts, tagging.modifier_probabilities, strict=True
    ):
        if tag == Tag.FILLER:
            fillers.append(word)
            continue
        is_start = is_start and tag in CLAUSE_TAGS
        previous = chunks[-1] if chunks and not is_start else None
        is_joined = {"and", ".", ";", ":"}.isdisjoint(fillers) and (fillers != [","] or tag == Tag.REASON)
        if (previous and previous.tag == tag and is_joined and tag != Tag.NAME_START) or (
            previous and previous.tag == Tag.NAME_START and tag == Tag.NAME and is_joined
        ):
            # "all but two" must not become the count "all two".
            previous.words += ["but", word] if tag == Tag.DETERMINER and "but" in fillers else [word]
        else:
            chunk_tag = Tag.NAME_START if tag == Tag.NAME else tag
            chunks.append(Chunk(chunk_tag, [word], is_start, fillers, modifier_probability))
        fillers = []
    if len(chunks) > 1:
        chunks[-1].fillers += [word for word in fillers if word in _CORRECTION_FILLERS]
    return chunks


def drop_ignored_chunks(chunks: list[Chunk], nouns: Container[str], verbs: Container[str]) -> list[Chunk]:
    """Return `chunks` without reasons and retracted words.

    Raises `InstructionError` if dropping them could lose a request, judged by the world's `nouns` and
    `verbs`.
    """
    cues = _CORRECTION_FILLERS.intersection(word for chunk in chunks[1:] for word in chunk.fillers)
    if chunks and "instead of" in " ".join(chunks[0].fillers):
        raise InstructionError("cannot tell what 'instead of' excludes")
    if cues and not (cues == {"instead"} and any(chunk.tag == Tag.CORRECTION for chunk in chunks)):
        raise InstructionError("cannot tell which words the correction replaces; restate the instruction")
    kept: list[Chunk] = []
    fillers: list[str] = []
    for index, chunk in enumerate(chunks):
        previous_tag = chunks[index - 1].tag if index else None
        next_tag = chunks[index + 1].tag if index + 1 < len(chunks) else None
        if chunk.tag == Tag.UNSUPPORTED:
            raise InstructionError(
                f"{quote_text(chunk.text)} is a time, a question or a retraction, not a goal"
            )
        if chunk.tag == Tag.REASON:
            is_valid = _is_ignorable_reason(chunk, nouns, verbs)
        elif chunk.tag == Tag.RETRACTED:
            is_valid = next_tag in (Tag.CORRECTION, Tag.RETRACTED)
        elif chunk.tag == Tag.CORRECTION:
            has_cue = not function_words.CORRECTION_CUES.isdisjoint(chunk.words)
            is_valid = has_cue and previous_tag in (Tag.RETRACTED, Tag.CORRECTION) and next_tag is not None
        else:
            is_trailing = next_tag is not None and "and" in chunks[index + 1].fillers
            if _is_mistagged_marker(chunk) or (
                chunk.tag == Tag.THEN and chunk.text == "last" and is_trailing
            ):
                raise InstructionError(f"cannot tell which step {quote_text(chunk.text)} refers to")
            if chunk.tag == Tag.THEN and function_words.ORDER_CUES.isdisjoint(chunk.words):
                fillers += chunk.fillers
                continue
            if previous_tag == Tag.CORRECTION:
                _check_retracted_list(chunks[:index], chunks[index:])
                chunk.fillers = []
                chunk.retracted = next(c.text for c in reversed(chunks[:index]) if c.tag == Tag.RETRACTED)
            chunk.fillers, fillers = fillers + chunk.fillers, []
            kept.append(chunk)
            continue
        if not is_valid:
            raise InstructionError(f"cannot understand {quote_text(chunk.text)}")
        if chunk.tag != Tag.CORRECTION:
            fillers += chunk.fillers
    return kept


def _check_retracted_list(before: list[Chunk], after: list[Chunk]) -> None:
    """Raise `InstructionError` for `A and B, sorry, C`, where C may replace both or only B."""
    span = takewhile(lambda chunk: chunk.tag in (Tag.RETRACTED, Tag.CORRECTION), reversed(before))
    retracted = [chunk for chunk in span if chunk.tag == Tag.RETRACTED][::-1]
    words = [word for chunk in retracted for word in (*chunk.fillers, *chunk.words)][
        len(retracted[0].fillers) :
    ]
    replacement = list(takewhile(lambda chunk: chunk.tag in (Tag.DETERMINER, Tag.NAME_START), after))
    cues = {word for chunk in replacement for word in (*chunk.fillers, *chunk.words)}
    if replacement and "and" in words and cues.isdisjoint(("and", "just", "only")):
        raise InstructionError(f"cannot tell how much of {quote_text(' '.join(words))} is retracted")


def _is_ignorable_reason(chunk: Chunk, nouns: Container[str], verbs: Container[str]) -> bool:
    """Return whether `chunk` has the form of a reason, and contains no condition and no request."""
    words = chunk.words
    if (
        len(words) < 2 + (words[0] in ("i", "we"))
        or words[-1] in ("will", "to", "can", "i", "me", "we")
        or not function_words.NOT_IN_REASONS.isdisjoint(words)
    ):
        return False
    for index, word in enumerate(words[:-1]):
        is_imperative = index == 0 or words[index - 1] not in ("to", "can", "not", "i", "we")
        has_object = any(later in nouns for later in words[index + 1 :])
        if (
            word in verbs
            and words[index + 1] in _DETERMINERS
            and has_object
            and (is_imperative or word in ("need", "want", "like"))
        ):
            return False
    return words[0] in function_words.REASON_STARTS or not {"is", "are", "'s"}.isdisjoint(words[1:])


def _is_mistagged_marker(chunk: Chunk) -> bool:
    if chunk.tag == Tag.THEN and not _SUBORDINATORS.isdisjoint(chunk.words):
        return chunk.words[-1] == "you" or _COMPLETION_WORDS.isdisjoint(chunk.words)
    return chunk.tag in (Tag.AFTER_INFIX, Tag.FIRST) and chunk.text == "before"
