"""Samples tagged instructions from the grammar files, and adds the noise of typing and speech.

A grammar file has sections `@rule`. Each line of a section is one alternative, with an optional weight
(`3* ...`). A line that starts with `=` lists comma-separated alternatives. In an alternative, `<rule>`
expands a rule, `<rule:ing>` also inflects it (`ing`, `ed` or `s`), `[a|b c|]` is a choice, `V(...)` tags the
enclosed words (see `_TAGS`) and `^` starts a clause. Other words are fillers.
"""

import random
import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from groundplan.language.tags import CLAUSE_TAGS, Tag

GRAMMAR_PATHS = [Path(__file__).with_name(name) for name in ("grammar.txt", "vocabulary.txt")]
_SYMBOL = re.compile(r"[A-Z]+\(|<[\w:]+>|[\[\]|)^]|[^\s\[\]|()^<]+")
_TAGS = {
    **{"O": Tag.FILLER, "V": Tag.VERB, "P": Tag.PARTICLE, "S": Tag.STATE, "C": Tag.COPULA},
    **{"R": Tag.PREPOSITION, "M": Tag.MODIFIER, "L": Tag.RELATIVE, "A": Tag.ATTRIBUTE},
    **{"D": Tag.DETERMINER, "N": Tag.NAME, "G": Tag.RECIPIENT, "NOT": Tag.NEGATION, "X": Tag.EXCEPTION},
    **{"WHY": Tag.REASON, "RET": Tag.RETRACTED, "FIX": Tag.CORRECTION, "U": Tag.UNSUPPORTED},
    **{name.replace("_", ""): tag for name, tag in Tag.__members__.items()},
}
_IRREGULAR_PARTICIPLES = {
    **{verb: verb for verb in ("put", "set", "cut", "shut", "read", "spread", "split", "run")},
    **{"take": "taken", "bring": "brought", "get": "got", "leave": "left", "throw": "thrown", "lay": "laid"},
    **{"find": "found", "hold": "held", "keep": "kept", "send": "sent", "give": "given", "go": "gone"},
    **{"hang": "hung", "stick": "stuck", "freeze": "frozen", "sweep": "swept", "make": "made", "sit": "sat"},
    **{"eat": "eaten", "feed": "fed", "drive": "driven", "fly": "flown", "build": "built", "light": "lit"},
}
_DOUBLED_CONSONANT = re.compile(r"[^aeiou]*[aeiou][bdgmnpt]|unplug|unwrap|transfer")
_HESITATIONS = ("um", "uh", "er", "uhh", "erm", "like", "you know", "hmm", "please", "just", "umm", "ah")
_PUNCTUATION = frozenset(",.?:;")


@dataclass
class Token:
    """A word, its tag and whether it starts a clause."""

    word: str
    tag: Tag
    starts_clause: bool = False


class Sample(NamedTuple):
    """A tagged instruction, with the words that a world would report as its nouns and verbs."""

    tokens: list[Token]
    nouns: frozenset[str]
    verbs: frozenset[str]


class _Group(NamedTuple):
    """A choice among `alternatives`, whose words get `tag` if it is set."""

    alternatives: list[list["str | _Group"]]
    tag: Tag | None = None


def inflect_word(word: str, ending: str) -> str:
    """Return `word` with the `ending` `s`, `ing` or `ed`."""
    if ending == "ed" and word in _IRREGULAR_PARTICIPLES:
        return _IRREGULAR_PARTICIPLES[word]
    if ending != "ing" and re.search(r"[^aeiou]y$", word):
        return word[:-1] + ("ies" if ending == "s" else "ied")
    if ending == "s":
        if word.endswith(("ife", "elf")):
            return word.rstrip("e")[:-1] + "ves"
        return (
            word
            + "e" * word.endswith(("ss", "x", "ch", "sh", "ato"))
            + "s" * (word[-1] != "s" or word[-2:] == "ss")
        )
    if _DOUBLED_CONSONANT.fullmatch(word):
        return word + word[-1] + ending
    return (word.removesuffix("e") if len(word) > 2 else word) + ending


def _parse_group(symbols: Iterator[str], tag: Tag | None = None) -> _Group:
    group = _Group([[]], tag)
    for symbol in symbols:
        if symbol in ("]", ")"):
            break
        if symbol == "|":
            group.alternatives.append([])
        elif symbol == "[" or symbol.endswith("("):
            group.alternatives[-1].append(_parse_group(symbols, _TAGS[symbol[:-1]] if symbol[1:] else None))
        else:
            group.alternatives[-1].append(symbol)
    return group


def _read_rules() -> dict[str, list[tuple[float, _Group]]]:
    rules: dict[str, list[tuple[float, _Group]]] = {}
    for path in GRAMMAR_PATHS:
        for line in path.read_text(encoding="utf-8").splitlines():
            if line.startswith("@"):
                alternatives = rules.setdefault(line[1:], [])
            elif line and not line.startswith("# "):
                weight, _, body = line.rpartition("* ")
                for text in body[1:].split(",") if body.startswith("=") else [body]:
                    alternatives.append((float(weight or 1), _parse_group(iter(_SYMBOL.findall(text)))))
    return rules


class InstructionGenerator:
    """A deterministic stream of tagged instructions for `seed`.

    `rare_words` fill the rule `<rare>`, so that the tagger learns to tag unknown words by their context.
    """

    def __init__(self, seed: int, rare_words: Sequence[str]) -> None:
        self._random = random.Random(seed)
        self._rare_words = rare_words
        rules = _read_rules()
        self._rules = {
            name: ([group for _, group in rule], list(accumulate(weight for weight, _ in rule)))
            for name, rule in rules.items()
        }
        self._nouns = self._collect_words("item", "mass", "fixture", "device", "room", "person", "agent")
        self._verbs = self._collect_words("verb", "move", "take", "go", "phrasal_verb")

    def generate_sample(self) -> Sample:
        """Return the next instruction."""
        tokens = self._add_noise(self._expand_symbol("<instruction>", Tag.FILLER))
        is_start_pending = False
        for token in tokens:
            is_start_pending |= token.word == "^"
            if is_start_pending and token.word != "^" and token.tag in CLAUSE_TAGS:
                token.starts_clause, is_start_pending = True, False
        tokens = [token for token in tokens if token.word != "^"]
        return Sample(
            tokens,
            self._sample_known_words(tokens, self._nouns, (Tag.NAME, Tag.NAME_START)),
            self._sample_known_words(tokens, self._verbs, (Tag.VERB,)),
        )

    def _collect_words(self, *rule_names: str) -> frozenset[str]:
        groups = (group for name in rule_names for group in self._rules[name][0])
        words = (symbol for group in groups for symbol in group.alternatives[0] if isinstance(symbol, str))
        return frozenset(form for word in words if word.isalpha() for form in (word, inflect_word(word, "s")))

    def _sample_known_words(
        self, tokens: list[Token], listed: frozenset[str], tags: tuple[Tag, ...]
    ) -> frozenset[str]:
        """Simulate a world's vocabulary, which lacks some words and contains others in another role."""
        coverage = self._random.choice((0.0, 0.5, 0.9, 1.0, 1.0))
        chances = {token.word: 0.02 for token in tokens}
        chances |= {token.word: 0.6 for token in tokens if token.tag in tags}
        chances |= {token.word: 1.0 for token in tokens if token.word in listed and token.word != "of"}
        return frozenset(
            word
            for word, chance in chances.items()
            if word.isalpha() and self._random.random() < chance * coverage
        )

    def _expand_group(self, group: _Group, tag: Tag) -> list[Token]:
        is_tag_replaced = group.tag is not None and tag not in (Tag.RETRACTED, Tag.REASON, Tag.UNSUPPORTED)
        if is_tag_replaced and group.tag is not None:
            tag = group.tag
        tokens: list[Token] = []
        for part in self._random.choice(group.alternatives):
            tokens += (
                self._expand_symbol(part, tag) if isinstance(part, str) else self._expand_group(part, tag)
            )
        if is_tag_replaced and tag == Tag.NAME and tokens:
            tokens[0].tag = Tag.NAME_START
        return tokens

    def _expand_symbol(self, symbol: str, tag: Tag) -> list[Token]:
        if symbol == "^" and tag in (Tag.RETRACTED, Tag.REASON, Tag.UNSUPPORTED):
            return []
        if not symbol.startswith("<"):
            return [Token(symbol, tag)]
        name, _, ending = symbol[1:-1].partition(":")
        if name == "rare":
            tokens = [Token(self._random.choice(self._rare_words), tag)]
        else:
            groups, weights = self._rules[name]
            tokens = self._expand_group(self._random.choices(groups, cum_weights=weights)[0], tag)
        if ending:
            words = [token for token in tokens if token.word != "^"]
            head = words[-1] if ending == "s" else next((t for t in words if t.tag == Tag.VERB), words[0])
            head.word = inflect_word(head.word, ending)
        return tokens

    def _add_noise(self, tokens: list[Token]) -> list[Token]:
        """Drop punctuation and articles, and add typos, hesitations and repeated words."""
        draw = self._random.random
        punctuation_drop_rate = self._random.choice((0.0, 0.0, 0.0, 0.2, 1.0, 1.0))
        article_drop_rate = self._random.choice((0.0,) * 8 + (0.3, 1.0))
        hesitation_rate = self._random.choice((0.0,) * 5 + (0.08,))
        noisy: list[Token] = []
        for token in tokens:
            if token.word in _PUNCTUATION and draw() < punctuation_drop_rate:
                continue
            if (
                token.word in ("the", "a", "an")
                and token.tag != Tag.NAME
                and draw() < article_drop_rate
                and token.tag in (Tag.DETERMINER, Tag.RETRACTED)
            ):
                continue
            if token.word.isalpha() and draw() < hesitation_rate:
                comma = [","] * (draw() > 0.5 + punctuation_drop_rate)
                words = [*comma, *self._random.choice(_HESITATIONS).split(), *comma]
                noisy += [Token(word, Tag.FILLER) for word in words]
            if len(token.word) > 4 and draw() < 0.01:
                position = self._random.randrange(1, len(token.word))
                letter = self._random.choice(("", self._random.choice(string.ascii_lowercase)))
                token.word = token.word[:position] + letter + token.word[position + 1 :]
            noisy.append(token)
        return noisy or tokens
