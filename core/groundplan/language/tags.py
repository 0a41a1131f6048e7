"""The label set of the word tagger."""

from enum import IntEnum, auto


class Tag(IntEnum):
    """The role of one word in an instruction. The values index the tagger's output layer."""

    FILLER = 0
    """Courtesies, punctuation and conjunctions."""
    VERB = auto()
    PARTICLE = auto()
    """The rest of a phrasal verb or idiom: turn it `off`, take `a seat`."""
    STATE = auto()
    """A predicative state: I want the door `closed`."""
    COPULA = auto()
    """An indicative verb: the door `is` open."""
    PREPOSITION = auto()
    """Introduces an argument of the verb: a source, destination, recipient or instrument."""
    MODIFIER = auto()
    """A preposition that restricts the preceding noun phrase: the cup `on` the desk."""
    RELATIVE = auto()
    """Introduces a relative clause: the jar `that is` open."""
    ATTRIBUTE = auto()
    """An attribute after its noun: the jar that is `open`."""
    DETERMINER = auto()
    """Articles, counts and quantifiers."""
    NAME_START = auto()
    """The first word of a name, including its adjectives, or a pronoun."""
    NAME = auto()
    RECIPIENT = auto()
    """An indirect object: bring `me` the cup."""
    NEGATION = auto()
    EXCEPTION = auto()
    OR = auto()
    IF_PREFIX = auto()
    """Starts a condition on the commands that follow."""
    IF_SUFFIX = auto()
    """Starts a condition on the preceding command."""
    ELSE = auto()
    THEN = auto()
    """The next clause follows the preceding one: A `then` B, A `before` B."""
    BEFORE_PREFIX = auto()
    """`Before` B, A."""
    AFTER_PREFIX = auto()
    """`After` A, B."""
    AFTER_INFIX = auto()
    """B `after` A."""
    FIRST = auto()
    """B, but A `first`."""
    LAST = auto()
    """A, and B `afterwards`."""
    REASON = auto()
    """An explanation that requests nothing."""
    RETRACTED = auto()
    """Words that a self-correction replaces."""
    CORRECTION = auto()
    """The cue of a self-correction: `no wait`, `I mean`."""
    UNSUPPORTED = auto()
    """Times, durations and questions."""


CLAUSE_TAGS = frozenset(
    {
        Tag.VERB,
        Tag.PARTICLE,
        Tag.STATE,
        Tag.COPULA,
        Tag.PREPOSITION,
        Tag.MODIFIER,
        Tag.RELATIVE,
        Tag.ATTRIBUTE,
        Tag.DETERMINER,
        Tag.NAME_START,
        Tag.NAME,
        Tag.RECIPIENT,
    }
)
"""The tags of words that belong to a clause. Only such a word can start one."""
