"""Interprets VirtualHome observations: the resulting scene, and whether the last action succeeded."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from groundplan.errors import InvalidRequest, create_field_error
from groundplan.io.files import is_json
from groundplan.logic.atoms import Fact
from groundplan.logic.observation import ObservationContent
from groundplan.planning.problem import parse_entries
from groundplan.worlds.changes import ChangedScene, SceneChange
from groundplan.worlds.fact_world import reattribute_scene_error
from groundplan.worlds.virtualhome.episodes.snapshots import build_graph_from_state
from groundplan.worlds.virtualhome.graph import SceneGraph
from groundplan.worlds.virtualhome.preconditions import make_fact
from groundplan.worlds.virtualhome.scene import VirtualHomeScene, parse_scene
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.vocabulary import HANDS, OPPOSITE


class SceneObservation(Protocol):
    """A full or partial observation of the scene."""

    def evaluate_fact(self, fact: Fact) -> bool | None:
        """Return whether `fact` is observed to hold, or None if the observation does not determine it."""

    def build_scene_graph(self, expected: State) -> SceneGraph:
        """Return the observed scene graph, using `expected` for everything that was not observed."""


def parse_scene_graph(field: str, graph: Any) -> VirtualHomeScene:
    """Parse `graph`, an object or JSON text. Errors are attributed to the request field `field`."""
    try:
        return parse_scene(memoryview(graph.encode(errors="replace")) if isinstance(graph, str) else graph)
    except InvalidRequest as error:
        raise reattribute_scene_error(field, error) from None


def is_scene_graph(observation: ObservationContent) -> bool:
    """Return whether `observation` is an object or JSON text, as opposed to facts."""
    return isinstance(observation, dict) or (isinstance(observation, str) and is_json(observation))


def has_action_succeeded(observed: SceneObservation, added: Sequence[Fact], deleted: Sequence[Fact]) -> bool:
    """Return whether `observed` confirms at least as many of the effects `added` and `deleted` as
    it refutes.
    """
    truth_values = [observed.evaluate_fact(change) for change in (*added, *map(Fact.negate, deleted))]
    return truth_values.count(True) >= truth_values.count(False)


class FullObservation:
    """An observation that consists of the complete scene graph."""

    def __init__(self, scene: VirtualHomeScene) -> None:
        self._scene = scene

    def evaluate_fact(self, fact: Fact) -> bool | None:
        """Return whether `fact` holds in the graph, or None if one of its objects is absent."""
        try:
            return self._scene.evaluate_fact(self._scene.initial_state, fact)
        except KeyError:  # The object no longer exists.
            return None

    def build_scene_graph(self, expected: State) -> SceneGraph:
        """Return the observed graph; `expected` is ignored."""
        return self._scene.graph


class PartialObservation:
    """An observation that lists some current facts. All other facts keep their predicted values."""

    def __init__(self, scene: VirtualHomeScene, observation: ObservationContent) -> None:
        texts = filter(str.strip, observation.splitlines()) if isinstance(observation, str) else observation
        self._facts = dict.fromkeys(parse_entries("observation", texts, scene.parse_fact))
        for observed_fact in self._facts:
            if observed_fact.positive and self.evaluate_fact(observed_fact.negate()):
                raise create_field_error("observation", f"contains both {observed_fact} and its negation")

    def evaluate_fact(self, fact: Fact) -> bool | None:
        """Return the value of `fact` that the listed facts state or imply, or None."""
        predicate, args, positive = fact
        has_opposite = len(args) == 1 and Fact(OPPOSITE.get(predicate, ""), args) in self._facts
        if has_opposite or Fact(predicate, args, False) in self._facts:
            return not positive
        if predicate in HANDS and Fact("HOLDS", args, False) in self._facts:
            return not positive
        return positive if Fact(predicate, args) in self._facts else None

    def build_scene_graph(self, expected: State) -> SceneGraph:
        """Return the graph of `expected`, corrected by the listed facts."""
        scene = VirtualHomeScene(build_graph_from_state(expected))
        new_facts = [
            observed_fact
            for observed_fact in self._facts
            if not scene.evaluate_fact(scene.initial_state, observed_fact)
        ]
        if not new_facts:
            return scene.graph
        outdated = {
            old_fact
            for new_fact in new_facts
            for old_fact in _find_invalidated_facts(scene, new_fact)
            if old_fact not in self._facts
        }
        added = [str(new_fact) for new_fact in new_facts if new_fact.positive]
        change = SceneChange.model_construct(removed=sorted(map(str, outdated)), added=added)
        try:
            return parse_scene(ChangedScene(scene, [change])).graph
        except InvalidRequest as error:
            raise create_field_error("observation", error.detail.partition(": ")[2]) from None


def _find_invalidated_facts(scene: VirtualHomeScene, new_fact: Fact) -> Iterator[Fact]:
    """Yield the facts of `scene` that `new_fact` invalidates, such as a moved object's previous location."""
    state, (predicate, args, positive) = scene.initial_state, new_fact
    if not positive:
        names = HANDS if predicate == "HOLDS" else [predicate]
        yield from (old_fact for name in names if scene.evaluate_fact(state, old_fact := Fact(name, args)))
        return
    if len(args) == 1 or predicate not in ("ON", "INSIDE", *HANDS):
        return
    source, target = (scene.graph.objects_by_name[name] for name in args)
    moved_object = target if predicate in HANDS else source
    for name in ("ON", "INSIDE"):
        locations = state.get_objects(state.get_relation(name).get_targets(moved_object.id))
        yield from (
            make_fact(name, moved_object, location)
            for location in locations
            if location.is_room == target.is_room
        )
    if not (target.is_room and state.is_held(moved_object)):
        for other in state.get_objects(state.close.get_targets(moved_object.id)):
            yield make_fact("CLOSE", moved_object, other)
            yield from [make_fact("CLOSE", other, moved_object)] * state.close.has_edge(
                other.id, moved_object.id
            )
        yield from (
            make_fact(hand, state.robot, moved_object)
            for hand in HANDS
            if state.get_relation(hand).has_edge(state.robot.id, moved_object.id)
        )
