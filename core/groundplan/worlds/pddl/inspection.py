"""Enumerates the candidate actions of a PDDL state, and classifies the failure of an action."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from groundplan.logic.atoms import Fact
from groundplan.logic.world import AffordanceError, PreconditionError, RedundantActionError
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.notation import Step, bind_fact
from groundplan.worlds.pddl.numeric import is_numeric
from groundplan.worlds.pddl.rules import StateEvaluator
from groundplan.worlds.pddl.schemas import ActionSchema
from groundplan.worlds.pddl.type_hierarchy import TypeHierarchy


def iter_candidate_actions(
    schemas: Mapping[str, ActionSchema],
    objects: Mapping[str, str],
    types: TypeHierarchy,
    evaluate_fact: Callable[[Fact], bool],
    deadline: Deadline,
) -> Iterator[Step]:
    """Yield the well-typed instances of `schemas` over `objects` whose literal preconditions `evaluate_fact`
    accepts.
    """
    for verb, schema in schemas.items():
        ranges = [
            [name for name, type_name in objects.items() if types.is_subtype(type_name, expected_type)]
            for expected_type in schema.parameters.values()
        ]
        yield from (
            Step(verb, args) for args in _iter_argument_tuples(schema, ranges, evaluate_fact, deadline)
        )


def find_static_predicates(predicates: set[str], schemas: Iterable[ActionSchema]) -> set[str]:
    """Return the `predicates` that no effect of `schemas` changes."""
    parts = (part for schema in schemas for part in schema.get_snap_actions())
    return predicates - {effect.literal.predicate for part in parts for effect in part.effects}


def _iter_argument_tuples(
    schema: ActionSchema,
    ranges: Sequence[Sequence[str]],
    evaluate_fact: Callable[[Fact], bool],
    deadline: Deadline,
) -> Iterator[tuple[str, ...]]:
    """Yield the arguments from `ranges` under which `evaluate_fact` accepts the literal preconditions of
    `schema`. Each literal is tested as soon as its parameters are bound.
    """
    parameters = list(schema.parameters)
    literals_by_depth: list[list[Fact]] = [[] for _ in range(len(parameters) + 1)]
    for literal in schema.preconditions:
        if isinstance(literal, Fact) and not is_numeric(literal):  # A comparison may need `?duration`.
            depths = (parameters.index(name) + 1 for name in literal.args if name in schema.parameters)
            literals_by_depth[max(depths, default=0)].append(literal)
    stack: list[tuple[str, ...]] = [()]
    while stack:
        deadline.raise_if_expired()
        args = stack.pop()
        binding = dict(zip(parameters, args, strict=False))
        if not all(evaluate_fact(bind_fact(literal, binding)) for literal in literals_by_depth[len(args)]):
            continue
        if len(args) == len(parameters):
            yield args
        else:
            stack += [(*args, name) for name in reversed(ranges[len(args)])]


def select_error_class(
    schema: ActionSchema, evaluator: StateEvaluator, static_predicates: Collection[str]
) -> type[PreconditionError]:
    """Return the error class for the inapplicable action of `schema` that `evaluator` is bound to.

    `static_predicates` are those that no action changes.
    """
    literals = (part for part in schema.preconditions if isinstance(part, Fact))
    if any(f.predicate in static_predicates and not evaluator.is_literal_satisfied(f) for f in literals):
        return AffordanceError
    is_propositional = not (schema.durative or any(is_numeric(effect.literal) for effect in schema.effects))
    has_no_effect = is_propositional and schema.effects and not any(evaluator.compute_effects(schema))
    return RedundantActionError if has_no_effect else PreconditionError
