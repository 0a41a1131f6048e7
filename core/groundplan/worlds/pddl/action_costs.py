"""Recognizes classical problems, whose only numbers are whole action costs, which Fast Downward supports."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from groundplan.logic.formulas import Condition
from groundplan.worlds.pddl.notation import Atom
from groundplan.worlds.pddl.numeric import (
    TOTAL_COST,
    TOTAL_TIME,
    FunctionTerm,
    is_numeric,
    parse_template,
)
from groundplan.worlds.pddl.scene import PddlScene
from groundplan.worlds.pddl.schemas import ActionSchema, iter_lifted_literals

MAX_COST = 1_000_000
_TOTAL_COST_TERM, _TOTAL_TIME_TERM = FunctionTerm(TOTAL_COST, ()), FunctionTerm(TOTAL_TIME, ())


def convert_to_classical(scene: PddlScene, goal: Iterable[Condition]) -> PddlScene | None:
    """Return `scene` with its `total-cost` effects as action costs, or None if it is not classical with
    `goal`.
    """
    if scene.is_temporal or has_comparisons(scene, goal):
        return None
    measure = parse_template(scene.metric.expression.predicate).operands[1] if scene.metric else None
    if scene.metric and (scene.metric.is_maximized or measure not in (_TOTAL_COST_TERM, _TOTAL_TIME_TERM)):
        return None
    schemas = {}
    for name, schema in scene.schemas.items():
        if not (converted := _extract_cost(schema)):
            return None
        schemas[name] = converted
    if not all(map(_is_whole_cost, scene.function_values.values())):
        return None
    has_costs = measure == _TOTAL_COST_TERM and any(
        len(schemas[name].effects) < len(schema.effects) for name, schema in scene.schemas.items()
    )
    return replace(scene, schemas=schemas, metric=scene.metric if has_costs else None, is_classical=True)


def has_comparisons(scene: PddlScene, goal: Iterable[Condition]) -> bool:
    """Return whether a condition of `scene`, or one in `goal`, compares numbers."""
    conditions = (*goal, *_iter_conditions(scene))
    return any(is_numeric(fact) for condition in conditions for fact in iter_lifted_literals(condition))


def _iter_conditions(scene: PddlScene) -> Iterator[Condition]:
    for schema in scene.schemas.values():
        yield from schema.get_conditions()
        for snap_action in schema.get_snap_actions():
            yield from (effect.condition for effect in snap_action.effects if effect.condition is not None)
    for predicate in scene.derived_predicates.values():
        yield from (rule.condition for rule in predicate.rules)


def _extract_cost(schema: ActionSchema) -> ActionSchema | None:
    """Return `schema` with its numeric effect as its cost, or None if its numeric effects
    are not one cost.
    """
    updates = [effect for effect in schema.effects if is_numeric(effect.literal)]
    if not updates:
        return schema
    variables, condition, literal, _ = updates[0]
    symbol, (term, amount) = parse_template(literal.predicate)
    if (
        len(updates) > 1
        or variables
        or condition is not None
        or (symbol, term) != ("increase", _TOTAL_COST_TERM)
    ):
        return None
    effects = tuple(effect for effect in schema.effects if effect is not updates[0])
    if isinstance(amount, FunctionTerm) and amount != term:
        return schema._replace(effects=effects, cost=Atom(*amount.bind(literal.args)))
    if isinstance(amount, float) and _is_whole_cost(amount):
        return schema._replace(effects=effects, cost=int(amount))
    return None


def _is_whole_cost(value: float) -> bool:
    return 0 <= value <= MAX_COST and value == int(value)
