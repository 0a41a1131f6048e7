"""Builds a command from the chunks of one clause, once for each attachment of its prepositions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod

from groundplan.errors import quote_text
from groundplan.language.commands import Argument, Command, InstructionError, Phrase, Quantifier
from groundplan.language.decoding import Chunk
from groundplan.language.function_words import CONJUNCTIONS, NUMBERS, RELATIONS, parse_list
from groundplan.language.tags import Tag

_MAX_UNCERTAIN_ATTACHMENTS = 4
_MAX_PREPOSITION_COUNT = 24
_MIN_ATTACHMENT_PROBABILITY = 0.05
_SOURCE_LIST_PROBABILITY = 0.3
_ARGUMENT_RELATIONS = ("to", "per", "among", "through", "as")
_DEFINITE_WORDS = frozenset(parse_list("the|my|our|your|his|her|its|their|this|that|these|those|same"))
_OTHER_WORDS = frozenset(parse_list("other|another|remaining|rest|more"))
_COUNT_WORDS = {"single": 1, "couple": 2, "dozen": 12, **NUMBERS}
_QUANTIFIER_WORDS = {
    **dict.fromkeys(("a", "an", "any", "some", "another", "either", "pair"), Quantifier.INDEFINITE),
    **dict.fromkeys(("all", "both"), Quantifier.ALL),
    **dict.fromkeys(("each", "every"), Quantifier.EACH),
    **dict.fromkeys(("no", "none", "neither"), Quantifier.NONE),
    **dict.fromkeys(("separate", "different", "own", "individual"), Quantifier.DISTINCT),
}
_DITRANSITIVE_VERBS = ("give", "hand", "pass", "serve", "feed", "show", "offer")
_RESUMPTIVE_PRONOUNS = (("it",), ("that",), ("them",), ("those",))
_NEUTRAL_WORDS = frozenset(parse_list("of|exactly|at|least|total|just|only"))


def parse_determiner(words: Sequence[str], name: Sequence[str]) -> Phrase:
    """Return the phrase with the determiner `words` and the `name`.

    Raises `InstructionError` if it is vague.
    """
    words, name = list(words), [word for word in name if word != "'s"]
    while name[1:] and name[0] in (*_OTHER_WORDS, "separate", "different", "same", "own", "single"):
        words.append(name.pop(0))
    text = " ".join([*words, *name])
    counts = [int(w) if w.isdecimal() else _COUNT_WORDS[w] for w in words if _is_count(w)]
    known = (_DEFINITE_WORDS, _OTHER_WORDS, _QUANTIFIER_WORDS, _NEUTRAL_WORDS)
    unknown = [word for word in words if not _is_count(word) and all(word not in group for group in known)]
    is_vague = (
        "one of each" in text
        or words[:2] in (["some", "of"], ["every", "other"])
        or len(set(counts)) > 1
        or 0 in counts
    )
    if unknown or is_vague:
        raise InstructionError(
            f"cannot tell how many objects {quote_text(text)} means; give a number or 'all'"
        )
    quantifiers = [_QUANTIFIER_WORDS[word] for word in words if word in _QUANTIFIER_WORDS]
    quantifier = max(quantifiers, key=lambda each: each.value, default=Quantifier.DEFINITE)
    count = counts[0] if counts else 2 if "both" in words or "pair" in words else None
    if quantifier == Quantifier.EACH and count == 1:
        count = None
    if quantifier == Quantifier.DEFINITE and count and (words[0] not in _DEFINITE_WORDS or count == 1):
        quantifier = Quantifier.INDEFINITE
    return Phrase(tuple(name), text, quantifier, count, not _OTHER_WORDS.isdisjoint(words))


def _is_count(word: str) -> bool:
    return word in _COUNT_WORDS or (word.isdecimal() and len(word) < 7)


@dataclass
class _PhraseNode:
    phrase: Phrase
    modifiers: list["_ArgumentNode"] = field(default_factory=list)
    exceptions: list["_PhraseNode"] = field(default_factory=list)

    def to_phrase(self) -> Phrase:
        modifiers = tuple(node.to_argument() for node in self.modifiers)
        return replace(
            self.phrase, modifiers=modifiers, exceptions=tuple(n.to_phrase() for n in self.exceptions)
        )


@dataclass
class _ArgumentNode:
    preposition: str
    is_negated: bool = False
    is_alternative: bool = False
    phrases: list[_PhraseNode] = field(default_factory=list)

    def to_argument(self) -> Argument:
        if self.preposition not in RELATIONS:
            raise InstructionError(f"cannot understand the relation {quote_text(self.preposition)}")
        phrases = tuple(node.to_phrase() for node in self.phrases) or (Phrase.from_name("it"),)
        return Argument(self.preposition, phrases, self.is_negated, self.is_alternative)


class _CommandBuilder:
    """Consumes the chunks of a clause from left to right."""

    def __init__(self, command: Command, *, has_source_list: bool) -> None:
        self._has_source_list = has_source_list
        self._command = command
        self._themes: list[_PhraseNode] = []
        self._arguments: list[_ArgumentNode] = []
        self._conjuncts = self._themes  # receives a phrase that follows "and"
        self._open_list: list[_PhraseNode] | None = None  # receives the next phrase
        self._last: _PhraseNode | None = None
        self._determiner: Chunk | None = None
        self._previous_tag: Tag | None = None
        self._is_negated = self._is_alternative = False
        self._has_contrast = False  # whether "not" has followed an argument

    def add_chunk(self, chunk: Chunk, is_modifier: bool) -> None:
        if self._determiner and chunk.tag not in (Tag.NAME_START, Tag.RECIPIENT):
            self._add_phrase(self._determiner, [])
        command = self._command
        if chunk.tag in (Tag.EXCEPTION, Tag.NEGATION):
            self._has_contrast = bool(self._arguments) and chunk.words[-1] == "not"
        match chunk.tag:
            case Tag.VERB if not command.copula:
                self._command = replace(command, verb=f"{command.verb} {chunk.text}".strip())
            case Tag.PARTICLE:
                self._command = replace(command, particles=(*command.particles, *chunk.words))
            case Tag.STATE:
                separator = " and " if "and" in chunk.fillers or "," in chunk.fillers else " "
                self._command = replace(
                    command, state=separator.join(filter(None, (command.state, chunk.text)))
                )
            case Tag.COPULA:
                self._command = replace(command, copula=f"{command.copula} {chunk.text}".strip())
            case Tag.NEGATION:
                self._is_negated = not self._is_negated
            case Tag.OR:
                self._is_alternative = True
            case Tag.DETERMINER:
                self._determiner = chunk
            case Tag.NAME_START:
                self._add_phrase(self._determiner or chunk, chunk.words)
            case Tag.RECIPIENT if not self._arguments:
                self._add_argument(_ArgumentNode("to"))
                self._add_phrase(self._determiner or chunk, chunk.words)
                self._conjuncts, self._last = self._themes, None
            case Tag.PREPOSITION:
                self._add_preposition(chunk, is_modifier)
            case Tag.ATTRIBUTE if self._last:
                attributes = (*self._last.phrase.attributes, (chunk.text, not self._is_negated))
                self._last.phrase, self._is_negated = replace(self._last.phrase, attributes=attributes), False
            case Tag.EXCEPTION if self._arguments and chunk.words[0] in ("instead", "rather"):
                self._add_argument(_ArgumentNode(self._arguments[-1].preposition, is_negated=True))
            case Tag.EXCEPTION if self._themes:
                self._open_list = self._conjuncts = self._themes[-1].exceptions
                for theme in self._themes:
                    theme.exceptions = self._conjuncts
            case Tag.RELATIVE if self._last:
                if not {"holding", "hand", "have", "picked"}.isdisjoint(chunk.words):
                    self._last.phrase = replace(self._last.phrase, attributes=(("held", True),))
            case _:
                raise InstructionError(
                    f"cannot understand {quote_text(chunk.text)} in {quote_text(command.text)}"
                )
        self._previous_tag = chunk.tag

    def build_command(self) -> Command:
        if self._determiner:
            self._add_phrase(self._determiner, [])
        if self._is_alternative or self._previous_tag == Tag.EXCEPTION:
            raise InstructionError(f"{quote_text(self._command.text)} is incomplete")
        themes = tuple(node.to_phrase() for node in self._themes)
        negations = [self._command.is_negated, self._is_negated]
        negations.append(any(theme.quantifier == Quantifier.NONE for theme in themes))
        if (
            self._command.is_negated
            and not self._command.state
            and any(t.text.startswith("all ") for t in themes)
        ):
            raise InstructionError(f"cannot tell whether 'not {self._command.text}' forbids all or only some")
        if sum(negations) > 1:
            raise InstructionError(f"{quote_text(self._command.text)} has a double negation")
        arguments = tuple(node.to_argument() for node in self._arguments)
        return replace(self._command, themes=themes, arguments=arguments, is_negated=any(negations))

    def _add_argument(self, node: _ArgumentNode) -> None:
        self._arguments.append(node)
        self._open_list = self._conjuncts = node.phrases

    def _add_preposition(self, chunk: Chunk, is_modifier: bool) -> None:
        node = _ArgumentNode(chunk.text, self._is_negated, self._is_alternative)
        self._is_negated = self._is_alternative = False
        if self._previous_tag == Tag.EXCEPTION and self._arguments and not self._arguments[-1].phrases:
            node.is_negated, is_modifier = self._arguments.pop().is_negated, False  # "instead of in the sink"
        elif self._previous_tag == Tag.EXCEPTION and self._open_list is not None:  # "except in the bedroom"
            self._last, is_modifier = _PhraseNode(Phrase.from_name("ones")), True
            self._open_list.append(self._last)
        if is_modifier and self._last and self._last.phrase.words != ("it",):
            self._last.modifiers.append(node)
            self._open_list = node.phrases
        else:
            self._add_argument(node)

    def _add_phrase(self, first: Chunk, name: list[str]) -> None:
        determiner = self._determiner.words if self._determiner else []
        self._determiner = None
        is_conjoined = self._is_alternative or not CONJUNCTIONS.isdisjoint(first.fillers)
        if self._last and self._previous_tag == Tag.NAME_START and not (determiner or is_conjoined):
            last = self._last.phrase
            if last.words[-1:] not in (("it",), ("them",)) and name not in (["there"], ["here"]):
                words, text = (*last.words, *name), " ".join([last.text, *name])
                self._last.phrase = replace(last, words=words, text=text, may_be_list=True)
                return
        is_after_list = len(self._themes) > 1 and not self._arguments and self._open_list is None
        if is_after_list and not name and determiner in (["all"], ["both"]) and "and" not in first.fillers:
            return  # "the milk and the cheese both go on the table"
        node = _PhraseNode(parse_determiner(determiner, name))
        if (
            self._last
            and self._last.phrase.words in (("them",), ())
            and not is_conjoined
            and self._open_list is None
            and node.phrase.words in ((), ("them",))
        ):
            # "them all", "all of them"
            self._last.phrase = replace(node.phrase if determiner else self._last.phrase, words=("them",))
            return
        if self._open_list is None and node.phrase.words in (("there",), ("here",)) and self._command.verb:
            self._add_argument(_ArgumentNode("at" if name == ["there"] else "to"))
        is_second_object = (
            len(self._themes) == 1 and not self._arguments and not is_conjoined and self._open_list is None
        )
        if is_second_object and self._previous_tag == Tag.VERB and node.phrase.words in _RESUMPTIVE_PRONOUNS:
            return  # "the apple, put that in the fridge"
        if (
            is_second_object
            and self._command.verb in _DITRANSITIVE_VERBS
            and not self._themes[0].phrase.count
        ):
            self._arguments.append(
                _ArgumentNode("to", phrases=[self._themes.pop()])
            )  # "give the cat some milk"
        if self._open_list is None:
            self._select_list(first.fillers, is_conjoined)
        target = self._conjuncts if self._open_list is None else self._open_list
        if self._has_contrast and self._themes and target is self._themes[-1].exceptions:
            node.phrase = replace(node.phrase, may_be_destination=True)
        target.append(node)
        self._open_list, self._last = None, node

    def _select_list(self, fillers: list[str], is_conjoined: bool) -> None:
        """Decide whether a phrase after an argument continues that argument or is a theme."""
        if self._is_negated and self._themes and not self._command.copula:  # "the TV, not the lamp"
            self._conjuncts, self._is_negated = self._themes[-1].exceptions, False
        elif self._arguments and self._conjuncts is self._arguments[-1].phrases:
            argument = self._arguments[-1]
            if self._is_alternative:
                argument.is_alternative = True
            elif self._themes and RELATIONS.get(argument.preposition) == "from" and not self._has_source_list:
                for theme in self._themes:
                    theme.modifiers = theme.modifiers or [argument]
                self._arguments.pop()
                self._conjuncts = self._themes
            elif self._themes and not {"along", "together"}.isdisjoint(fillers):
                self._conjuncts = self._themes
            elif not is_conjoined or ":" in fillers:
                is_list = RELATIONS.get(argument.preposition) == "with"
                self._conjuncts = self._conjuncts if is_list else self._themes
        elif self._is_alternative:
            self._command = replace(self._command, has_alternative_themes=self._conjuncts is self._themes)
        self._is_alternative = False


def build_variants(chunks: Sequence[Chunk], template: Command) -> tuple[tuple[Command, float], ...]:
    """Return `template` filled from `chunks` for each attachment, with its probability relative to the
    first.
    """
    options: list[list[tuple[bool, float]]] = []
    uncertain_count = 0
    if sum(chunk.tag == Tag.PREPOSITION for chunk in chunks) > _MAX_PREPOSITION_COUNT:
        raise InstructionError(
            f"{quote_text(template.text)} has more than {_MAX_PREPOSITION_COUNT} prepositions"
        )
    for index, chunk in enumerate(chunks):
        earlier = [other.tag for other in chunks[:index] if other.tag != Tag.NEGATION]
        probability = min(max(chunk.modifier_probability, _MIN_ATTACHMENT_PROBABILITY), 0.95)
        relation = RELATIONS.get(chunk.text)
        if chunk.tag != Tag.PREPOSITION or Tag.NAME_START not in earlier or "and" in chunk.fillers:
            options.append([(False, 1.0)])
        elif earlier[-1] == Tag.RELATIVE and chunk.modifier_probability > 0.3:
            options.append([(True, 1.0)])
        elif relation in _ARGUMENT_RELATIONS or earlier[-1] in (Tag.COPULA, Tag.VERB, Tag.OR):
            options.append([(False, 1.0)])
        else:
            choices = sorted([(True, probability), (False, 1 - probability)], key=lambda choice: -choice[1])
            uncertain_count += 1
            options.append(choices[: 1 + (uncertain_count <= _MAX_UNCERTAIN_ATTACHMENTS)])
    variants: dict[Command, float] = {}
    # After "from the shelf and", the next phrase is another theme or, less often, another source.
    has_source = any(RELATIONS.get(chunk.text) == "from" for chunk in chunks)
    options.append([(False, 1.0), (True, _SOURCE_LIST_PROBABILITY)][: 1 + has_source])
    for attachment in sorted(product(*options), key=lambda choices: -prod(p for _, p in choices)):
        builder = _CommandBuilder(template, has_source_list=attachment[-1][0])
        for chunk, (is_modifier, _) in zip(chunks, attachment[:-1], strict=True):
            builder.add_chunk(chunk, is_modifier)
        variants.setdefault(builder.build_command(), prod(p for _, p in attachment))
    best = max(variants.values())
    return tuple((command, probability / best) for command, probability in variants.items())
