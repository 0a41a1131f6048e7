"""Maps the commands that say where objects go."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise, product

from groundplan.errors import quote_text
from groundplan.language.commands import (
    Argument,
    Command,
    InstructionError,
    Phrase,
    Quantifier,
    restrict_themes,
)
from groundplan.language.placement import check_no_arguments, resolve_placements
from groundplan.language.resolver import Resolver
from groundplan.language.scene_index import Entity, Requirement
from groundplan.logic.atoms import Fact
from groundplan.worlds.behavior.language.claims import DEPARTURE, EXCLUSION, FORBIDDEN, STATED, Claim
from groundplan.worlds.behavior.language.object_index import SUPPORT_RELATIONS, ObjectIndex
from groundplan.worlds.behavior.language.vocabulary import CONTAINERS, SURFACES

PREDICATE_BY_RELATION = {
    **{"in": "inside", "on": "ontop", "near": "nextto", "under": "under", "touching": "touching"},
    **dict.fromkeys(("to", "at", "among", "per"), ""),
}
"""An empty predicate depends on the destination."""
MOVABLE = Requirement(lambda entity: entity.is_portable, "rests on nothing in the scene, so it may be fixed")
_NO_ROOM = Requirement(lambda entity: not entity.is_room, "is a room; name an object in it")
_RECIPROCALS = ("each other", "one another")


class PlacementMapper:
    """Maps one command in `scene`, resolving its phrases with `resolver`. Raises `InstructionError`."""

    def __init__(self, scene: ObjectIndex, resolver: Resolver) -> None:
        self._scene = scene
        self._resolver = resolver

    def map_placement(
        self, command: Command, *, is_state: bool = False, is_stack: bool = False
    ) -> list[Claim]:
        """Map a command that sends its themes to each of its destinations. `is_state` describes a result."""
        resolver = self._resolver
        command = restrict_themes(command, "from")
        destinations = [
            argument for argument in command.arguments if argument.relation in PREDICATE_BY_RELATION
        ]
        if not destinations and {"in", "inside", "top"}.intersection(command.particles):
            destinations = [Argument("on" if "top" in command.particles else "in", (Phrase.from_name("it"),))]
        if not resolver.is_lenient:
            check_no_arguments(command, destinations)
        mutual = [argument for argument in destinations if argument.phrases[0].text in _RECIPROCALS]
        destinations = [argument for argument in destinations if argument not in mutual]
        chain = "nextto" if "side" in command.particles else "ontop" * (is_stack and not destinations)
        chain = PREDICATE_BY_RELATION[mutual[0].relation] if mutual else chain
        if not destinations and not chain:
            raise InstructionError(f"{quote_text(command.text)} does not say where the object goes")
        claims: list[Claim] = []
        themes: list[Entity] = []
        before = resolver.discourse
        for destination in self._select_destinations(command, destinations):
            if themes:  # a further destination of the same objects
                gathered = tuple(themes)
                resolver.discourse = replace(resolver.discourse, current=before.current, gathered=gathered)
                command = replace(command, themes=(Phrase.from_name("them"),), has_alternative_themes=False)
            is_denied = command.is_negated or destination.is_negated
            pairs = resolve_placements(
                resolver, command, destination, None if is_denied else MOVABLE, _NO_ROOM
            )
            themes = list(dict.fromkeys(theme for theme, _ in pairs))
            for theme, target in pairs:
                fact = self.build_fact(destination.relation, theme, target)
                claims.append(Claim(fact.negate() if is_denied else fact))
                if command.is_negated and not is_state and not self._scene.is_true(fact):
                    claims.append(Claim(fact, FORBIDDEN))
            claims += self._suggest_placements(destination, pairs)
        _check_compatible(claims)
        if is_stack and len(themes) > 1 and not resolver.is_lenient:
            raise InstructionError("cannot tell whether the objects go on each other or side by side")
        themes = themes or resolver.resolve_themes(command, MOVABLE)
        if not command.is_negated:
            gathered = tuple(entity for entity in before.gathered if entity not in themes)
            resolver.discourse = replace(
                resolver.discourse, gathered=gathered, placed=(*before.placed, *themes)
            )
        return claims + (self._chain_objects(command, themes, chain) if chain else [])

    @staticmethod
    def _select_destinations(command: Command, destinations: list[Argument]) -> list[Argument]:
        """Of alternatives, take the first. In `in or on the box`, the first borrows its object."""
        selected = []
        for index, destination in enumerate(destinations):
            following = destinations[index + 1 : index + 2]
            if following and following[0].is_alternative and destination.phrases[0] == Phrase.from_name("it"):
                destination = replace(destination, phrases=following[0].phrases)
            if index and destination.is_alternative:
                if not (command.is_negated or destinations[0].is_negated):
                    continue
                destination = replace(destination, is_negated=destinations[0].is_negated)
            selected.append(destination)
        return selected

    @staticmethod
    def _chain_objects(command: Command, themes: list[Entity], predicate: str) -> list[Claim]:
        if len(themes) < 2 or command.is_negated or predicate not in ("nextto", "touching", "ontop"):
            raise InstructionError(f"cannot tell how the objects of {quote_text(command.text)} are arranged")
        claims = []
        is_by_type = "same" in command.text.split()  # "groceries of the same type"
        for _, group in groupby(themes, key=lambda theme: theme.types[0] if is_by_type else ""):
            names = [theme.id for theme in group]
            claims += [Claim(Fact(predicate, (later, earlier))) for earlier, later in pairwise(names)]
            if predicate != "ontop" and len(names) > 1:
                claims.append(Claim(Fact(predicate, (names[0], names[1])), "mutual"))
        return claims

    def _suggest_placements(self, destination: Argument, pairs: list[tuple[Entity, Entity]]) -> list[Claim]:
        """Return the hints in `separate jars`, and in `the sack on the floor` when it is elsewhere."""
        claims = []
        if destination.phrases[0].quantifier == Quantifier.DISTINCT and len(pairs) == 2:
            for (theme, _), (_, other) in zip(pairs, reversed(pairs), strict=True):
                claims.append(Claim(self.build_fact(destination.relation, theme, other).negate(), "apart"))
        for modifier in destination.phrases[0].modifiers if self._resolver.is_lenient else ():
            if modifier.relation in PREDICATE_BY_RELATION:
                anchor = self._resolver.find_candidates(modifier.phrases[0]).tiers[0][0]
                movable = (target for _, target in pairs if target.is_portable and not anchor.is_room)
                claims += [
                    Claim(self.build_fact(modifier.relation, each, anchor), "described") for each in movable
                ]
        return claims

    def map_removal(self, entities: Sequence[Entity], source: Phrase | None = None) -> list[Claim]:
        """Return the claims that take `entities` off their supports, and out of each of a plural `source`."""
        claims = []
        if source and (candidates := self._resolver.find_candidates(source)).is_plural:
            for entity, holder in product(entities, candidates.tiers[0]):
                if holder not in self._scene.get_ancestors(entity) and not holder.is_room:
                    claims.append(Claim(self.build_fact("to", entity, holder).negate(), EXCLUSION))
        for entity in entities:
            for anchor in self._scene.get_anchors(entity, "in", "on"):
                facts = (Fact(relation, (entity.id, anchor.id)) for relation in SUPPORT_RELATIONS)
                claims += [Claim(fact.negate(), DEPARTURE) for fact in facts if self._scene.is_true(fact)]
        return claims

    def map_absence(self, command: Command) -> list[Claim]:
        """Map `keep the books off the floor`."""
        arguments = tuple(
            replace(argument, preposition="to", is_negated=True) for argument in command.arguments
        )
        return [
            claim
            for claim in self.map_placement(replace(command, arguments=arguments))
            if claim.basis == STATED
        ]

    def build_fact(self, relation: str, theme: Entity, target: Entity) -> Fact:
        """Return the fact that `theme` has the spoken `relation` to `target`."""
        predicate, heads = PREDICATE_BY_RELATION[relation], self._scene.get_heads(target)
        if "floor" in target.types and predicate in ("inside", "ontop", ""):
            predicate = "onfloor"
        elif not predicate:
            opens = self._scene.has_state(target, "open") and heads.isdisjoint(("door", "window"))
            is_container = opens or not heads.isdisjoint(CONTAINERS)
            predicate = "inside" if is_container else "nextto" if heads.isdisjoint(SURFACES) else "ontop"
        return Fact(predicate, (theme.id, target.id))


def _check_compatible(claims: list[Claim]) -> None:
    """An object has one support, and what is inside a container is next to nothing else."""
    first_facts: dict[str, Fact] = {}
    for fact in (claim.fact for claim in claims if claim.basis == STATED and claim.fact.positive):
        first = first_facts.setdefault(fact.args[0], fact)
        has_two_supports = first.predicate in SUPPORT_RELATIONS and fact.predicate in SUPPORT_RELATIONS
        if first != fact and (has_two_supports or first.predicate == "inside"):
            raise InstructionError(f"{first} and {fact} cannot both hold")
