"""The portfolio of Fast Downward searches for a grounded task: their configurations, order and time
limits.
"""

import math
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from typing import Any

from groundplan.errors import TimedOut
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.action_elimination import eliminate_actions
from groundplan.worlds.pddl.job import SearchReport
from groundplan.worlds.pddl.notation import Step
from groundplan.worlds.pddl.pruning import is_strips, prune_operators


def _add_lama_heuristics(search: str, *, cost_type: str = "one", is_approximate: bool = True) -> str:
    """Return `search` with `marks` bound to the landmark heuristic and `relaxed` to FF, as in LAMA (Richter
    and Westphal, JAIR 2010). `is_approximate` avoids the exact negation of axioms, which can be exponential.

    The landmark heuristic can report false dead ends, so exhausting such a search does not prove that no plan
    exists.
    """
    axioms = _format_axioms_option(is_approximate)
    landmark_sum = f"landmark_sum(lm_reasonable_orders_hps(lm_rhw()), {axioms})"
    landmark_heuristic = f"eval_modify_costs({landmark_sum}, cost_type={cost_type})"
    ff_heuristic = f"eval_modify_costs(ff({axioms}), cost_type={cost_type})"
    return f"let(marks, {landmark_heuristic}, let(relaxed, {ff_heuristic}, {search}))"


def _build_complete_search(*, is_approximate: bool) -> str:
    """Return a search that uses only the FF heuristic, whose dead ends are sound."""
    axioms = _format_axioms_option(is_approximate)
    return f"let(relaxed, ff({axioms}), lazy_greedy([relaxed], preferred=[relaxed], cost_type=one))"


def _format_axioms_option(is_approximate: bool) -> str:
    return "axioms=approximate_negative" + ("" if is_approximate else "_cycles")


_COMMON_OPTIONS = "preferred=[relaxed, marks], BOUND"
_LAMA_SEARCH = f"lazy_greedy([relaxed, marks], cost_type=one, {_COMMON_OPTIONS})"
_GREEDY_SEARCH, _APPROXIMATE_GREEDY_SEARCH = (
    _add_lama_heuristics(_LAMA_SEARCH, is_approximate=False),
    _add_lama_heuristics(_LAMA_SEARCH),
)
# For tasks that require achieving and then undoing facts, where the delete relaxation is uninformative.
_LANDMARK_SEARCH = _add_lama_heuristics("lazy_greedy([marks], cost_type=one, BOUND)")
# Also expands states with poor heuristic values, to escape regions where both heuristics are uninformative.
_TYPE_BASED_SEARCH = _add_lama_heuristics(
    "lazy(alt([single(relaxed), single(relaxed, pref_only=true), single(marks),"
    f"single(marks, pref_only=true), type_based([relaxed, g()])]), cost_type=one, {_COMMON_OPTIONS})"
)
_WEIGHTED_ASTAR_SEARCHES = [
    _add_lama_heuristics(f"lazy_wastar([relaxed, marks], w={w}, {_COMMON_OPTIONS})", cost_type="plusone")
    for w in (5, 3, 2, 1)
]

_MAX_PLAN_COST = 1 << 29  # The search sums costs in 30 bits.
_EXHAUSTED_EXIT_CODES = (11, 13)
_INCOMPLETE_EXIT_CODES = (12, 23)
_OUT_OF_MEMORY_EXIT_CODE = 22


class Portfolio:
    """Runs searches on the grounded `task`, which it modifies, until `deadline`."""

    def __init__(self, task: Any, deadline: Deadline) -> None:
        self._task, self._deadline = task, deadline
        self._operators, self._steps = task.operators, dict[str, Step]()
        for index, operator in enumerate(task.operators):
            verb, *args = operator.name.strip("()").split()
            operator.name = f"({index})"
            self._steps[operator.name] = Step(verb, tuple(args))
        self._cost_bound: int | None = None
        self._is_pruned = self._is_out_of_memory = False

    def find_first_plan(self, grounding_s: float) -> Iterator[SearchReport]:
        """Yield at most one report: a plan, a proof that none exists, or `out_of_memory`.

        `grounding_s`, the time that grounding took, scales the short time limits.
        """
        report = None
        for search, timeout_s in self._iter_schedule(grounding_s):
            report = self._run_search(search, timeout_s)
            if report and report.event == "plan":
                break
            if report and search != _LANDMARK_SEARCH:
                self._prune_operators()
                report = self._run_search(
                    _build_complete_search(is_approximate=_format_axioms_option(False) not in search),
                    self._get_time_share(1),
                )
                break
        if report:
            yield report
        elif self._is_out_of_memory:
            yield SearchReport("out_of_memory")

    def _iter_schedule(self, grounding_s: float) -> Iterator[tuple[str, float]]:
        """Yield `(search, timeout_s)` pairs.

        A search that suits the task usually finishes quickly, so short runs come first.
        """
        short_timeout_s = max(0.25, 3 * grounding_s)
        # Limited by CPU time, so that machine load does not change the plan. That clock excludes the negation
        # of axioms.
        time_limited_search = _GREEDY_SEARCH.replace(
            "BOUND", f"max_time={0.3 + 2 * time.process_time():.2f}, BOUND"
        )
        yield (
            time_limited_search,
            min(short_timeout_s if self._task.axioms else math.inf, self._get_time_share(0.5)),
        )
        self._prune_operators()
        if self._task.axioms or len(self._task.operators) < len(self._operators):
            yield _APPROXIMATE_GREEDY_SEARCH, min(4 * short_timeout_s, self._get_time_share(0.3))
        yield _LANDMARK_SEARCH, self._get_time_share(0.2)
        yield _GREEDY_SEARCH, self._get_time_share(0.7)
        yield _TYPE_BASED_SEARCH, self._get_time_share(1)

    def improve_plan(self) -> Iterator[SearchReport]:
        """Yield successively cheaper plans, then `exhausted` if the last one is proved optimal."""
        if self._cost_bound == 0:
            yield SearchReport("exhausted")
        if not self._cost_bound or self._cost_bound >= _MAX_PLAN_COST:
            return
        self._prune_operators()
        heuristic = "lmcut()" if is_strips(self._task) else "blind()" if self._task.axioms else "hmax()"
        optimal = f"astar({heuristic}, BOUND)"
        # With a strict bound, A* would expand every cheaper state, so the bound includes the best cost so
        # far.
        if not (cheapest := self._run_search(optimal, self._get_time_share(0.1), is_bound_inclusive=True)):
            for weighted in _WEIGHTED_ASTAR_SEARCHES:
                if report := self._run_search(weighted, self._get_time_share(0.2)):
                    if report.event == "exhausted":
                        break
                    yield report
            cheapest = self._run_search(optimal, self._get_time_share(1), is_bound_inclusive=True)
        if cheapest:
            yield from (cheapest, SearchReport("exhausted"))

    def _get_time_share(self, fraction: float) -> float:
        return self._deadline.remaining_s * fraction

    def _prune_operators(self) -> None:
        if not self._is_pruned:
            self._is_pruned = True
            with suppress(TimedOut):
                prune_operators(self._task, self._deadline.allocate_time(0.1))

    def _run_search(
        self, search: str, timeout_s: float, *, is_bound_inclusive: bool = False
    ) -> SearchReport | None:
        """Run `search` for at most `timeout_s` and return its report, or None if it is inconclusive.

        The task and the plan pass through pipes, so no file is created.
        """
        bound = "infinity" if self._cost_bound is None else self._cost_bound + is_bound_inclusive
        search = search.replace("BOUND", f"bound={bound}")
        self._task.output(sas_buffer := StringIO())
        command = [str(_find_downward_binary()), "--search", search, "--internal-plan-file", "/dev/stdout"]
        try:
            result = subprocess.run(
                command, input=sas_buffer.getvalue().encode(), capture_output=True, timeout=timeout_s
            )
        except subprocess.TimeoutExpired:
            self._is_out_of_memory = False
            return None
        if result.returncode in _EXHAUSTED_EXIT_CODES:
            return SearchReport("exhausted")
        if result.returncode in (*_INCOMPLETE_EXIT_CODES, _OUT_OF_MEMORY_EXIT_CODE):
            self._is_out_of_memory = result.returncode == _OUT_OF_MEMORY_EXIT_CODE
            return None
        if result.returncode:
            raise RuntimeError(
                f"Fast Downward ended with status {result.returncode}: {result.stderr[-500:]!r}"
            )
        plan = [self._operators[int(index)] for index in re.findall(rb"^\((\d+)\)$", result.stdout, re.M)]
        if is_strips(self._task):
            plan = eliminate_actions(self._task, plan, self._deadline.allocate_time(0.1))
        self._cost_bound = sum(operator.cost if self._task.metric else 1 for operator in plan)
        return SearchReport("plan", tuple(self._steps[operator.name] for operator in plan))


def _find_downward_binary() -> Path:
    """Return the path of the search binary without importing its package, which would import unified-planning
    and take a second.
    """
    package = find_spec("up_fast_downward")
    assert package is not None
    return Path(str(package.origin)).parent / "downward/builds/release/bin/downward"
