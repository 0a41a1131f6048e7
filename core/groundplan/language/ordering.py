"""Attaches conditions to the clauses in their scope, and sorts clauses into execution order."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from groundplan.errors import quote_text
from groundplan.language.commands import Command, Condition, InstructionError, Step
from groundplan.language.decoding import Chunk
from groundplan.language.function_words import PLURAL_PRONOUNS, SINGULAR_PRONOUNS
from groundplan.language.tags import Tag
from groundplan.language.tokenizer import STEP_MARK

_SEQUENCE_CUE = re.compile(r"\bin (?:that |this )?order\b(?! to)")


@dataclass
class Clause:
    """The `chunks` of one clause.

    `markers` holds the text of each marker chunk, such as `then` or `if`, by its tag.
    """

    markers: dict[Tag, str]
    fillers: list[str]
    chunks: list[Chunk] = field(default_factory=list)
    variants: tuple[tuple[Command, float], ...] = ()
    conditions: tuple[Condition, ...] = ()

    @property
    def command(self) -> Command:
        """The most probable variant."""
        return self.variants[0][0]

    @property
    def is_marked_first(self) -> bool:
        """Whether `first`, `firstly` or `start by` opens this clause. `And start by` reorders nothing."""
        is_start = "start by" in " ".join(self.fillers) and "and" not in self.fillers
        return is_start or not {"first", "firstly"}.isdisjoint(self.fillers)

    @property
    def starts_sentence(self) -> bool:
        """Whether a sentence, a line or a numbered step begins with this clause."""
        return not {".", "?", ";", STEP_MARK}.isdisjoint(self.fillers)

    def update_commands(self, update: Callable[[Command], Command]) -> None:
        """Replace each variant by the result of `update`."""
        self.variants = tuple((update(command), probability) for command, probability in self.variants)


def attach_conditions(clauses: list[Clause]) -> list[Clause]:
    """Remove the conditions from `clauses`, and attach them to the commands in their scope."""
    commands: list[Clause] = []
    active: Condition | None = None
    latest: Condition | None = None
    index = 0
    while index < len(clauses):
        clause = clauses[index]
        index += 1
        cue = clause.markers.get(Tag.IF_PREFIX) or clause.markers.get(Tag.IF_SUFFIX)
        if cue is None:
            if Tag.OR in clause.markers:
                raise InstructionError(f"'or {clause.command.text}' leaves a choice; request one of them")
            if Tag.ELSE in clause.markers:
                if latest is None:
                    raise InstructionError(f"{quote_text(clause.markers[Tag.ELSE])} follows no condition")
                active = replace(latest, expected=not latest.expected)
            elif clause.starts_sentence:
                active = None
            clause.conditions = (active,) if active else ()
            commands.append(clause)
            continue
        parts = [clause]
        while index < len(clauses) and _continues_condition(clauses[index]):
            parts.append(clauses[index])
            index += 1
        statements = tuple(part.command for part in parts)
        if parts[1:] and not (clause.command.copula or clause.command.state or clause.command.arguments):
            raise InstructionError(
                f"cannot tell what the condition says of {quote_text(clause.command.text)}"
            )
        latest = Condition(statements, "unless" not in cue, any(Tag.OR in part.markers for part in parts[1:]))
        is_last = index == len(clauses) or clauses[index].starts_sentence
        if Tag.ELSE in clause.markers or (is_last and not commands):
            raise InstructionError(f"cannot tell what '{cue} {clause.command.text}' applies to")
        if commands and (is_last or _is_suffix(clause, clauses[index])):
            latest = _bind_pronouns(latest, commands[-1].command)
            commands[-1].conditions += (latest,)
        else:
            active = latest
            clauses[index].markers.pop(Tag.THEN, None)
            clauses[index].markers |= {tag: text for tag, text in clause.markers.items() if tag == Tag.THEN}
    return commands


def _is_suffix(condition: Clause, following: Clause) -> bool:
    """Return whether `condition`, which stands between two commands, restricts the preceding one."""
    if condition.starts_sentence or Tag.THEN in condition.markers:
        return False
    if Tag.ELSE in following.markers or not {"and", "but"}.isdisjoint(following.fillers):
        return True
    return Tag.IF_SUFFIX in condition.markers and {",", "and"}.isdisjoint(condition.fillers)


def _continues_condition(clause: Clause) -> bool:
    is_joined = Tag.OR in clause.markers or ("and" in clause.fillers and not clause.markers)
    return is_joined and clause.command.is_statement and not clause.starts_sentence


def _bind_pronouns(condition: Condition, command: Command) -> Condition:
    """In `close the fridge if it is open`, the condition's subject is the command's theme."""

    def bind_statement(statement: Command) -> Command:
        words = {" ".join(theme.words) for theme in statement.themes}
        if words <= SINGULAR_PRONOUNS | PLURAL_PRONOUNS and command.themes:
            return replace(statement, themes=command.themes, copula=statement.copula or "is")
        return statement

    return replace(condition, statements=tuple(map(bind_statement, condition.statements)))


def expand_sequences(clauses: list[Clause]) -> list[Clause]:
    """Return `clauses` with `in that order` expanded: one clause per object, joined by `then`."""
    if not any(_SEQUENCE_CUE.search(" ".join((*c.fillers, ",", *c.command.particles))) for c in clauses):
        return clauses
    parts = [part for clause in clauses for part in _split_listed(clause)]
    for part in parts[1:]:
        part.markers = part.markers or {Tag.THEN: "then"}
    return parts


def _split_listed(clause: Clause) -> list[Clause]:
    """Return one clause for each theme of `clause`, or for each destination if it has no theme."""
    columns = [(_split_command(command), probability) for command, probability in clause.variants]
    count = len(columns[0][0])
    return [
        replace(
            clause,
            markers={} if index else clause.markers,
            fillers=[] if index else clause.fillers,
            variants=tuple((commands[index], p) for commands, p in columns if len(commands) == count),
        )
        for index in range(count)
    ]


def _split_command(command: Command) -> list[Command]:
    if command.is_negated or command.is_statement or command.has_alternative_themes:
        return [command]
    themes, arguments = command.themes, command.arguments
    if themes[1:] and any(argument.phrases[1:] for argument in arguments):
        raise InstructionError(f"cannot tell the order in {quote_text(command.text)}; use 'then'")
    particles = tuple(_SEQUENCE_CUE.sub("", " ".join(command.particles)).split())
    command = replace(command, particles=particles)
    if not themes and len(arguments) == 1 and not arguments[0].is_alternative:
        return [
            replace(command, arguments=(replace(arguments[0], phrases=(p,)),)) for p in arguments[0].phrases
        ]
    return [replace(command, themes=(theme,)) for theme in themes] or [command]


def order_clauses(clauses: list[Clause]) -> list[Step]:
    """Sort `clauses` into execution order, and mark where the instruction states that order."""
    steps: list[Step] = []
    postponed: list[Step] = []
    sentence_start = 0
    is_preparing = False
    is_boundary_pending = False
    for index, clause in enumerate(clauses):
        markers = clause.markers
        if len(clauses) == 1 and clause.command.themes[1:] and not {Tag.FIRST, Tag.LAST}.isdisjoint(markers):
            raise InstructionError(f"cannot tell the order in {quote_text(clause.command.text)}; use 'then'")
        if steps and clause.is_marked_first and not clause.command.is_statement:
            if sum(not step.command.is_statement for step in steps) > 1:
                raise InstructionError(f"cannot tell which steps follow 'first {clause.command.text}'")
            markers = (
                markers | {Tag.AFTER_INFIX: "before that"} if not steps[-1].command.is_statement else markers
            )
        if clause.starts_sentence or (Tag.THEN in markers and postponed and len(steps) > sentence_start):
            steps, postponed = steps + postponed, []
            sentence_start = len(steps)
        starts_stage = is_boundary_pending or Tag.THEN in markers or Tag.LAST in markers
        step = Step(
            clause.variants,
            starts_stage or STEP_MARK in clause.fillers,
            clause.conditions,
            retracted=clause.chunks[0].retracted,
        )
        if postponed or Tag.AFTER_INFIX in markers or Tag.FIRST in markers:
            step = replace(step, antecedents=(postponed or steps or [step])[-1].command.themes)
        is_boundary_pending = False
        is_last = index + 1 == len(clauses) or clauses[index + 1].starts_sentence
        precedes_previous = Tag.AFTER_INFIX in markers or (Tag.AFTER_PREFIX in markers and is_last)
        if Tag.FIRST in markers and ("but" in clause.fillers or is_last):
            precedes_previous = bool(steps)
        if markers.get(Tag.LAST) in ("last", "at the end") and index + 1 < len(clauses):
            raise InstructionError(f"{quote_text(clause.command.text)} must come last; name it last")
        is_preparing = is_preparing and not (markers or clause.starts_sentence)
        if is_preparing:  # "but first do A and B"
            steps.insert(-1, step)
        elif Tag.BEFORE_PREFIX in markers and not is_last:
            postponed.append(replace(step, starts_stage=True))
        elif Tag.BEFORE_PREFIX in markers or markers.get(Tag.THEN) == "before":
            if len(steps) == sentence_start:
                raise InstructionError(f"cannot tell what comes before {quote_text(clause.command.text)}")
            steps.append(replace(step, starts_stage=True))
        elif (
            precedes_previous
            and steps
            and not (
                Tag.AFTER_INFIX in markers
                and not is_last
                and clause.starts_sentence
                and "before" not in markers[Tag.AFTER_INFIX]
            )
        ):
            is_preparing = markers.get(Tag.AFTER_INFIX, "").startswith(("first", "before"))
            later = steps.pop()
            steps += [
                replace(step, starts_stage=later.starts_stage, is_awaited=True),
                replace(later, starts_stage=True),
            ]
        else:
            is_boundary_pending = not {Tag.AFTER_PREFIX, Tag.AFTER_INFIX, Tag.FIRST}.isdisjoint(markers)
            if is_boundary_pending and is_last and Tag.FIRST not in markers:
                raise InstructionError(f"cannot tell what comes after {quote_text(clause.command.text)}")
            steps.append(replace(step, is_awaited=is_boundary_pending))
    return steps + postponed
