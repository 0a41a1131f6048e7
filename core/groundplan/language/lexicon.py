"""A world's nouns and adjectives, and the index from spoken names to its object types."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from groundplan.language.morphology import iter_singular_forms
from groundplan.language.tagger import load_tagger
from groundplan.language.tokenizer import tokenize_instruction

if TYPE_CHECKING:
    from groundplan.language.encoder import SentenceEncoder

MAX_NAME_LENGTH = 5
_MIN_PART_LENGTH = 3
_MAX_COMPARED_TYPE_COUNT = 2000
_NEIGHBOR_COUNT = 3
_MIN_SIMILARITY_MARGIN = 0.08
_MIN_LENIENT_SIMILARITY = 0.45

Types = frozenset[str]
NameTable = Mapping[str, Sequence[str]]


@dataclass(frozen=True, eq=False)
class Lexicon:
    """What people call a world's objects. Spaces do not count, so `table lamp` also names `tablelamp`.

    A type that the lexicon lacks goes by the words of its own name, so every field is optional.
    """

    synonyms: Sequence[Sequence[str]] = ()
    hypernyms: NameTable = field(default_factory=dict)
    """The names that a general name covers. They match only where no type has the general name itself."""
    substitutes: NameTable = field(default_factory=dict)
    """The last resort for a name that matches nothing in the scene."""
    distinct_names: Sequence[str] = ()
    """Names that never match by similarity or as the head of a compound: a towel is no paper towel."""
    collectives: Sequence[str] = ()
    """Names that mean all matching objects, even in the singular."""
    type_prefixes: Sequence[str] = ()
    """Categories that start a type's name and that nobody says: `food` in `food_apple`."""
    portions: Sequence[str] = ()
    """Units that stand for their content: `bottle` in `bottle of wine` and `wine bottle`."""
    parts: Sequence[str] = ()
    """Parts that stand for the whole: `door` in `fridge door`."""
    attributes: NameTable = field(default_factory=dict)
    """For an adjective, the entity attributes of which one must hold, or (`not x`) of which none may."""
    min_similarity: float = 0.8
    """The least sentence-encoder similarity at which an unknown name matches a type."""


class NameMatch(NamedTuple):
    """The types that a name can mean. `tiers` go from the closest match to the loosest, and may be empty."""

    tiers: tuple[Types, ...]
    is_plural: bool = False
    omits_words: bool = False
    """Whether a portion or a part was left out of the name."""


def make_key(words: Iterable[str]) -> str:
    """Return the lookup key of the name `words`, which ignores spaces and id marks."""
    return "".join(words).replace(" ", "").replace("#", "")


@lru_cache(maxsize=8192)
def split_name(name: str) -> tuple[str, ...]:
    """Return the words of the identifier `name`. `food_apple` and `kitchentable` both have two."""
    words = (word.lstrip("#") for word in tokenize_instruction(name) if word.lstrip("#").isalnum())
    return tuple(part for word in words for part in _split_compound(word)) or (name,)


def _split_compound(word: str, max_part_count: int = 3) -> tuple[str, ...]:
    is_english = load_tagger().features.is_english
    if is_english(word) or max_part_count == 1 or len(word) > 40 or not word.isalpha():
        return (word,)
    splits = []
    for index in range(2, len(word) - _MIN_PART_LENGTH + 1):
        if is_english(word[index:]) and word[index:] != "and":
            splits.append((*_split_compound(word[:index], max_part_count - 1), word[index:]))
    return min(
        splits,
        key=lambda parts: (sum(not is_english(p) for p in parts), len(parts), -min(map(len, parts))),
        default=(word,),
    )


class _Tables(NamedTuple):
    """A lexicon's entries by key."""

    synonyms: Mapping[str, set[str]]
    hypernyms: NameTable
    substitutes: NameTable
    listed_keys: frozenset[str]
    distinct_keys: frozenset[str]
    words: frozenset[str]


@lru_cache(maxsize=64)
def _build_tables(lexicon: Lexicon) -> _Tables:
    synonyms: dict[str, set[str]] = {}
    for names in lexicon.synonyms:
        keys = set(map(make_key, names))
        for key in keys:
            synonyms.setdefault(key, set()).update(keys)
    hypernyms, substitutes = (
        {make_key(name): list(map(make_key, others)) for name, others in table.items()}
        for table in (lexicon.hypernyms, lexicon.substitutes)
    )
    listed = [*lexicon.distinct_names, *lexicon.hypernyms, *lexicon.substitutes]
    listed += [name for names in (*lexicon.synonyms, *lexicon.hypernyms.values()) for name in names]
    words = frozenset(word for name in listed for word in name.split())
    listed_keys, distinct_keys = (
        frozenset(map(make_key, names)) for names in (listed, lexicon.distinct_names)
    )
    return _Tables(synonyms, hypernyms, substitutes, listed_keys, distinct_keys, words)


class NameIndex:
    """Maps spoken names to `types`, by their own words and by `lexicon`."""

    def __init__(self, types: Types, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self._types = sorted(types)
        self._tables = _build_tables(lexicon)
        self._exact: dict[str, set[str]] = defaultdict(set)
        self._partial: dict[str, set[str]] = defaultdict(set)
        self._categories: dict[str, set[str]] = defaultdict(set)
        self.words = set(self._tables.words)
        """Every word that occurs in a name."""
        for type_name in types:
            self._add_type(type_name)
        self.words -= {"of", "for", "up", "a", "the", "in", "on", "to", "and"}

    def get_spoken_name(self, type_name: str) -> str:
        """Return `type_name` as people say it: `food_ice_cream` is `ice cream`."""
        words = split_name(type_name)
        return " ".join(words[1:] if words[1:] and words[0] in self.lexicon.type_prefixes else words)

    def _add_type(self, type_name: str) -> None:
        full, words = split_name(type_name), self.get_spoken_name(type_name).split()
        self.words.update(full, [make_key(words)])
        for key in (make_key(full), make_key(words)):
            self._exact[key].add(type_name)
        if len(full) > len(words):
            self._categories[full[0]].add(type_name)
        for start in range(1, len(words)):  # a fax machine is a machine
            if (key := make_key(words[start:])) not in self._tables.distinct_keys and key.isalpha():
                self._partial[key].add(type_name)
        if len(words) > 1 and words[-1] in (*self.lexicon.portions, "slice"):  # a bread slice is bread
            self._partial[make_key(words[:-1])].add(type_name)

    def find_name(self, words: Sequence[str], *, is_inclusive: bool = False) -> NameMatch | None:
        """Return what `words` can mean, or None if they are no known name.

        `is_inclusive` merges a name with those that it covers: `all the lights` includes the lamps.
        """
        key = make_key(words)
        singular = self._find_tiers(key, is_inclusive)
        keys = (make_key((*words[:-1], form)) for form in iter_singular_forms(words[-1]))
        plural = next(
            (tiers for each in keys if (tiers := self._find_tiers(each, is_inclusive)) is not None), None
        )
        if key in self.lexicon.collectives:
            return NameMatch(plural or singular or (), is_plural=True)
        if singular and plural and singular[0] != plural[0]:  # "glasses" are spectacles or drinking glasses
            return NameMatch(plural + singular, is_plural=True)
        if plural is not None and (not singular or is_inclusive or singular == plural):
            return NameMatch(plural or singular or (), is_plural=True)
        if singular:
            return NameMatch(singular)
        return self._find_paraphrase(words, key) or (None if singular is None else NameMatch(()))

    def iter_names(self, words: Sequence[str]) -> Iterator[tuple[range, Types]]:
        """Yield the span and the types of each known name in `words`, taking the longest match first."""
        start = 0
        while start < len(words):
            stops = range(min(len(words), start + MAX_NAME_LENGTH), start, -1)
            matches = (
                (stop, self.find_name(words[start:stop]))
                for stop in stops
                if words[start] in self.words or stop == start + 1
            )
            stop, match = next((pair for pair in matches if pair[1]), (start + 1, None))
            if match:
                yield range(start, stop), frozenset().union(*match.tiers)
            start = stop

    def _find_paraphrase(self, words: Sequence[str], key: str) -> NameMatch | None:
        """Match `bar of soap` to `barsoap`, `bottle of wine` to `wine`, and `banana` to `bananas`."""
        if types := self._exact.get(key + "s"):
            return NameMatch((frozenset(types),))
        names: list[Sequence[str]] = []
        unit = words[-1]
        if "of" in words[1:-1]:
            index = words.index("of")
            unit, content = words[index - 1], words[index + 1 :]
            names += [(*words[:index], *content), (*content, *words[:index])]
            names += [content] * (index == 1 and self._is_listed(unit, self.lexicon.portions))
            names += [content] * (index == 1 and self._is_listed(unit, self.lexicon.parts))
        elif len(words) > 1 and self._is_listed(unit, (*self.lexicon.portions, *self.lexicon.parts)):
            names.append(words[:-1])
        for name in names:
            if len(name) < 6 and (match := self.find_name(name)) and match.tiers:
                is_plural = match.is_plural or (unit.endswith("s") and unit[-2:] != "ss")
                return NameMatch(match.tiers, is_plural, len(name) < len(words) - ("of" in words))
        return None

    @staticmethod
    def _is_listed(word: str, listed: Sequence[str]) -> bool:
        return any(form in listed for form in (word, *iter_singular_forms(word)))

    def _find_tiers(self, key: str, is_inclusive: bool) -> tuple[Types, ...] | None:
        if key not in self._tables.listed_keys and key not in self._exact and key not in self._partial:
            return None
        synonyms = self._tables.synonyms.get(key, {key})
        exact, same = frozenset(self._exact.get(key, ())), self._find_types([key])
        general = [name for synonym in synonyms for name in self._tables.hypernyms.get(synonym, ())]
        covered = self._find_types(general).union(
            *(self._partial.get(name, ()) for name in (key, *general)),
            *(self._categories.get(name, ()) for name in general),
        )
        substitutes = self._find_types(
            name for each in synonyms for name in self._tables.substitutes.get(each, ())
        )
        tiers = (same | covered, substitutes) if is_inclusive else (exact, same, covered, substitutes)
        return tuple(dict.fromkeys(filter(None, tiers)))

    def _find_types(self, keys: Iterable[str]) -> Types:
        synonyms = (synonym for key in keys for synonym in self._tables.synonyms.get(key, [key]))
        return frozenset(type_name for synonym in synonyms for type_name in self._exact.get(synonym, ()))

    def find_neighbors(self, words: Sequence[str]) -> list[str]:
        """Return the few types whose names are nearest to `words` under the tagger's word vectors."""
        if not self._types or len(self._types) > _MAX_COMPARED_TYPE_COUNT:
            return []
        order = np.argsort(-(self._type_vectors @ embed_words(words)), kind="stable")
        return [self._types[index] for index in order[:_NEIGHBOR_COUNT]]

    def find_similar(
        self, words: Sequence[str], encoder: "SentenceEncoder", *, is_lenient: bool = False
    ) -> NameMatch | None:
        """Return the one type whose name `encoder` finds to mean the same as the unknown name `words`.

        With `is_lenient`, a related type will do.
        """
        if not (neighbors := self.find_neighbors(words)):
            return None
        text, names = " ".join(words), [self.get_spoken_name(type_name) for type_name in neighbors]
        similarities = encoder.encode(names) @ encoder.encode([text])[0]
        (best, name, type_name), *others = sorted(
            zip(similarities, names, neighbors, strict=True), reverse=True
        )
        # A word that extends a name is mostly another object: a pillowcase, a doorway.
        is_extension = make_key(name) in make_key(words) or make_key(words) in make_key(name)
        is_tied = any(best - other[0] < _MIN_SIMILARITY_MARGIN for other in others)
        is_same = best >= self.lexicon.min_similarity and not (is_extension or is_tied)
        if not (is_same or (is_lenient and best >= _MIN_LENIENT_SIMILARITY)):
            return None
        return NameMatch((frozenset([type_name]),), text.endswith("s") and not name.endswith("s"))

    @cached_property
    def _type_vectors(self) -> np.ndarray:
        return np.array([embed_words(self.get_spoken_name(type_name).split()) for type_name in self._types])


def embed_words(words: Sequence[str]) -> np.ndarray:
    """Return the normalized sum of the tagger's static vectors of `words`."""
    total = np.sum([load_tagger().features.embed_word(word) for word in words], axis=0)
    return np.asarray(total / max(float(np.linalg.norm(total)), 1e-6))


@lru_cache(maxsize=64)
def get_name_index(types: Types, lexicon: Lexicon) -> NameIndex:
    """Return the cached `NameIndex` of `types` and `lexicon`."""
    return NameIndex(types, lexicon)
