"""An episode simulator that uses the Robotouille rules, and the loader of task files."""

from pathlib import Path
from typing import Any

import msgspec

from groundplan.errors import GroundplanError, InvalidRequest, UnknownAction, quote_text
from groundplan.io.files import parse_json_document, read_text
from groundplan.logic.atoms import Action
from groundplan.worlds.robotouille import rules
from groundplan.worlds.robotouille.goal_parser import parse_goal
from groundplan.worlds.robotouille.matching import is_goal_satisfied
from groundplan.worlds.robotouille.observations import format_observation
from groundplan.worlds.robotouille.state import State, build_state, check_object_limits, infer_types
from groundplan.worlds.robotouille.timers import advance_timers
from groundplan.worlds.robotouille.vocabulary import TYPES, Atom


class KitchenSimulator:
    """Simulates the task `name` from the initial `state`, with at most `step_limit` steps.

    The `goal` attribute is shown to the agent; set it to `description` to hide the goal facts. Success is
    always evaluated against the `goal` passed to the constructor.
    """

    world = "robotouille"

    def __init__(self, name: str, state: State, goal: Any, step_limit: int) -> None:
        self.name, self.goal, self.step_limit = name, goal, step_limit
        self._parsed_goal = parse_goal(goal)
        self.description = self._parsed_goal.text
        self._set_state(state)

    @property
    def observation(self) -> str:
        """The current state, valid actions and goal description, in the original simulator's text format."""
        return format_observation(self.state, self.valid_actions, self.description)

    @property
    def valid_actions(self) -> list[str]:
        """The text of each applicable action."""
        return [text for text, _ in self._actions]

    @property
    def is_won(self) -> bool:
        """Whether the goal holds in the current state."""
        return is_goal_satisfied(self._parsed_goal, self.state)

    def step(self, action: str) -> None:
        """Apply the action with the text `action`. Raises `UnknownAction` if it is not in `valid_actions`."""
        matched = next((matched for text, matched in self._actions if text == action), None)
        if not (matched and (state := rules.apply_action(self.state, matched))):
            raise UnknownAction(f"{quote_text(action)} is not one of the valid actions")
        self._set_state(state)

    def fail(self) -> None:
        """Simulate a failed step: advance the timers without applying an action."""
        self._set_state(advance_timers(self.state))

    def _set_state(self, state: State) -> None:
        self.state = state
        self._actions: list[tuple[str, Action]] = [
            (rules.format_action(state, action), action) for action in rules.get_valid_actions(state)
        ]


class _Object(msgspec.Struct):
    name: str
    type: str


class _Task(msgspec.Struct):
    objects: list[_Object]
    init: list[Atom]
    goal: Any
    step_limit: int
    id: str = ""


def load_kitchens(path: Path | str) -> list[KitchenSimulator]:
    """Return a simulator for the task file `path`, or for each task file under that directory.

    JSON files that are not tasks are skipped.

    Raises:
        InvalidRequest: A task file is malformed, or there is none.
    """
    path = Path(path)
    files = sorted(path.rglob("*.[jJ][sS][oO][nN]")) if path.is_dir() else [path]
    kitchens = [
        kitchen for file in files if not file.name.startswith("._") and (kitchen := _load_task_file(file))
    ]
    if not kitchens:
        raise InvalidRequest(f"{path} contains no Robotouille task: JSON with `objects`, `init` and `goal`")
    return kitchens


def _load_task_file(file: Path) -> KitchenSimulator | None:
    text = read_text(file)
    try:
        document = parse_json_document(text)
        if not isinstance(document, dict) or not document.keys() & {"objects", "init", "step_limit"}:
            return None
        task = msgspec.convert(document, _Task, strict=False)
        types = infer_types(task.init, {obj.name: obj.type for obj in task.objects})
        check_object_limits("objects", types)
        if unknown_types := set(types.values()) - set(TYPES):
            raise ValueError(f"unknown object type {quote_text(min(unknown_types))}")
        return KitchenSimulator(
            task.id or file.stem, build_state(types, task.init), task.goal, task.step_limit
        )
    except (ValueError, GroundplanError) as error:
        raise InvalidRequest(f"{file}: {error}") from None
