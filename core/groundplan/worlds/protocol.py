"""The `World` protocol, its optional capabilities, and the values that they exchange with the core.

`S` is a world's state: immutable, possibly partial, with a reference to the static scene data. `G` is its
goal, including the progress made so far. Both must be picklable, as must the world, because a slow step is
moved to a worker process. A world provides a capability by inheriting from its class, or by returning an
instance from `get_capability`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

import msgspec

from groundplan.errors import attribute_errors_to_field, create_field_error
from groundplan.io.incremental import decode_json
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.observation import Observation, ObservationContent, StateDiff
from groundplan.logic.rendering import SceneRenderer
from groundplan.logic.world import Scene
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.changes import ChangedScene, EncodedScene

S = TypeVar("S")
G = TypeVar("G")
C = TypeVar("C")

Outcome = Literal["predicted", "succeeded", "failed", "unexplained"]
"""What an observation shows about the last action.

`predicted`: the state is exactly the action's successor, so a valid plan stays valid. `succeeded` and
`failed`: the stored plan is validated again. `unexplained`: the stored plan is discarded.
"""


class Transition(NamedTuple, Generic[S]):
    """The state before the last action (None at the first observation), that action and its outcome."""

    previous_state: S | None
    action: Action | None
    outcome: Outcome


class ActionFailures(NamedTuple):
    """An action (None if the world cannot parse it), and how often it has failed since its last success."""

    action: Action | None
    failure_count: int


class PlanningTask(NamedTuple, Generic[S, G]):
    """A state, a goal, and the constraints that an episode places on the next plan."""

    state: S
    goal: G
    valid_actions: Sequence[str] = ()
    """If not empty, the plan starts with one of these, which are spelled as the caller spells them."""
    stored_plan: Sequence[Action] = ()
    """The unexecuted part of the previous plan. It may be invalid."""
    excluded_actions: frozenset[Action] = frozenset()
    """The actions that reached `episodes.max_tries`. No plan may contain one."""
    failures: Collection[ActionFailures] = ()


class Plan(NamedTuple, Generic[G]):
    """A planner's `actions`, and `goal` with any commitments that later plans must keep."""

    actions: Sequence[Action]
    goal: G
    is_partial: bool = False
    """Whether the plan explores instead of reaching the goal. Such a plan is recomputed at every step."""


class EpisodeExample(NamedTuple):
    """An episode that `check_world` runs."""

    goal: Any
    """The request field `goal`."""
    execute_action: Callable[[str | None], tuple[ObservationContent, Sequence[str]]] = lambda _: ((), ())
    """Executes an action (None at the start), and returns the observation and the valid actions."""


class World(Protocol[S, G]):
    """The methods that every world has. They suffice for episodes with a model policy."""

    name: str
    api_version: int

    @property
    def goal_fields(self) -> Collection[str]:
        """The fields of `POST /v1/episodes` that become entries of the goal object, such as `scene`."""

    def parse_goal(self, goal: Any, deadline: Deadline) -> tuple[G, S | None]:
        """Parse the JSON value `goal`, and return it with the initial state if `goal` includes one.

        Raises InvalidRequest or Unsure.
        """

    def format_goal(self, goal: G) -> str:
        """Return `goal` as text, for prompts and summaries. The text does not change with progress."""

    def update_state(
        self, previous: S | None, action: Action | None, observation: Observation, deadline: Deadline
    ) -> tuple[S, Outcome]:
        """Return `previous` updated with the last `action` and `observation`, and the action's outcome.

        Observed facts override predicted effects. Raises InvalidRequest if `observation` is invalid.
        """

    def update_goal(self, task: PlanningTask[S, G], transition: Transition[S], deadline: Deadline) -> G:
        """Return `task.goal` with the progress of `transition`, which led to `task.state`."""

    def is_goal_satisfied(self, state: S, goal: G, deadline: Deadline) -> bool:
        """Return whether `goal` is known to hold in `state`."""

    def get_facts(self, state: S, goal: G | None = None) -> Sequence[Fact]:
        """Return the known facts of `state` in a deterministic order. Facts irrelevant to `goal` may be
        omitted.
        """

    def encode_state(self, state: S) -> bytes:
        """Return `state` as JSON."""

    def decode_state(self, data: bytes, deadline: Deadline) -> S:
        """Return the state that `encode_state` encoded as `data`."""

    def encode_goal(self, goal: G) -> bytes:
        """Return `goal` as JSON."""

    def decode_goal(self, data: bytes) -> G:
        """Return the goal that `encode_goal` encoded as `data`."""

    def create_example(self) -> EpisodeExample:
        """Return a small episode for `check_world`."""

    def get_capability(self, capability_type: type[C]) -> C | None:
        """Return the world's instance of the capability class `capability_type`, or None if it has none."""


def require_capability(world: World[Any, Any], capability_type: type[C]) -> C:
    """Return the capability `capability_type` of `world`. Raises InvalidRequest if it has none."""
    if (capability := world.get_capability(capability_type)) is None:
        raise create_field_error(
            "world", f"the {world.name} world lacks the capability {capability_type.__name__}"
        )
    return capability


class TransitionModel(ABC, Generic[S, G]):
    """Capability: the world's actions and their effects. It gives model policies lookahead."""

    @abstractmethod
    def parse_action(self, state: S, text: str) -> Action:
        """Return the action that `text` denotes in `state`. Raises ValueError."""

    @abstractmethod
    def format_action(self, state: S, action: Action) -> str:
        """Return `action` as text that `parse_action` accepts in a state where it is applicable."""

    @abstractmethod
    def apply_action(self, state: S, action: Action, deadline: Deadline) -> S:
        """Return the successor of `state` under `action`. Raises PreconditionError."""

    @abstractmethod
    def predict_effects(self, state: S, goal: G, action: Action) -> StateDiff | None:
        """Return the facts that `action` changes in `state`, or None if the rules or `goal` forbid it."""

    def find_action_text(self, state: S, action: Action, valid_actions: Sequence[str]) -> str | None:
        """Return the entry of `valid_actions` that denotes `action`, or None. An empty list allows any."""
        if (text := self.format_action(state, action)) in valid_actions or not valid_actions:
            return text
        return self.parse_valid_actions(state, valid_actions).get(action)

    def parse_valid_actions(self, state: S, valid_actions: Sequence[str]) -> dict[Action, str]:
        """Return the entries of `valid_actions` that parse in `state`, keyed by action."""
        text_by_action = {}
        for text in valid_actions:
            with suppress(ValueError):
                text_by_action[self.parse_action(state, text)] = text
        return text_by_action


class Planner(TransitionModel[S, G]):
    """Capability: plans for episodes. A world without it requires a model policy."""

    @abstractmethod
    async def find_plan(self, task: PlanningTask[S, G], context: Context) -> Plan[G]:
        """Return a plan for `task`. Run any search through `context.worker_pool`. Raises NoPlan."""


class PlanValidator(ABC, Generic[S, G]):
    """Capability: replaces the episode loop's step-by-step validation, for goals with constraints."""

    @abstractmethod
    def is_plan_valid(self, task: PlanningTask[S, G], deadline: Deadline) -> bool:
        """Return whether `task.stored_plan` achieves `task.goal` from `task.state`."""


class StageTracker:
    """Capability: the world's own goal has `ordered_goals`, so that its planner sees all stages at once.

    Without it, the episode loop gives a world with a planner one stage at a time.
    """


class SceneChangeObserver:
    """Capability: `update_state` accepts the observation `{"scene_changes": ...}`."""


class GoalReplacer(ABC, Generic[G]):
    """Capability: replaces `parse_goal` for a goal that changes during an episode."""

    @abstractmethod
    def parse_next_goal(self, goal: Any, previous: G) -> G:
        """Return the JSON value `goal` as the successor of the goal `previous`. Raises InvalidRequest."""


class FactFormatter(ABC):
    """Capability: replaces `str` as the notation of facts in an episode's history."""

    @abstractmethod
    def format_fact(self, fact: Fact) -> str:
        """Return `fact` as text that an observation may contain."""


class TerseScene(NamedTuple):
    """A goal and a state in a world's terse notation."""

    goal: str
    terms: Sequence[str]
    """The parts of the state, each a few words."""
    format_action: Callable[[str], str]
    """Maps an action's text to its name in this state. Equivalent actions share a name. It is picklable."""


class TerseFormatter(ABC, Generic[S, G]):
    """Capability: the notation of policies with `prompt: terse`."""

    @abstractmethod
    def build_terse_scene(self, state: S, goal: G) -> TerseScene:
        """Return `state` and `goal` in as few words as a model needs to select an action."""


class StateDiffer(ABC, Generic[S]):
    """Capability: a faster equivalent of comparing `get_facts` of two states."""

    @abstractmethod
    def diff_states(self, before: S, after: S) -> StateDiff:
        """Return the facts added and removed between `before` and `after`, sorted."""


class SceneParser(ABC, Generic[S]):
    """Capability: states that requests contain as `scene`. It serves the typed endpoints and `/v1/scenes`."""

    name: str
    state_type: type[S]
    relative_parse_speed = 1
    """Multiplies the size from which a scene's JSON is parsed in a thread."""

    @abstractmethod
    def parse_scene(self, scene: Any) -> S:
        """Return the state that the decoded JSON `scene` describes. Raises ValueError or InvalidRequest."""

    @abstractmethod
    def get_rules(self, state: S) -> Scene[Any]:
        """Return the rules that search and validation use, with `state` as their initial state."""

    def encode_scene(self, state: S) -> bytes:
        """Return `state` as bytes that are identical in every process. A scene id is their hash."""
        return msgspec.msgpack.encode(state, order="deterministic")

    def decode_scene(self, content: bytes) -> S:
        """Return the state that `encode_scene` encoded as `content`."""
        return msgspec.msgpack.decode(content, type=self.state_type)

    def apply_scene_changes(self, changed: ChangedScene) -> S:
        """Return the state `changed.scene` with `changed.changes` applied. Raises InvalidRequest."""
        raise create_field_error("scene_changes", "not supported in this world; send the whole scene")

    def load_scene(self, source: Any) -> S:
        """Return the state for `source`: JSON bytes, decoded JSON, a state, an `EncodedScene` or a
        `ChangedScene`. Raises InvalidRequest.
        """
        if isinstance(source, self.state_type):
            return source
        if isinstance(source, EncodedScene):
            return self.decode_scene(source.content)
        if isinstance(source, ChangedScene):
            return self.apply_scene_changes(source)
        with attribute_errors_to_field("scene"):
            try:
                is_encoded = isinstance(source, bytes | memoryview | msgspec.Raw)
                return self.parse_scene(decode_json(source) if is_encoded else source)
            except (msgspec.MsgspecError, RecursionError) as error:
                raise ValueError(str(error)) from None


class RendererProvider(ABC):
    """Capability: the playground can draw the world's scenes."""

    @abstractmethod
    def create_renderer(self, rules: Any) -> SceneRenderer[Any]:
        """Return the renderer of the scene of `rules`."""


class MigratedEpisode(NamedTuple, Generic[S, G]):
    """The contents of an episode in format version 1."""

    goal: G
    state: S | None
    stored_plan: Sequence[Action] = ()
    failures: Mapping[str, ActionFailures] = {}
    was_failing: bool = False


class EpisodeMigrator(ABC, Generic[S, G]):
    """Capability: reads episodes in format version 1, where each world stored a structure of its own."""

    @abstractmethod
    def migrate_episode(self, data: bytes) -> MigratedEpisode[S, G]:
        """Return the contents of the version 1 JSON `data`. Raises `msgspec.ValidationError`."""
