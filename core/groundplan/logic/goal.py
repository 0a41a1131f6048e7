"""A planning goal: facts to achieve, required actions and constraints."""

from dataclasses import dataclass, replace

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.formulas import Formula

MAX_CASES = 200_000
"""The maximum number of facts that one evaluation of a goal may test."""
MAX_STAGE_ENTRIES = 500
"""The maximum total number of entries in the stages of `ordered_goals`."""


@dataclass(frozen=True)
class RequiredAction:
    """An entry of `must_do`.

    Any one of `options` satisfies it; an option without arguments matches any objects.
    """

    options: tuple[Action, ...]

    def __str__(self) -> str:
        return "|".join(str(option) if option.args else option.verb for option in self.options)

    def is_satisfied_by(self, action: Action) -> bool:
        """Return whether `action` matches one of `options`."""
        return action in self.options or Action(action.verb) in self.options


@dataclass(frozen=True)
class GoalStage:
    """An entry of `ordered_goals`: `facts` and `formulas` that must hold together in one state."""

    facts: tuple[Fact, ...] = ()
    formulas: tuple[Formula, ...] = ()

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))

    @property
    def conditions(self) -> tuple[Fact | Formula, ...]:
        """All conditions of this stage: `facts`, then `formulas`."""
        return *self.facts, *self.formulas


@dataclass(frozen=True)
class Goal:
    """The conditions on a plan's intermediate and final states, its required actions and its constraints."""

    facts: tuple[Fact, ...] = ()
    must_do: tuple[RequiredAction, ...] = ()
    avoid_objects: frozenset[str] = frozenset()
    avoid_facts: tuple[Fact, ...] = ()
    skills: frozenset[str] | None = None
    formulas: tuple[Formula, ...] = ()
    """The conditions that more than one set of facts can satisfy."""
    ordered_goals: tuple[GoalStage, ...] = ()
    """Stages that each hold in some state of the plan, in this order.

    The initial state counts, and one action may reach several stages. A stage that an action achieves before
    the preceding stage is reached counts only once it is undone and achieved again.
    """
    excluded_actions: frozenset[Action] = frozenset()
    """Ground actions that no plan may contain, such as those that keep failing in an episode."""

    @property
    def conditions(self) -> tuple[Fact | Formula, ...]:
        """All conditions on the final state: `facts`, then `formulas`."""
        return *self.facts, *self.formulas

    @property
    def all_facts(self) -> tuple[Fact, ...]:
        """The distinct facts of all stages, then those of the final state. They may contradict each other."""
        stage_facts = (fact for stage in self.ordered_goals for fact in stage.facts)
        return tuple(dict.fromkeys((*stage_facts, *self.facts)))

    def create_stage_goal(self, stage: GoalStage) -> "Goal":
        """Return the goal of reaching `stage` alone, under this goal's `avoid` and `skills` constraints."""
        return replace(self, facts=stage.facts, formulas=stage.formulas, must_do=(), ordered_goals=())

    def is_verb_allowed(self, verb: str) -> bool:
        """Return whether `skills` permits `verb`."""
        return self.skills is None or verb in self.skills
