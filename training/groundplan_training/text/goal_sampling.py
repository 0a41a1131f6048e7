"""Samples small VirtualHome goals from the affordances of a scene's objects. Some goals have no plan."""

from collections.abc import Callable
from random import Random

from groundplan.worlds.virtualhome.affordances import VERB_SIGNATURES, has_affordance
from groundplan.worlds.virtualhome.generator import GeneratedTask
from groundplan.worlds.virtualhome.graph import SceneGraph, SceneObject
from groundplan.worlds.virtualhome.preconditions import make_fact
from groundplan.worlds.virtualhome.state import State

_INTERACTION_VERBS = (
    "DRINK",
    "READ",
    "TOUCH",
    "TYPE",
    "WATCH",
    "LOOKAT",
    "WASH",
    "RINSE",
    "GRAB",
    "PUSH",
    "SWITCHOFF",
)
_SIMILAR_VERBS = (
    ("LOOKAT", "WATCH"),
    ("READ", "LOOKAT"),
    ("TOUCH", "PUSH"),
    ("WASH", "RINSE", "SCRUB", "WIPE"),
)


def sample_goals(scene_graph: SceneGraph, rng: Random) -> GeneratedTask:
    """Return goal facts and required actions for `scene_graph`, from one to three goal templates sampled with
    `rng`.
    """
    sampler = _GoalSampler(scene_graph, rng)
    template_weights = {
        sampler.add_device_goal: 5,
        sampler.add_holding_goal: 5,
        sampler.add_placement_goal: 4,
        sampler.add_posture_goal: 2,
        sampler.add_proximity_goal: 2,
        sampler.add_action_goal: 2,
        sampler.add_screen_goal: 2,
        sampler.add_room_goal: 0.5,
        sampler.add_clothing_goal: 0.3,
    }
    for add_goal in rng.choices(
        list(template_weights), list(template_weights.values()), k=rng.choices([1, 2, 3], [12, 5, 1])[0]
    ):
        add_goal()
    facts = list(dict.fromkeys(sampler.facts))
    if rng.random() < 0.6:  # The benchmark lists states before relations.
        facts.sort(key=lambda goal: "," in goal)
    return GeneratedTask(facts, sampler.required_actions)


class _GoalSampler:
    def __init__(self, scene_graph: SceneGraph, rng: Random) -> None:
        self.facts: list[str] = []
        self.required_actions: list[str] = []
        self._rng = rng
        self._robot = scene_graph.robot
        self._initial_state = State.from_graph(scene_graph)
        self._objects = [
            scene_object
            for scene_object in scene_graph.objects.values()
            if scene_object is not scene_graph.robot
        ]

    def add_device_goal(self) -> None:
        """Add state goals for one to three switchable objects."""
        devices = self._sample_objects(
            lambda t: has_affordance("SWITCHON", t), self._rng.choices([1, 2, 3], [8, 2, 1])[0]
        )
        for scene_object in devices:
            self._add_state_facts(scene_object)
            self._add_required_action(scene_object, probability=0.2)

    def add_screen_goal(self) -> None:
        """Add goals to face, and possibly watch, a watchable or switchable object."""
        for scene_object in self._sample_objects(
            lambda t: has_affordance("WATCH", t) or has_affordance("SWITCHON", t)
        ):
            self._add_state_facts(scene_object)
            self._add_fact("FACING", self._robot, scene_object)
            self._add_required_action(scene_object, ("WATCH", "LOOKAT"), probability=0.7)

    def add_holding_goal(self) -> None:
        """Add goals to hold one or two objects, and possibly use one."""
        verb = self._rng.choice(_INTERACTION_VERBS)
        hands = self._rng.choices([["HOLDS_RH"], ["HOLDS_LH"], ["HOLDS_LH", "HOLDS_RH"]], [8, 1, 1])[0]
        objects = self._sample_objects(
            lambda t: has_affordance("GRAB", t) and has_affordance(verb, t), len(hands)
        )
        for hand, scene_object in zip(hands, objects, strict=False):
            self._add_fact("FACING", self._robot, scene_object, probability=0.1)
            self._add_fact(hand, self._robot, scene_object)
        for scene_object in objects[-1:]:
            self._add_required_action(scene_object, (verb,), probability=0.7)

    def add_placement_goal(self) -> None:
        """Add goals to put up to five objects on or inside a fixed object."""
        required_property = self._rng.choice(["SURFACES", "CAN_OPEN", "CAN_OPEN"])
        for destination in self._sample_objects(
            lambda t: required_property in t.properties and not has_affordance("GRAB", t)
        ):
            self._add_state_facts(destination)
            relation = self._rng.choice(["ON", "INSIDE"]) if "CONTAINERS" in destination.properties else "ON"
            count = self._rng.choices([1, 2, 3, 4, 5], [6, 5, 3, 1, 1])[0]
            inside = [
                t
                for t in self._initial_state.get_objects(
                    self._initial_state.inside.get_sources(destination.id)
                )
                if has_affordance("GRAB", t)
            ]
            contained_objects = inside[:count] if self._rng.random() < 0.6 else []
            for scene_object in contained_objects + self._sample_objects(
                lambda t: has_affordance("GRAB", t), count - len(contained_objects)
            ):
                self._add_fact(relation, scene_object, destination)

    def add_posture_goal(self) -> None:
        """Add goals to sit or lie on an object, and possibly sleep."""
        verb, posture = self._rng.choice([("SIT", "SITTING"), ("LIE", "LYING")])
        for seat in self._sample_objects(lambda t: has_affordance(verb, t)):
            self._add_fact(posture, self._robot, probability=0.85)
            self._add_fact("ON", self._robot, seat)
            self.required_actions += ["SLEEP"] * (self._rng.random() < 0.2)

    def add_proximity_goal(self) -> None:
        """Add a goal to be close to an object, and possibly use it."""
        for scene_object in self._sample_objects(lambda t: bool(t.properties)):
            self._add_fact("CLOSE", self._robot, scene_object)
            self._add_required_action(scene_object, probability=0.8)

    def add_action_goal(self) -> None:
        """Add one or two required actions on an object."""
        verb = self._rng.choice(_INTERACTION_VERBS)
        for scene_object in self._sample_objects(lambda t: has_affordance(verb, t)):
            self._add_required_action(scene_object, (verb,), probability=1)
            self._add_required_action(scene_object, probability=0.3)

    def add_room_goal(self) -> None:
        """Add a goal to be inside a room."""
        for room in self._sample_objects(lambda t: t.is_room):
            self._add_fact("INSIDE", self._robot, room)

    def add_clothing_goal(self) -> None:
        """Add a goal to wear an item of clothing."""
        for clothes in self._sample_objects(lambda t: has_affordance("PUTON", t)):
            self._add_fact("ON", clothes, self._robot)

    def _add_state_facts(self, scene_object: SceneObject) -> None:
        if "CAN_OPEN" in scene_object.properties:
            self._add_fact(self._rng.choice(["CLOSED", "CLOSED", "OPEN"]), scene_object, probability=0.8)
        if has_affordance("SWITCHON", scene_object):
            self._add_fact(self._rng.choices(["ON", "OFF"], [6, 1])[0], scene_object, probability=0.9)
        if has_affordance("PLUGIN", scene_object):
            self._add_fact("PLUGGED_IN", scene_object, probability=0.6)

    def _add_required_action(
        self, scene_object: SceneObject, verbs: tuple[str, ...] = _INTERACTION_VERBS, *, probability: float
    ) -> None:
        possible = [
            verb for verb in verbs if len(VERB_SIGNATURES[verb]) == 1 and has_affordance(verb, scene_object)
        ]
        if possible and self._rng.random() < probability:
            verb = self._rng.choice(possible)
            similar_verbs = self._rng.choice(
                [group for group in _SIMILAR_VERBS if verb in group] or [(verb,)]
            )
            options = (
                self._rng.sample(similar_verbs, self._rng.randint(2, len(similar_verbs)))
                if len(similar_verbs) > 1
                else similar_verbs
            )
            self.required_actions.append(
                self._rng.choices([verb, "|".join(options), f"{verb}({scene_object})"], [4, 5, 1])[0]
            )

    def _add_fact(self, predicate: str, *objects: SceneObject, probability: float = 1) -> None:
        if self._rng.random() < probability:
            self.facts.append(str(make_fact(predicate, *objects)))

    def _sample_objects(self, predicate: Callable[[SceneObject], bool], count: int = 1) -> list[SceneObject]:
        candidates = list(filter(predicate, self._objects))
        return self._rng.sample(candidates, min(count, len(candidates)))
