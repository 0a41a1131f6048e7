"""Maps the commands that move the robot or change its posture."""

from dataclasses import replace

from groundplan.errors import quote_text
from groundplan.language.commands import (
    Command,
    InstructionError,
    Phrase,
    Quantifier,
    is_anaphoric,
    restrict_themes,
)
from groundplan.language.placement import check_no_arguments
from groundplan.language.resolver import Resolver
from groundplan.language.scene_index import Entity, Requirement
from groundplan.language.verbs import UnknownActionError
from groundplan.worlds.virtualhome.language.house_index import HouseIndex
from groundplan.worlds.virtualhome.language.intents import Intent, Topic
from groundplan.worlds.virtualhome.language.transport import TransportMapper

_LOCATIONS = ("in", "on", "at", "near", "from")


class NavigationMapper:
    """Maps one command in `house`, resolving its phrases with `resolver`. Raises `InstructionError`."""

    def __init__(self, house: HouseIndex, resolver: Resolver) -> None:
        self._house = house
        self._resolver = resolver
        self._transport = TransportMapper(house, resolver)

    def resolve_objects(self, command: Command, requirement: Requirement | None) -> list[Entity]:
        """Return the themes of `command`, which its locative arguments restrict. Each meets `requirement`."""
        command = restrict_themes(command, *_LOCATIONS)
        check_no_arguments(command)
        return self._resolver.resolve_themes(command, requirement)

    def map_navigation(self, action: str, command: Command) -> list[Intent]:
        """Map a `command` whose `action` is `go`, `find`, `wait` or `avoid`."""
        resolver = self._resolver
        if action == "go" and command.arguments and command.arguments[0].phrases[0].text == "bed":
            return self.map_posture("lie", command)
        intents: list[Intent] = []
        if loads := [argument for argument in command.arguments if argument.relation == "with"]:
            intents = self._transport.map_fetch(replace(command, themes=loads[0].phrases, arguments=()))
            command = replace(command, arguments=tuple(a for a in command.arguments if a is not loads[0]))
        command = promote_argument(command, "to", "in", "near", "at", "front", "for", "through")
        if not command.themes and action == "go" and not command.arguments:
            return [Intent(Topic.VISIT, command.text, ())]
        entities = self.resolve_objects(
            replace(command, is_negated=command.is_negated or action == "avoid"), None
        )
        visits = [Intent(Topic.VISIT, "INSIDE" if each.is_room else "CLOSE", (each,)) for each in entities]
        if action == "avoid":
            spared = [Intent(Topic.SPARE, "", (entity,)) for entity in entities if not entity.is_room]
            return spared + [visit._replace(is_forbidden=True) for visit in visits]
        if action == "find" and all(entity.is_portable for entity in entities):
            self._transport.record_gathered(entities)
            return visits if len(visits) == 1 else [visit._replace(topic=Topic.FIND) for visit in visits]
        if not command.is_negated:
            self._enter_room(entities[-1])
            if self._house.can_apply("OPEN", entities[-1]):
                resolver.discourse = replace(resolver.discourse, container=entities[-1])
        return intents + visits

    def _enter_room(self, entity: Entity) -> None:
        self._resolver.discourse = replace(self._resolver.discourse, room=self._house.get_room(entity))

    def map_posture(self, action: str, command: Command) -> list[Intent]:
        """Map a `command` whose `action` is `sit`, `lie`, `sleep`, `stand` or `wake`."""
        if action == "stand" and any(argument.relation != "from" for argument in command.arguments):
            return self.map_navigation("wait", command)
        if command.themes:
            raise UnknownActionError(f"cannot tell what to do in {quote_text(command.text)}")
        if action in ("stand", "wake"):
            return [
                Intent(Topic.POSTURE, "stand", ()) if action == "stand" else Intent(Topic.ACT, "WAKEUP", ())
            ]
        posture = "SITTING" if action == "sit" else "LYING"
        requirement = self._house.make_requirement(posture)
        sleeping = [Intent(Topic.ACT, "SLEEP", ())] * (action == "sleep")
        mentions = self._resolver.discourse.mentions
        latest = mentions[-1][0] if mentions and len(mentions[-1]) == 1 else None
        if command.arguments:
            check_no_arguments(command, command.arguments[:1])
            seats = self._resolve_seats(command, requirement, "chair" if action == "sit" else "bed")
        elif latest and requirement.accepts(latest):
            return sleeping or [Intent(Topic.POSTURE, posture, (latest,))]
        elif (
            sleeping
            and not command.is_negated
            and (beds := self._house.names.find_name(["bed"]))
            and beds.tiers
        ):
            seats = self._resolver.resolve_list([Phrase.from_name("bed", Quantifier.INDEFINITE)], requirement)
        else:
            return sleeping or [Intent(Topic.POSTURE, posture, ())]
        if not command.is_negated:
            if len(seats) > 1:
                raise InstructionError(f"{quote_text(command.text)} names {len(seats)} seats; name one")
            self._enter_room(seats[0])
        return [Intent(Topic.POSTURE, posture, (seat,)) for seat in seats] + sleeping * (
            not command.is_negated
        )

    def _resolve_seats(self, command: Command, requirement: Requirement, usual_seat: str) -> list[Entity]:
        """`At the desk` and `in the bedroom` mean a `usual_seat` there."""
        resolver, argument = self._resolver, command.arguments[0]
        spots = resolver.find_candidates(argument.phrases[0]).tiers[0]
        if (argument.relation in ("on", "in", "to", "from") and not spots[0].is_room) or (
            argument.relation == "at" and is_anaphoric(argument.phrases[0]) and requirement.accepts(spots[0])
        ):
            return resolver.resolve_list(argument.phrases, requirement, is_universal=command.is_negated)
        spot = resolver.resolve_list(argument.phrases)[0]
        room = self._house.get_room(spot)
        in_room = Requirement(
            lambda seat: requirement.accepts(seat) and self._house.get_room(seat) is room,
            f"is not near {spot}",
        )
        seat = Phrase.from_name(usual_seat, Quantifier.INDEFINITE)
        return resolver.resolve_list(
            [seat], in_room, lambda each: not self._house.filter_near([each], [spot])
        )


def promote_argument(command: Command, *relations: str) -> Command:
    """Return `command` with its first argument as its theme, if it has no theme: `look at the TV`."""
    if command.themes or not command.arguments or command.arguments[0].relation not in relations:
        return command
    first = command.arguments[0]
    return replace(
        command,
        themes=first.phrases,
        arguments=command.arguments[1:],
        has_alternative_themes=first.is_alternative,
    )
