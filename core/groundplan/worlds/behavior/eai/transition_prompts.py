"""Operators for BEHAVIOR's transition-modeling prompts."""

from collections.abc import Iterable

from groundplan.eai.transitions import read_gold_operators
from groundplan.eai.wheel import Wheel
from groundplan.planning.operators import OperatorLibrary
from groundplan.worlds.behavior.vocabulary import HAND_VERBS, LINK_RELATIONS, PARENT_RELATIONS, STATES

PDDL_PREDICATES = {
    **dict.fromkeys((*PARENT_RELATIONS, *LINK_RELATIONS, "same_obj"), 2),
    **dict.fromkeys((*STATES, "holding", "handsfull", "in_reach_of_agent"), 1),
}


def load_benchmark_operators(wheel: Wheel) -> OperatorLibrary:
    """Return the reference operators in `wheel`, with `-` in names replaced by `_` as in the prompts.

    The domain has one hand, so `LEFT_GRASP` and `RIGHT_GRASP` are aliases of `grasp`.
    """
    operators = [op._replace(name=op.name.replace("-", "_")) for op in read_gold_operators(wheel, "behavior")]
    names = {operator.name for operator in operators}
    aliases = {verb: move.lower() for verb, (_, move) in HAND_VERBS.items() if move.lower() in names}
    return OperatorLibrary(operators, aliases, PDDL_PREDICATES)


def format_empty_schemas(names: Iterable[str], operators: OperatorLibrary | None, closing: str = "") -> str:
    """Return a PDDL action with empty precondition and effect for each of `names`, with parameters from
    `operators` where known. `closing` follows each name, because the official prompt has a parenthesis there.
    """

    def get_parameters(name: str) -> str:
        operator = operators.find_operator(name) if operators else None
        return operator.parameters if operator else "(?obj - object ?agent - agent)"

    template = "(:action {}{}\n:parameters {}\n:precondition ()\n:effect ()\n)\n"
    return "".join(template.format(name, closing, get_parameters(name)) for name in names)
