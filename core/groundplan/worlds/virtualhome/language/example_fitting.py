"""Fits a stored example's labels to a whole house, for a robot that will act on them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec

from groundplan.errors import Unsure, quote_text
from groundplan.language.commands import InstructionError, Phrase
from groundplan.language.discourse import Discourse
from groundplan.language.example_index import Example
from groundplan.language.interpreter import describe_ambiguity, format_reading
from groundplan.language.resolver import Resolver
from groundplan.language.scene_index import Entity
from groundplan.language.tokenizer import tokenize_instruction
from groundplan.logic.atoms import Action, Fact, parse_action, parse_fact
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.virtualhome.affordances import VERB_SIGNATURES, has_affordance
from groundplan.worlds.virtualhome.graph import normalize_class_name
from groundplan.worlds.virtualhome.language.example_voting import ground_labels
from groundplan.worlds.virtualhome.language.house_index import HouseIndex
from groundplan.worlds.virtualhome.language.intents import Intent
from groundplan.worlds.virtualhome.vocabulary import HANDS, OPPOSITE, ROOM_CLASSES


class ExampleFitter:
    """Fits examples to `house`, for `instruction`, whose literal clauses request `intents`."""

    def __init__(self, house: HouseIndex, instruction: str, intents: Sequence[Intent]) -> None:
        self._house = house
        named = [types for _, types in house.names.iter_names(tokenize_instruction(instruction))]
        self._named_classes = frozenset[str]().union(*named)
        rooms = [room for types in named if types and (room := house.by_type[min(types)][0]).is_room]
        mentions = tuple((entity,) for intent in intents for entity in intent.entities)
        self._discourse = Discourse(mentions, room=rooms[-1] if rooms else None)

    def fit_example(self, example: Example) -> Interpretation:
        """Return the goals of `example` in the house. Raises `Unsure` if an object is absent or ambiguous."""
        if example.objects:  # a user's own labels stay as they are
            example = self._trim_labels(example)
        try:
            interpretation, discourse = self._ground_example(example, {})
        except InstructionError as error:
            task = quote_text(example.title or example.instruction)
            raise Unsure(f"the nearest stored task is {task}, but: {error}", readings=[]) from None
        for ambiguity in discourse.ambiguities:
            readings = []
            for option in ambiguity.options:
                with suppress(InstructionError):
                    readings.append(
                        format_reading(self._ground_example(example, {ambiguity.text: option})[0])
                    )
            raise describe_ambiguity(ambiguity, readings)
        return interpretation

    def _ground_example(
        self, example: Example, choices: Mapping[str, Entity]
    ) -> tuple[Interpretation, Discourse]:
        resolver = Resolver(self._house, choices=choices)
        resolver.discourse = self._discourse
        interpretation = ground_labels(example, lambda name: self._resolve_name(resolver, example, name), 1.0)
        return self._bind_actions(interpretation) if example.objects else interpretation, resolver.discourse

    def _resolve_name(self, resolver: Resolver, example: Example, name: str) -> object:
        """Among several of a class, take the one that the instruction handles, or one in a room that it
        names.
        """
        graph = self._house.graph
        class_name, _, number = name.rpartition(".")
        if "character" in (normalize_class_name(name), normalize_class_name(class_name)):
            return graph.robot
        if class_name and number.strip().isdigit():
            try:
                return graph.find_object(name)
            except ValueError as error:
                raise InstructionError(str(error)) from None
        states = (fact.predicate for fact in map(parse_fact, example.goals) if fact.args == (name,))
        requirement = next(
            (self._house.make_requirement(state) for state in states if state in OPPOSITE), None
        )
        resolver.discourse = replace(resolver.discourse, current=())
        phrase = Phrase.from_name(self._house.names.get_spoken_name(normalize_class_name(name)))
        return resolver.resolve_list([phrase], requirement)[0]

    def _is_present(self, class_name: str) -> bool:
        match = self._house.names.find_name(self._house.names.get_spoken_name(class_name).split())
        return bool(match and match.tiers)

    def _trim_labels(self, example: Example) -> Example:
        """The benchmark's labels describe the end of a recording, so they hold more than anyone requested."""
        goals = list(map(parse_fact, example.goals))
        machines = {goal.args[0] for goal in goals if goal.predicate == "ON" and len(goal.args) == 1}
        containers = {obj.kind for obj in example.objects if "CONTAINERS" in obj.properties}
        kept = []
        for goal in goals:
            predicate, (first, *rest), _ = goal
            if predicate in ("OPEN", "PLUGGED_IN") or not ROOM_CLASSES.isdisjoint(rest):
                continue
            is_unrequested_hold = predicate in HANDS and rest[0] not in self._named_classes
            if is_unrequested_hold and (machines or (len(goals) > 1 and not self._is_present(rest[0]))):
                continue
            if rest and rest[0] in machines & containers and first != "character":
                if not self._is_present(first):  # the machine can run without it
                    continue
                goal = Fact("INSIDE", goal.args)  # the labels have ON for what goes into a machine
            kept.append(str(goal))
        return msgspec.structs.replace(example, goals=tuple(kept))

    def _bind_actions(self, interpretation: Interpretation) -> Interpretation:
        """Any object would satisfy a bare verb, so give it the one that the goals are about, or drop it."""
        goals = map(parse_fact, interpretation.goals)
        names = [goal.args[1] for goal in goals if goal.predicate in (*HANDS, "CLOSE", "FACING")]
        objects = [self._house.graph.objects_by_name[name] for name in names]
        actions = []
        for verb in (choices.partition("|")[0] for choices in interpretation.must_do):
            if not (signature := VERB_SIGNATURES.get(verb)):
                actions += [verb] * (verb in VERB_SIGNATURES)
            elif len(signature) == 1:
                actions += [str(Action(verb, (str(obj),))) for obj in objects if has_affordance(verb, obj)][
                    :1
                ]
        return replace(interpretation, must_do=tuple(actions))


def collect_entities(interpretation: Interpretation, house: HouseIndex) -> tuple[Entity, ...]:
    """Return the entities that the goals and actions of `interpretation` name, without the robot."""
    names = [name for goal in interpretation.goals for name in parse_fact(goal).args]
    actions = (action for choices in interpretation.must_do for action in choices.split("|"))
    names += [name for action in actions for name in parse_action(action).args]
    objects = (house.graph.objects_by_name[name] for name in dict.fromkeys(names))
    return tuple(house.get_entity(obj) for obj in objects if obj is not house.graph.robot)
