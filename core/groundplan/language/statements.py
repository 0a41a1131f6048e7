"""Evaluates the conditions and remarks of an instruction against the scene."""

from collections.abc import Collection
from dataclasses import replace

from groundplan.errors import quote_text
from groundplan.language.commands import (
    Argument,
    Command,
    Condition,
    InstructionError,
    Quantifier,
    is_anaphoric,
    restrict_themes,
)
from groundplan.language.matching import UnknownNameError
from groundplan.language.resolver import Resolver
from groundplan.language.scene_index import Entity

_POSSESSION_VERBS = ("has", "have", "contains", "contain")


def evaluate_condition(resolver: Resolver, condition: Condition, changed: Collection[Entity]) -> bool:
    """Return whether `condition` holds in the scene, which says nothing current about `changed` entities."""
    values = []
    for statement in condition.statements:
        values.append(_evaluate_statement(resolver, statement))
        mentioned = (entity for group in resolver.discourse.current for entity in group)
        if stale := next((entity for entity in mentioned if entity in changed), None):
            raise InstructionError(
                f"cannot evaluate {quote_text(statement.text)}: an earlier step changes {stale}"
            )
        resolver.end_command()
    return (any(values) if condition.is_disjunction else all(values)) == condition.expected


def _evaluate_statement(resolver: Resolver, statement: Command) -> bool:
    error = InstructionError(f"the scene does not answer the condition {quote_text(statement.text)}")
    themes = statement.themes
    if statement.verb or statement.particles or not themes:
        raise error
    if statement.text.startswith("neither ") and (themes[1:] or not statement.copula):
        raise error
    if statement.copula in _POSSESSION_VERBS and len(themes) > 1:
        statement = replace(
            statement, themes=themes[1:], arguments=(Argument("in", themes[:1]),), copula="there is"
        )
    if "holding" in statement.copula:
        statement = replace(statement, state="held")
    if any(is_anaphoric(theme) for theme in themes) and not resolver.discourse.mentions:
        raise error
    is_existential = statement.copula.startswith(("there", "you", "we")) or any(
        theme.quantifier in (Quantifier.INDEFINITE, Quantifier.NONE) for theme in themes
    )
    if is_existential:
        values = [_evaluate_existence(resolver, statement, index) for index in range(len(statement.themes))]
        return (any(values) if statement.has_alternative_themes else all(values)) != statement.is_negated
    if not (statement.state or statement.arguments):
        raise error
    # Among interchangeable objects, "the cup" is one of which the statement holds, if there is one.
    entities = resolver.resolve_list(
        themes, get_cost=lambda each: not _filter_matching(resolver, statement, [each])
    )
    matching = _filter_matching(resolver, statement, entities)
    is_universal = any(theme.quantifier in (Quantifier.ALL, Quantifier.EACH) for theme in themes)
    if 0 < len(matching) < len(entities) and not is_universal:
        raise InstructionError(f"{quote_text(statement.text)} holds of only some of the objects")
    return (len(matching) == len(entities)) != statement.is_negated


def _evaluate_existence(resolver: Resolver, statement: Command, theme_index: int) -> bool:
    theme = statement.themes[theme_index]
    try:
        if theme.words in (("anything",), ("something",)):
            entities = [entity for entity in resolver.scene.entities if entity.is_portable]
        else:
            entities = resolver.find_candidates(replace(theme, modifiers=())).tiers[0]
    except UnknownNameError:
        if resolver.scene.names.find_name(theme.words) is None:
            raise
        return False
    matching = _filter_matching(
        resolver, replace(statement, arguments=statement.arguments + theme.modifiers), entities
    )
    resolver.add_mention(matching)
    if theme.count and not {"exactly", "only", "just"}.isdisjoint(theme.text.split()):
        return len(matching) == theme.count
    return len(matching) >= (theme.count or 1)


def _filter_matching(resolver: Resolver, statement: Command, entities: list[Entity]) -> list[Entity]:
    if statement.state:
        entities = [entity for entity in entities if resolver.evaluate_state(entity, statement.state)]
    for argument in statement.arguments:
        related = resolver.filter_related(entities, argument)
        entities = [entity for entity in entities if (entity in related) != argument.is_negated]
    return entities


def apply_remark(resolver: Resolver, statement: Command, *, must_hold: bool) -> None:
    """Record what `statement` mentions, for later pronouns. With `must_hold`, the scene has to confirm it."""
    before = resolver.discourse
    if statement.arguments and all(map(is_anaphoric, statement.themes)) and not before.mentions:
        room = resolver.resolve_list(statement.arguments[0].phrases)[0]  # "it is dark in the bedroom"
        resolver.discourse = replace(resolver.discourse, room=resolver.scene.get_room(room))
        return
    described = restrict_themes(statement, *(argument.relation for argument in statement.arguments))
    attributes = ((statement.state, not statement.is_negated),) if statement.state else ()
    try:
        resolver.resolve_list([replace(t, attributes=t.attributes + attributes) for t in described.themes])
    except InstructionError:
        if must_hold:
            raise InstructionError(
                f"{quote_text(statement.text)} is no request, and the scene does not confirm it"
            ) from None
        resolver.discourse = before
        resolver.resolve_list(statement.themes)
