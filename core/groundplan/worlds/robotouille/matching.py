"""Goal test by constraint propagation and backtracking, without enumerating all variable bindings."""

from collections.abc import Collection, Mapping, Sequence

from groundplan.errors import TooLarge
from groundplan.logic.matching import find_maximum_matching
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.robotouille.goal import Goal
from groundplan.worlds.robotouille.state import State
from groundplan.worlds.robotouille.vocabulary import Atom

_MAX_SEARCH_NODES = 400


def find_unmatched_variable(
    domains: Mapping[str, Collection[str]], excluded: Collection[str] = ()
) -> str | None:
    """Return a variable that bipartite matching cannot assign a distinct object from `domains`, or None.

    The objects in `excluded` are unavailable.
    """
    matching = find_maximum_matching(domains, domains.__getitem__, lambda _, name: name not in excluded)
    return next((variable for variable in domains if variable not in matching), None)


def is_goal_satisfied(goal: Goal, state: State, deadline: Deadline | None = None) -> bool:
    """Return whether some binding of distinct objects satisfies `goal` in `state`. Checks `deadline` at each
    node.

    Raises:
        TooLarge: The answer is undecided after `_MAX_SEARCH_NODES` nodes.
    """
    atoms = state.get_atoms()
    domains = {variable: set(names) for variable, names in goal.get_candidates(state).items()}
    for predicate, variable in (atom for atom in goal.conditions if len(atom) == 2):
        domains[variable] = {name for name in domains[variable] if (predicate, name) in atoms}
        if not domains[variable]:
            return False
    binary_conditions = [atom for atom in goal.conditions if len(atom) == 3]
    atoms_by_predicate: dict[str, list[Atom]] = {condition[0]: [] for condition in binary_conditions}
    for atom in atoms:
        if atom[0] in atoms_by_predicate:
            atoms_by_predicate[atom[0]].append(atom)
    linked = sorted({variable for condition in binary_conditions for variable in condition[1:]})
    frontier = [domains]
    for _ in range(_MAX_SEARCH_NODES):
        if not frontier:
            return False
        if deadline:
            deadline.raise_if_expired()
        domains = frontier.pop()
        if not _enforce_arc_consistency(
            domains, binary_conditions, atoms_by_predicate
        ) or find_unmatched_variable(domains):
            continue
        undecided = [variable for variable in linked if len(domains[variable]) > 1]
        if not undecided:
            return True
        variable = min(undecided, key=lambda variable: len(domains[variable]))
        name = min(domains[variable])
        frontier.append(domains | {variable: domains[variable] - {name}})
        frontier.append({other: names - {name} for other, names in domains.items()} | {variable: {name}})
    raise TooLarge(f"goal: the goal test is undecided after {_MAX_SEARCH_NODES} search nodes", field="goal")


def _enforce_arc_consistency(
    domains: dict[str, set[str]],
    binary_conditions: Sequence[Atom],
    atoms_by_predicate: Mapping[str, list[Atom]],
) -> bool:
    """Remove unsupported values from `domains` in place.

    Return False if a condition has no supporting atom.
    """
    is_stable = False
    while not is_stable:
        is_stable = True
        for predicate, left, right in binary_conditions:
            supporting_atoms = [
                atom
                for atom in atoms_by_predicate[predicate]
                if atom[1] in domains[left] and atom[2] in domains[right]
            ]
            if not supporting_atoms:
                return False
            for position, variable in enumerate((left, right), 1):
                names = {atom[position] for atom in supporting_atoms} & domains[variable]
                is_stable &= len(names) == len(domains[variable])
                domains[variable] = names
    return True
