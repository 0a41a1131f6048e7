"""Differential tests of the rules against the official simulator: each step's outcome, the facts after it,
and goal success.
"""

import json
from collections import Counter
from random import Random

import pytest

from groundplan.logic.atoms import Action
from groundplan.logic.world import PreconditionError
from groundplan.planning.problem import SearchNode, parse_planning_problem
from groundplan.worlds.behavior import rules
from groundplan.worlds.behavior.eai.activities import load_public_activities
from groundplan.worlds.behavior.generator import generate_activity
from groundplan.worlds.behavior.parser import parse_scene
from groundplan.worlds.behavior.scene import BehaviorScene
from groundplan.worlds.behavior.vocabulary import VERBS
from worlds.behavior.support import mutate_plan, sample_behavior_walk, to_simulator_facts


def load_human_plan(wheel, identifier):
    """Return the human-annotated plan in `wheel` for the task `identifier`."""
    path = f"behavior_eval/evaluation/action_sequencing/resources/human_annotations/{identifier}.json"
    steps = json.loads(wheel.read_text(path))
    return [
        Action(step["action"], tuple(name.strip() for name in step["object"].split(","))) for step in steps
    ]


class SimulatorCompatibleScene(BehaviorScene):
    """Allows actions on the halves of an unsliced object, as the simulator does."""

    def apply_action(self, state, action):
        return rules.apply_action(state, action)


def build_problem(activity, taxonomy):
    """Return the problem of `activity`, with the one default of the iGibson stub that BDDL does not state:
    cartons start open.
    """
    scene = parse_scene(activity.substitute_object_names(), taxonomy)
    cartons = [i for i, name in activity.names.items() if name.startswith("carton_")]
    opened = [activity.names[i] for i in cartons if f"(not(open{i}))" not in "".join(activity.bddl.split())]
    start = scene.initial_state.set_flags(True, *(("open", name) for name in opened))
    return parse_planning_problem(SimulatorCompatibleScene(start), scene.default_goals)


def assert_matches_trace(problem, plan, trace, outcome_counts):
    state, official = problem.scene.initial_state, set(trace["initial"])
    assert to_simulator_facts(state) == official
    for index, (action, (expected, changed)) in enumerate(zip(plan, trace["steps"], strict=True)):
        try:
            state, outcome = rules.apply_action(state, action), "ran"
        except PreconditionError as error:
            outcome = "redundant" if isinstance(error, rules.RedundantActionError) else "failed"
        official ^= set(changed)
        assert (outcome, to_simulator_facts(state)) == (expected, official), list(map(str, plan[: index + 1]))
        outcome_counts[action.verb, outcome] += 1
    # The simulator keeps only a goal's first alternatives, so it has false negatives but no false positives.
    is_satisfied = problem.find_unsatisfied_goal(SearchNode(state)) is None
    assert is_satisfied == trace["success"] or (is_satisfied and problem.goal.formulas)
    outcome_counts["goal", "agreed" if is_satisfied == trace["success"] else "missed by the simulator"] += 1


def run_differential_test(wheel, bddl, simulator_for, tasks, generated_count, rounds):
    rng, public = Random(0), load_public_activities(wheel, bddl)
    activities = {task: public[task] for task in rng.sample(sorted(public), tasks)}
    activities |= {f"chores_{number}": generate_activity(rng, 5) for number in range(generated_count)}
    problems = {task: build_problem(activity, bddl.taxonomy) for task, activity in activities.items()}
    plans = {}
    for task, problem in problems.items():
        scene = problem.scene
        plans[task] = [sample_behavior_walk(scene, rng, 60) for _ in range(rounds)]
        if task in public:
            human = [a for a in load_human_plan(wheel, task) if len(a.args) == VERBS.get(a.verb)]
            human = [action for action in human if set(action.args) <= scene.objects.by_name.keys()]
            plans[task] += [human, *(mutate_plan(human, scene, rng) for _ in range(rounds))]
    outcome_counts = Counter()
    for task, traces in simulator_for(activities).trace_plans(plans).items():
        for plan, trace in zip(plans[task], traces, strict=True):
            assert_matches_trace(problems[task], plan, trace, outcome_counts)
    return outcome_counts


def count_steps(outcome_counts):
    return sum(count for (verb, _), count in outcome_counts.items() if verb != "goal")


def test_rules_match_simulator_on_seeded_sample(wheel, bddl, simulator_factory):
    assert (
        count_steps(
            run_differential_test(wheel, bddl, simulator_factory, tasks=12, generated_count=6, rounds=2)
        )
        > 2000
    )


@pytest.mark.slow
def test_rules_match_simulator_on_all_tasks(wheel, bddl, simulator_factory):
    outcome_counts = run_differential_test(
        wheel, bddl, simulator_factory, tasks=100, generated_count=60, rounds=8
    )
    outcomes = Counter()
    for (_, outcome), count in outcome_counts.items():
        outcomes[outcome] += count
    print(count_steps(outcome_counts), "steps", dict(outcomes))
    assert count_steps(outcome_counts) >= 50_000
    assert all(outcome_counts[verb, "failed"] for verb in VERBS)
    assert all(outcome_counts[verb, "ran"] for verb in VERBS if "TRANSFER_CONTENTS_ONTOP" not in verb)
