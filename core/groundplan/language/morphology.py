"""Stemming and spelling correction of single words."""

import string
from collections.abc import Callable, Collection, Iterator

_IRREGULAR_FORMS = {
    **{
        "sat": "sit",
        "went": "go",
        "took": "take",
        "got": "get",
        "lying": "lie",
        "laid": "lay",
        "sitting": "sit",
        "ate": "eat",
    },
    **{"found": "find", "drank": "drink", "held": "hold", "knives": "knife", "shelves": "shelf"},
    **{"scarves": "scarf", "mice": "mouse", "children": "child", "loaves": "loaf"},
}


def iter_singular_forms(word: str) -> Iterator[str]:
    """Yield the candidate singular forms of `word`."""
    if word in _IRREGULAR_FORMS:
        yield _IRREGULAR_FORMS[word]
    for suffix, replacement in (("s", ""), ("es", ""), ("ies", "y")):
        if word.endswith(suffix) and len(word) > len(suffix) + 1 and not word.endswith("ss"):
            yield word.removesuffix(suffix) + replacement


def iter_stems(word: str) -> Iterator[str]:
    """Yield `word`, then its candidate stems.

    Most candidates are not words, so look them up in a vocabulary.
    """
    yield word
    yield from iter_singular_forms(word)
    for suffix in ("ing", "ed"):
        if word.endswith(suffix) and len(stem := word.removesuffix(suffix)) > 1:
            yield from (stem, stem + "e")
            if stem[-1] == stem[-2]:
                yield stem[:-1]


def correct_spelling(word: str, vocabulary: Collection[str], is_english: Callable[[str], bool]) -> str:
    """Return the unique word of `vocabulary` that is one edit away from `word`, or else `word`.

    A word that `is_english` accepts is never corrected: "soup" is not a misspelling of "soap".
    """
    if not 3 <= len(word) <= 20 or not word.isalpha():
        return word
    if any(stem in vocabulary or is_english(stem) for stem in iter_stems(word)):
        return word
    for edits in _iter_edits(word):
        matches = {edit for edit in edits if edit in vocabulary}
        matches = matches or {
            edit for edit in edits if any(singular in vocabulary for singular in iter_singular_forms(edit))
        }
        if matches:
            return matches.pop() if len(matches) == 1 else word
    return word


def _iter_edits(word: str) -> Iterator[list[str]]:
    """Yield groups of single edits of `word`, most probable group first.

    Short words have many neighbors, so each edit type has a minimum word length.
    """
    splits = [(word[:index], word[index:]) for index in range(len(word))]
    yield [head + tail[1] + tail[0] + tail[2:] for head, tail in splits[:-1]]
    if len(word) >= 4:
        doubled = [head + tail[0] + tail for head, tail in splits]
        yield doubled + [head + tail[1:] for head, tail in splits if head.endswith(tail[0])]
        yield [head + head[-1] + tail[1:] for head, tail in splits[1:] if tail[0] == tail[1:2]]  # "florr"
    letters = string.ascii_lowercase
    if len(word) >= 3:
        yield [word + "e"] * (len(word) > 3) + [
            head + letter + tail for head, tail in splits[1:] for letter in letters
        ]
    if len(word) >= 5:
        yield [word + "e"] + [head + tail[1:] for head, tail in splits[1:]]
    if len(word) >= 6:
        yield [head + letter + tail[1:] for head, tail in splits[1:] for letter in letters]
