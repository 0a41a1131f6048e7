"""Beam search for a few low-cost bindings of goal variables to objects."""

from collections.abc import Collection, Iterator
from itertools import islice

from groundplan.errors import NoPlan, Unsure
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.robotouille.goal import Goal
from groundplan.worlds.robotouille.grounded_goal import RESULT_PREDICATES, get_processing_verbs
from groundplan.worlds.robotouille.matching import find_unmatched_variable
from groundplan.worlds.robotouille.rules import STATION_PREDICATES
from groundplan.worlds.robotouille.state import State
from groundplan.worlds.robotouille.vocabulary import PREDICATES, SPATIAL_PREDICATES, TYPE_BY_KIND, Atom

_BEAM_WIDTH = 16
_TRANSPORT_COST = 4
_FLUENT_PREDICATES = SPATIAL_PREDICATES | {
    *RESULT_PREDICATES.values(),
    "isboiling",
    "iswater",
    "iscooking",
    "isfryable",
    "container_empty",
}

Binding = dict[str, str]


def drop_unavailable_variables(goal: Goal, state: State) -> Goal:
    """Return `goal` without the optional variables that have no usable candidate in `state`.

    Raises:
        Unsure: A variable refers to one specific object, but has several candidates.
    """
    for variable, names in goal.get_candidates(state).items():
        spec = goal.variables[variable]
        if spec.is_particular and len(names) > 1:
            cause = f"the id in {variable[1:]} could mean any of {', '.join(names[:5])}"
            raise Unsure(f"goal: {cause}; name the object in a `template`", field="goal")
        if spec.is_optional and not _estimate_candidate_costs(goal, state, variable, names):
            goal = goal.remove_variable(variable)
    return goal


def ground_goal(goal: Goal, state: State, deadline: Deadline) -> list[list[Atom]]:
    """Return the conditions of `goal`, grounded under each of a few low-cost bindings in `state`.

    Raises `NoPlan` if some variable cannot be bound. Checks `deadline` once per variable.
    """
    costs = {
        variable: _estimate_candidate_costs(goal, state, variable, names)
        for variable, names in goal.get_candidates(state).items()
    }
    if variable := find_unmatched_variable(costs):
        raise NoPlan(_format_missing_object_error(goal, variable, has_any=bool(costs[variable])))
    atoms = state.get_atoms()
    binary_conditions = {
        condition: _find_partial_matches(condition, atoms, costs)
        for condition in goal.conditions
        if len(condition) == 3
    }
    order = list(
        dict.fromkeys([*(variable for condition in binary_conditions for variable in condition[1:]), *costs])
    )
    signatures = {
        v: tuple(sorted((atom[0], atom.index(v)) for atom in goal.conditions if v in atom)) for v in order
    }
    beam: list[tuple[float, Binding]] = [(0, {})]
    for bound_count, variable in enumerate(order, 1):
        deadline.raise_if_expired()
        variable_conditions = [
            (condition, matches) for condition, matches in binary_conditions.items() if variable in condition
        ]
        successors = []
        for cost, binding in beam:
            for name in _iter_nonsymmetric_candidates(state, costs, variable, binding):
                extended = {**binding, variable: name}
                broken_count = sum(
                    _has_partial_match(*condition, binding) - _has_partial_match(*condition, extended)
                    for condition in variable_conditions
                )
                successors.append((cost + costs[variable][name] + _TRANSPORT_COST * broken_count, extended))
        successors.sort(key=lambda entry: entry[0])
        competing_domains = {
            other: costs[other]
            for other in order[bound_count:]
            if costs[other].keys() & costs[variable].keys()
        }
        feasible = (
            entry
            for entry in _remove_symmetric_bindings(successors, signatures)
            if not find_unmatched_variable(competing_domains, entry[1].values())
        )
        beam = list(islice(feasible, _BEAM_WIDTH))
    nearest_objects = (state.held_object,) if state.held_object else state.stacks[state.robot_station][-1:]
    variants = (
        variant
        for _, binding in beam
        for variant in (binding, *_iter_swapped_bindings(binding, nearest_objects, costs))
    )
    return [
        [(atom[0], *map(variant.__getitem__, atom[1:])) for atom in goal.conditions]
        for variant in islice(variants, 2 * _BEAM_WIDTH)
    ]


def _iter_swapped_bindings(
    binding: Binding, nearest_objects: Collection[str], costs: dict[str, dict[str, float]]
) -> Iterator[Binding]:
    """Yield `binding` with each of `nearest_objects` swapped to another variable, since only one dish may be
    ready for it.
    """
    for variable, name in binding.items():
        if name in nearest_objects:
            for other, substitute in binding.items():
                if other != variable and name in costs[other] and substitute in costs[variable]:
                    yield {**binding, variable: substitute, other: name}


def _estimate_candidate_costs(goal: Goal, state: State, variable: str, names: list[str]) -> dict[str, float]:
    """Return the approximate step count, excluding the final placement, for each feasible object of `names`
    as `variable`.
    """
    variable_conditions = [atom for atom in goal.conditions if variable in atom[1:]]
    goal_predicates, true_atoms = {atom[0] for atom in variable_conditions}, state.nonspatial_atoms
    static_predicates = [
        atom[0] for atom in variable_conditions if len(atom) == 2 and atom[0] not in _FLUENT_PREDICATES
    ]
    kinds = {spec.kind for spec in goal.variables.values()}
    stations = {obj: station for station, stack in state.stacks.items() for obj in stack}
    present_predicates = {atom[0] for atom in true_atoms}
    costs: dict[str, float] = {}
    for name in names:
        verbs = get_processing_verbs(state, name, goal_predicates)
        if verbs is None or any((predicate, name) not in true_atoms for predicate in static_predicates):
            continue
        if not present_predicates.issuperset(map(STATION_PREDICATES.__getitem__, verbs)):
            continue
        cost = 6.0 * len(verbs)
        if name in state.stacks:
            # Objects that the goal uses may be moved anyway, so they cost less.
            for obj in state.stacks[name]:
                cost += 0.5 if any((f"is{kind}", obj) in true_atoms for kind in kinds) else 2
        elif station := stations.get(name):
            stack = state.stacks[station]
            cost += 0.5 * (len(stack) - 1 - stack.index(name)) - 0.5 * (station == state.robot_station)
            cost -= 3 * bool(
                verbs and stack[0] == name and (STATION_PREDICATES[verbs[0]], station) in true_atoms
            )
        elif name == state.held_object:
            cost -= 3
        elif state.types.get(name) == "item" and (verbs or goal_predicates & SPATIAL_PREDICATES):
            continue  # An item that was added to a soup cannot be removed.
        costs[name] = cost
    return costs


def _format_missing_object_error(goal: Goal, variable: str, *, has_any: bool) -> str:
    kind = goal.variables[variable].kind
    variable_conditions = [
        atom[0] for atom in goal.conditions if atom[1:] == (variable,) and atom[0] not in SPATIAL_PREDICATES
    ]
    states = " and ".join(PREDICATES[predicate].templates[0] for predicate in variable_conditions)
    qualifier = (
        f" that {states}, or the means to make it so" if states and TYPE_BY_KIND.get(kind) != "meal" else ""
    )
    return f"the goal needs {'one more' if has_any else 'a'} {kind}{qualifier}, and the kitchen has none"


def _find_partial_matches(
    condition: Atom, atoms: frozenset[Atom], costs: dict[str, dict[str, float]]
) -> set[Atom]:
    """Return the argument pairs for which `condition` is in `atoms`, also with either argument as the
    wildcard `""`.
    """
    predicate, left, right = condition
    supporting_atoms = [
        atom for atom in atoms if atom[0] == predicate and atom[1] in costs[left] and atom[2] in costs[right]
    ]
    return {
        (one, other) for _, first, second in supporting_atoms for one in (first, "") for other in (second, "")
    }


def _has_partial_match(condition: Atom, matches: set[Atom], binding: Binding) -> bool:
    return (binding.get(condition[1], ""), binding.get(condition[2], "")) in matches


def _iter_nonsymmetric_candidates(
    state: State, costs: dict[str, dict[str, float]], variable: str, binding: Binding
) -> Iterator[str]:
    """Yield the unbound candidates for `variable`, with only one of each set of interchangeable empty
    stations.
    """
    taken, seen = set(binding.values()), set()
    competing_domains = [names for names in costs.values() if next(iter(names)) in state.stacks]
    for name in costs[variable]:
        if name in taken:
            continue
        if state.stacks.get(name) == () and name != state.robot_station:
            if (domain_membership := tuple(name in names for names in competing_domains)) in seen:
                continue
            seen.add(domain_membership)
        yield name


def _remove_symmetric_bindings(
    entries: list[tuple[float, Binding]], signatures: dict[str, tuple[tuple[str, int], ...]]
) -> Iterator[tuple[float, Binding]]:
    """Yield `entries`, skipping those that bind the same objects to the same variable `signatures` at the
    same cost.
    """
    seen = set()
    for cost, binding in entries:
        key = cost, frozenset((signatures[variable], name) for variable, name in binding.items())
        if key not in seen:
            seen.add(key)
            yield cost, binding
