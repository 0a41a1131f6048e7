"""Pairs the themes of a command with its destinations: `two apples in each basket`."""

from collections.abc import Callable, Collection
from dataclasses import replace

from groundplan.errors import quote_text
from groundplan.language.commands import Argument, Command, InstructionError, Phrase, Quantifier
from groundplan.language.function_words import SPEAKER_PRONOUNS
from groundplan.language.resolver import Resolver
from groundplan.language.scene_index import Entity, Requirement


def resolve_placements(
    resolver: Resolver,
    command: Command,
    destination: Argument,
    theme_requirement: Requirement | None,
    destination_requirement: Requirement | None,
) -> list[tuple[Entity, Entity]]:
    """Return a `(theme, target)` pair for each object that `command` sends to `destination`.

    Among interchangeable themes, one that is not at the destination yet is preferred, unless the command
    describes a result. Of alternative destinations, the first is taken.
    """
    if theme_requirement:
        command = _remove_rejected_destinations(resolver, command, theme_requirement)
    phrases = (
        destination.phrases[:1]
        if destination.is_alternative and not destination.is_negated
        else destination.phrases
    )
    is_universal = command.is_negated or destination.is_negated
    is_distributive = destination.relation == "per" or phrases[0].quantifier == Quantifier.EACH
    if (
        is_distributive
        and command.themes
        and all(theme.quantifier == Quantifier.INDEFINITE for theme in command.themes)
    ):
        phrases = tuple(replace(phrase, quantifier=Quantifier.EACH) for phrase in phrases)
        targets = resolver.resolve_list(phrases, destination_requirement)
        shares = tuple(replace(theme, count=(theme.count or 1) * len(targets)) for theme in command.themes)
        return _divide_themes(
            resolver.resolve_themes(replace(command, themes=shares), theme_requirement), targets
        )
    themes = resolver.resolve_themes(command, theme_requirement, _make_cost(resolver, command, destination))
    if (
        any(theme.quantifier == Quantifier.EACH for theme in command.themes)
        and phrases[0].quantifier == Quantifier.INDEFINITE
    ):
        spread = replace(phrases[0], quantifier=Quantifier.DISTINCT, count=None)  # "each alarm on a table"
        if len(resolver.find_candidates(spread).tiers[0]) >= len(themes):
            phrases = (spread,)
    supports = {
        anchor for theme in themes for anchor in resolver.scene.get_anchors(theme, "in", "on", "under")
    }
    used = {entity for group in resolver.discourse.mentions for entity in group}
    # Where any destination will do, avoid those that the themes are at, and prefer one that is in use.
    targets = resolver.resolve_list(
        phrases,
        destination_requirement,
        lambda target: (target in supports) - 0.5 * (target in used),
        is_universal=is_universal,
        excluded=themes,
    )
    if is_universal or len(targets) == 1:
        return [(theme, target) for theme in themes for target in targets]
    is_divided = is_distributive or destination.relation == "among" or "respectively" in command.particles
    if is_divided and len(themes) % len(targets) == 0:
        return _divide_themes(themes, targets)
    is_plural = (
        len(phrases) == 1 == len({target.types[0] for target in targets})
        and not is_divided
        and phrases[0].quantifier != Quantifier.ALL
    )
    if is_plural and len(targets) >= len(themes):
        return list(zip(themes, targets, strict=False))
    if is_plural and phrases[0].quantifier == Quantifier.DEFINITE and not phrases[0].count:
        return [(theme, targets[0]) for theme in themes]
    if resolver.is_lenient:
        return _divide_themes(themes, targets)
    raise InstructionError(
        f"{quote_text(destination.text)} names {len(targets)} destinations; say which object goes where"
    )


def _divide_themes(themes: list[Entity], targets: list[Entity]) -> list[tuple[Entity, Entity]]:
    """Give each target an equal share: of each type if that divides evenly, and else of all `themes`."""
    by_type: dict[str, list[Entity]] = {}
    for theme in themes:
        by_type.setdefault(theme.types[0], []).append(theme)
    groups = list(by_type.values())
    if any(len(group) % len(targets) for group in groups):
        if len(groups) == len(targets):
            return [(theme, target) for group, target in zip(groups, targets, strict=True) for theme in group]
        groups = [themes]
    return [
        (theme, targets[index * len(targets) // len(group)])
        for group in groups
        for index, theme in enumerate(group)
    ]


def is_speaker(argument: Argument) -> bool:
    """Return whether `argument` names the speaker: `to me`, `for us`, `here`."""
    return all(SPEAKER_PRONOUNS.issuperset(phrase.words or [""]) for phrase in argument.phrases)


def _make_cost(
    resolver: Resolver, command: Command, destination: Argument
) -> Callable[[Entity], float] | None:
    try:
        targets = {
            entity for phrase in destination.phrases for entity in resolver.find_candidates(phrase).tiers[0]
        }
    except InstructionError:
        return None
    sign = -1.0 if command.copula or command.verb.startswith(("should", "must", "there")) else 1.0
    return lambda entity: sign * (not targets.isdisjoint(resolver.scene.get_ancestors(entity)))


def check_no_arguments(command: Command, used: Collection[Argument] = ()) -> None:
    """Raise `InstructionError` if `command` has an agent, or an argument besides `used` and `for me`."""
    for argument in command.arguments:
        is_courtesy = argument.relation == "for" and argument.phrases[0].words in (("me",), ("us",))
        if argument not in used and not is_courtesy:
            raise InstructionError(
                f"cannot understand {quote_text(argument.text)} in {quote_text(command.text)}"
            )
    if command.agent and command.agent.words != ("robot",):
        raise InstructionError(
            f"cannot choose {quote_text(command.agent.text)} to do {quote_text(command.text)}"
        )


def _remove_rejected_destinations(resolver: Resolver, command: Command, requirement: Requirement) -> Command:
    """Return `command` without the exceptions that name another destination: `on the desk, not the bed`.

    An object that fails the themes' `requirement` is no alternative to them, so it contrasts with the
    destination.
    """

    def is_destination(exception: Phrase) -> bool:
        if not exception.may_be_destination or exception.words[-1:] in ((), ("one",), ("ones",)):
            return False
        return not any(map(requirement.accepts, resolver.find_candidates(exception).tiers[0]))

    themes = (
        replace(theme, exceptions=tuple(each for each in theme.exceptions if not is_destination(each)))
        for theme in command.themes
    )
    return replace(command, themes=tuple(themes))
