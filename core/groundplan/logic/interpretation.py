"""The goals and constraints extracted from an instruction."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Interpretation:
    """An interpreted instruction. The goals and constraints use the syntax of a planning request."""

    goals: tuple[str, ...] = ()
    must_do: tuple[str, ...] = ()
    avoid: tuple[str, ...] = ()
    confidence: float = 1.0
    source: str = "interpreter"  # "library" when a stored example supplied the answer
    ordered_goals: tuple[tuple[str, ...], ...] = field(default=(), kw_only=True)
    """Stages that each hold in some state, in this order. `goals` holds at the end."""
    clauses: tuple[tuple[str, tuple[str, ...]], ...] = field(default=(), kw_only=True, compare=False)
    """The words of each command, with the entries that it produced. Only the parser sets it."""

    @property
    def entries(self) -> tuple[str, ...]:
        """The distinct entries of `ordered_goals`, `goals`, `must_do` and `avoid`."""
        stage_entries = (entry for stage in self.ordered_goals for entry in stage)
        return tuple(dict.fromkeys((*stage_entries, *self.goals, *self.must_do, *self.avoid)))
