"""A scene graph of the few objects that a goal prompt or an example lists."""

from collections.abc import Sequence

from groundplan.language.example_index import ExampleObject
from groundplan.worlds.virtualhome.graph import SceneGraph, SceneObject
from groundplan.worlds.virtualhome.vocabulary import RELATIONS

RelationTargets = frozenset[tuple[str, str]]
"""Pairs of a relation and a class that it may point to. An empty set allows every pair."""


class PromptGraph(SceneGraph):
    """One node for each class in `objects`, since labels have no ids, and no edges.

    `targets` is the prompt's rule on the relations in an answer.
    """

    def __init__(self, objects: Sequence[ExampleObject], targets: RelationTargets = frozenset()) -> None:
        by_class = {"character": ExampleObject("character")} | {obj.kind: obj for obj in objects}
        nodes = {
            number: SceneObject(number, name, frozenset(obj.properties), frozenset(obj.states), obj.is_room)
            for number, (name, obj) in enumerate(sorted(by_class.items()), start=1)
        }
        super().__init__(nodes, {relation: {} for relation in RELATIONS})
        self.targets = targets


def get_relation_targets(graph: SceneGraph) -> RelationTargets:
    """Return the relation targets that the prompt of `graph` allows."""
    return graph.targets if isinstance(graph, PromptGraph) else frozenset()


def is_target_allowed(target: tuple[str, str] | None, targets: RelationTargets) -> bool:
    """Return whether `targets` allows `target`, which is None for a goal that is no relation."""
    return target is None or not targets or target in targets
