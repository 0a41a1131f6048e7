"""Fast Downward, on a classical approximation in which each durative action is one step and numbers are
absent.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

from groundplan.logic.atoms import Fact
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.action_costs import has_comparisons
from groundplan.worlds.pddl.engines.compilation import CompiledTask, extend_schema
from groundplan.worlds.pddl.engines.protocol import EngineResult
from groundplan.worlds.pddl.engines.writer import TaskWriter
from groundplan.worlds.pddl.grounding import ground_task
from groundplan.worlds.pddl.numeric import is_numeric, iter_function_terms, parse_template
from groundplan.worlds.pddl.parser import Domain
from groundplan.worlds.pddl.portfolio import Portfolio
from groundplan.worlds.pddl.schemas import ActionSchema


def run_downward(task: CompiledTask, deadline: Deadline) -> Iterator[EngineResult]:
    """Yield a sequential plan for `task` if Fast Downward finds one before `deadline`.

    It skips tasks with timed literals or comparisons. Its failure proves nothing, since steps may have to
    overlap.
    """
    scene, started = task.scene, time.monotonic()
    if scene.timed_literals or has_comparisons(replace(scene, schemas=dict(task.actions)), task.goal):
        return
    classical = replace(
        task,
        scene=replace(scene, functions={}, function_values={}, metric=None),
        predicates=dict(task.predicates),
        initial_facts=list(task.initial_facts),
    )
    classical.initial_facts += [
        classical.declare_atom(f"defined-{t.predicate}", t.args) for t in scene.function_values
    ]
    classical.actions = [(name, _compress_action(classical, schema)) for name, schema in task.actions]
    writer = TaskWriter(classical)
    parsed = Domain(writer.format_domain(), Deadline(math.inf)).parse_problem(writer.format_problem())
    portfolio = Portfolio(ground_task(parsed.task, deadline), deadline)
    for report in portfolio.find_first_plan(time.monotonic() - started):
        if report.event == "plan":
            yield task.decode_plan((step, None, None) for step in report.plan)
        elif report.event == "out_of_memory":
            yield "out_of_memory"


def _compress_action(task: CompiledTask, schema: ActionSchema) -> ActionSchema:
    """Return `schema` as one instantaneous action of `task` that requires its numbers to be defined."""
    conditions, effects, numbers = list(schema.preconditions), list(schema.effects), list[Fact]()
    if durative := schema.durative:
        started = {effect.literal for effect in effects if effect.condition is None}
        reverted = {effect.literal.negate() for effect in durative.end.effects if effect.condition is None}
        conditions += [
            part for part in (*durative.invariants, *durative.end.preconditions) if part not in started
        ]
        effects = [effect for effect in effects if effect.literal not in reverted] + list(
            durative.end.effects
        )
        numbers += durative.duration
    numbers += [
        e.literal for e in effects if is_numeric(e.literal) and e.condition is None and not e.variables
    ]
    terms = (
        term.bind(fact.args)
        for fact in numbers
        for term in iter_function_terms(parse_template(fact.predicate).operands[1])
    )
    compressed = ActionSchema(
        schema.parameters, tuple(conditions), tuple(e for e in effects if not is_numeric(e.literal))
    )
    return extend_schema(
        compressed, [task.declare_atom(f"defined-{term.predicate}", term.args) for term in terms]
    )
