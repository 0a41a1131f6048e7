"""VirtualHome as a `World`. Its state is a `VirtualHomeScene`: a scene graph bound to the rules."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from groundplan.errors import create_field_error
from groundplan.logic.atoms import Action, Fact, parse_action
from groundplan.logic.observation import Observation
from groundplan.logic.world import PreconditionError
from groundplan.pipeline.exports import ExportTask
from groundplan.planning.behavior_tree import BEHAVIOR_TREE
from groundplan.planning.problem import Problem, SearchNode
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.changes import ChangedScene, EncodedScene
from groundplan.worlds.episode_goal import EpisodeGoal
from groundplan.worlds.fact_world import FactWorld
from groundplan.worlds.protocol import (
    C,
    EpisodeExample,
    EpisodeMigrator,
    MigratedEpisode,
    Outcome,
    RendererProvider,
    SceneParser,
)
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan.worlds.virtualhome.eai.prompt_adapter import VirtualHomePromptAdapter
from groundplan.worlds.virtualhome.episodes import replanning
from groundplan.worlds.virtualhome.episodes.observations import (
    FullObservation,
    PartialObservation,
    has_action_succeeded,
    is_scene_graph,
    parse_scene_graph,
)
from groundplan.worlds.virtualhome.episodes.snapshots import (
    SceneSnapshot,
    build_graph_from_state,
    merge_hidden_state,
)
from groundplan.worlds.virtualhome.inspection import iter_object_facts
from groundplan.worlds.virtualhome.renderer import VirtualHomeRenderer
from groundplan.worlds.virtualhome.scene import VirtualHomeScene, parse_scene
from groundplan.worlds.virtualhome.script import format_unity_script


class _EpisodeV1(msgspec.Struct):
    task: str
    orders: EpisodeGoal
    snapshot: SceneSnapshot | None
    steps: tuple[str, ...]
    owed: tuple[str, ...]
    has_failed: bool


class VirtualHomeWorld(
    FactWorld[VirtualHomeScene],
    SceneParser[VirtualHomeScene],
    RendererProvider,
    EpisodeMigrator[VirtualHomeScene, EpisodeGoal],
):
    """Serves every endpoint for VirtualHome scene graphs."""

    name = "virtualhome"
    state_type = VirtualHomeScene
    relative_parse_speed = 10
    export_formats = (BEHAVIOR_TREE, "virtualhome_script")

    def get_capability(self, capability_type: type[C]) -> C | None:
        """Return the instance of `capability_type`. The prompt adapter provides those for text."""
        if capability_type in VirtualHomePromptAdapter.__mro__:
            return cast(C, self._adapter)
        return super().get_capability(capability_type)

    def parse_scene(self, scene: Any) -> VirtualHomeScene:
        """Return the state of the simulator graph `scene`. Raises InvalidRequest."""
        return parse_scene(scene)

    def load_scene(self, source: Any) -> VirtualHomeScene:
        """Return the state for `source`. The scene parser accepts every kind of source directly."""
        return self.parse_scene(source)

    def encode_scene(self, state: VirtualHomeScene) -> bytes:
        """Return the scene graph of `state` as deterministic bytes."""
        return state.encode_scene()

    def decode_scene(self, content: bytes) -> VirtualHomeScene:
        """Return the state that `encode_scene` encoded as `content`."""
        return parse_scene(EncodedScene(content))

    def apply_scene_changes(self, changed: ChangedScene) -> VirtualHomeScene:
        """Return `changed.scene` with `changed.changes` applied. Raises InvalidRequest."""
        return parse_scene(changed)

    def parse_state(self, field: str, content: Any, deadline: Deadline) -> VirtualHomeScene:
        """Return the state of the graph `content`, an object or JSON text. Errors name `field`."""
        return parse_scene_graph(field, content)

    def get_rules(self, state: VirtualHomeScene) -> VirtualHomeScene:
        """Return `state`, which implements the rules."""
        return state

    def create_renderer(self, rules: Any) -> VirtualHomeRenderer:
        """Return the renderer of the scene `rules`."""
        return VirtualHomeRenderer(rules)

    def export_plan(self, task: ExportTask, deadline: Deadline) -> str:
        """Return the plan of `task` as a behavior tree or a Unity script. Raises ValueError."""
        if task.format == BEHAVIOR_TREE:
            return super().export_plan(task, deadline)
        return format_unity_script(task.plan)

    def parse_action(self, state: VirtualHomeScene, text: str) -> Action:
        """Return the action in `text`, in request or script syntax. Raises ValueError."""
        return state.parse_action(text)

    def apply_action(self, state: VirtualHomeScene, action: Action, deadline: Deadline) -> VirtualHomeScene:
        """Return the successor of `state` under `action`. Raises PreconditionError."""
        successor = state.apply_action(state.initial_state, action)
        return merge_hidden_state(build_graph_from_state(successor), successor)

    def update_state(
        self,
        previous: VirtualHomeScene | None,
        action: Action | None,
        observation: Observation,
        deadline: Deadline,
    ) -> tuple[VirtualHomeScene, Outcome]:
        """Return `previous` after `action`, corrected by a graph or a list of facts, and the outcome."""
        content = observation.content
        graph = parse_scene_graph("observation", content) if is_scene_graph(content) else None
        if previous is None:
            if graph is None:
                raise create_field_error(
                    "observation", "give the scene's graph first, here or as the goal's `scene`"
                )
            return graph, "unexplained"
        if graph and graph.graph.is_robot_implicit:
            raise create_field_error(
                "observation.nodes", "no node has the class_name 'character'; add the character to the scene"
            )
        observed = FullObservation(graph) if graph else PartialObservation(previous, content)
        expected, has_failed = previous.initial_state, action is not None
        if action and not observation.failed:
            with suppress(PreconditionError):
                successor = previous.apply_action(expected, action)
                if has_action_succeeded(observed, *previous.diff_states(expected, successor)):
                    expected, has_failed = successor, False
        if has_failed and observation.was_failing and graph is None:
            # A fact list may not reveal a failed walk. Drop proximity, since repeating a walk is harmless.
            expected = replace(expected, close=expected.close.remove_node_edges(expected.robot.id))
        state = merge_hidden_state(observed.build_scene_graph(expected), expected)
        return state, "failed" if has_failed else "succeeded"

    def get_facts(self, state: VirtualHomeScene, goal: EpisodeGoal | None = None) -> Sequence[Fact]:
        """Return the facts of `state`, sorted. With `goal`, only those about the robot, held and nearby
        objects, goal objects and their containers.
        """
        current = state.initial_state
        objects = [*state.graph.objects.values()]
        if goal is not None:
            parsed = self.get_problem(state, goal).goal
            options = (option for required_action in parsed.must_do for option in required_action.options)
            atoms: list[Fact | Action] = [*parsed.all_facts, *options]
            objects = [
                current.robot,
                *current.get_held_objects(),
                *current.get_objects(current.close.get_targets(current.robot.id)),
                *(state.graph.objects_by_name[name] for atom in atoms for name in atom.args),
            ]
            objects += [container for obj in objects for container in current.get_containers(obj)]
        return sorted(set(iter_object_facts(current, set(objects))))

    def get_restored_facts(self, problem: Problem[Any], node: SearchNode[Any]) -> Sequence[Fact]:
        """Return the initial facts that the plan of `node` deletes and restores, such as a closed freezer."""
        return replanning.get_restored_facts(problem, node)

    def get_plan_variants(
        self, state: VirtualHomeScene, plan: Sequence[Action], allowed_actions: Collection[Action]
    ) -> Iterable[Sequence[Action]]:
        """Return `plan` with an equivalent allowed first action, or preceded by a walk to its room."""
        return replanning.generate_plan_variants(state, plan, allowed_actions)

    def encode_state(self, state: VirtualHomeScene) -> bytes:
        """Return the snapshot of `state` as JSON."""
        return msgspec.json.encode(SceneSnapshot.from_scene(state))

    def decode_state(self, data: bytes, deadline: Deadline) -> VirtualHomeScene:
        """Return the state that `encode_state` encoded as `data`."""
        return msgspec.json.decode(data, type=SceneSnapshot).to_scene()

    def create_example(self) -> EpisodeExample:
        """Return an episode in the demo scene, in which every action succeeds."""
        return EpisodeExample({"scene": demo_scene(), "goals": ["INSIDE(food_apple, freezer)"]})

    def migrate_episode(self, data: bytes) -> MigratedEpisode[VirtualHomeScene, EpisodeGoal]:
        """Return the goal, the scene and the plan in the version 1 JSON `data`."""
        stored = msgspec.json.decode(data, type=_EpisodeV1)
        return MigratedEpisode(
            replace(stored.orders, text=stored.task, facts_to_restore=stored.owed),
            stored.snapshot.to_scene() if stored.snapshot else None,
            [parse_action(step) for step in stored.steps],
            was_failing=stored.has_failed,
        )

    @cached_property
    def _adapter(self) -> VirtualHomePromptAdapter:
        resources = self.resources
        return VirtualHomePromptAdapter(resources.wheel, resources.encoder, resources.example_index)
