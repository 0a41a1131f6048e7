"""BEHAVIOR as a `World`. Its state is a `BehaviorScene`: a scene bound to the rules."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import msgspec

from groundplan.errors import InvalidRequest, create_field_error
from groundplan.logic.atoms import Action, Fact
from groundplan.planning.problem import Problem, SearchNode
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.behavior.demo import demo_scene
from groundplan.worlds.behavior.eai.prompt_adapter import BehaviorPromptAdapter
from groundplan.worlds.behavior.objects import Taxonomy
from groundplan.worlds.behavior.parser import parse_scene
from groundplan.worlds.behavior.renderer import BehaviorSceneRenderer
from groundplan.worlds.behavior.scene import BehaviorScene
from groundplan.worlds.behavior.vocabulary import HANDS, HOLDING_PREDICATES, PARENT_RELATIONS
from groundplan.worlds.changes import ChangedScene, EncodedScene, SceneChange
from groundplan.worlds.episode_goal import EpisodeGoal
from groundplan.worlds.fact_world import FactWorld, reattribute_scene_error
from groundplan.worlds.protocol import C, EpisodeExample, RendererProvider, SceneParser

_RESTORED_PREDICATES = ("open", "toggled_on")


class BehaviorWorld(FactWorld[BehaviorScene], SceneParser[BehaviorScene], RendererProvider):
    """Serves every endpoint for BEHAVIOR scenes and BDDL problems."""

    name = "behavior"
    state_type = BehaviorScene

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"_taxonomy": self._taxonomy}  # A worker parses observed scenes.

    def get_capability(self, capability_type: type[C]) -> C | None:
        """Return the instance of `capability_type`. The prompt adapter provides those for text."""
        if capability_type in BehaviorPromptAdapter.__mro__:
            return cast(C, self._adapter)
        return super().get_capability(capability_type)

    def parse_scene(self, scene: Any) -> BehaviorScene:
        """Return the state of `scene`: objects and facts, or a BDDL problem. Raises InvalidRequest."""
        return parse_scene(scene, self._taxonomy)

    def load_scene(self, source: Any) -> BehaviorScene:
        """Return the state for `source`. The scene parser accepts every kind of source directly."""
        return self.parse_scene(source)

    def encode_scene(self, state: BehaviorScene) -> bytes:
        """Return `state` and the scene's own goals as deterministic bytes."""
        return state.encode_scene()

    def decode_scene(self, content: bytes) -> BehaviorScene:
        """Return the state that `encode_scene` encoded as `content`."""
        return self.parse_scene(EncodedScene(content))

    def apply_scene_changes(self, changed: ChangedScene) -> BehaviorScene:
        """Return `changed.scene` with `changed.changes` applied. Raises InvalidRequest."""
        return self.parse_scene(changed)

    def parse_state(self, field: str, content: Any, deadline: Deadline) -> BehaviorScene:
        """Return the state of the scene `content`. Errors name the request's `field`."""
        try:
            return self.parse_scene(content)
        except InvalidRequest as error:
            raise reattribute_scene_error(field, error) from None

    def get_rules(self, state: BehaviorScene) -> BehaviorScene:
        """Return `state`, which implements the rules."""
        return state

    def create_renderer(self, rules: Any) -> BehaviorSceneRenderer:
        """Return the renderer of the scene `rules`."""
        return BehaviorSceneRenderer(rules)

    def get_facts(self, state: BehaviorScene, goal: EpisodeGoal | None = None) -> Sequence[Fact]:
        """Return all true facts of `state`, sorted."""
        return sorted(state.initial_state.get_facts())

    def apply_action(self, state: BehaviorScene, action: Action, deadline: Deadline) -> BehaviorScene:
        """Return the successor of `state` under `action`. Raises PreconditionError."""
        return BehaviorScene(state.apply_action(state.initial_state, action), state.default_goals)

    def apply_facts(self, state: BehaviorScene, facts: Sequence[Fact]) -> BehaviorScene:
        """Return `state` with the observed literals `facts` made true.

        An object observed in a hand, in or on another object, or on a floor loses its previous location.
        """
        locating = (*PARENT_RELATIONS, *HOLDING_PREDICATES, "onfloor")
        moved_names = {fact.args[0] for fact in facts if fact.positive and fact.predicate in locating}
        false_facts = {fact.negate() for fact in facts if not fact.positive}
        false_facts |= {
            Fact(hand, f.args) for f in false_facts if f.predicate == "holding" for hand in HANDS.values()
        }
        removed = [
            str(fact)
            for fact in state.initial_state.get_facts()
            if fact in false_facts
            or (fact.args[0] in moved_names and (len(fact.args) == 2 or fact.predicate in locating))
        ]
        change = SceneChange.model_construct(removed=removed, added=[str(f) for f in facts if f.positive])
        try:
            return self.apply_scene_changes(ChangedScene(state, [change]))
        except InvalidRequest as error:
            raise create_field_error("observation", error.detail.partition(": ")[2]) from None

    def get_restored_facts(self, problem: Problem[Any], node: SearchNode[Any]) -> Sequence[Fact]:
        """Return the initial states and locations that the plan of `node` changes and restores."""
        scene, changed = problem.scene, dict[Fact, None]()
        for before, _, after in node.iter_transitions():
            added, removed = scene.diff_states(before.state, after.state)
            changed |= dict.fromkeys([*removed, *map(Fact.negate, added)])
        return [
            fact
            for fact in changed
            if (fact.predicate in _RESTORED_PREDICATES or (fact.positive and len(fact.args) == 2))
            and all(scene.evaluate_fact(state, fact) for state in (scene.initial_state, node.state))
        ]

    def encode_state(self, state: BehaviorScene) -> bytes:
        """Return the result of `encode_scene` as a JSON string."""
        return msgspec.json.encode(state.encode_scene())

    def decode_state(self, data: bytes, deadline: Deadline) -> BehaviorScene:
        """Return the state that `encode_state` encoded as `data`."""
        return self.decode_scene(msgspec.json.decode(data, type=bytes))

    def create_example(self) -> EpisodeExample:
        """Return an episode in the demo scene, in which every action succeeds."""
        goals = ["(forpairs (?a - apple) (?j - jar) (inside ?a ?j))"]
        return EpisodeExample({"scene": demo_scene(), "goals": goals})

    @cached_property
    def _taxonomy(self) -> Taxonomy | None:
        return self.resources.bddl.taxonomy if self.resources.bddl else None

    @cached_property
    def _adapter(self) -> BehaviorPromptAdapter:
        resources = self.resources
        return BehaviorPromptAdapter(
            resources.wheel, resources.encoder, resources.example_index, resources.bddl
        )
