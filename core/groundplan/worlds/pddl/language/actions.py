"""Maps a command to objectives through the predicates and operators that its verb names."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from groundplan.errors import quote_text
from groundplan.language.commands import (
    Argument,
    Command,
    InstructionError,
    Phrase,
    Quantifier,
    restrict_themes,
)
from groundplan.language.discourse import Discourse
from groundplan.language.matching import UnknownNameError
from groundplan.language.morphology import iter_stems
from groundplan.language.placement import is_speaker
from groundplan.language.resolver import Resolver
from groundplan.language.scene_index import Entity, Requirement
from groundplan.worlds.pddl.language import vocabulary
from groundplan.worlds.pddl.language.binding import Mention, Objective
from groundplan.worlds.pddl.language.frames import Frame, ground_frame
from groundplan.worlds.pddl.language.scene_index import PddlSceneIndex
from groundplan.worlds.pddl.language.senses import get_noun_key, get_senses, split_symbol

_ROLE_RELATIONS = ("to", "in", "on", "at", "with", "from", "of", "for")
_MAX_COMBINATION_COUNT = 500


class _Reading(NamedTuple):
    rank: tuple[int, ...]
    objectives: list[Objective]
    discourse: Discourse


def map_frames(
    scene: PddlSceneIndex, frames: Sequence[Frame], verb: str, command: Command, resolver: Resolver
) -> list[Objective]:
    """Return the objectives of `command` under the best of `frames`, which are the meanings of `verb`.

    Raises `InstructionError` if none fits the objects, or if the best ones disagree.
    """
    before, readings, errors = resolver.discourse, list[_Reading](), list[InstructionError]()
    implied = {
        noun for sense in get_senses(split_symbol(verb)) for noun in vocabulary.IMPLIED_NOUNS.get(sense, ())
    }
    # `Get the laptop` does not mean `get-signature`.
    is_vague = not (vocabulary.PLAIN_VERBS | vocabulary.LIGHT_VERBS | {"apply", "remove"}).isdisjoint(
        iter_stems(verb)
    )
    for frame in sorted(frames, key=lambda each: (each.closeness, each.preference)):
        changed = [] if frame.effect else [each for each in frame.operator.effects if len(each.args) < 2]
        words = (*implied, *(word for effect in changed for word in split_symbol(effect.predicate)))
        for variant in _iter_variants(scene, frame, command, {*frame.nouns, *map(get_noun_key, words)}):
            resolver.discourse = before
            try:
                objectives = _map_frame(scene, frame, variant, resolver)
            except InstructionError as error:
                errors.append(error)
                continue
            unexplained_count = len(frame.nouns - _collect_nouns(frame, command, resolver.discourse))
            if not (unexplained_count and (frame.is_assertion or is_vague)):
                rank = (
                    frame.is_assertion,
                    unexplained_count,
                    frame.closeness,
                    frame.preference,
                    len(resolver.discourse.ambiguities),
                )
                readings.append(_Reading(rank, objectives, resolver.discourse))
            if resolver.discourse.ambiguities == before.ambiguities:
                break
    resolver.discourse = before
    if not readings:
        errors.sort(key=lambda each: isinstance(each, UnknownNameError))
        raise errors[0] if errors else InstructionError(f"cannot understand {quote_text(command.text)}")
    best = min(
        readings, key=lambda each: (each.rank, any(objective.actions for objective in each.objectives))
    )
    options = {
        tuple(o.literals or o.actions for o in each.objectives) for each in readings if each.rank == best.rank
    }
    if len(options) > 1 and best.discourse.ambiguities == before.ambiguities:
        listed = " or ".join(sorted(str(option[0][0]) for option in options))
        raise InstructionError(f"{quote_text(command.text)} may mean {listed}; say which")
    resolver.discourse = best.discourse
    if best.rank[1] or best.rank[2]:
        resolver.lower_certainty(0.8)
    return best.objectives


def _collect_nouns(frame: Frame, command: Command, discourse: Discourse) -> set[str]:
    """Return the keys of the words of `command`, and of the types of its objects and of `frame`."""
    types = [name for group in discourse.current for entity in group for name in entity.types]
    names = (command.text, *types, *frame.operator.types.values())
    return {get_noun_key(word) for name in names for word in split_symbol(name)}


def _iter_variants(
    scene: PddlSceneIndex, frame: Frame, command: Command, nouns: set[str]
) -> Iterator[Command]:
    """Yield `command` with each use of its arguments and of the `nouns` that `frame` implies."""
    restricted = restrict_themes(command, "from", "in", "on", "at", "of")
    variants = [
        restricted,
        command,
        restrict_themes(command, "from"),
        restrict_themes(restricted, "to", "for", "among"),
        restrict_by_recipient(command),
    ]
    absorbed = _absorb_nouns(scene, frame, command, nouns)
    yield from dict.fromkeys([*variants, absorbed] if absorbed else variants)
    if absorbed and not absorbed.themes and [each.text.split()[0] for each in command.themes] == ["the"]:
        yield replace(
            absorbed, themes=(Phrase(("it",), command.themes[0].text),)
        )  # "go to A and lock the door"


def restrict_by_recipient(command: Command) -> Command:
    """Return `command` with its themes limited to those that are meant for its recipient."""
    return replace(restrict_themes(command, "to"), arguments=command.arguments)


def _absorb_nouns(
    scene: PddlSceneIndex, frame: Frame, command: Command, nouns: Collection[str]
) -> Command | None:
    """Return `command` without `nouns`: for `light-on`, `the light in the lab` becomes `the lab`."""
    themes, arguments = list[Phrase](), list(command.arguments)
    for phrase in command.themes:
        words = tuple(word for word in phrase.words if get_noun_key(word) not in nouns)
        if words == phrase.words:
            themes.append(phrase)
        elif phrase.count not in (None, 1) or any(modifier.is_negated for modifier in phrase.modifiers):
            return None
        elif words:
            quantifier = (
                Quantifier.DEFINITE if phrase.quantifier == Quantifier.INDEFINITE else phrase.quantifier
            )
            themes.append(replace(phrase, words=words, quantifier=quantifier, count=None))
        elif phrase.modifiers or (arguments and not themes):
            owner, *others = phrase.modifiers or [arguments.pop(0)]
            if phrase.attributes or phrase.exceptions or owner.is_negated or owner.is_alternative:
                return None
            themes += [replace(each, modifiers=(*each.modifiers, *others)) for each in owner.phrases]
        elif phrase.is_universal or phrase.words[-1].endswith("s") or phrase.attributes or phrase.exceptions:
            if not (owner_type := _find_owner_type(scene, frame)):
                return None
            exceptions = _absorb_nouns(scene, frame, Command("", themes=phrase.exceptions), nouns)
            if not exceptions:
                return None
            themes.append(
                replace(
                    phrase,
                    words=split_symbol(owner_type),
                    quantifier=Quantifier.ALL,
                    exceptions=exceptions.themes,
                )
            )
    kept = (each for each in arguments if not all(_is_implied(phrase, nouns) for phrase in each.phrases))
    return replace(command, themes=tuple(themes), arguments=tuple(kept), shared_themes=())


def _is_implied(phrase: Phrase, nouns: Collection[str]) -> bool:
    return bool(phrase.words) and not phrase.modifiers and all(get_noun_key(w) in nouns for w in phrase.words)


def _find_owner_type(scene: PddlSceneIndex, frame: Frame) -> str | None:
    effects = [frame.effect] if frame.effect else frame.operator.effects
    types = {frame.operator.types.get(effect.args[0]) for effect in effects if len(effect.args) == 1}
    return types.pop() if len(types) == 1 else None


def _map_frame(scene: PddlSceneIndex, frame: Frame, command: Command, resolver: Resolver) -> list[Objective]:
    operator = frame.operator
    symbol = frame.effect.predicate if frame.effect else operator.name
    variables = frame.effect.args if frame.effect else operator.types

    def create_requirement(allowed: Collection[str]) -> Requirement:
        return Requirement(
            lambda entity: any(
                scene.can_bind(operator, each, entity.id) for each in allowed if each[0] == "?"
            ),
            f"is not an object that `{symbol}` applies to",
        )

    def get_cost(entity: Entity) -> float:
        """Where any object will do, take one for which the goal is possible, and does not hold yet."""
        try:
            return float(all(map(scene.is_true, ground_frame(scene, frame, [Mention("", entity)]).literals)))
        except InstructionError:
            return 2.0

    groups = []
    if command.themes or command.shared_themes or _has_omitted_theme(resolver, create_requirement(variables)):
        themes = resolver.resolve_themes(command, create_requirement(variables), get_cost)
        groups.append([Mention("", theme) for theme in themes])
    groups += resolve_participants(command, command.arguments, resolver, create_requirement(operator.types))
    if groups[1:] and not command.is_negated and any(g[1:] and g[0].relation == "to" for g in groups):
        raise InstructionError(
            f"{quote_text(command.text)} has several recipients; say which object goes where"
        )
    combinations = [
        each for _, each in zip(range(_MAX_COMBINATION_COUNT + 1), product(*groups), strict=False)
    ]
    if len(combinations) > _MAX_COMBINATION_COUNT:
        raise InstructionError(f"{quote_text(command.text)} has over {_MAX_COMBINATION_COUNT} goals")
    objectives = [ground_frame(scene, frame, each, is_negated=command.is_negated) for each in combinations]
    for mentions, objective in zip(combinations, objectives, strict=True):
        # In `deliver the tray to the ward`, a person who happens to be there is no recipient.
        named = {mention.entity.id for mention in mentions}
        targets = {mention.entity.id for mention in mentions if mention.relation == "to"}
        for literal in objective.literals[:1] if targets and not command.is_negated else ():
            inferred = [
                name for name in literal.args if name not in named and not scene.is_carrier(scene.by_id[name])
            ]
            if inferred and targets.isdisjoint(literal.args):
                raise InstructionError(f"{quote_text(command.text)} does not name {inferred[0]}")
    literals = (literal for objective in objectives for literal in objective.literals)
    unmet = next((each for each in literals if scene.is_true(each) == command.is_negated), None)
    if unmet and frame.is_assertion and not command.is_statement:
        raise InstructionError(f"no action of the domain changes {unmet}")
    return objectives


def _has_omitted_theme(resolver: Resolver, requirement: Requirement) -> bool:
    """In `grab the box and scan`, the object that was just fetched is the theme."""
    gathered = resolver.discourse.gathered
    return bool(gathered) and all(map(requirement.accepts, gathered))


def resolve_participants(
    command: Command,
    arguments: Sequence[Argument],
    resolver: Resolver,
    requirement: Requirement | None = None,
) -> list[list[Mention]]:
    """Return the objects of each of `arguments` and of the agent of `command`. `for me` is a courtesy."""
    groups = []
    for argument in arguments:
        if argument.relation == "for" and is_speaker(argument):
            continue
        if argument.is_negated or argument.is_alternative or argument.relation not in _ROLE_RELATIONS:
            raise InstructionError(
                f"cannot understand {quote_text(argument.text)} in {quote_text(command.text)}"
            )
        entities = resolver.resolve_list(argument.phrases, requirement, is_universal=command.is_negated)
        groups.append([Mention(argument.relation, entity) for entity in entities])
    if command.agent and command.agent.words != ("robot",):
        groups.append([Mention("agent", entity) for entity in resolver.resolve_list([command.agent])])
    return groups
