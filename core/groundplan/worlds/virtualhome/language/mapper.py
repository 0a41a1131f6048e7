"""Maps commands to intents in a VirtualHome house."""

from collections.abc import Sequence
from dataclasses import replace

from groundplan.errors import quote_text
from groundplan.language.commands import (
    Argument,
    Command,
    InstructionError,
    Phrase,
    Quantifier,
    is_anaphoric,
)
from groundplan.language.discourse import Discourse
from groundplan.language.interpreter import GroundStep
from groundplan.language.matching import DescriptionError, UnknownNameError
from groundplan.language.placement import check_no_arguments
from groundplan.language.resolver import Resolver
from groundplan.language.verbs import ActionMatch, UnknownActionError, find_action
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.virtualhome.affordances import ArgumentConstraint
from groundplan.worlds.virtualhome.effects import CLEANING_VERBS
from groundplan.worlds.virtualhome.graph import SceneGraph
from groundplan.worlds.virtualhome.language import vocabulary
from groundplan.worlds.virtualhome.language.goal_accumulator import GoalAccumulator
from groundplan.worlds.virtualhome.language.house_index import HouseIndex
from groundplan.worlds.virtualhome.language.intents import Intent, Topic
from groundplan.worlds.virtualhome.language.navigation import NavigationMapper, promote_argument
from groundplan.worlds.virtualhome.language.transport import TransportMapper, is_destination

_MISTAKEN_SOURCE_CERTAINTY = 0.7
_MOTION_VERBS = ("mov", "return", "get", "pop", "run", "park")
_BODILY_ACTIONS = ("sit", "lie", "sleep", "read", "watch", "eat", "drink")
_CLEANING_ACTIONS = ("clean", "wash", "rinse", "scrub", "wipe", "dust")
_LID_ACTIONS = {"lift": "open", "lift up": "open", "put up": "open", "put down": "close"}
_SOCKETS = ("wall", "socket", "outlet", "mains", "power")
_HANDLING_VERBS = ("TOUCH", "PUSH", "PULL", "hold")


class HouseMapper:
    """The `GoalMapper` of the house `graph`."""

    verbs = vocabulary.VERBS

    def __init__(self, graph: SceneGraph) -> None:
        self.scene = HouseIndex(graph)

    def map_command(self, command: Command, resolver: Resolver) -> list[Intent]:
        """Return the intents of `command`.

        In `get a fork from the drawer`, any fork will do, so a source that has none is only a mistaken hint.
        """
        before = resolver.discourse
        try:
            return self._map_actions(command, resolver)
        except (DescriptionError, UnknownNameError):
            if (relaxed := _remove_sources(command)) == command:
                raise
        resolver.discourse = before
        resolver.lower_certainty(_MISTAKEN_SOURCE_CERTAINTY)
        return self._map_actions(relaxed, resolver)

    def _map_actions(self, command: Command, resolver: Resolver) -> list[Intent]:
        match = find_action(command, self.verbs)
        command = replace(command, is_negated=match.is_negated) if not match.is_state else command
        if (
            "i" in command.lead_in.split()
            and command.lead_in.endswith(" to")
            and "you" not in command.lead_in
        ) and match.actions[0] in _BODILY_ACTIONS:
            raise InstructionError(f"{quote_text(command.text)} is what the speaker will do, not a goal")
        intents: list[Intent] = []
        before = resolver.discourse
        for action in match.actions:
            resolver.discourse = replace(resolver.discourse, current=before.current)
            intents += _CommandMapper(self.scene, resolver, match).map_action(action, command)
        return [_forbid_intent(intent) for intent in intents] if match.is_negated else intents

    def build_interpretation(
        self, steps: Sequence[GroundStep[Intent]], discourse: Discourse
    ) -> Interpretation:
        """Return the goals of `steps`."""
        accumulator = GoalAccumulator(self.scene)
        for step in steps:
            accumulator.add_step(step.effects, starts_stage=step.starts_stage)
        return accumulator.build_interpretation(discourse.spared)


def _remove_sources(command: Command) -> Command:
    """Return `command` without its plain sources, if each of its themes is indefinite."""
    if (
        command.is_negated
        or not command.themes
        or any(t.quantifier != Quantifier.INDEFINITE for t in command.themes)
    ):
        return command

    def filter_arguments(arguments: tuple[Argument, ...]) -> tuple[Argument, ...]:
        return tuple(a for a in arguments if a.relation != "from" or any(p.modifiers for p in a.phrases))

    themes = (replace(theme, modifiers=filter_arguments(theme.modifiers)) for theme in command.themes)
    arguments = filter_arguments(command.arguments)
    return replace(command, themes=tuple(themes), arguments=arguments)


def _forbid_intent(intent: Intent) -> Intent:
    if intent.is_forbidden:
        raise InstructionError("cannot understand a double negation")
    if intent.name in _HANDLING_VERBS or intent.topic == Topic.SPARE:
        return Intent(Topic.SPARE, "", intent.entities)
    return intent._replace(is_forbidden=True)


class _CommandMapper:
    def __init__(self, house: HouseIndex, resolver: Resolver, match: ActionMatch) -> None:
        self._house = house
        self._resolver = resolver
        self._match = match
        self._transport = TransportMapper(house, resolver)
        self._navigation = NavigationMapper(house, resolver)

    def map_action(self, action: str, command: Command) -> list[Intent]:
        transport = self._transport
        relations = {argument.relation for argument in command.arguments}
        has_destination = any(map(is_destination, command.arguments))
        if not command.themes and has_destination and command.verb.startswith(_MOTION_VERBS):
            action = "go"
        if not has_destination and any(theme.words[-1:] == ("lid",) for theme in command.themes):
            action = _LID_ACTIONS.get(" ".join((command.verb, *command.particles)), action)
        match action:
            case "put" | "fill" | "contain" if "with" in relations and not has_destination and command.themes:
                return transport.map_filling(command)
            case "contain" if len(command.themes) > 1:
                holder = Argument("to", command.themes[:1])
                return transport.map_placement(
                    replace(command, themes=command.themes[1:], arguments=(holder,))
                )
            case "pour":
                return transport.map_pouring(command)
            case "go" if command.themes and has_destination and command.verb in ("go", "goes", "going"):
                return transport.map_placement(command)
            case "go" | "find" | "wait" | "avoid":
                return self._navigation.map_navigation(action, command)
            case "keep" | "rest" if not command.themes:
                return (
                    self._navigation.map_navigation("wait", command)
                    if action == "keep"
                    else self._navigation.map_posture("lie", command)
                )
            case (
                "put"
                | "release"
                | "stack"
                | "fill"
                | "want"
                | "keep"
                | "leave"
                | "rest"
                | "stand"
                | "empty"
                | "discard"
                | "run"
            ) if has_destination and (command.themes or action not in ("stand", "run")):
                return transport.map_placement(command)
            case "put" | "use" | "wake" if command.is_negated and command.themes and not command.arguments:
                return self._map_simple(Topic.SPARE, "", command, None)
            case "release" if not command.themes and command.verb.startswith("lay"):
                return self._navigation.map_posture("lie", command)
            case "put" if command.verb == "put" and command.particles == ("out",):
                action = "switch_off"
            case "put" if command.verb.startswith("carry") and not command.particles:
                return transport.map_fetch(command)
            case "put":
                return transport.map_placement(command)
            case "want" if command.verb == "have" and "i" not in command.lead_in.split():
                return self._map_consumption(command)
            case "want" if not command.verb.startswith(("want", "need", "would", "have")) and command.verb:
                raise UnknownActionError(f"cannot tell what to do in {quote_text(command.text)}")
            case "take" | "get" | "remove" | "want" if (
                command.verb and command.themes + command.shared_themes
            ):
                return transport.map_fetch(command)
            case "discard":
                bin_argument = Argument("in", (Phrase.from_name("trash can"),))
                return transport.map_placement(replace(command, arguments=(*command.arguments, bin_argument)))
            case "empty":
                return transport.map_emptying(command)
            case "heat" | "cook" | "thaw" | "cool":
                return self._map_treatment(action, command)
            case "sit" | "lie" | "sleep" | "stand" | "wake":
                return self._navigation.map_posture(action, command)
            case "consume":
                return self._map_consumption(command)
        return self._map_manipulation(action, command)

    def _map_manipulation(self, action: str, command: Command) -> list[Intent]:
        if action == "put_on":
            candidates = self._resolver.find_candidates(
                (command.themes or [Phrase.from_name("it")])[0]
            ).tiers[0]
            action = "wear" if self._house.can_apply("PUTON", candidates[0]) else "switch_on"
        elif (
            action == "do" and command.themes and command.themes[0].words[-1:] in (("dishes",), ("laundry",))
        ):
            action = "wash"
        elif action == "run" and command.themes:
            action = "switch_on"
        if action in _CLEANING_ACTIONS:
            return self._map_cleaning(action, command)
        if action in vocabulary.STATE_BY_ACTION:
            return self._map_state(action, command)
        if action in ("wear", "undress", "release"):
            return self._map_simple(Topic.CARRY, action, command, "GRAB" if action == "release" else "PUTON")
        if action == "spare":
            return self._map_simple(Topic.SPARE, "", command, None)
        if action == "face" and not (command.themes and command.verb.startswith("turn")):
            return self._map_simple(Topic.FACE, "FACING", promote_argument(command, "to"), None)
        if action in vocabulary.SCRIPT_VERB_BY_ACTION:
            return self._map_script_action(vocabulary.SCRIPT_VERB_BY_ACTION[action], command)
        raise UnknownActionError(f"cannot tell what to do in {quote_text(command.text)}")

    def _map_simple(self, topic: Topic, name: str, command: Command, verb: str | None) -> list[Intent]:
        command = replace(command, is_negated=command.is_negated or topic == Topic.SPARE)
        entities = self._navigation.resolve_objects(
            command, self._house.make_requirement(verb) if verb else None
        )
        return [Intent(topic, name, (entity,)) for entity in entities]

    def _map_state(self, action: str, command: Command) -> list[Intent]:
        resolver, state = self._resolver, vocabulary.STATE_BY_ACTION[action]
        arguments = tuple(
            a for a in command.arguments if a.phrases[0].words[-1:] not in [(s,) for s in _SOCKETS]
        )
        command = replace(command, arguments=arguments) if state.startswith("PLUGGED") else command
        if state in ("ON", "OFF"):
            themes = (replace(t, words=("faucet",)) if t.words == ("water",) else t for t in command.themes)
            command = replace(command, themes=tuple(themes))
        requirement = self._house.make_requirement(
            ArgumentConstraint("is not a curtain", (), ("curtain", "curtains")) if action == "draw" else state
        )
        container = resolver.discourse.container
        is_about_container = state == "CLOSED" or (state == "ON" and resolver.discourse.placed)
        if (
            container
            and is_about_container
            and requirement.accepts(container)
            and any(container in group for group in resolver.discourse.mentions[-3:])
        ):
            # "... and close it"
            mentions = (*resolver.discourse.mentions, (container,))
            resolver.discourse = replace(resolver.discourse, mentions=mentions)
        entities = self._navigation.resolve_objects(command, requirement)
        if state == "OPEN" and len(entities) == 1:
            resolver.discourse = replace(resolver.discourse, container=entities[0])
        topic = {"keep": Topic.KEEP, "leave": Topic.LEAVE}.get(self._match.verb_action, Topic.STATE)
        return [Intent(topic, state, (entity,)) for entity in entities]

    def _map_cleaning(self, action: str, command: Command) -> list[Intent]:
        tools = [argument for argument in command.arguments if argument.relation in ("with", "in")]
        washer = self._house.make_requirement(vocabulary.WASHER)
        for tool in tools:
            if any(map(washer.accepts, self._resolver.find_candidates(tool.phrases[0]).tiers[0])):
                check_no_arguments(command, [tool, *(a for a in command.arguments if a.relation == "from")])
                return self._transport.map_machine(command, vocabulary.WASHER, tool.phrases[0])
        tools = [argument for argument in tools if argument.relation == "with"]
        command = replace(command, arguments=tuple(a for a in command.arguments if a not in tools))
        entities = self._navigation.resolve_objects(command, self._house.make_requirement("CLEAN"))
        phrases = [phrase for argument in tools for phrase in argument.phrases]
        instruments = (
            self._resolver.resolve_list(phrases, self._house.make_requirement("GRAB")) if tools else []
        )
        intents = [Intent(Topic.ACT, "GRAB", (instrument,)) for instrument in instruments]
        verb = vocabulary.SCRIPT_VERB_BY_ACTION.get(action, "WIPE" if tools else "")
        for entity in entities:
            intents.append(Intent(Topic.STATE, "CLEAN", (entity,)))
            # If the object is not dirty, the goal alone would let the robot do nothing.
            if (
                verb in CLEANING_VERBS
                and (tools or "dirty" not in entity.attributes)
                and not self._match.is_state
            ):
                intents.append(Intent(Topic.ACT, verb, (entity,)))
        return intents

    def _map_treatment(self, action: str, command: Command) -> list[Intent]:
        appliances = [argument for argument in command.arguments if argument.relation in ("in", "with", "on")]
        if action == "cool":
            fridge = Argument("in", (Phrase.from_name("fridge"),))
            arguments = command.arguments if appliances else (*command.arguments, fridge)
            return self._transport.map_placement(replace(command, arguments=arguments))
        is_toasting = command.verb.startswith("toast")
        if not appliances and (action != "heat" or (is_toasting and any(map(is_anaphoric, command.themes)))):
            raise UnknownActionError(f"{quote_text(command.text)} does not say which appliance to use")
        check_no_arguments(
            command, [*appliances[:1], *(a for a in command.arguments if a.relation == "from")]
        )
        machine = (
            appliances[0].phrases[0]
            if appliances
            else Phrase.from_name("toaster" if is_toasting else "microwave")
        )
        return self._transport.map_machine(command, vocabulary.HEATER, machine)

    def _map_consumption(self, command: Command) -> list[Intent]:
        constraint = ArgumentConstraint("is neither food nor drink", ("EATABLE", "DRINKABLE"))
        entities = self._navigation.resolve_objects(command, self._house.make_requirement(constraint))
        return [
            Intent(Topic.ACT, "EAT" if "eatable" in each.attributes else "DRINK", (each,))
            for each in entities
        ]

    def _map_script_action(self, verb: str, command: Command) -> list[Intent]:
        if verb == "LOOKAT" and command.arguments and command.arguments[0].relation == "for":
            return self._navigation.map_navigation("find", promote_argument(command, "for"))
        if verb in ("PUSH", "PULL") and any(map(is_destination, command.arguments)):
            return self._transport.map_placement(command)
        if verb == "CUT":
            arguments = (a for a in command.arguments if a.phrases[0].words[-1:] != ("knife",))
            command = replace(command, arguments=tuple(arguments))
        command = promote_argument(command, "at", "to", "on", "from", "of", "with")
        intents: list[Intent] = []
        if command.themes and command.themes[0].words in (("something",), ("anything",)):
            anything = Phrase(("something", verb.lower()), "something", Quantifier.INDEFINITE)
            command = replace(command, themes=(anything,))
        if verb in ("READ", "WATCH") and command.arguments and command.themes:
            seat = command.arguments[-1]
            if not self._resolver.find_candidates(seat.phrases[0]).tiers[0][0].is_room:
                intents = self._navigation.map_posture("sit", replace(command, themes=(), arguments=(seat,)))
                command = replace(command, arguments=command.arguments[:-1])
        for entity in self._navigation.resolve_objects(command, self._house.make_requirement(verb)):
            if verb == "WATCH" and not command.is_negated and self._house.can_apply("SWITCHON", entity):
                intents.append(Intent(Topic.STATE, "ON", (entity,)))
            if verb in ("WATCH", "LOOKAT") and not command.is_negated:
                intents.append(Intent(Topic.FACE, "FACING", (entity,)))
            intents.append(Intent(Topic.ACT, verb, (entity,)))
        return intents
