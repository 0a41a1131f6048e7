"""Maps the commands that move objects: fetching, placing, emptying, pouring and running a machine."""

from dataclasses import replace

from groundplan.errors import quote_text
from groundplan.language.commands import (
    Argument,
    Command,
    InstructionError,
    Phrase,
    Quantifier,
    is_anaphoric,
    restrict_themes,
)
from groundplan.language.function_words import parse_list
from groundplan.language.placement import check_no_arguments, is_speaker, resolve_placements
from groundplan.language.resolver import Resolver
from groundplan.language.scene_index import Entity, Requirement
from groundplan.worlds.virtualhome.affordances import VERB_SIGNATURES, ArgumentConstraint
from groundplan.worlds.virtualhome.language.house_index import HouseIndex
from groundplan.worlds.virtualhome.language.intents import Intent, Topic
from groundplan.worlds.virtualhome.language.vocabulary import CONTAINER, PERSON, SURFACE

_DESTINATION_RELATIONS = ("in", "on", "to", "at", "near", "per", "among")
_VESSELS = parse_list("glass|glasses|cup|cups|mug|mugs|bowl|bowls|plate|plates")
_TABLEWARE = frozenset({"fork", "knife", "spoon", "plate", "forks", "plates", "dishwasher", "sink"})
_OPEN_SURFACES = ("table", "counter", "bed", "couch", "sofa", "chair", "tray", "plate", "shelf")
_SERVING_CERTAINTY, _CONVENTION_CERTAINTY = 0.7, 0.9


class TransportMapper:
    """Maps one command in `house`, resolving its phrases with `resolver`. Raises `InstructionError`."""

    def __init__(self, house: HouseIndex, resolver: Resolver) -> None:
        self._house = house
        self._resolver = resolver
        self._portable = house.make_requirement("GRAB")

    def map_fetch(self, command: Command) -> list[Intent]:
        """Map a command that ends with its themes in hand, or at its destination if it has one."""
        if any(is_destination(argument) for argument in command.arguments):
            return self.map_placement(command)
        command = restrict_themes(command, "from")
        hands = [a for a in command.arguments if a.phrases[0].words[-1:] in (("hand",), ("hands",))]
        check_no_arguments(command, [*hands, *filter(is_speaker, command.arguments)])
        side = hands[0].phrases[0].words[0] if hands else ""
        command, servings = self._replace_vessels(command)
        themes = self._resolver.resolve_themes(command, self._portable)
        self.record_gathered(themes)
        name = {"left": "HOLDS_LH", "right": "HOLDS_RH"}.get(side, "hold")
        return [Intent(Topic.CARRY, name, (theme,)) for theme in themes] + self._mark_servings(
            servings, themes
        )

    def record_gathered(self, entities: list[Entity]) -> None:
        """Record that `entities` await a destination, and which container they come from."""
        discourse = self._resolver.discourse
        sources = [group[0] for group in discourse.current[1:] if self._house.can_apply("OPEN", group[0])]
        self._resolver.discourse = replace(
            discourse,
            gathered=tuple(dict.fromkeys((*discourse.gathered, *entities))),
            container=next(iter(sources), discourse.container),
        )

    def map_placement(self, command: Command) -> list[Intent]:
        """Map a command that sends its themes to a destination."""
        command = restrict_themes(command, "from")
        destinations = [argument for argument in command.arguments if is_destination(argument)]
        if not destinations and {"in", "inside", "top"}.intersection(command.particles):
            destinations = [Argument("on" if "top" in command.particles else "in", (Phrase.from_name("it"),))]
        if not destinations and "back" in command.particles and self._resolver.discourse.mentions:
            return self._map_return(command)
        if not destinations:
            check_no_arguments(command)
            raise InstructionError(f"{quote_text(command.text)} does not say where the object goes")
        # "On the desk, not in the dresser": the first part implies the second.
        destination, *others = sorted(destinations, key=lambda argument: argument.is_negated)
        implied = [
            argument for argument in others if argument.is_negated or _is_repeated(argument, destination)
        ]
        check_no_arguments(command, [destination, *implied, *filter(is_speaker, command.arguments)])
        if destination.is_alternative and not command.is_negated:
            raise InstructionError(f"{quote_text(command.text)} leaves a choice; request one of them")
        command, servings = self._replace_vessels(command)
        resolver, room = self._resolver, self._resolver.discourse.room
        resolver.discourse = replace(resolver.discourse, room=self._find_named_room(command) or room)
        destination = self._select_dining_table(command, destination)
        requirement = self._make_destination_requirement(destination)
        pairs = resolve_placements(resolver, command, destination, self._portable, requirement)
        themes, target = [theme for theme, _ in pairs], pairs[-1][1]
        relation = self._select_relation(destination.relation, target)
        is_person = PERSON.is_satisfied_by(self._house.get_object(target))
        if destination.relation != "near" and (is_person or relation == "CLOSE"):
            return self._map_delivery(command, themes, target)
        resolver.discourse = replace(
            resolver.discourse,
            room=target if target.is_room else room,
            gathered=tuple(each for each in resolver.discourse.gathered if each not in themes),
            placed=(*resolver.discourse.placed, *themes),
            container=target if relation == "INSIDE" and not target.is_room else resolver.discourse.container,
        )
        intents = [Intent(Topic.PLACE, relation, pair, destination.is_negated) for pair in pairs]
        if target.is_portable and any(
            is_speaker(each) and each.relation == "to" for each in command.arguments
        ):
            intents.append(Intent(Topic.CARRY, "hold", (target,)))  # "bring me the bread on a plate"
        return intents + self._mark_servings(servings, themes)

    def _map_return(self, command: Command) -> list[Intent]:
        """Map `put it back`, which restores the location that the scene records."""
        check_no_arguments(command)
        intents = []
        for theme in self._resolver.resolve_themes(command, self._portable):
            locations = [
                Intent(Topic.PLACE, name, (theme, anchor))
                for relation, name in (("in", "INSIDE"), ("on", "ON"))
                for anchor in self._house.get_anchors(theme, relation)
                if not anchor.is_room
            ]
            if not locations:
                raise InstructionError(f"the scene does not record where {theme} belongs")
            intents += locations[:1]
        return intents

    def _map_delivery(self, command: Command, themes: list[Entity], person: Entity) -> list[Intent]:
        """Nothing can be put on or handed to `person`, so the robot carries `themes` there."""
        if not command.verb.startswith(("bring", "tak", "carry", "fetch", "get", "deliver")):
            raise InstructionError(f"{person} cannot receive objects; say 'bring {themes[0]} to {person}'")
        held = [Intent(Topic.CARRY, "hold", (theme,)) for theme in themes]
        return [*held, Intent(Topic.VISIT, "CLOSE", (person,))]

    def map_machine(self, command: Command, constraint: ArgumentConstraint, machine: Phrase) -> list[Intent]:
        """Map a command that loads its themes into `machine`, which meets `constraint`, and runs it."""
        themes = self._resolver.resolve_themes(restrict_themes(command, "from"), self._portable)
        requirement = self._house.make_requirement(constraint)
        target = self._resolver.resolve_list([machine], requirement, excluded=themes)[0]
        self._resolver.discourse = replace(self._resolver.discourse, container=target)
        relation = "INSIDE" if CONTAINER.is_satisfied_by(self._house.get_object(target)) else "ON"
        intents = [Intent(Topic.PLACE, relation, (theme, target)) for theme in themes]
        if not self._house.can_apply("SWITCHON", target):  # a sink
            return [Intent(Topic.STATE, "CLEAN", (theme,)) for theme in themes] + intents
        return intents + [Intent(Topic.PROCESS, "ON", (theme, target)) for theme in themes]

    def map_filling(self, command: Command) -> list[Intent]:
        """Map `load the dishwasher with the plates` and `fill the glass with milk`."""
        contents = [argument for argument in command.arguments if argument.relation == "with"]
        check_no_arguments(command, contents[:1])
        relation = "to" if command.verb.startswith(("set", "lay")) else "in"
        inverted = replace(
            command, themes=contents[0].phrases, arguments=(Argument(relation, command.themes),)
        )
        candidates = self._resolver.find_candidates(contents[0].phrases[0]).tiers[0]
        vessel = self._resolver.find_candidates(command.themes[0]).tiers[0][0]
        is_liquid = "drinkable" in candidates[0].attributes and vessel.is_portable
        return self.map_pouring(inverted) if is_liquid else self.map_placement(inverted)

    def map_pouring(self, command: Command) -> list[Intent]:
        """Map `pour the milk into the glass`."""
        command = restrict_themes(command, "from")
        destinations = [argument for argument in command.arguments if is_destination(argument)]
        if not destinations:
            raise InstructionError(f"{quote_text(command.text)} does not say what to pour it into")
        check_no_arguments(command, destinations[:1])
        liquid, vessel = (self._house.make_requirement(each or "") for each in VERB_SIGNATURES["POUR"])
        pairs = resolve_placements(self._resolver, command, destinations[0], liquid, vessel)
        # After pouring, "it" is the vessel.
        self._resolver.discourse = replace(
            self._resolver.discourse, current=self._resolver.discourse.current[::-1], gathered=()
        )
        return [
            Intent(*head, pair) for pair in pairs for head in ((Topic.ACT, "POUR"), (Topic.PLACE, "INSIDE"))
        ]

    def map_emptying(self, command: Command) -> list[Intent]:
        """Map `empty the fridge` and `clear the table`."""
        command = restrict_themes(command, "in", "at")
        check_no_arguments(command)
        holders = self._resolver.resolve_themes(command, self._house.make_requirement(""))
        intents = [
            Intent(Topic.CLEAR, "INSIDE" if relation == "in" else "ON", (content, holder))
            for holder in holders
            for relation, content in self._house.get_contents(holder)
            if content.is_portable and (relation == "in" or not self._house.can_apply("OPEN", holder))
        ]
        if not intents and not command.is_negated:
            raise InstructionError(f"{holders[0]} holds nothing that can be taken out")
        return intents

    def _select_dining_table(self, command: Command, destination: Argument) -> Argument:
        """Among several kinds of table, tableware goes on the kitchen table unless another one was named."""
        house, discourse, table = self._house, self._resolver.discourse, destination.phrases[0]
        is_named = any("table" in entity.types[0] for group in discourse.mentions for entity in group)
        has_choice = "kitchentable" in house.by_type and "table" not in house.by_type
        if table.words != ("table",) or table.modifiers or is_named or discourse.room or not has_choice:
            return destination
        themes = command.themes or (Phrase.from_name("them"),)
        classes = {
            entity.types[0] for theme in themes for entity in self._resolver.find_candidates(theme).tiers[0]
        }
        tableware = house.names.find_name(["tableware"])
        if not (tableware and classes <= frozenset().union(*tableware.tiers)):
            return destination
        self._resolver.lower_certainty(_CONVENTION_CERTAINTY)
        return replace(
            destination, phrases=(replace(table, words=("kitchen", "table")), *destination.phrases[1:])
        )

    def _find_named_room(self, command: Command) -> Entity | None:
        """In `put the cup from the kitchen table in the sink`, the sink is the kitchen's."""
        for theme in command.themes:
            anchors = (phrase for modifier in theme.modifiers for phrase in modifier.phrases)
            for word in (word for phrase in (theme, *anchors) for word in phrase.words):
                if (rooms := self._house.by_type.get(word)) and len(rooms) == 1 and rooms[0].is_room:
                    return rooms[0]
        return None

    def _make_destination_requirement(self, destination: Argument) -> Requirement:
        house, discourse = self._house, self._resolver.discourse
        is_pronoun = is_anaphoric(destination.phrases[0]) and destination.relation != "near"
        constraint = {"in": CONTAINER, "on": SURFACE}.get(destination.relation)

        def accepts_entity(entity: Entity) -> bool:
            if is_pronoun and entity in (*discourse.placed, *discourse.gathered) and constraint is None:
                return False
            is_open = constraint is CONTAINER and (entity.is_room or entity.types[0].endswith(_OPEN_SURFACES))
            return constraint is None or is_open or constraint.is_satisfied_by(house.get_object(entity))

        return Requirement(accepts_entity, constraint.failure_reason if constraint else "is no destination")

    def _select_relation(self, relation: str, target: Entity) -> str:
        obj = self._house.get_object(target)
        is_container = target.is_room or CONTAINER.is_satisfied_by(obj)
        if relation == "near":
            return "CLOSE"
        if relation in ("in", "on"):
            is_surface = not is_container and target.types[0].endswith(_OPEN_SURFACES)
            return "INSIDE" if relation == "in" and not is_surface else "ON"
        if is_container and (
            target.is_room or "SURFACES" not in obj.properties or "cabinet" in obj.class_name
        ):
            return "INSIDE"
        return "ON" if SURFACE.is_satisfied_by(obj) else "CLOSE"

    def _replace_vessels(self, command: Command) -> tuple[Command, list[Phrase]]:
        """Resolve `a glass of wine`: among tableware it is the glass, and in a list of groceries the wine.

        Alone, it asks for a filled glass, and is refused. Returns the phrases that stand for a drink, too.
        """
        phrases = (
            *command.themes,
            *(phrase for argument in command.arguments for phrase in argument.phrases),
        )
        is_tableware = any(word in _TABLEWARE for phrase in phrases for word in phrase.words)
        themes, servings = [], []
        for theme in command.themes:
            words = theme.words
            if len(words) > 2 and words[0] in _VESSELS and words[1] == "of":
                vessel = (*words[2:], words[0])
                if is_tableware and (match := self._house.names.find_name(vessel)) and match.tiers:
                    theme = replace(theme, words=vessel)
                elif len(command.themes) > 1:
                    servings.append(theme := replace(theme, words=words[2:]))
                else:
                    raise describe_serving(theme.text)
            themes.append(theme)
        return replace(command, themes=tuple(themes)), servings

    def _mark_servings(self, servings: list[Phrase], themes: list[Entity]) -> list[Intent]:
        intents = []
        for phrase in servings:
            self._resolver.lower_certainty(_SERVING_CERTAINTY)
            drinks = self._resolver.find_candidates(replace(phrase, quantifier=Quantifier.ALL)).tiers[0]
            intents += [Intent(Topic.SERVING, phrase.text, (theme,)) for theme in themes if theme in drinks]
        return intents


def describe_serving(text: str) -> InstructionError:
    """Return the refusal of `text`, a phrase such as `a glass of water`."""
    return InstructionError(
        f"{quote_text(text)} needs a filled vessel; say what to pour into what, as in "
        "'pour the milk into the glass and bring it to me'"
    )


def _is_repeated(argument: Argument, destination: Argument) -> bool:
    return [phrase.words for phrase in argument.phrases] == [phrase.words for phrase in destination.phrases]


def is_destination(argument: Argument) -> bool:
    """Return whether `argument` names where objects go. The speaker and the robot's hands do not count."""
    is_hand = argument.phrases[0].words[-1:] in (("hand",), ("hands",))
    return argument.relation in _DESTINATION_RELATIONS and not is_speaker(argument) and not is_hand
