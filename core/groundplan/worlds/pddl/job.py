"""Messages between the service and the planner process."""

from typing import Literal, NamedTuple

from groundplan.logic.atoms import Fact
from groundplan.logic.goal import Goal
from groundplan.worlds.pddl.notation import Atom, Step
from groundplan.worlds.pddl.problem import PddlProblem

# The commands of the fork server. Each comes with the connection for the new process.
CLASSICAL_COMMAND, EXTENDED_COMMAND = b"c", b"e"


class SearchJob(NamedTuple):
    """A search request for a classical problem: `domain` and `problem` text, with constraints and a memory
    limit.
    """

    domain: str
    problem: str
    constraints: Goal
    """Stages, required actions, allowed skills, and avoided objects and facts.

    The goal conditions come from `problem`.
    """
    should_optimize: bool
    memory_mb: int
    action_costs: dict[str, int | Atom]
    has_metric: bool
    added: tuple[Fact, ...] = ()
    removed: tuple[Fact, ...] = ()
    """`added` and `removed` are the difference between the start state and the problem's initial state."""
    target: Fact | None = None
    """If set, replaces the problem's goal."""
    deferred_stages: tuple[int, ...] = ()
    """The indexes of the stages that must stay false until the preceding stage is reached."""


class ExtendedSearchJob(NamedTuple):
    """A search request for a temporal or numeric `problem`, from its initial state."""

    problem: PddlProblem
    should_optimize: bool
    memory_mb: int
    deferred_stages: tuple[int, ...]
    is_sequential: bool
    """Whether the steps must be valid one after another, with their default durations."""


class SearchReport(NamedTuple):
    """A result from the planner process.

    `exhausted` is a proof that no plan exists or, after a reported plan, that no cheaper one does.
    `inconclusive` means that every engine stopped with neither a plan nor a proof. `finished` is the last
    report of a process that did not crash.
    """

    event: Literal["plan", "exhausted", "out_of_memory", "inconclusive", "finished"]
    plan: tuple[Step, ...] = ()
    timings: tuple[tuple[float | None, float | None], ...] = ()
    """The start time and the duration of each step of a scheduled plan."""
