"""Binds the parameters of operators to the objects that a command names."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice, product
from typing import NamedTuple

from groundplan.language.commands import InstructionError
from groundplan.language.scene_index import Entity
from groundplan.worlds.pddl.language.domain_model import Binding, Operator, unify_literal
from groundplan.worlds.pddl.language.scene_index import PddlSceneIndex
from groundplan.worlds.pddl.notation import Atom, Step, bind_fact

MAX_OPTION_COUNT = 64
_MAX_TRIED_BINDING_COUNT = 2000


class Mention(NamedTuple):
    """An object that a command names. `relation` is its preposition, `agent`, or empty for a theme."""

    relation: str
    entity: Entity


class Objective(NamedTuple):
    """What one command requires for one object."""

    literals: tuple[Atom, ...] = ()
    actions: tuple[Step, ...] = ()
    """Alternative actions, of which the plan must contain one."""
    avoid: tuple[str, ...] = ()
    conditions: tuple[str, ...] = ()
    """Numeric goals, which hold at the end."""
    is_waypoint: bool = False
    """Whether `literals` only say where the robot goes before its next task."""
    fetched: str = ""
    """The object that the command fetches. A later command about it overrides `literals`."""


def iter_assignments(
    scene: PddlSceneIndex, operator: Operator, mentions: Sequence[Mention], binding: Mapping[str, str] = {}
) -> Iterator[Binding]:
    """Yield each extension of `binding` that gives every one of `mentions` its own variable of `operator`.

    A source takes a variable of a deleted fact first, and any other mention one of an added fact.
    """
    mentions = [mention for mention in mentions if mention.entity.id not in binding.values()]
    added = [term for effect in operator.effects if effect.positive for term in effect.args]
    placements = {scene.get_placement(effect): effect.positive for effect in operator.effects}
    sources = {anchor for (_, anchor), is_added in placements.items() if not is_added}
    targets = {anchor for (_, anchor), is_added in placements.items() if is_added}
    choices = []
    for relation, entity in mentions:
        excluded = sources - targets if relation == "to" else targets - sources if relation == "from" else ()
        variables = [
            variable
            for variable in operator.types
            if variable not in binding
            and variable not in excluded
            and scene.can_bind(operator, variable, entity.id)
        ]
        choices.append(sorted(variables, key=lambda each: (each in added) == (relation == "from")))
    for chosen in islice(product(*choices), _MAX_TRIED_BINDING_COUNT):
        if len(set(chosen)) == len(chosen):
            yield {
                **binding,
                **{variable: each.entity.id for variable, each in zip(chosen, mentions, strict=True)},
            }


def iter_completions(
    scene: PddlSceneIndex, operator: Operator, binding: Binding, variables: Collection[str]
) -> Iterator[Binding]:
    """Yield each extension of `binding` to `variables` that the static preconditions of `operator` allow."""
    statics = [each for each in operator.preconditions if each.predicate not in scene.domain.fluents]

    def extend_binding(partial: Binding) -> Iterator[Binding]:
        if not all(_is_satisfiable(scene, each, partial) for each in statics):
            return
        variable = next((each for each in variables if each.startswith("?") and each not in partial), None)
        if variable is None:
            yield partial
            return
        for name in scene.by_id:
            if scene.can_bind(operator, variable, name):
                yield from extend_binding({**partial, variable: name})

    return extend_binding(binding)


def _is_satisfiable(scene: PddlSceneIndex, literal: Atom, binding: Binding) -> bool:
    """Return whether some extension of `binding` makes `literal` true in the scene."""
    bound = bind_fact(literal, binding)
    names = [term for term in bound.args if not term.startswith("?")]
    if len(names) == len(bound.args):
        return scene.is_true(bound)
    facts = scene.facts_by_object[names[0]] if names else scene.facts_by_predicate[literal.predicate]
    return not literal.positive or any(
        fact.predicate == literal.predicate and unify_literal(bound, fact.args) is not None for fact in facts
    )


def iter_achievers(scene: PddlSceneIndex, literal: Atom) -> Iterator[tuple[Operator, Binding]]:
    """Yield each operator that has the ground `literal` as an effect, with the binding that this implies."""
    for operator, effect in scene.domain.get_achievers(literal.predicate, literal.positive):
        binding = unify_literal(effect, literal.args)
        if binding is not None and all(scene.can_bind(operator, *pair) for pair in binding.items()):
            yield operator, binding


def list_actions(scene: PddlSceneIndex, operator: Operator, binding: Binding) -> list[Step]:
    """Return the ground actions that extend `binding`. Raises `InstructionError` if there are too many."""
    completions = iter_completions(scene, operator, binding, operator.parameters)
    actions = [
        Step(operator.name, tuple(each[parameter] for parameter in operator.parameters))
        for each in islice(completions, MAX_OPTION_COUNT + 1)
    ]
    if len(actions) <= MAX_OPTION_COUNT:
        return actions
    if binding and any(len(list(_iter_objects(scene, operator, variable))) > 1 for variable in binding):
        raise InstructionError(
            f"over {MAX_OPTION_COUNT} `{operator.name}` actions fit; name more of its objects"
        )
    return [Step(operator.name)]


def _iter_objects(scene: PddlSceneIndex, operator: Operator, variable: str) -> Iterator[str]:
    return (name for name in scene.by_id if scene.can_bind(operator, variable, name))


def is_implied(scene: PddlSceneIndex, operator: Operator, binding: Binding, variable: str) -> bool:
    """Return whether the rest of `binding` leaves only one value for `variable` of `operator`."""
    rest = {key: name for key, name in binding.items() if key != variable}
    return len(list(islice(iter_completions(scene, operator, rest, [variable]), 2))) == 1


def complete_binding(
    scene: PddlSceneIndex, operator: Operator, binding: Binding, effects: Sequence[Atom]
) -> Binding:
    """Return `binding` extended to the variables of `effects`.

    A variable that the command leaves open takes the one object that the static facts allow, or that the
    current facts relate to the named objects. Any robot or gripper will do if the effect is about another
    object. Otherwise this raises `InstructionError`.
    """
    variables = list(
        dict.fromkeys(term for effect in effects for term in effect.args if term.startswith("?"))
    )
    missing = [variable for variable in variables if variable not in binding]
    options = list(islice(iter_completions(scene, operator, binding, missing), _MAX_TRIED_BINDING_COUNT))
    if not options:
        names = ", ".join(binding.values())
        raise InstructionError(
            f"the static facts allow no `{operator.name}` action for {names or 'any object'}"
        )
    facts = (fact for name in binding.values() for fact in scene.facts_by_object[name])
    assigned = {
        name
        for fact in facts
        if fact.predicate not in scene.domain.fluents and fact.predicate not in scene.location_predicates
        for name in fact.args
    }
    intended = [each for each in options if all(each[v] in assigned - {*binding.values()} for v in missing)]
    options = intended if len(intended) == 1 else options
    if len(options) == 1:
        return options[0]
    linking = [
        each for each in operator.preconditions if each.positive and not binding.keys().isdisjoint(each.args)
    ]
    for option in options:
        for variable in missing:
            if len(variables) > len(missing) and scene.is_carrier(scene.by_id[option[variable]]):
                continue
            direct = [
                each for each in linking if variable in each.args and each.predicate in scene.domain.fluents
            ]
            is_placed = any(scene.get_placement(each)[1] == variable for each in direct)
            is_fixed = len({each[variable] for each in options}) == 1
            if not is_fixed and (
                is_placed or not direct or not all(_is_satisfiable(scene, e, option) for e in direct)
            ):
                break
        else:
            fitting = [
                each for each in options if all(_is_same_choice(scene, each[v], option[v]) for v in missing)
            ]
            return max(fitting, key=lambda each: _count_true_preconditions(scene, operator, each))
    variable = next(each for each in missing if len({option[each] for option in options}) > 1)
    names = ", ".join(list(dict.fromkeys(option[variable] for option in options))[:8])
    raise InstructionError(f"{bind_fact(effects[0], binding)} needs one more object; name one of {names}")


def _is_same_choice(scene: PddlSceneIndex, name: str, other: str) -> bool:
    return name == other or scene.is_carrier(scene.by_id[name])


def _count_true_preconditions(scene: PddlSceneIndex, operator: Operator, binding: Binding) -> tuple[int, int]:
    """Rank a binding by its effects that already hold, then by its true preconditions and distances."""
    effects = [bind_fact(each, binding) for each in operator.effects if each.positive and len(each.args) > 1]
    rooms = {scene.get_room(scene.by_id[name]) for name in binding.values()} - {None}
    true_count = sum(_is_satisfiable(scene, each, binding) for each in operator.preconditions)
    return sum(map(scene.is_true, effects)), true_count - len(rooms)


def require_participants(scene: PddlSceneIndex, literal: Atom, mentions: Sequence[Mention]) -> Objective:
    """Return the requirement that an action which involves `mentions` achieves the ground `literal`."""
    mentions = [
        each for each in mentions if each.entity.id not in literal.args and scene.agents != [each.entity]
    ]
    if not mentions:
        return Objective((literal,))
    actions = [
        action
        for operator, binding in iter_achievers(scene, literal)
        for assignment in islice(iter_assignments(scene, operator, mentions, binding), bool(operator.name))
        for action in list_actions(scene, operator, assignment)
    ]
    if not actions:
        names = ", ".join(mention.entity.id for mention in mentions)
        raise InstructionError(f"no action with {names} achieves {literal}")
    return Objective((literal,), tuple(actions))
