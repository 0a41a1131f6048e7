from random import Random

import pytest

from groundplan.errors import NoPlan, TimedOut
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.worker_pool import InlineWorkerPool
from groundplan.worlds.robotouille import world
from groundplan.worlds.robotouille.generating import generated_kitchens
from worlds.robotouille.support import (
    build_facts_goal,
    build_robotouille_kitchen,
    observe_kitchen,
    run_kitchen_episode,
)

WAIT = "Do nothing"


def make_all_timers_kitchen():
    """Return a simulator whose goal needs every timer type, with one station for each."""
    stacks = {
        "table1": "potato1",
        "table2": "onion1",
        "table3": "patty1",
        "table4": "bowl1",
        "table5": "pot1",
    }
    return build_robotouille_kitchen(
        "fries, onion soup and a patty", **stacks, board1="", fryer1="", sink1="", stove1=""
    )


def test_plan_overlaps_waiting_with_other_actions():
    stacks = {"table1": "chicken1", "table2": "bread1", "table3": "bread2", "table4": "lettuce1"}
    simulator = build_robotouille_kitchen("a lettuce chicken sandwich", **stacks, stove1="", board1="")
    actions = run_kitchen_episode(simulator)
    assert simulator.is_won
    assert (len(actions), actions.count(WAIT)) == (22, 0)


def test_generated_tasks_are_solved_with_one_search_each(monkeypatch):
    searches, find_plan = [], world.find_plan
    monkeypatch.setattr(world, "find_plan", lambda *args: searches.append(1) or find_plan(*args))
    simulators = generated_kitchens(12, 0)
    for simulator in simulators:
        run_kitchen_episode(simulator)
    assert ([simulator.name for simulator in simulators if not simulator.is_won], len(searches)) == ([], 12)


@pytest.mark.parametrize("is_reported", [True, False])
@pytest.mark.parametrize("takes_time", [True, False])
def test_planner_recovers_from_failed_processing_or_wait_step(is_reported, takes_time):
    baseline = run_kitchen_episode(make_all_timers_kitchen())
    timer_step_indices = [
        step for step, action in enumerate(baseline) if not action.startswith(("Move", "Pick", "Place"))
    ]
    for step in [0, *timer_step_indices]:
        simulator = make_all_timers_kitchen()
        run_kitchen_episode(simulator, step.__eq__, is_reported, takes_time, limit=len(baseline) + 8)
        assert simulator.is_won, baseline[step]


def test_episode_can_start_from_intermediate_state():
    baseline = run_kitchen_episode(make_all_timers_kitchen())
    for step in range(1, len(baseline), 3):
        simulator = make_all_timers_kitchen()
        for action in baseline[:step]:
            simulator.step(action)
        run_kitchen_episode(simulator, limit=len(baseline) - step + 6)
        assert simulator.is_won, step


def test_binding_skips_object_without_required_capability():
    simulator = build_robotouille_kitchen(
        "fries", held="potato1", unable=["potato1"], table1="potato2", board1="", fryer1=""
    )
    run_kitchen_episode(simulator)
    assert ("isfried", "potato2") in simulator.state.nonspatial_atoms


def test_held_object_is_bound_to_dish_ready_for_it():
    stacks = {
        "table1": "",
        "table2": "bottombun1",
        "table3": "bottombun2 cheese1",
        "table4": "topbun2 cheese2",
    }
    actions = run_kitchen_episode(
        build_robotouille_kitchen("two burgers with cheese", held="topbun1", **stacks)
    )
    assert actions[1] == "Stack topbun1 on top of cheese1 using robot1"


def test_planner_frees_station_in_full_kitchen():
    stacks = {"sink1": "bowl1", "stove1": "pot1", "table1": "onion1 bread1", "board1": "cheese1"}
    simulator = build_robotouille_kitchen("soup with a cut onion", held="bread2", **stacks)
    run_kitchen_episode(simulator)
    assert simulator.is_won


@pytest.mark.parametrize(
    "facts",
    [
        ["has_item robot1 bread1", "loc robot1 stove1"],
        ["iscooked patty1", "item_on patty1 stove1", "station_empty table1"],
        ["atop bread1 cheese1", "atop patty1 bread1"],
        ["iscooking patty1"],
        ["in water1 pot1", "isboiling water1", "has_container robot1 pot1"],
    ],
)
def test_arbitrary_fact_goals_are_solved(facts):
    stacks = {"table1": "bread1 cheese1", "table2": "patty1", "table3": "pot1", "stove1": "", "sink1": ""}
    simulator = build_robotouille_kitchen(build_facts_goal(*facts), **stacks)
    run_kitchen_episode(simulator)
    assert simulator.is_won


@pytest.mark.parametrize(
    ("goal", "cause"),
    [
        ("two cheese sandwiches", "one more"),
        ("a tomato sandwich", "tomato that is cut"),
        ("tomato soup", "a bowl"),
        (build_facts_goal("atop bread1 bread2", "atop bread2 bread1"), "on top of itself"),
        (build_facts_goal("item_at bread1 table1", "item_at bread1 table2"), "both table1 and table2"),
        (build_facts_goal("nothing robot1", "has_item robot1 bread1"), "found no plan"),
    ],
)
def test_unreachable_goal_error_names_cause(goal, cause):
    with pytest.raises(NoPlan, match=cause):
        run_kitchen_episode(
            build_robotouille_kitchen(goal, table1="bread1", table2="bread2", table3="tomato1 cheese1")
        )


def test_planned_action_is_taken_verbatim_from_valid_actions():
    simulator = build_robotouille_kitchen(
        "a cheese sandwich", table1="bread1", table2="bread2", table3="cheese1"
    )
    baseline, belief = observe_kitchen(simulator).plan_next_action(
        simulator.valid_actions, Deadline.from_timeout(60)
    )
    others = [action.upper() for action in simulator.valid_actions if action != baseline]
    assert belief.plan_next_action(others, Deadline.from_timeout(60))[0] in others
    with pytest.raises(NoPlan):
        belief.plan_next_action(["Juggle"], Deadline.from_timeout(60))
    assert [baseline, *belief.plan] == run_kitchen_episode(simulator)
    assert observe_kitchen(simulator).is_done
    assert (
        observe_kitchen(simulator).plan_next_action(simulator.valid_actions, Deadline.from_timeout(60))[0]
        == WAIT
    )


def test_search_raises_timed_out_after_deadline():
    simulator = make_all_timers_kitchen()
    with pytest.raises(TimedOut):
        observe_kitchen(simulator).plan_next_action(simulator.valid_actions, Deadline.from_timeout(0))


def test_goal_with_many_symmetric_bindings_is_solved():
    names = [f"{kind}{n}" for kind, count in (("bread", 16), ("cheese", 8)) for n in range(count)]
    simulator = build_robotouille_kitchen(
        "8 cheese sandwiches", **{f"table{n}": name for n, name in enumerate(names)}
    )
    assert len(run_kitchen_episode(simulator)) <= 64
    assert simulator.is_won


@pytest.mark.slow
@pytest.mark.parametrize(("is_reported", "takes_time"), [(True, True), (False, True), (False, False)])
def test_generated_tasks_are_solved_despite_random_failures(is_reported, takes_time):
    rng = Random(0)
    for simulator in generated_kitchens(100, f"{is_reported}{takes_time}"):
        run_kitchen_episode(
            simulator, lambda _: rng.random() < 0.1, is_reported, takes_time, limit=2 * simulator.step_limit
        )
        assert simulator.is_won, simulator.name


def test_object_blocking_sink_is_moved_early():
    stacks = {"table2": "", "stove1": "topbun1", "table1": "potato3", "board1": "bottombun1"}
    stacks |= {"fryer1": "bowl1", "sink1": "potato2", "table3": "", "stove2": "lettuce1", "table4": "pot1"}
    simulator = build_robotouille_kitchen(
        "Make soup with a whole potato in a bowl on a table.", held="potato1", **stacks
    )
    assert len(run_kitchen_episode(simulator)) <= 30
    assert simulator.is_won


def test_only_large_unplanned_goal_starts_in_a_worker_process(monkeypatch):
    small, *_, large = sorted(
        generated_kitchens(10, 0), key=lambda simulator: len(simulator.goal["template"])
    )
    calls = []

    async def run_in_process(self, job, *args, deadline):
        calls.append(job)
        return job(*args, deadline)

    monkeypatch.setattr(InlineWorkerPool, "run_in_process", run_in_process)
    for simulator, expected_count in ((small, 0), (large, 1)):
        run_kitchen_episode(simulator, limit=2)
        assert len(calls) == expected_count
