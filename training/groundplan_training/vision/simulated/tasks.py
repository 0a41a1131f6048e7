"""The supported Meta-World tasks and their descriptions."""

from typing import NamedTuple


class MetaWorldTask(NamedTuple):
    """The instruction, target object and last step of a Meta-World task."""

    task: str
    object_name: str
    last_step: str
    ends_open: bool | None = None
    """Whether the object is open at the end, or None if it cannot be opened."""
    is_movable: bool = False
    """Whether the object is free-standing. Such an object gets a random colour in each episode."""

    @property
    def steps(self) -> tuple[str, ...]:
        """The descriptions of the task's three steps."""
        return f"move over the {self.object_name}", "lower the gripper", self.last_step


METAWORLD_TASKS = {
    "pick-place": MetaWorldTask("put the puck on the marker", "puck", "carry it", is_movable=True),
    "push": MetaWorldTask("push the puck to the marker", "puck", "push it", is_movable=True),
    "drawer-open": MetaWorldTask("open the drawer", "drawer", "pull the handle", ends_open=True),
    "drawer-close": MetaWorldTask("close the drawer", "drawer", "push the handle", ends_open=False),
    "door-open": MetaWorldTask("open the door", "door", "pull the handle", ends_open=True),
    "window-open": MetaWorldTask("open the window", "window", "slide the pane", ends_open=True),
    "faucet-open": MetaWorldTask("turn on the faucet", "faucet", "turn the handle"),
    "button-press-topdown": MetaWorldTask("press the button", "button", "press it"),
}
