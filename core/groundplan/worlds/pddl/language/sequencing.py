"""Folds the objectives of successive commands into goals, stages and required actions."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace

from groundplan.errors import quote_text
from groundplan.language.commands import InstructionError
from groundplan.language.discourse import Discourse
from groundplan.language.interpreter import GroundStep
from groundplan.language.timeline import GoalTimeline
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.pddl.language.binding import Objective, iter_achievers, list_actions
from groundplan.worlds.pddl.language.domain_model import unify_literal
from groundplan.worlds.pddl.language.scene_index import PddlSceneIndex
from groundplan.worlds.pddl.notation import Atom, Step, bind_fact


def build_interpretation(
    scene: PddlSceneIndex, steps: Sequence[GroundStep[Objective]], discourse: Discourse
) -> Interpretation:
    """Return the goals of `steps`. A goal that a later command undoes becomes a stage of `ordered_goals`."""
    timeline = GoalTimeline()
    timeline.avoid += [entity.id for entity in discourse.spared]
    active: dict[Hashable, Objective] = {}
    terms: list[str] = []
    unused: dict[str, str] = {}
    has_actions = any(objective.actions for step in steps for objective in step.effects)
    for step in steps:
        timeline.start_step(starts_stage=step.starts_stage)
        earlier = dict(active)
        while terms and step.starts_stage:  # A later task may consume what was replenished for it.
            timeline.set_goal(terms.pop(), ())
        for index, objective in enumerate(step.effects):
            timeline.avoid += objective.avoid
            if objective.literals and any(
                each.is_waypoint and each.literals for each in step.effects[:index]
            ):
                timeline.start_step(starts_stage=True)
            names = {name for each in objective.literals for name in each.args}
            names.update(*(action.args for action in objective.actions[:1]))
            unused = {name: text for name, text in unused.items() if name not in names}
            if objective.fetched and not objective.literals:
                unused[objective.fetched] = step.command.text
            own = {_get_variable(scene, literal): literal for literal in objective.literals}
            for variable, other in list(earlier.items()):
                if variable in own or _is_overridden(scene, other, objective, names):
                    del earlier[variable], active[variable]
                    if variable not in own:
                        timeline.set_goal(variable, ())
            for condition in objective.conditions:
                terms.append(condition.partition(" ")[2].rpartition(" ")[0])
                timeline.set_goal(terms[-1], [condition])
            if objective.actions:
                timeline.add_action("|".join(map(_format_action, objective.actions)))
            for variable, literal in own.items():
                achiever = _format_achievers(scene, literal) if has_actions else None
                timeline.set_goal(
                    variable, [literal], is_incidental=bool(objective.fetched), achiever=achiever
                )
                active[variable] = objective._replace(literals=(literal,))
    for name, text in unused.items():
        raise InstructionError(
            f"no fact of the domain records {quote_text(text)}; say where {name} should go"
        )
    interpretation = timeline.build_interpretation()
    for name in interpretation.avoid:
        literals = (literal for step in steps for objective in step.effects for literal in objective.literals)
        if conflict := next(
            (each for each in literals if name in each.args and not scene.is_true(each)), None
        ):
            raise InstructionError(f"the instruction both requests {conflict} and forbids handling {name}")
    stages = interpretation.ordered_goals
    is_redundant = len(stages) == 1 and not has_actions and set(stages[0]) <= set(interpretation.goals)
    return replace(interpretation, ordered_goals=()) if is_redundant else interpretation


def _get_variable(scene: PddlSceneIndex, literal: Atom) -> Hashable:
    """Return the state variable that `literal` sets. An object has one location."""
    if literal.predicate in scene.location_predicates:
        return "location", scene.get_placement(literal)[0]
    return literal.predicate, literal.args


def _is_overridden(scene: PddlSceneIndex, earlier: Objective, later: Objective, names: set[str]) -> bool:
    """Return whether the goal `earlier` need not hold once `later`, which is about `names`, is achieved."""
    if not (later.literals or later.actions):
        return False
    if earlier.fetched:
        return earlier.fetched in names
    literal = earlier.literals[0]
    if earlier.is_waypoint:
        place = scene.by_id[scene.get_placement(literal)[1] or ""]
        entities = [scene.by_id[name] for name in names if not scene.is_carrier(scene.by_id[name])]
        is_local = bool(entities) and all(place in (each, *scene.get_ancestors(each)) for each in entities)
        is_other_robot = later.is_waypoint and not set(literal.args[:1]) & names and len(literal.args) > 1
        return not is_local and not is_other_robot
    return any(_is_undone(scene, literal, each) for each in later.literals)


def _is_undone(scene: PddlSceneIndex, earlier: Atom, later: Atom) -> bool:
    """Return whether every operator that achieves `later` has an effect that contradicts `earlier`."""
    achievers = list(iter_achievers(scene, later))
    is_related = not earlier.args or not set(earlier.args).isdisjoint(later.args)
    return (
        is_related
        and bool(achievers)
        and all(
            any(
                (effect.predicate, effect.positive) == (earlier.predicate, not earlier.positive)
                and (not effect.args or not binding.keys().isdisjoint(effect.args))
                and unify_literal(bind_fact(effect, binding), earlier.args) is not None
                for effect in operator.effects
            )
            for operator, binding in achievers
        )
    )


def _format_action(action: Step) -> str:
    return str(action) if action.args else action.verb


def _format_achievers(scene: PddlSceneIndex, literal: Atom) -> str | None:
    """Return the `must_do` entry for any action that achieves `literal`, or None if there is none."""
    with suppress(InstructionError):
        achievers = [
            (operator, binding) for operator, binding in iter_achievers(scene, literal) if operator.name
        ]
        actions = [action for achiever in achievers for action in list_actions(scene, *achiever)]
        return "|".join(map(_format_action, actions)) or None
    return None
