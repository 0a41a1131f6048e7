"""Extracts subgoals from a PDDL plan, and builds the subproblems that validate subgoals."""

from collections.abc import Sequence
from dataclasses import replace

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.formulas import find_witness
from groundplan.logic.world import PreconditionError
from groundplan.planning.problem import Problem, SearchNode
from groundplan.planning.subgoals import Subgoal
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.notation import bind_fact
from groundplan.worlds.pddl.problem import PddlProblem, bind_deadline, get_scene
from groundplan.worlds.pddl.scene import State


def extract_subgoals(problem: PddlProblem, plan: Sequence[Action], deadline: Deadline) -> list[Subgoal]:
    """Return the subgoals of `plan` for `problem`: each step's effects that a later step or the goal needs.

    A step that has none, or is a required action, is itself a subgoal. Raises TimedOut at `deadline`.
    """
    problem = bind_deadline(problem, deadline)
    scene, node = get_scene(problem), SearchNode(State())
    try:
        for step in plan:
            node = problem.apply_action(node, step)
    except PreconditionError:  # The steps are valid only if they overlap or wait.
        return list(plan)
    goals = set(problem.get_goal_facts(node.state))
    needed_facts = set(goals)
    reversed_subgoals: list[Subgoal] = []
    for before, step, after in reversed(list(node.iter_transitions())):
        for stage in problem.goal.ordered_goals[
            after.prior_stage_count : problem.count_reached_stages(after)
        ]:
            goals.update(stage_facts := problem.get_goal_facts(after.state, stage))
            needed_facts.update(stage_facts)
        added, removed = scene.diff_states(before.state, after.state)
        needed_effects = [
            fact for fact in (*added, *(fact.negate() for fact in removed)) if fact in needed_facts
        ]
        needed_facts.difference_update(needed_effects)
        # The fact with the most arguments identifies the step best.
        representative = (
            [max(needed_effects, key=lambda fact: (fact.positive, len(fact.args)))] if needed_effects else []
        )
        is_required_action = after.completed_required_count > before.completed_required_count
        facts = dict.fromkeys([*representative, *(fact for fact in needed_effects if fact in goals)])
        reversed_subgoals += [step] if is_required_action or not facts else reversed(facts)
        evaluator = scene.create_evaluator(before.state, step)
        for condition in scene.schemas[step.verb].get_conditions():
            needed_facts.update(
                bind_fact(f, evaluator.binding)
                for f in find_witness(condition, evaluator.is_literal_satisfied) or ()
            )
    return reversed_subgoals[::-1]


def build_subgoal_problem(problem: PddlProblem, subgoal: Fact) -> PddlProblem:
    """Return `problem` with `subgoal` as its only goal and no stages or required actions.

    Other constraints are kept.
    """
    return Problem(
        problem.scene, replace(problem.goal, facts=(subgoal,), formulas=(), must_do=(), ordered_goals=())
    )
