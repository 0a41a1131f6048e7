"""The goal of an episode in a `FactWorld`: the goal fields of a planning request, as text."""

from typing import Annotated, Any, Self

import msgspec
from msgspec.structs import replace

from groundplan.api import MAX_GOALS, MAX_STAGES
from groundplan.errors import create_field_error, format_unknown_name
from groundplan.language.tokenizer import check_instruction
from groundplan.logic.goal import Goal
from groundplan.logic.interpretation import Interpretation

_Entries = Annotated[list[Annotated[str, msgspec.Meta(max_length=1000)]], msgspec.Meta(max_length=MAX_GOALS)]
_Stage = Annotated[list[str], msgspec.Meta(min_length=1, max_length=MAX_GOALS)]
_REQUEST_FIELDS = ("goals", "ordered_goals", "must_do", "avoid", "skills", "instruction")


class EpisodeGoal(msgspec.Struct, frozen=True, omit_defaults=True, dict=True):
    """The remaining goal of an episode. Completed entries of `must_do` and `ordered_goals` are removed."""

    goals: list[str] = []
    must_do: _Entries = []
    avoid: _Entries = []
    skills: _Entries | None = None
    instruction: str | None = None
    ordered_goals: Annotated[list[_Stage], msgspec.Meta(max_length=MAX_STAGES)] = []
    text: str = ""
    """The whole goal as it was given."""
    facts_to_restore: tuple[str, ...] = ()
    """Facts that the plan temporarily deletes and must restore, even after replanning."""

    @classmethod
    def from_request(cls, goal: Any, scene_fields: tuple[str, ...]) -> tuple[Self, dict[str, Any]]:
        """Parse `goal` (a string, list or object), and return it with its entries named in `scene_fields`.

        Raises InvalidRequest.
        """
        fields = {name: value for name, value in to_goal_object(goal).items() if value is not None}
        scene = {name: fields.pop(name) for name in scene_fields if name in fields}
        for name in sorted(fields.keys() - _REQUEST_FIELDS):
            raise create_field_error(
                "goal", format_unknown_name("field", name, [*_REQUEST_FIELDS, *scene_fields])
            )
        try:
            parsed = msgspec.convert(fields, cls)
        except msgspec.ValidationError as error:
            raise create_field_error("goal", str(error)) from None
        if len(parsed.goals) > MAX_GOALS:
            raise create_field_error("goal", f"{len(parsed.goals)} goals; the limit is {MAX_GOALS}")
        if parsed.instruction is not None:
            check_instruction(parsed.instruction)
        return replace(parsed, text=parsed.format_text()), scene

    @property
    def is_empty(self) -> bool:
        """Whether nothing is to be achieved or performed."""
        return not (self.goals or self.ordered_goals or self.must_do or self.instruction)

    def format_text(self) -> str:
        """Return the instruction if there is one, and otherwise the goal fields as a sentence."""
        parts = {
            "reach, in order,": [" and ".join(stage) for stage in self.ordered_goals],
            "bring about": self.goals,
            "perform, in order,": self.must_do,
            "avoid": self.avoid,
        }
        return self.instruction or "; ".join(
            f"{verb} {', '.join(entries)}" for verb, entries in parts.items() if entries
        )

    def add_interpretation(self, interpretation: Interpretation) -> Self:
        """Return a copy with the goals and constraints of `interpretation` appended."""
        return replace(
            self,
            goals=[*self.goals, *interpretation.goals],
            ordered_goals=[*self.ordered_goals, *map(list, interpretation.ordered_goals)],
            must_do=[*self.must_do, *interpretation.must_do],
            avoid=[*self.avoid, *interpretation.avoid],
        )

    def bind_names(self, parsed: Goal) -> Self:
        """Return a copy with the canonical spelling of `parsed`, which is this goal parsed in a scene.

        Binding early prevents ambiguity if an object of the same class appears later.
        """
        return replace(
            self,
            goals=list(map(str, parsed.conditions)),
            ordered_goals=[list(map(str, stage.conditions)) for stage in parsed.ordered_goals],
            must_do=list(map(str, parsed.must_do)),
            avoid=[*sorted(parsed.avoid_objects), *map(str, parsed.avoid_facts)],
        )


def to_goal_object(goal: Any) -> dict[str, Any]:
    """Return `goal` as an object. A list is `goals`; a string is one fact if it ends with `)`, and otherwise
    an instruction.
    """
    if isinstance(goal, str):
        return {"goals": [goal]} if goal.rstrip().endswith(")") else {"instruction": goal}
    return goal if isinstance(goal, dict) else {"goals": goal}
