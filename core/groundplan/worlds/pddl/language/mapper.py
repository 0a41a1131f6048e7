"""Maps commands to the goals of a PDDL domain."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

from groundplan.errors import quote_text
from groundplan.language.commands import Argument, Command, InstructionError, Phrase, Quantifier
from groundplan.language.discourse import Discourse
from groundplan.language.interpreter import GroundStep
from groundplan.language.morphology import iter_stems
from groundplan.language.resolver import Resolver
from groundplan.language.scene_index import Entity
from groundplan.language.verbs import COMMON_STATES, UnknownActionError, iter_verb_forms
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.pddl.language import vocabulary
from groundplan.worlds.pddl.language.actions import map_frames
from groundplan.worlds.pddl.language.binding import Objective
from groundplan.worlds.pddl.language.frames import Frame, find_frames
from groundplan.worlds.pddl.language.movement import DESTINATION_RELATIONS, MovementMapper, forbid_literals
from groundplan.worlds.pddl.language.quantities import Comparison, map_comparison
from groundplan.worlds.pddl.language.scene_index import PddlSceneIndex
from groundplan.worlds.pddl.language.senses import Closeness, get_noun_key, split_symbol
from groundplan.worlds.pddl.language.sequencing import build_interpretation

_Strategy = Callable[[], list[Objective]]
_NEUTRAL_PARTICLES = ("back", "again", "over", "respectively", "all", "fully", "yourself", "itself")
_MODAL_PREFIX = re.compile(r"^(?:should|must|(?:has|have|needs?) to) (?!be\b)")
_STATIVE_ACTIONS = ("want", "keep", "leave", "get", "put")


class PddlMapper:
    """The `GoalMapper` of the PDDL world, for `scene`."""

    def __init__(self, scene: PddlSceneIndex) -> None:
        self.scene = scene
        self.comparisons: Mapping[str, Comparison] = {}
        """The comparison that each placeholder in the current instruction stands for."""

    @cached_property
    def verbs(self) -> Mapping[str, str]:
        """The verbs of the domain's operators and of general English. Only the former are suggested."""
        phrases = (phrase for group in vocabulary.SENSES.values() for phrase in group)
        general = dict.fromkeys((*vocabulary.MOVEMENT_VERBS, *phrases), "do")
        names = (
            name for each in self.scene.domain.operators for name in self.scene.get_symbol_names(each.name)
        )
        own = {verb: verb for name in names if (verb := get_operator_verb(name))}
        return own | {phrase: action for phrase, action in general.items() if phrase not in own}

    def map_command(self, command: Command, resolver: Resolver) -> Sequence[Objective]:
        """Return the objectives of `command`, using every part of it."""
        if command.state in self.scene.by_id and command.verb:  # "paint it blue"
            argument = Argument("with", (Phrase.from_name(command.state),))
            command = replace(command, state="", arguments=(*command.arguments, argument))
        elif not command.verb and [each.relation for each in command.arguments] == [
            "for"
        ]:  # "a tea for table 2"
            command = replace(command, arguments=(Argument("to", command.arguments[0].phrases),))
        elif command.verb not in vocabulary.MOVEMENT_VERBS:
            command = replace(command, verb=_MODAL_PREFIX.sub("", command.verb))
        action = _find_movement(command.verb or "want", command.particles)
        state = command.state
        if comparison := self.comparisons.get(state):
            return [map_comparison(self.scene, comparison, command, resolver, action)]
        if not self.comparisons.keys().isdisjoint(command.text.split()):
            raise InstructionError("cannot tell what a number is compared with")
        if not state and not action and _find_movement(command.verb or "want", ()) in _STATIVE_ACTIONS[:3]:
            action, state = _find_movement(command.verb or "want", ()), " ".join(command.particles)
            command = replace(command, particles=())
        if not state:
            verb = " ".join([command.verb, *(p for p in command.particles if p not in _NEUTRAL_PARTICLES)])
            objectives = self._map_verb(verb, action, command, resolver)
        elif action in _STATIVE_ACTIONS:
            before, objectives = resolver.discourse, []
            for part in state.split(" and "):
                resolver.discourse = before
                objectives += self._map_state(part, replace(command, state=part), resolver)
        else:  # "turn it on", "wipe it clean"
            objectives = self._map_verb(f"{command.verb} {state}", None, replace(command, state=""), resolver)
        if action == "keep" or "stay" in command.copula or "remain" in command.copula:
            kept = [
                each.negate()
                for objective in objectives
                for each in objective.literals
                if self.scene.is_true(each)
            ]
            objectives.append(forbid_literals(self.scene, kept))
        return objectives

    def build_interpretation(
        self, steps: Sequence[GroundStep[Objective]], discourse: Discourse
    ) -> Interpretation:
        """Return the goals of all `steps`."""
        return build_interpretation(self.scene, steps, discourse)

    def _map_state(self, state: str, command: Command, resolver: Resolver) -> list[Objective]:
        """Map `I want it inspected` like `inspect it`. `It must not be open` requires the opposite."""
        first, *particles = state.split()
        action = COMMON_STATES.get(state) if state not in ("on", "off", "out") else None
        action = action or _find_movement(first, particles)
        if command.is_negated and not command.arguments:
            objectives = self._map_verb(state, None, replace(command, is_negated=False), resolver)
            return [
                Objective((objective.literals[0].negate(),)) for objective in objectives if objective.literals
            ]
        return self._map_verb(state, action, command, resolver)

    def _map_verb(
        self, verb: str, action: str | None, command: Command, resolver: Resolver
    ) -> list[Objective]:
        before, errors = resolver.discourse, []
        for strategy in self._iter_strategies(verb, action, command, resolver):
            try:
                return strategy()
            except InstructionError as error:
                resolver.discourse = before
                errors.append(error)
        if errors:
            raise errors[0]
        raise UnknownActionError(
            f"the domain has no action or predicate for {quote_text(verb or command.text)}"
        )

    def _iter_strategies(
        self, verb: str, action: str | None, command: Command, resolver: Resolver
    ) -> Iterator[_Strategy]:
        """Yield the ways to map `command`, the most literal first."""
        head, *particles = verb.split() or [""]
        frames = find_frames(self.scene, verb) if verb else []
        if not frames and particles in (["up"], ["down"], ["out"], ["off"]) and action in (None, "take"):
            frames = [each for each in find_frames(self.scene, head) if particles[0] in ("up", "down")]
        exact = [frame for frame in frames if frame.closeness == Closeness.SAME and not frame.is_assertion]
        is_plain = not vocabulary.PLAIN_VERBS.isdisjoint(iter_stems(head))
        has_destination = any(each.relation in DESTINATION_RELATIONS for each in command.arguments)
        first = [frame for frame in exact if not is_plain or (frame.effect and not has_destination)]
        if first:
            yield partial(self._map_frames, first, verb, command, resolver)
        if movement := self._select_movement(head, action, command, resolver):
            yield movement
        is_general = not vocabulary.GENERAL_VERBS.isdisjoint(iter_stems(head)) or not exact
        rest = [f for f in frames if f not in first and (is_general or f.closeness == Closeness.SAME)]
        if any(f.closeness == Closeness.SAME for f in frames):  # `damage` means `damaged`, not `not repaired`
            rest = [f for f in rest if f.closeness == Closeness.SAME or not f.is_assertion]
        if rest and not (is_plain and has_destination and action == "take"):
            yield partial(self._map_frames, rest, verb, command, resolver)
        if verb and not (frames or movement) and command.themes and command.arguments:
            # In "plug it into the charger", the preposition is the particle of `plug-in`.
            phrasal = f"{verb} {command.arguments[-1].relation}"
            if frames := find_frames(self.scene, phrasal):
                yield partial(self._map_frames, frames, phrasal, command, resolver)
        if (
            not (vocabulary.LIGHT_VERBS | {"want", "need"}).isdisjoint(iter_stems(head))
            and len(command.themes) == 1
        ):
            theme = command.themes[0]
            for noun in reversed(theme.words):
                if frames := find_frames(self.scene, noun, is_noun=True):
                    named = [frame._replace(nouns=frame.nouns | _get_keys(noun)) for frame in frames]
                    yield partial(self._map_frames, named, noun, command, resolver)

    def _map_frames(
        self, frames: Sequence[Frame], verb: str, command: Command, resolver: Resolver
    ) -> list[Objective]:
        objectives = map_frames(self.scene, frames, verb, command, resolver)
        if command.is_negated:
            # `Do not open any doors` is about those that are closed.
            pending = [each for each in objectives if not any(map(self.scene.is_true, each.literals))]
            return [forbid_literals(self.scene, objective.literals) for objective in pending or objectives]
        return objectives

    def _select_movement(
        self, verb: str, action: str | None, command: Command, resolver: Resolver
    ) -> _Strategy | None:
        arguments = command.arguments
        if action in ("fill", "put") and command.themes and [each.relation for each in arguments] == ["with"]:
            if action == "fill" or verb == "load":  # "load the truck with the crates"
                command = replace(
                    command, themes=arguments[0].phrases, arguments=(Argument("in", command.themes),)
                )
        elif (
            (action == "empty" or verb == "unload")
            and not arguments
            and self._are_containers(command, resolver)
        ):
            contents = Phrase(
                ("everything",), command.text, Quantifier.ALL, modifiers=(Argument("in", command.themes),)
            )
            command, action = replace(command, themes=(contents,)), "remove"
        mapper = MovementMapper(self.scene, command, resolver)
        has_destination = any(each.relation in DESTINATION_RELATIONS for each in command.arguments)
        if action in ("avoid", "spare"):
            return None if command.is_negated else mapper.map_avoidance
        if action == "go" or (
            action in ("put", "get", "want", "keep") and self._is_travel(verb, command, resolver)
        ):
            return mapper.map_travel
        if command.is_negated and not has_destination:
            return mapper.map_avoidance if action in ("use", "touch", "take", "put", "get") else None
        if action in ("take", "get", "find", "remove"):
            is_transfer = any(
                each.relation == "to" or each.preposition.endswith("to") for each in command.arguments
            )
            if not is_transfer and not (has_destination and verb in ("bring", "unload", "offload")):
                return partial(mapper.map_fetch, is_removal=action == "remove", is_search=action == "find")
            return mapper.map_placement if action != "find" else None
        if not has_destination and (action == "release" or (action == "leave" and resolver.discourse.room)):
            return mapper.map_release
        return mapper.map_placement if action in (*_STATIVE_ACTIONS, "release", "stack", "fill") else None

    def _is_travel(self, verb: str, command: Command, resolver: Resolver) -> bool:
        """Tell `move to the dock` and `send the robot to the dock` from `move the box to the dock`."""
        if not command.themes:
            return not vocabulary.SELF_MOVING_VERBS.isdisjoint(iter_stems(verb))
        if [theme.words for theme in command.themes] == [("robot",)]:
            return True
        return set(self.scene.agents).issuperset(_find_entities(command, resolver) or [None])

    def _are_containers(self, command: Command, resolver: Resolver) -> bool:
        entities = _find_entities(command, resolver)
        return bool(entities) and all(self.scene.get_contents(each) for each in entities)


def _find_entities(command: Command, resolver: Resolver) -> list[Entity]:
    try:
        return [entity for theme in command.themes for entity in resolver.find_candidates(theme).tiers[0]]
    except InstructionError:
        return []


def _get_keys(noun: str) -> frozenset[str]:
    return frozenset(map(get_noun_key, split_symbol(noun)))


def _find_movement(verb: str, particles: Sequence[str]) -> str | None:
    """Return the general action of `verb` with `particles`, such as `put` or `go`, or None."""
    kept = [word for word in particles if word not in _NEUTRAL_PARTICLES]
    phrases = [[verb, *particles], [verb, *kept], *[[verb]] * (kept in (["up"], ["down"]))]
    forms = (form for phrase in phrases for form in iter_verb_forms(" ".join(phrase)))
    return next(
        (vocabulary.MOVEMENT_VERBS[form] for form in forms if form in vocabulary.MOVEMENT_VERBS), None
    )


def get_operator_verb(name: str) -> str:
    """Return the verb with which the operator `name` starts, with its particle: `pick up`, `unlock`."""
    words = split_symbol(name)
    if words[:1] == ("not",) and words[1:]:
        return f"un{words[1]}"
    return " ".join(words[: 2 if vocabulary.PARTICLES.intersection(words[1:2]) else 1])
