"""Maps the commands that move a robot or an object to the domain's location predicates."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from groundplan.errors import quote_text
from groundplan.language.commands import (
    Argument,
    Command,
    InstructionError,
    Phrase,
    is_anaphoric,
    restrict_themes,
)
from groundplan.language.placement import check_no_arguments, is_speaker, resolve_placements
from groundplan.language.resolver import Resolver
from groundplan.language.scene_index import Entity, Requirement
from groundplan.worlds.pddl.language import vocabulary
from groundplan.worlds.pddl.language.actions import resolve_participants, restrict_by_recipient
from groundplan.worlds.pddl.language.binding import (
    Mention,
    Objective,
    complete_binding,
    iter_achievers,
    iter_assignments,
    require_participants,
)
from groundplan.worlds.pddl.language.frames import find_frames, ground_frame
from groundplan.worlds.pddl.language.locations import LocationPredicate, is_moved_directly
from groundplan.worlds.pddl.language.scene_index import PddlSceneIndex
from groundplan.worlds.pddl.language.senses import Closeness, get_noun_key, match_symbol, split_symbol
from groundplan.worlds.pddl.notation import Atom, bind_fact

DESTINATION_RELATIONS = ("to", "in", "on", "at", "near", "among", "per")
_TRANSFER_VERBS = ("deliver", "transport", "drop", "place", "put", "unload", "store", "load", "guide")


class MovementMapper:
    """Maps one `command` in `scene`, with `resolver`. Its methods raise `InstructionError`."""

    def __init__(self, scene: PddlSceneIndex, command: Command, resolver: Resolver) -> None:
        self._scene, self._command, self._resolver = scene, command, resolver

    def map_travel(self) -> list[Objective]:
        """Return the objectives of `go to A via B`, `enter A` or `send robot 2 to A`."""
        command, resolver = self._command, self._resolver
        routes = [each for each in command.arguments if each.relation in ("through", "from")]
        destinations = [each for each in command.arguments if each.relation in DESTINATION_RELATIONS]
        destinations = [each for each in destinations if each.preposition != "around"]
        check_no_arguments(replace(command, agent=None), [*routes, *destinations])
        subjects = [command.agent] if command.agent and command.agent.words != ("robot",) else []
        if command.themes and not (destinations or routes):
            destinations = [Argument("to", command.themes)]
        else:
            subjects += command.themes
        movers = self._resolve_movers(subjects, is_universal=command.is_negated)
        if not destinations and not (routes and command.is_negated):
            raise InstructionError(f"{quote_text(command.text)} names no destination")
        is_tour = command.is_negated or all(e.relation == "to" and not e.is_alternative for e in destinations)
        if sum(not each.is_negated for each in destinations) > 1 and not is_tour:
            raise InstructionError(f"{quote_text(command.text)} has several destinations")
        objectives = []
        for argument in (*routes, *destinations):
            if command.is_negated and (argument.relation == "from" or (routes and destinations)):
                raise InstructionError(f"cannot forbid only the route in {quote_text(command.text)}")
            is_negated = command.is_negated or argument.is_negated
            targets = self._resolve_places(argument, is_universal=is_negated)
            if len(movers) > 1 and len(targets) > 1 and not is_negated:
                raise InstructionError(
                    f"{quote_text(argument.text)} names several places; say who goes where"
                )
            for target in targets[: 1 if argument.is_alternative and not is_negated else None]:
                literals = tuple(self._find_position(mover, target, argument.relation) for mover in movers)
                if is_negated:
                    objectives.append(forbid_literals(self._scene, literals))
                elif argument.relation != "from" or not all(map(self._scene.is_true, literals)):
                    objectives.append(
                        Objective(literals, is_waypoint=not command.themes or argument in routes)
                    )
                    resolver.discourse = replace(resolver.discourse, room=self._scene.get_room(target))
        for earlier, later in pairwise(range(len(objectives))):
            if objectives[later].literals:
                objectives[earlier] = objectives[earlier]._replace(is_waypoint=True)
        return objectives

    def map_avoidance(self) -> list[Objective]:
        """Return the objectives of `avoid A`, `stay out of A` or `do not touch B`."""
        command = restrict_themes(self._command, "in", "on", "at", "from")
        extra = [] if command.themes else list(command.arguments[:1])
        check_no_arguments(command, extra)
        phrases = command.themes or (extra[0].phrases if extra else ())
        objectives = []
        for entity in self._resolver.resolve_themes(replace(command, themes=phrases, is_negated=True)):
            if entity.is_room:
                movers = self._resolve_movers((), is_universal=True)
                literals = [self._find_position(mover, entity, "to") for mover in movers]
                objectives.append(forbid_literals(self._scene, literals))
            else:
                objectives.append(Objective(avoid=(entity.id,)))
        return objectives

    def map_fetch(self, *, is_removal: bool = False, is_search: bool = False) -> list[Objective]:
        """Return the objectives of `pick up A`, of `take A out of B` or of `find A`."""
        scene, resolver = self._scene, self._resolver
        command = restrict_themes(self._command, "from", "in", "on", "at", "of", "near")
        themes = resolver.resolve_themes(
            command, Requirement(lambda each: each.is_portable, "cannot be moved")
        )
        mentions = [group[0] for group in resolve_participants(command, command.arguments, resolver)]
        if any(mention.relation not in ("with", "agent") for mention in mentions):
            raise InstructionError(f"cannot understand {quote_text(command.text)}")
        resolver.discourse = replace(resolver.discourse, gathered=(*resolver.discourse.gathered, *themes))
        objectives = []
        for theme in themes:
            if is_removal:
                objective = require_participants(scene, self._find_removal(theme), mentions)
            else:
                holding = None if is_search else next(self._iter_holding(theme, mentions), None)
                objective = require_participants(scene, holding, mentions) if holding else Objective()
            objectives.append(objective._replace(fetched=theme.id))
        return objectives

    def map_release(self) -> list[Objective]:
        """Return the objectives of `put A down`: in the room that the robot was sent to, or else anywhere."""
        if room := self._resolver.discourse.room:
            argument = Argument(
                "at", (Phrase.from_name(" ".join(filter(None, room.id.replace("-", "_").split("_")))),)
            )
            command = replace(self._command, arguments=(*self._command.arguments, argument))
            return MovementMapper(self._scene, command, self._resolver).map_placement()
        check_no_arguments(self._command)
        return [
            Objective((self._find_removal(each, "held"),))
            for each in self._resolver.resolve_themes(self._command)
        ]

    def map_placement(self) -> list[Objective]:
        """Return the objectives of `take A from B to C`."""
        scene, resolver = self._scene, self._resolver
        command = restrict_themes(self._command, "from")
        destinations = [each for each in command.arguments if each.relation in DESTINATION_RELATIONS]
        routes = [each for each in command.arguments if each.relation == "through"]
        if sum(not each.is_negated for each in destinations) > 1 or not destinations:
            count = "several destinations" if destinations else "no destination"
            raise InstructionError(f"{quote_text(command.text)} names {count}")
        others = [each for each in command.arguments if each not in (*destinations, *routes)]
        objectives = []
        for destination in destinations:
            is_negated = command.is_negated or destination.is_negated
            for theme, literals in self._iter_placements(command, destination, others):
                objectives.append(forbid_literals(scene, literals.literals[:1]) if is_negated else literals)
                placed = (*resolver.discourse.placed, theme)
                gathered = tuple(each for each in resolver.discourse.gathered if each is not theme)
                resolver.discourse = replace(resolver.discourse, placed=placed, gathered=gathered)
        if routes:
            if command.is_negated or not all(each.is_negated for each in routes):
                raise InstructionError(f"cannot require the route {quote_text(routes[0].text)} for an object")
            route = Command(
                command.text, arguments=tuple(replace(r, is_negated=False) for r in routes), is_negated=True
            )
            objectives += MovementMapper(scene, route, resolver).map_travel()
        return objectives

    def _iter_placements(
        self, command: Command, destination: Argument, others: Sequence[Argument]
    ) -> Iterator[tuple[Entity, Objective]]:
        resolver = self._resolver
        movable = Requirement(lambda each: not each.is_room, "cannot be moved")
        if named := self._find_named_anchor(destination):
            check_no_arguments(command, [destination])
            for theme in resolver.resolve_themes(command, movable):
                yield theme, Objective((self._check_achievable(Atom(named.name, (theme.id,))),))
            return
        destination = self._replace_speaker(destination)
        is_there = any(is_anaphoric(phrase) and phrase.words == ("there",) for phrase in destination.phrases)
        place = Requirement(lambda each: not each.is_portable, "is no place") if is_there else None
        before = resolver.discourse
        pairs = resolve_placements(resolver, command, destination, movable, place)
        if (ambiguous := resolver.discourse).ambiguities != before.ambiguities:
            resolver.discourse = before
            try:
                pairs = resolve_placements(
                    resolver, restrict_by_recipient(command), destination, movable, place
                )
            except InstructionError:
                resolver.discourse = ambiguous
        groups = resolve_participants(command, others, resolver)
        if any(len(group) > 1 for group in groups) or (groups and command.is_negated):
            raise InstructionError(f"cannot understand {quote_text(command.text)}")
        for theme, target in pairs:
            yield theme, self._place_object(theme, target, destination.relation, [each[0] for each in groups])

    def _place_object(
        self, theme: Entity, target: Entity, relation: str, mentions: list[Mention]
    ) -> Objective:
        scene = self._scene
        for place in self._iter_places(target, relation):
            if literal := self._find_location(theme, place, relation):
                return require_participants(scene, literal, mentions)
            for verb in _TRANSFER_VERBS:
                for frame in sorted(
                    find_frames(scene, verb), key=lambda each: (each.closeness, each.preference)
                ):
                    if not frame.is_assertion and (verb == "deliver" or frame.closeness == Closeness.SAME):
                        with suppress(InstructionError):
                            return ground_frame(
                                scene, frame, [Mention("", theme), Mention("to", place), *mentions]
                            )
        raise InstructionError(f"no action of the domain moves {theme} to {target}")

    def _iter_places(self, target: Entity, relation: str) -> Iterator[Entity]:
        """Yield `target`, then the place where it is (`to the nurse`), or the only place in it."""
        yield target
        if relation in ("to", "near", "at", "through"):
            yield from self._scene.get_ancestors(target)
        contents = [each for _, each in self._scene.get_contents(target) if each.is_room]
        yield from contents if len(contents) == 1 else ()

    def _find_location(self, theme: Entity | None, anchor: Entity, relation: str) -> Atom | None:
        """Return the achievable fact that best says that `theme` (None: the robot) is at `anchor`."""
        options = []
        for each in self._scene.location_predicates.values():
            if each.anchor_index is None or (each.theme_index is None) != (theme is None):
                continue
            if each.relation == "held" and theme:
                literal = next(self._iter_holding(theme, [Mention("to", anchor)], each), None)
                literal = literal if literal and anchor.id in literal.args else None
            else:
                literal = Atom(
                    each.name,
                    (theme.id, anchor.id)[:: 1 if each.anchor_index else -1] if theme else (anchor.id,),
                )
            if literal and (self._scene.is_true(literal) or any(iter_achievers(self._scene, literal))):
                match = match_symbol(self._command.state or self._command.verb, each.name)
                is_named = bool(match) and each.relation != "held"
                is_other_relation = each.relation != (relation if relation in ("in", "on") else "at")
                is_participle = any(word.endswith("ed") for word in split_symbol(each.name))
                is_carried = theme in self._scene.agents and not is_moved_directly(
                    self._scene.domain, each.name
                )
                options.append(((is_carried, not is_named, is_other_relation, is_participle), literal))
        return min(options)[1] if options else None

    def _find_position(self, mover: Entity | None, target: Entity, relation: str) -> Atom:
        for place in self._iter_places(target, "to"):
            if literal := self._find_location(mover, place, relation) or (
                len(self._scene.agents) == 1
                and mover in self._scene.agents
                and self._find_location(None, place, relation)
            ):
                return literal
        raise InstructionError(f"no action of the domain moves {mover or 'the robot'} to {target}")

    def _iter_holding(
        self, theme: Entity, mentions: Sequence[Mention], only: LocationPredicate | None = None
    ) -> Iterator[Atom]:
        """Yield the facts that say that a carrier, or one of `mentions`, holds `theme`."""
        scene = self._scene
        for each in [only] if only else scene.location_predicates.values():
            for operator, effect in scene.domain.get_achievers(each.name, True) * (each.relation == "held"):
                variable = effect.args[each.theme_index or 0]
                if scene.can_bind(operator, variable, theme.id):
                    for binding in iter_assignments(scene, operator, mentions, {variable: theme.id}):
                        with suppress(InstructionError):
                            literal = bind_fact(effect, complete_binding(scene, operator, binding, [effect]))
                            holder = scene.get_placement(literal)[1]
                            if only or not holder or scene.is_carrier(scene.by_id[holder]):
                                yield literal

    def _find_removal(self, theme: Entity, relation: str = "") -> Atom:
        """Return the negation of the fact that places `theme`, by the most specific predicate."""
        scene = self._scene
        named = {entity.id for group in self._resolver.discourse.current for entity in group}
        facts = [
            fact
            for fact in scene.facts_by_object[theme.id]
            if scene.get_placement(fact)[0] == theme.id
            and relation in ("", scene.location_predicates[fact.predicate].relation)
        ]
        if not facts:
            raise InstructionError(f"{theme} is not {relation or 'in or on anything'}")
        return self._check_achievable(min(facts, key=lambda each: not named.issuperset(each.args)).negate())

    def _check_achievable(self, literal: Atom) -> Atom:
        if not self._scene.is_true(literal) and not any(iter_achievers(self._scene, literal)):
            raise InstructionError(f"no action of the domain achieves {literal}")
        return literal

    def _find_named_anchor(self, destination: Argument) -> LocationPredicate | None:
        """Return the predicate whose name includes `destination`: `on-table` for `on the table`."""
        phrase = destination.phrases[0]
        if len(destination.phrases) > 1 or phrase.modifiers or phrase.attributes:
            return None
        keys = list(map(get_noun_key, phrase.words))
        predicates = self._scene.location_predicates.values()
        return next((e for e in predicates if keys and list(map(get_noun_key, e.anchor_words)) == keys), None)

    def _replace_speaker(self, argument: Argument) -> Argument:
        if not is_speaker(argument):
            return argument
        speakers = [
            each
            for each in self._scene.entities
            if not vocabulary.SPEAKER_NAMES.isdisjoint((each.id, *each.types))
        ]
        if len(speakers) != 1:
            raise InstructionError(
                f"the scene does not say where {quote_text(argument.text)} is; name the place"
            )
        return Argument("to", (Phrase.from_name(speakers[0].id.replace("_", " ").replace("-", " ")),))

    def _resolve_places(self, argument: Argument, *, is_universal: bool) -> list[Entity]:
        phrases = self._replace_speaker(argument).phrases
        is_room = Requirement(lambda each: each.is_room, "is no place")
        before = self._resolver.discourse
        with suppress(InstructionError):
            return [
                e
                for phrase in phrases
                for e in self._resolver.resolve_list([phrase], is_room, is_universal=is_universal)
            ]
        self._resolver.discourse = before
        return self._resolver.resolve_list(phrases, is_universal=is_universal)

    def _resolve_movers(self, phrases: Sequence[Phrase], *, is_universal: bool) -> Sequence[Entity | None]:
        agents = self._scene.agents
        if phrases and (agents or [phrase.words for phrase in phrases] != [("robot",)]):
            return self._resolver.resolve_list(
                phrases, Requirement(lambda each: not each.is_room, "cannot move")
            )
        if len(agents) > 1 and not is_universal:
            return self._resolver.resolve_options("the robot", agents)
        return agents or [None]


def forbid_literals(scene: PddlSceneIndex, literals: Sequence[Atom]) -> Objective:
    """Return the objective that none of `literals` ever holds. Raises `InstructionError` if one holds now."""
    if true := next((literal for literal in literals if scene.is_true(literal)), None):
        raise InstructionError(f"cannot forbid {true}, which already holds")
    return Objective(avoid=tuple(map(str, literals)))
