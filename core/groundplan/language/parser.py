"""Parses an instruction into steps. This stage knows a world only by its words."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from groundplan.language import function_words
from groundplan.language.clauses import build_steps
from groundplan.language.commands import InstructionError, Phrase, Step
from groundplan.language.decoding import IGNORED_TAGS, build_chunks, drop_ignored_chunks, generate_taggings
from groundplan.language.morphology import correct_spelling, iter_stems
from groundplan.language.rewriting import rewrite_constructions
from groundplan.language.tagger import load_tagger
from groundplan.language.tokenizer import PUNCTUATION, tokenize_instruction

_RESPELLING_CERTAINTY = 0.9
_STRUCTURAL_FILLERS = (
    frozenset(
        function_words.parse_list(
            "and|then|plus|with|of|in|to|that|order|the|all|have|want|need|make|instead|actually|sorry"
        )
    )
    | PUNCTUATION
)
_FUNCTION_WORDS = frozenset().union(
    *function_words.TAG_WORDS.values(),
    *(text.split() for text in function_words.RELATIONS),
    function_words.parse_list(
        "please|every|everything|these|those|another|something|wondering|possible|favor"
    ),
)


class Parse(NamedTuple):
    """One analysis of an instruction. `steps` is empty if it failed with `error`."""

    steps: list[Step]
    probability: float
    error: InstructionError | None = None


def parse_instruction(
    text: str, nouns: frozenset[str], verbs: frozenset[str], *, is_lenient: bool = False
) -> Iterator[Parse]:
    """Yield the most probable parse of `text`, then a few alternatives.

    `nouns` and `verbs` are the single words that the world uses in object names and as verbs. They inform
    the tagger, and typos are corrected toward them. `is_lenient` drops times, reasons and corrections
    unchecked.
    """
    words, has_typos = _correct_words(text, nouns, verbs)
    if not words:
        yield Parse([], 0.0, InstructionError("the instruction has no words"))
        return
    present_nouns, present_verbs = _select_known(words, nouns), _select_known(words, verbs)
    certainty = _RESPELLING_CERTAINTY if has_typos else 1.0
    for tagging in generate_taggings(words, load_tagger().predict_tags(words, present_nouns, present_verbs)):
        try:
            chunks = build_chunks(words, tagging)
            if is_lenient:
                chunks = [chunk for chunk in chunks if chunk.tag not in IGNORED_TAGS]
            else:
                chunks = drop_ignored_chunks(chunks, present_nouns, present_verbs)
            steps = build_steps(chunks, is_lenient=is_lenient)
        except InstructionError as error:
            yield Parse([], tagging.probability, error)
        else:
            yield Parse(
                [_bind_retracted_themes(step, nouns, verbs) for step in steps],
                tagging.probability * certainty,
            )


def _bind_retracted_themes(step: Step, nouns: frozenset[str], verbs: frozenset[str]) -> Step:
    """In `put the cup on the desk, no wait, put it on the bed`, the pronoun refers to retracted words."""
    has_pronoun = any(theme.words in (("it",), ("them",)) for theme in step.command.themes)
    if not step.retracted or not has_pronoun:
        return step
    retracted = next(parse_instruction(step.retracted, nouns, verbs, is_lenient=True)).steps
    # An antecedent that cannot be resolved must not let the pronoun fall back to an earlier one.
    themes = retracted[-1].command.themes if retracted else (Phrase.from_name(step.retracted),)
    variants = tuple((replace(command, themes=themes or command.themes), p) for command, p in step.variants)
    return replace(step, variants=variants)


@lru_cache(maxsize=64)
def _merge_vocabulary(nouns: frozenset[str], verbs: frozenset[str]) -> frozenset[str]:
    return nouns | verbs | _FUNCTION_WORDS


def _select_known(words: list[str], known: Collection[str]) -> set[str]:
    return {word for word in words if any(stem in known for stem in iter_stems(word))}


def _correct_words(text: str, nouns: frozenset[str], verbs: frozenset[str]) -> tuple[list[str], bool]:
    """Return the words of `text` with typos corrected and courtesies normalized, and whether it had typos."""
    typed = [
        word for word in tokenize_instruction(text) if not function_words.HESITATION_PATTERN.fullmatch(word)
    ]
    vocabulary = _merge_vocabulary(nouns, verbs)
    words = [correct_spelling(word, vocabulary, load_tagger().features.is_english) for word in typed]
    normalized = (
        function_words.COURTESY_PATTERN.sub("please", " ".join(words)).replace(" , ,", "").lstrip(", ")
    )
    return rewrite_constructions(normalized, nouns).split(), words != typed


def extract_content_words(text: str, nouns: frozenset[str], verbs: frozenset[str]) -> list[str]:
    """Return the words of `text` without courtesies, reasons and retracted words, and with typos corrected.

    It serves a world whose goals are noun phrases and not commands. `nouns` and `verbs` are as for
    `parse_instruction`. Words that cannot be dropped safely stay, so that the world refuses them.
    """
    words, _ = _correct_words(text, nouns, verbs)
    if not words:
        return []
    present_nouns, present_verbs = _select_known(words, nouns), _select_known(words, verbs)
    tagging = next(generate_taggings(words, load_tagger().predict_tags(words, present_nouns, present_verbs)))
    chunks = build_chunks(words, tagging)
    with suppress(InstructionError):
        chunks = drop_ignored_chunks(chunks, present_nouns, present_verbs)
    kept = ((word for word in chunk.fillers if word in _STRUCTURAL_FILLERS) for chunk in chunks)
    return [word for fillers, chunk in zip(kept, chunks, strict=True) for word in (*fillers, *chunk.words)]
