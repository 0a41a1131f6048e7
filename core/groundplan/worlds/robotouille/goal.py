"""The Robotouille goal: a conjunction of atoms over variables that bind to distinct objects."""

from typing import Any

import msgspec

from groundplan.errors import TooLarge
from groundplan.worlds.robotouille.state import State
from groundplan.worlds.robotouille.vocabulary import TYPE_BY_KIND, Atom

MAX_VARIABLES = 64
MAX_FACTS = 4 * MAX_VARIABLES


class VariableSpec(msgspec.Struct, frozen=True, omit_defaults=True):
    """The constraints on the object that a goal variable may bind to."""

    kind: str
    """An object kind such as `onion`, or a type such as `item`."""
    names: tuple[str, ...] | None = None
    """If set, the only objects allowed."""
    is_whole: bool = False
    is_optional: bool = False
    """Whether the variable is dropped if the kitchen has no usable candidate."""
    is_particular: bool = False
    """Whether the variable refers to one specific object, by an id that observations do not include."""


class Goal(msgspec.Struct, frozen=True, rename={"conditions": "wanted", "variables": "roles"}):
    """The atoms `conditions` over `variables`.

    Episodes store it as JSON, so the serialized field names are pinned.
    """

    text: str
    conditions: tuple[Atom, ...]
    variables: dict[str, VariableSpec]

    def get_candidates(self, state: State) -> dict[str, list[str]]:
        """Return the candidate objects in `state` for each variable, including water that does not
        exist yet.
        """
        meal_count = sum(TYPE_BY_KIND.get(spec.kind, spec.kind) == "meal" for spec in self.variables.values())
        future_meals = state.predict_meal_names(meal_count) if meal_count else []
        candidates_by_spec = {
            spec: _find_candidates(spec, state, future_meals) for spec in set(self.variables.values())
        }
        return {variable: candidates_by_spec[spec] for variable, spec in self.variables.items()}

    def remove_variable(self, variable: str) -> "Goal":
        """Return a copy without `variable` and the conditions that use it."""
        variables = {other: spec for other, spec in self.variables.items() if other != variable}
        return Goal(self.text, tuple(atom for atom in self.conditions if variable not in atom[1:]), variables)

    def to_task_format(self, state: State) -> dict[str, Any]:
        """Return the goal as a task file's `description`, `template` and `groups`, with candidates from
        `state`.
        """
        groups: dict[str, dict[str, Any]] = {}
        for variable, names in self.get_candidates(state).items():
            kind = self.variables[variable].kind
            groups.setdefault(kind, {"kind": kind, "variables": [], "candidates": names})
            groups[kind]["variables"].append(variable)
        return {
            "description": self.text,
            "template": list(map(list, self.conditions)),
            "groups": [*groups.values()],
        }


def _find_candidates(spec: VariableSpec, state: State, future_meals: list[str]) -> list[str]:
    type_ = TYPE_BY_KIND.get(spec.kind, spec.kind)
    names = state.get_objects_by_type(type_)
    if spec.kind != type_ and spec.names is None:
        names = [name for name in names if (f"is{spec.kind}", name) in state.nonspatial_atoms]
    if spec.is_whole:
        names = [name for name in names if ("iscut", name) not in state.nonspatial_atoms]
    if type_ == "meal":
        names += future_meals
    return names if spec.names is None else list(filter(set(spec.names).__contains__, names))


def check_goal_size(count: int, unit: str, limit: int) -> None:
    """Raise `TooLarge` if `count` exceeds `limit`. `unit` names what was counted."""
    if count > limit:
        raise TooLarge(f"goal: {count} {unit}; the limit is {limit}", field="goal")
