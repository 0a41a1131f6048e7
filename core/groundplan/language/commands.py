"""The structure of a parsed instruction. It refers to no world."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from groundplan.language.function_words import GENERIC_NOUNS, PLURAL_PRONOUNS, RELATIONS, SINGULAR_PRONOUNS


class InstructionError(Exception):
    """The instruction has no interpretation. The message names the words that failed."""


class Quantifier(Enum):
    """How a phrase selects among the objects that match it."""

    DEFINITE = auto()
    """`the cup`, `the cups`, `cup`."""
    INDEFINITE = auto()
    """`a cup`, `two cups`: any `Phrase.count` of them."""
    ALL = auto()
    EACH = auto()
    NONE = auto()
    """`no cup`. The command is negated, and applies to all of them."""
    DISTINCT = auto()
    """`separate baskets`: one for each theme."""


@dataclass(frozen=True)
class Phrase:
    """A noun phrase."""

    words: tuple[str, ...]
    """The name with its adjectives and its number, or a pronoun. Empty for a lone determiner: `both`."""
    text: str = ""
    """The determiner and the name, for messages."""
    quantifier: Quantifier = Quantifier.DEFINITE
    count: int | None = None
    is_other: bool = False
    """`the other cup`, `another cup`: objects that were already mentioned are excluded."""
    attributes: tuple[tuple[str, bool], ...] = ()
    """The attributes after the noun, each with whether it is asserted: `that is not open`."""
    modifiers: tuple["Argument", ...] = ()
    exceptions: tuple["Phrase", ...] = ()
    may_be_list: bool = False
    """Whether `words` may be several names without punctuation."""
    may_be_destination: bool = False
    """Whether this exception may contrast with the preceding argument: `on the desk, not the bed`."""

    @property
    def is_universal(self) -> bool:
        """Whether the phrase ranges over every object that matches it."""
        return self.quantifier not in (Quantifier.DEFINITE, Quantifier.INDEFINITE)

    @classmethod
    def from_name(cls, name: str, quantifier: Quantifier = Quantifier.DEFINITE) -> "Phrase":
        """Return the phrase for an object that an instruction implies, such as `trash can`."""
        return cls(tuple(name.split()), name, quantifier)


@dataclass(frozen=True)
class Argument:
    """A prepositional phrase. An indirect object has the preposition `to`."""

    preposition: str
    phrases: tuple[Phrase, ...]
    is_negated: bool = False
    is_alternative: bool = False
    """Whether `or` joins it to the preceding argument, or joins its phrases."""

    def __post_init__(self) -> None:
        if not self.phrases:
            raise InstructionError(f"cannot tell what {self.preposition!r} refers to")

    @property
    def relation(self) -> str:
        """The normalized preposition: a value of `RELATIONS`, such as `in`, `on`, `to`, `from` or `with`."""
        return RELATIONS[self.preposition]

    @property
    def text(self) -> str:
        """The words of the argument, for messages."""
        return f"{self.preposition} {' and '.join(phrase.text for phrase in self.phrases)}"


@dataclass(frozen=True)
class Command:
    """One clause: `verb` applied to `themes`."""

    text: str
    verb: str = ""
    """As typed, so possibly inflected.

    It is empty in `lights off`, and `make sure` in `make sure it is on`.
    """
    particles: tuple[str, ...] = ()
    state: str = ""
    """A predicative state or a participle: `closed`, `turned on`, `delivered`."""
    copula: str = ""
    """The indicative verb of a statement, or of the complement of `make sure`."""
    themes: tuple[Phrase, ...] = ()
    arguments: tuple[Argument, ...] = ()
    is_negated: bool = False
    has_alternative_themes: bool = False
    """Whether `or` joins the themes."""
    shared_themes: tuple[Phrase, ...] = ()
    """For a bare verb, the next command's themes: `thaw and cook the chicken`."""
    lead_in: str = ""
    """The fillers before the clause: `i want to`, `could you`."""
    agent: Phrase | None = None
    """Who must act: `have robot 2 inspect the valve`."""

    @property
    def is_statement(self) -> bool:
        """Whether the clause describes the scene and requests nothing."""
        return bool(self.copula) and not self.verb


@dataclass(frozen=True)
class Condition:
    """Holds when the conjunction (or disjunction) of `statements` has the value `expected` in the scene."""

    statements: tuple[Command, ...]
    expected: bool = True
    is_disjunction: bool = False


@dataclass(frozen=True)
class Step:
    """A clause in execution order."""

    variants: tuple[tuple[Command, float], ...]
    """The attachments of its prepositional phrases, most probable first, each with its relative
    probability.
    """
    starts_stage: bool = False
    """Whether the instruction explicitly orders it after the preceding steps."""
    conditions: tuple[Condition, ...] = ()
    antecedents: tuple[Phrase, ...] = ()
    """The themes of a clause that precedes this one in the text but follows it in execution."""
    retracted: str = ""
    """The words that a self-correction replaces with this clause. Its pronouns may refer to them."""
    is_awaited: bool = False
    """Whether later steps wait for this one: `once the door is closed, ...`."""

    @property
    def command(self) -> Command:
        """The most probable variant."""
        return self.variants[0][0]


def is_anaphoric(phrase: Phrase) -> bool:
    """Return whether `phrase` only refers back: `it`, `them`, `both items`, `each`."""
    words = phrase.words or tuple(phrase.text.split())
    if not phrase.words:
        return not phrase.is_other and (phrase.quantifier != Quantifier.INDEFINITE)
    is_generic = words[0] in GENERIC_NOUNS and not phrase.modifiers and not phrase.attributes
    return len(words) == 1 and (words[0] in SINGULAR_PRONOUNS | PLURAL_PRONOUNS or is_generic)


def restrict_themes(command: Command, *relations: str) -> Command:
    """Return `command` with its arguments of `relations` turned into modifiers of each theme."""
    moved = tuple(argument for argument in command.arguments if argument.relation in relations)
    if not moved or not command.themes:
        return command
    return replace(
        command,
        themes=tuple(replace(theme, modifiers=theme.modifiers + moved) for theme in command.themes),
        arguments=tuple(argument for argument in command.arguments if argument not in moved),
    )
