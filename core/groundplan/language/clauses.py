"""Splits chunks into clauses, and completes the elliptical ones."""

import itertools
import re
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import pairwise

from groundplan.errors import quote_text
from groundplan.language.commands import (
    Argument,
    Command,
    InstructionError,
    Phrase,
    Quantifier,
    Step,
    restrict_themes,
)
from groundplan.language.decoding import Chunk
from groundplan.language.function_words import GENERIC_NOUNS, INVARIANT_VERBS, RELATIONS
from groundplan.language.ordering import Clause, attach_conditions, expand_sequences, order_clauses
from groundplan.language.phrases import build_variants
from groundplan.language.tags import CLAUSE_TAGS, Tag
from groundplan.language.verbs import COMMON_VERBS

_MAX_CLAUSE_COUNT = 100
# The fillers before a clause that make it a report, a question or a condition.
_NO_REQUEST = re.compile(
    r"\b(?:i will|i am going to|let me|i can|(?:do|should) i|have you|you (?:are|have) already)(?: \w+)?$"
    r"|(?:^|[,.;] )should$|\b(?:how to|please for)$"
    r"|\b(?:(?:i|we) (?:have )?already|(?:i|we) (?:have|(?:have )?just)|was going to)$"
    r"|\b(?:you (?:have )?already|(?:i|we|you) always)$"
)
# The fillers that make one of `INVARIANT_VERBS` a past tense: `we put it away`, `you just shut it`.
_PAST_SUBJECT = re.compile(r"(?:^|[,.?;] )(?:we|you just)$")
_PHRASE_TAGS = (Tag.DETERMINER, Tag.NAME_START)
_STATIC_RELATIONS = frozenset({"in", "on", "near", "under", "touching"})
_INNER_MARKERS = (Tag.NEGATION, Tag.OR, Tag.EXCEPTION)
_RESUMPTIVE_THEMES = ([("it",)], [("that",)], [("them",)], [("those",)])
_FINITE_VERBS = ("has", "must", "should", "needs", "goes", "belongs")
_CAUSATIVE_VERBS = ("have", "make", "get", "let", "tell", "ask", "send")


def build_steps(chunks: Sequence[Chunk], *, is_lenient: bool = False) -> list[Step]:
    """Return the steps of `chunks` in execution order.

    Raises `InstructionError` if they have no structure.

    `is_lenient` takes narration as a request, and skips malformed clauses.
    """
    clauses = [part for clause in _split_clauses(chunks) for part in _split_gapped(clause)]
    if len(clauses) > _MAX_CLAUSE_COUNT:
        raise InstructionError(
            f"the instruction has {len(clauses)} clauses; the limit is {_MAX_CLAUSE_COUNT}"
        )
    for clause in clauses:
        with suppress(InstructionError) if is_lenient else nullcontext():
            _build_commands(clause)
    clauses = _resolve_ellipsis([clause for clause in clauses if clause.variants])
    return order_clauses(expand_sequences(attach_conditions(clauses)))


def _build_commands(clause: Clause) -> None:
    words = (
        w for chunk in clause.chunks for w in (*(f for f in chunk.fillers if f in (",", "and")), *chunk.words)
    )
    text = " ".join(words).replace(" ,", ",").lstrip(", ").removeprefix("and ").lstrip(", ")
    template = Command(text, is_negated=Tag.NEGATION in clause.markers, lead_in=" ".join(clause.fillers))
    clause.variants = build_variants(clause.chunks, template)
    is_past = clause.command.verb.endswith("ed") and not clause.command.verb.endswith("eed")
    is_reported = is_past and {Tag.AFTER_PREFIX, Tag.AFTER_INFIX}.isdisjoint(clause.markers)
    verb_words = clause.command.verb.split()
    if verb_words[:1] == ["have"] and "to" not in verb_words and clause.fillers[-1:] in (["i"], ["we"]):
        is_reported |= bool(verb_words[1:]) or not clause.command.themes  # "I have put it away"
    if verb_words and verb_words[0] in INVARIANT_VERBS and not clause.markers:
        is_reported |= bool(_PAST_SUBJECT.search(template.lead_in))
    is_inverted = text.startswith(("should the ", "should it ", "having "))  # no imperative
    if clause.command.verb and (is_reported or is_inverted or _NO_REQUEST.search(template.lead_in)):
        raise InstructionError(f"{quote_text(text)} describes what someone does; it is no request")


def _mark_subjects(chunks: Sequence[Chunk]) -> list[Chunk]:
    """Return `chunks` with a clause start at each conjoined subject: `open A, but B has to be on`."""
    marked = list(chunks)
    for index, chunk in enumerate(chunks):
        if chunk.tag != Tag.VERB or chunk.words[0] not in _FINITE_VERBS or chunk.fillers:
            continue
        start = index - 1
        while start > 0 and chunks[start].tag in _PHRASE_TAGS and not chunks[start].fillers:
            start -= 1
        if start <= 0:
            continue
        clause_start = max((i for i in range(index) if marked[i].starts_clause), default=0)
        is_conjoined = chunks[start].tag in _PHRASE_TAGS and not {"and", "but"}.isdisjoint(
            chunks[start].fillers
        )
        if is_conjoined and any(other.tag == Tag.VERB for other in chunks[clause_start:start]):
            marked[start] = replace(chunks[start], starts_clause=True)
            marked[index] = replace(chunk, starts_clause=False)
    return marked


def _split_clauses(chunks: Sequence[Chunk]) -> list[Clause]:
    clauses: list[Clause] = []
    pending: list[Chunk] = []
    for chunk in _mark_subjects(chunks):
        if chunk.tag in (Tag.FIRST, Tag.LAST) and clauses:
            clauses[-1].markers[chunk.tag] = chunk.text
            continue
        if chunk.tag not in CLAUSE_TAGS:
            pending.append(chunk)
            continue
        has_verb = bool(clauses) and any(other.tag == Tag.VERB for other in clauses[-1].chunks)
        is_second_verb = chunk.tag == Tag.VERB and has_verb and clauses[-1].chunks[-1].tag != Tag.VERB
        is_marked = any(marker.tag not in _INNER_MARKERS for marker in pending)
        if chunk.starts_clause or not clauses or is_marked or (is_second_verb and not pending):
            if len({marker.tag for marker in pending if marker.tag != Tag.THEN}) < sum(
                marker.tag != Tag.THEN for marker in pending
            ):
                raise InstructionError(f"cannot understand {quote_text(' '.join(m.text for m in pending))}")
            if any(
                marker.tag == Tag.NEGATION and later.tag not in _INNER_MARKERS
                for marker, later in pairwise(pending)
            ):
                raise InstructionError(f"cannot understand {quote_text(' '.join(m.text for m in pending))}")
            fillers = [word for other in (*pending, chunk) for word in other.fillers]
            markers = {Tag.THEN: "then"} if "then" in fillers else {}
            clauses.append(Clause(markers | {marker.tag: marker.text for marker in pending}, fillers))
            pending = []
        is_finite = chunk.tag == Tag.VERB and chunk.words[0] in _FINITE_VERBS and not chunk.fillers
        if is_finite and clauses[1:] and not (clauses[-1].chunks or clauses[-1].markers):
            raise InstructionError(f"cannot tell what {quote_text(chunk.text)} refers to")
        clauses[-1].chunks += [*pending, chunk]
        pending = []
    if stray := [marker.text for marker in pending if marker.tag != Tag.THEN or marker.text == "before"]:
        raise InstructionError(f"the instruction ends after {quote_text(stray[-1])}")
    for clause in clauses:
        if Tag.EXCEPTION in clause.markers:
            raise InstructionError(f"cannot tell what {quote_text(clause.markers[Tag.EXCEPTION])} excludes")
    return clauses


def _split_gapped(clause: Clause) -> list[Clause]:
    """Split `put A on X and B on Y`. Its parallel form outweighs the reading `A, which is on X, and B`."""
    chunks = clause.chunks
    is_elliptical = chunks[0].tag in _PHRASE_TAGS and all(c.tag not in (Tag.VERB, Tag.COPULA) for c in chunks)
    if not is_elliptical and COMMON_VERBS.get(chunks[0].text) != "put":
        return [clause]
    segments: list[list[Chunk]] = [[]]
    for index, chunk in enumerate(chunks):
        tags = [other.tag for other in segments[-1]]
        is_complete = Tag.PREPOSITION in tags and Tag.NAME_START in tags[: tags.index(Tag.PREPOSITION)]
        is_conjoined = chunk.tag in _PHRASE_TAGS and not {"and", ","}.isdisjoint(chunk.fillers)
        if is_complete and is_conjoined and any(other.tag == Tag.PREPOSITION for other in chunks[index:]):
            segments.append([])
        segments[-1].append(chunk)
    relations = [[RELATIONS.get(c.text) for c in segment if c.tag == Tag.PREPOSITION] for segment in segments]
    kinds = {relation for found in relations for relation in found}
    is_parallel = len(relations[-1]) <= len(relations[0]) and (kinds <= _STATIC_RELATIONS or kinds == {"to"})
    if not is_parallel or any(chunk.tag == Tag.RELATIVE for chunk in segments[0]):
        return [clause]
    return [
        replace(clause, chunks=segments[0]),
        *(Clause({}, each[0].fillers, each) for each in segments[1:]),
    ]


def _is_placeholder(phrase: Phrase) -> bool:
    """Return whether `phrase` announces a list: `the following items`, `these`."""
    is_demonstrative = phrase.text.split()[0] in ("these", "this", "those")
    return "following" in phrase.words or (
        is_demonstrative and (len(phrase.text.split()) == 1 or phrase.words[-1] in GENERIC_NOUNS)
    )


def _fill_placeholder(command: Command, items: tuple[Phrase, ...]) -> Command:
    modifiers = tuple(m for theme in command.themes if _is_placeholder(theme) for m in theme.modifiers)
    listed = (*(theme for theme in command.themes if not _is_placeholder(theme)), *items)
    return replace(
        command, themes=tuple(replace(item, modifiers=item.modifiers + modifiers) for item in listed)
    )


def _resolve_ellipsis(clauses: list[Clause]) -> list[Clause]:
    """Complete each clause that lacks a verb or a theme from its neighbors."""
    complete: list[Clause] = []
    for index, clause in enumerate(clauses):
        following = clauses[index + 1] if index + 1 < len(clauses) else None
        command = clause.command
        if len(command.themes) > 1 and any(map(_is_placeholder, command.themes)):
            clause.update_commands(lambda variant: _fill_placeholder(variant, ()))
        if following and not following.starts_sentence and _merge_into_next(clause, following):
            continue
        if complete and _merge_exception(clause, complete[-1]):
            continue
        is_verbless = not (command.verb or command.copula) or command.verb == "do the same"
        if is_verbless and complete and Tag.IF_SUFFIX not in clause.markers:
            if _merge_into_earlier(clause, complete):
                continue
            _inherit_verb(clause, complete[-1].command)
        elif (
            command.is_statement
            and complete
            and complete[-1].command.copula
            and not clause.markers
            and not clause.starts_sentence
        ):
            # "make sure A is off and B is shut"
            clause.update_commands(lambda variant: replace(variant, verb=complete[-1].command.verb))
        if Tag.OR in clause.markers and complete and complete[-1].command.is_negated:
            del clause.markers[Tag.OR]
            clause.update_commands(lambda variant: replace(variant, is_negated=True))
        complete.append(clause)
    for clause, following in reversed(list(itertools.pairwise(complete))):
        if not (clause.command.themes or clause.command.arguments or following.starts_sentence):
            if (
                following.command.verb.endswith("ing")
                and not (following.fillers or following.markers)
                and following.command.verb != "bring"
            ):
                raise InstructionError(f"cannot understand '{clause.command.text} {following.command.text}'")
            themes = following.command.themes or following.command.shared_themes
            clause.variants = tuple((replace(c, shared_themes=themes), p) for c, p in clause.variants)
    return complete


def _merge_into_next(clause: Clause, following: Clause) -> bool:
    """Merge `the cup, ...`, `use the knife to ...` and `have robot 2 ...` into the command that they
    introduce.
    """
    command = clause.command
    is_topic = (
        "and" not in following.fillers
        and {"and", ":"}.isdisjoint(clause.fillers)
        and command == Command(command.text, themes=command.themes, lead_in=command.lead_in)
    )
    is_topic = is_topic and not any(
        theme.count or theme.exceptions or theme.modifiers or theme.quantifier == Quantifier.NONE
        for theme in following.command.themes
        if theme.words != tuple(theme.text.split())
    )
    if is_topic and [theme.words for theme in following.command.themes] in _RESUMPTIVE_THEMES:
        following.update_commands(lambda other: replace(other, themes=command.themes))
        following.markers, following.fillers = clause.markers | following.markers, clause.fillers
        return True
    is_complement = {"and", ","}.isdisjoint(following.fillers) and not following.markers
    if not command.themes or command.arguments or command.state or command.is_negated or not is_complement:
        return False
    if command.verb in ("use", "using"):
        instrument = Argument("with", command.themes)
        following.update_commands(lambda other: replace(other, arguments=(*other.arguments, instrument)))
    elif following.command.verb and command.verb in _CAUSATIVE_VERBS and _is_agent(command.themes[0]):
        following.update_commands(lambda other: replace(other, agent=command.themes[0]))
    else:
        return False
    following.markers, following.fillers = clause.markers, clause.fillers
    return True


def _merge_exception(clause: Clause, previous: Clause) -> bool:
    """In `move everything to the desk but leave the milk`, the second clause is an exception to the first."""
    command, themes = clause.command, previous.command.themes
    if [theme.words for theme in command.themes] in ([("one",)], [("ones",)]):
        command = restrict_themes(command, "in", "on")
    is_bare = command == Command(command.text, "leave", themes=command.themes, lead_in=command.lead_in)
    is_universal = len(themes) == 1 and (themes[0].is_universal or themes[0].words == ("everything",))
    if not (is_bare and is_universal and command.themes and "but" in clause.fillers) or clause.markers:
        return False
    previous.update_commands(
        lambda variant: replace(
            variant,
            themes=tuple(
                replace(each, exceptions=each.exceptions + command.themes) for each in variant.themes
            ),
        )
    )
    return True


def _is_agent(phrase: Phrase) -> bool:
    names = ("robot", "rover", "drone", "truck", "forklift", "arm", "agv", "bot", "tractor", "crane", "r")
    return any(word in names for word in phrase.words)


def _merge_into_earlier(clause: Clause, earlier: list[Clause]) -> bool:
    """Give a bare list to the command that announced it, and a bare argument to the preceding command."""
    command = clause.command
    if command.verb or command.state or command.particles or command.is_negated:
        return False
    for other in earlier:
        if command.themes and any(map(_is_placeholder, other.command.themes)):
            sources = tuple(argument for argument in command.arguments if argument.relation == "from")
            if len(sources) == len(command.arguments):
                items = (
                    *command.themes[:-1],
                    replace(command.themes[-1], modifiers=command.themes[-1].modifiers + sources),
                )
                other.variants = tuple((_fill_placeholder(c, items), p) for c, p in other.variants)
                return True
    previous = earlier[-1]
    if previous.command.themes and not command.themes and not clause.markers and not clause.starts_sentence:
        previous.update_commands(
            lambda variant: replace(variant, arguments=variant.arguments + command.arguments)
        )
        return True
    if (
        not previous.command.themes
        and not command.arguments
        and Tag.THEN not in clause.markers
        and previous.command.verb
        and ":" in clause.fillers
    ):
        previous.update_commands(lambda variant: replace(variant, themes=command.themes))
        return True
    return False


def _inherit_verb(clause: Clause, previous: Command) -> None:
    """Complete `and the knife in the sink`, `and the microwave too` and `then on the table`."""

    def complete_command(command: Command) -> Command:
        if command.verb:  # "do the same with the oven"
            themes = command.themes or tuple(p for argument in command.arguments for p in argument.phrases)
            return replace(previous, text=command.text, themes=themes)
        if command.state and not command.particles and previous.particles[-1:] in (("on",), ("off",)):
            return replace(command, verb=previous.verb)
        if not previous.themes and not command.arguments and previous.arguments:  # "go to A, then B"
            argument = replace(previous.arguments[-1], phrases=command.themes)
            return replace(previous, text=command.text, arguments=(argument,))
        has_predicate = bool(command.state or command.arguments)
        return replace(
            command,
            verb=previous.verb,
            copula=previous.copula,
            particles=command.particles or (() if command.state else previous.particles),
            state=command.state or ("" if has_predicate else previous.state),
            themes=command.themes or previous.themes[:1] * (len(previous.themes) == 1) or previous.themes,
            arguments=command.arguments if has_predicate else previous.arguments,
            is_negated=command.is_negated or (previous.is_negated and "but" not in clause.fillers),
        )

    is_setting = clause.starts_sentence and not clause.command.themes
    if not is_setting and not (clause.starts_sentence and clause.command.state):
        clause.update_commands(complete_command)
