"""Grounds the goals of an action prompt, which give class names without ids.

If several objects share the class name, the goal applies to all of them when that is satisfiable, and
otherwise to the most probable one.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from groundplan.logic.atoms import Fact
from groundplan.worlds.virtualhome.affordances import has_affordance
from groundplan.worlds.virtualhome.graph import SceneObject
from groundplan.worlds.virtualhome.partial_scene import PartialGraph
from groundplan.worlds.virtualhome.preconditions import make_fact
from groundplan.worlds.virtualhome.vocabulary import HANDS, OPPOSITE


class ClassGoal(NamedTuple):
    """An ungrounded goal: `subject` and `target` are class names. `target` is None for a state goal."""

    predicate: str
    subject: str
    target: str | None = None


def ground_goals(partial_graph: PartialGraph, goals: list[ClassGoal]) -> list[Fact]:
    """Return `goals` as facts over the objects of `partial_graph`.

    Adds a synthetic object to `partial_graph` for each unlisted class, and records ambiguous relation goals
    in its `grounding_assumptions`.
    """
    evidence = _GroundingEvidence(partial_graph)
    robot = partial_graph.get_robot()
    facts: list[Fact] = []
    moves: dict[str, list[ClassGoal]] = defaultdict(list)
    for goal in goals:
        if goal.target is None:
            facts += _ground_state_goal(evidence, goal, goals)
        elif goal.predicate in HANDS:
            moves[goal.target].append(goal)
        elif goal.subject == robot.class_name:
            facts.append(make_fact(goal.predicate, robot, evidence.select_destination(goal.target, robot)))
        else:
            moves[goal.subject].append(goal)
    for class_name, placement_goals in moves.items():
        facts += _ground_placement_goals(evidence, class_name, placement_goals)
    class_counts = Counter(obj.class_name for obj in partial_graph.objects.values())
    for grounded in facts:
        if len(grounded.args) == 2 and any(
            class_counts[name.rpartition(".")[0]] > 1 for name in grounded.args
        ):
            partial_graph.grounding_assumptions.append(
                f"of the things that share a name, the goal means those in {grounded}"
            )
    return list(dict.fromkeys(facts))


class _GroundingEvidence:
    """Ranks objects of one class.

    A prompt lists only the edges that the task removes, which identifies the moved objects.
    """

    def __init__(self, partial_graph: PartialGraph) -> None:
        self.partial_graph = partial_graph
        robot = partial_graph.get_robot().id
        object_edges = [
            (a, name, b) for a, name, b in partial_graph.edges if robot not in (a, b) or name in HANDS
        ]
        self._moved_ids = {b if name in HANDS else a for a, name, b in object_edges if name != "CLOSE"}
        self._removed_edge_counts = Counter(a for a, _, _ in object_edges)
        self._removed_edges = {(a, b) for a, _, b in partial_graph.edges}
        self._destinations: dict[tuple[str, SceneObject], SceneObject] = {}
        self._ids_with_edges = {end for a, _, b in partial_graph.edges for end in (a, b)}

    def get_instances(self, class_name: str) -> list[SceneObject]:
        """Return the objects of `class_name`, adding a synthetic one if there is none."""
        return self.partial_graph.get_objects_by_class(class_name) or [
            self.partial_graph.add_synthetic_object(class_name)
        ]

    def rank_moved_objects(self, class_name: str) -> list[SceneObject]:
        """Return the objects of `class_name`, most probably moved first."""
        return sorted(
            self.get_instances(class_name),
            key=lambda t: (t.id not in self._moved_ids, -self._removed_edge_counts[t.id]),
        )

    def filter_equally_probable(self, objects: list[SceneObject]) -> list[SceneObject]:
        """Return the grabbable `objects` with direct evidence of being moved, or with as many removed edges
        as the first.
        """
        threshold = self._removed_edge_counts[objects[0].id]
        return [
            t
            for t in objects
            if has_affordance("GRAB", t)
            and (t.id in self._moved_ids or self._removed_edge_counts[t.id] >= threshold)
        ]

    def select_destination(self, class_name: str, moved_object: SceneObject) -> SceneObject:
        """Return the most probable destination of `class_name` for `moved_object`.

        An object that `moved_object` leaves is improbable. One that is listed without any edge is probable,
        since it must gain one.
        """

        def get_penalty(obj: SceneObject) -> tuple[bool, ...]:
            is_origin = (moved_object.id, obj.id) in self._removed_edges
            return (
                obj == moved_object,
                is_origin,
                obj.id in self._ids_with_edges,
                obj in self._destinations.values(),
            )

        if (class_name, moved_object) not in self._destinations:
            self._destinations[class_name, moved_object] = min(
                self.get_instances(class_name), key=get_penalty
            )
        return self._destinations[class_name, moved_object]


def _ground_state_goal(evidence: _GroundingEvidence, goal: ClassGoal, goals: list[ClassGoal]) -> list[Fact]:
    objects = evidence.get_instances(goal.subject)
    opposite = goal._replace(predicate=OPPOSITE.get(goal.predicate, ""))
    if opposite in goals:  # Opposite goals apply to different objects.
        objects = objects[:1] if goals.index(goal) < goals.index(opposite) else objects[-1:]
    return [make_fact(goal.predicate, obj) for obj in objects]


def _ground_placement_goals(
    evidence: _GroundingEvidence, class_name: str, goals: list[ClassGoal]
) -> list[Fact]:
    objects = evidence.rank_moved_objects(class_name)
    placements = [goal for goal in goals if goal.predicate != "CLOSE"] or goals
    pairs = [(objects[index % len(objects)], goal) for index, goal in enumerate(placements)]
    if len(set(placements)) == 1 and placements[0].predicate not in HANDS:
        pairs += [(obj, placements[0]) for obj in evidence.filter_equally_probable(objects)]
    for goal in goals:
        if goal not in placements:  # A CLOSE goal follows from placing an object at the same target.
            placed_objects = [obj for obj, placement in pairs if placement.target == goal.target]
            pairs += [(obj, goal) for obj in placed_objects or objects[:1]]
    return [
        make_fact(goal.predicate, evidence.partial_graph.get_robot(), obj)
        if goal.predicate in HANDS
        else make_fact(goal.predicate, obj, evidence.select_destination(goal.target or "", obj))
        for obj, goal in pairs
    ]
