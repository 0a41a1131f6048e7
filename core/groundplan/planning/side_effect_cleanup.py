"""Reverts the side effects of a plan, where the goal permits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.world import Achiever, PreconditionError, S, SideEffect
from groundplan.planning.action_elimination import eliminate_redundant_actions
from groundplan.planning.means_ends import MeansEndsSearch
from groundplan.planning.problem import Problem, SearchNode
from groundplan.planning.search import BestFirstSearch
from groundplan.runtime.deadline import Deadline

_MAX_EXPANSIONS_PER_DETOUR = 30
# Reverting one side effect replays the plan, so a long plan's urgent side effects are reverted together.
_MIN_STEPS_FOR_BATCH = 80
_MIN_EFFECTS_FOR_BATCH = 3


def revert_side_effects(problem: Problem[S], node: SearchNode[S], deadline: Deadline) -> SearchNode[S]:
    """Return the final node of a plan for `problem` that reverts the side effects of the plan ending at
    `node`, where possible.

    Each restored fact is added to the goal, so that reverting a later side effect cannot undo it.
    """
    tried: set[Fact | None] = set()
    current_problem = problem
    if len(node.get_path()) > _MIN_STEPS_FOR_BATCH:
        effects = problem.get_side_effects(node)
        dependents = {e.restoring_fact: e.dependents for e in effects if e.is_urgent and e.restoring_fact}
        means_ends = MeansEndsSearch(_add_goal_facts(problem, list(dependents)), deadline)
        if len(dependents) >= _MIN_EFFECTS_FOR_BATCH and (
            restored := _insert_restorations(means_ends, node, _predict_last_uses(problem, node, dependents))
            or _insert_restorations(means_ends, node, _find_last_uses(means_ends, node, list(dependents)))
        ):
            node, current_problem = restored, means_ends.problem
    while untried := [
        effect for effect in problem.get_side_effects(node) if effect.restoring_fact not in tried
    ]:
        for effect in untried:
            tried.add(effect.restoring_fact)
            if effect.restoring_fact:
                stricter_problem = _add_goal_facts(current_problem, [effect.restoring_fact])
                if reverted_node := _revert_side_effect(
                    MeansEndsSearch(stricter_problem, deadline), node, effect, effect.restoring_fact
                ):
                    node, current_problem = reverted_node, stricter_problem
    return node


def _add_goal_facts(problem: Problem[S], facts: list[Fact]) -> Problem[S]:
    return replace(problem, goal=replace(problem.goal, facts=(*problem.goal.facts, *facts)))


def _predict_last_uses(
    problem: Problem[S], node: SearchNode[S], dependents: Mapping[Fact, Sequence[str]]
) -> dict[Fact, int]:
    """Return, for each fact in `dependents`, the index of the last step that probably needs it false.

    That step manipulates the fact's subject, or one of its dependents for the first time.
    """
    first_uses, last_uses = dict[str, int](), dict[str, int]()
    for index, action in enumerate(node.extract_plan()):
        for name in problem.scene.get_manipulated_objects(action):
            first_uses.setdefault(name, index)
            last_uses[name] = index
    return {
        fact: max([last_uses.get(fact.args[0], 0), *(first_uses.get(name, 0) for name in names)])
        for fact, names in dependents.items()
    }


def _find_last_uses(
    means_ends: MeansEndsSearch[S], node: SearchNode[S], facts: list[Fact]
) -> dict[Fact, int]:
    """Return, for each of `facts`, the index of the last step before `node` that needs it false.

    A trial run restores each fact immediately, and lets the search undo it whenever a step requires that.
    """
    problem, trial = means_ends.problem, node.get_path()[0]
    facts_by_subject = {fact.args[0]: fact for fact in facts}
    last_uses: dict[Fact, int] = {}
    for index, action in enumerate(node.extract_plan()):
        previous, trial = trial, next(means_ends.perform_action(trial, action), trial)
        names, ancestor = set[str](), trial
        while ancestor is not previous and ancestor.action and ancestor.parent:
            names.update(ancestor.action.args)
            ancestor = ancestor.parent
        for fact in map(facts_by_subject.__getitem__, sorted(names & facts_by_subject.keys())):
            if not problem.scene.evaluate_fact(trial.state, fact):
                achiever = _get_first_achiever(means_ends, trial, fact)
                trial = _apply_steps(problem, trial, achiever)[0] or trial
                last_uses[fact] = index
    return last_uses


def _insert_restorations(
    means_ends: MeansEndsSearch[S], node: SearchNode[S], last_uses: Mapping[Fact, int]
) -> SearchNode[S] | None:
    """Return the plan that ends at `node` with each fact in `last_uses` restored after the step at its index,
    or None if that plan is invalid.
    """
    path, steps = node.get_path(), list[Action | Fact](node.extract_plan())
    for fact, index in sorted(last_uses.items(), key=lambda entry: -entry[1]):
        steps[index + 1 : index + 1] = _get_first_achiever(means_ends, path[index + 1], fact)
    start = min(last_uses.values(), default=0) + 1
    return _replay_steps(means_ends.problem, path[start], steps[start:])[0]


def _get_first_achiever(means_ends: MeansEndsSearch[S], node: SearchNode[S], fact: Fact) -> Achiever:
    return next(iter(means_ends.heuristic.get_achievers(node.state, fact, ())), ())


def _revert_side_effect(
    means_ends: MeansEndsSearch[S], node: SearchNode[S], effect: SideEffect, restoring_fact: Fact
) -> SearchNode[S] | None:
    problem, path, plan = means_ends.problem, node.get_path(), node.extract_plan()
    subject = next(name for name in restoring_fact.args if name != problem.scene.robot)
    uses = [index + 1 for index, action in enumerate(plan) if subject in action.args]
    if effect.is_urgent:
        uses = [
            index for index in uses if not problem.scene.evaluate_fact(path[index - 1].state, effect.fact)
        ]
    last_use = max(uses, default=0)
    index = last_use
    while index < len(path):
        means_ends.deadline.raise_if_expired()
        achiever = _get_first_achiever(means_ends, path[index], restoring_fact)
        replayed_node, failing_index = _replay_steps(problem, path[index], [*achiever, *plan[index:]])
        # If the inserted steps make a later step fail, insert them after that step.
        index += max(0, failing_index - len(achiever)) + 1
        if replayed_node:
            # Restoring a unary state makes no other step redundant. Freeing a hand can.
            return (
                replayed_node
                if len(restoring_fact.args) == 1
                else eliminate_redundant_actions(problem, replayed_node, means_ends.deadline)
            )
    for index in (len(plan), last_use):
        for undone in means_ends.apply_achievers(path[index], restoring_fact):
            resumed = means_ends.perform_actions(undone, plan[index:])
            detour = BestFirstSearch(means_ends, resumed).expand_nodes(_MAX_EXPANSIONS_PER_DETOUR)
            # The search tests only the final goal, and a skipped step may have achieved a stage.
            if detour and not problem.find_unsatisfied_goal(detour):
                return eliminate_redundant_actions(problem, detour, means_ends.deadline)
    return None


def _replay_steps(
    problem: Problem[S], node: SearchNode[S], steps: list[Action | Fact]
) -> tuple[SearchNode[S] | None, int]:
    """Apply `steps` from `node`.

    Return the final node if it satisfies the goal, else None, and the index of the failing step, or 0 if none
    fails.
    """
    end, failing_index = _apply_steps(problem, node, steps)
    return end if end and not problem.find_unsatisfied_goal(end) else None, failing_index


def _apply_steps(
    problem: Problem[S], node: SearchNode[S], steps: Achiever
) -> tuple[SearchNode[S] | None, int]:
    for position, step in enumerate(steps):
        if isinstance(step, Action):
            try:
                node = problem.apply_action(node, step)
            except PreconditionError:
                return None, position
        elif not problem.scene.evaluate_fact(node.state, step):
            return None, position
    return node, 0
