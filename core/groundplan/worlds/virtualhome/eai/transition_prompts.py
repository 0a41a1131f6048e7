"""The operators that answer VirtualHome's transition-modeling prompts."""

from groundplan.eai.transitions import read_gold_operators
from groundplan.eai.wheel import Wheel
from groundplan.planning.operators import OperatorLibrary
from groundplan.worlds.virtualhome.vocabulary import PROPERTIES, STATES

# PDDL operator names for the simulator verbs that the domain names differently.
_OPERATOR_FOR_VERB = {
    "WALK": "walk_towards",
    "PUTBACK": "put_on",
    "PUTIN": "put_inside",
    "PUTON": "put_on_character",
}
PDDL_PREDICATES = {
    **dict.fromkeys((name.lower() for name in sorted(STATES | PROPERTIES)), 1),
    **dict.fromkeys(("obj_ontop", "ontop", "on_char", "inside_room", "obj_inside", "inside"), 2),
    **dict.fromkeys(("obj_next_to", "next_to", "facing", "holds_rh", "holds_lh"), 2),
    "between": 3,
}


def load_benchmark_operators(wheel: Wheel) -> OperatorLibrary:
    """Return the reference VirtualHome operators from `wheel`."""
    return OperatorLibrary(read_gold_operators(wheel, "virtualhome"), _OPERATOR_FOR_VERB, PDDL_PREDICATES)
