"""The VirtualHome-specific parts of replanning: facts to restore, and variants of a plan."""

from collections.abc import Collection, Sequence

from groundplan.logic.atoms import Action, Fact
from groundplan.planning.problem import Problem, SearchNode
from groundplan.worlds.virtualhome.effects import NAVIGATION_VERBS
from groundplan.worlds.virtualhome.scene import VirtualHomeScene
from groundplan.worlds.virtualhome.state import State


def get_restored_facts(problem: Problem[State], node: SearchNode[State]) -> list[Fact]:
    """Return the initial facts that the plan of `node` deletes and later restores, such as a closed
    freezer.
    """
    scene, objects_by_name = problem.scene, node.state.graph.objects_by_name
    deleted_facts = (
        fact
        for before, _, after in node.iter_transitions()
        for fact in scene.diff_states(before.state, after.state)[1]
    )
    return [
        fact
        for fact in dict.fromkeys(deleted_facts)
        if (len(fact.args) == 1 or fact.predicate in ("ON", "INSIDE"))
        and scene.robot not in fact.args
        and not objects_by_name[fact.args[-1]].is_room
        and scene.evaluate_fact(scene.initial_state, fact)
        and scene.evaluate_fact(node.state, fact)
    ]


def generate_plan_variants(
    scene: VirtualHomeScene, plan: Sequence[Action], allowed_actions: Collection[Action]
) -> list[list[Action]]:
    """Return plans that replace the first action with an equivalent allowed one, or first walk to
    its room.
    """
    state, (first, *rest) = scene.initial_state, plan
    purpose = scene.get_primary_effect(state, first)
    room = state.get_room(state.graph.objects_by_name[first.args[0]]) if first.args else None
    approaches = (
        []
        if room in (None, state.get_room(state.robot))
        else [Action(v, (str(room),)) for v in NAVIGATION_VERBS]
    )
    return [
        *(
            [other, *rest]
            for other in allowed_actions
            if other.args == first.args and scene.get_primary_effect(state, other) == purpose
        ),
        *([approach, *plan] for approach in approaches if approach in allowed_actions),
    ]
