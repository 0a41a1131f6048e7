from itertools import permutations, product
from random import Random

import pytest

from groundplan.errors import InvalidRequest, TooLarge, UnknownAction
from groundplan.worlds.robotouille.generating import generated_kitchens
from groundplan.worlds.robotouille.goal_parser import parse_goal
from groundplan.worlds.robotouille.matching import is_goal_satisfied
from groundplan.worlds.robotouille.observations import parse_observation
from groundplan.worlds.robotouille.vocabulary import to_fact
from worlds.robotouille.support import build_robotouille_kitchen, observe_kitchen

WAIT = "Do nothing"


def apply_actions(simulator, *actions):
    for action in actions:
        simulator.step(action if action == WAIT or action.startswith("Move") else f"{action} using robot1")
    return simulator.state.get_atoms()


def test_cooking_takes_four_steps_and_pauses_off_stove():
    simulator = build_robotouille_kitchen("a patty", stove1="patty1")
    assert ("iscooking", "patty1") in apply_actions(simulator, "Cook patty1 on stove1", WAIT)
    assert ("iscooking", "patty1") not in apply_actions(simulator, "Pick up patty1 from stove1", WAIT, WAIT)
    assert ("iscooked", "patty1") not in apply_actions(simulator, "Place patty1 on stove1")
    assert ("iscooked", "patty1") in apply_actions(simulator, WAIT)


def test_cut_progress_accumulates_across_boards():
    simulator = build_robotouille_kitchen("fries", board1="potato1", board2="")
    apply_actions(
        simulator, "Cut potato1 on board1", "Pick up potato1 from board1", "Move robot1 from board1 to board2"
    )
    assert ("iscut", "potato1") not in apply_actions(
        simulator, "Place potato1 on board2", "Cut potato1 on board2", WAIT
    )
    assert {("iscut", "potato1"), ("isfryable", "potato1")} <= apply_actions(
        simulator, "Cut potato1 on board2"
    )


def test_timer_following_finished_timer_skips_one_tick():
    simulator = build_robotouille_kitchen("a patty", stove1="patty1", stove2="patty2")
    apply_actions(
        simulator, "Cook patty1 on stove1", "Move robot1 from stove1 to stove2", "Cook patty2 on stove2"
    )
    assert ("iscooked", "patty2") not in apply_actions(simulator, WAIT, WAIT, WAIT)
    assert ("iscooked", "patty2") in apply_actions(simulator, WAIT)


def test_invalid_action_raises_unknown_action():
    with pytest.raises(UnknownAction):
        build_robotouille_kitchen("a patty", table1="patty1").step("Cook patty1 on table1 using robot1")


def test_belief_matches_simulator_on_random_walks():
    rng = Random(0)
    for simulator in generated_kitchens(6, 3):
        belief = observe_kitchen(simulator)
        for _ in range(60):
            station_actions = [action for action in simulator.valid_actions if not action.startswith("Move")]
            action = rng.choice(station_actions if rng.random() < 0.7 else simulator.valid_actions)
            change, before = belief.predict_effects(action), set(belief.facts)
            simulator.step(action)
            belief = observe_kitchen(simulator, belief, action)
            assert belief.state == simulator.state
            assert set(belief.facts) == (before - set(change.removed)) | set(change.added)
        facts = [
            str(to_fact(atom)).upper().split("(")[0] + f"({', '.join(atom[1:])})"
            for atom in simulator.state.get_atoms()
        ]
        assert parse_observation(facts).has_same_observation(simulator.state)
        assert belief.predict_effects("Juggle") is None


def test_goal_test_matches_brute_force_enumeration():
    rng, outcomes = Random(1), set()
    simulator = build_robotouille_kitchen(
        "fries", table1="bread1 cheese1 bread2", table2="bread3 bread4", table3="cheese2"
    )
    items, tables, atoms = (
        simulator.state.get_objects_by_type("item"),
        simulator.state.get_objects_by_type("station"),
        simulator.state.get_atoms(),
    )
    item_variables, station_variables = ["?a", "?b", "?c"], ["?s", "?t"]
    facts = [("atop", *pair) for pair in product(item_variables, item_variables)] + [
        ("clear", variable) for variable in item_variables
    ]
    facts += product(["item_on", "item_at"], item_variables, station_variables)
    groups = [
        {"variables": item_variables, "candidates": items},
        {"variables": station_variables, "candidates": tables},
    ]
    for _ in range(60):
        template = rng.sample(facts, rng.randint(1, 4))
        bindings = (
            dict(zip(item_variables + station_variables, a + b, strict=True))
            for a, b in product(permutations(items, 3), permutations(tables, 2))
        )
        is_true = any(
            all((fact[0], *map(binding.get, fact[1:])) in atoms for fact in template) for binding in bindings
        )
        assert (
            is_goal_satisfied(parse_goal({"template": template, "groups": groups}), simulator.state)
            == is_true
        )
        outcomes.add(is_true)
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    "reformat",
    [
        lambda text: text.split("Valid Actions:")[0],
        lambda text: "\ufeff\r\n" + text.replace("\n", " \r\n\r\n"),
        lambda text: "Observation:\n" + text.replace("\n\n", "\n").replace(" ", "  "),
    ],
)
def test_observation_parsing_ignores_whitespace(reformat):
    [simulator] = generated_kitchens(1, 5)
    assert parse_observation(reformat(simulator.observation)) == simulator.state


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("bread1 is a bread slice", "bread1 is a brioche", "cannot read 'bread1 is a brioche'"),
        ("table1 is a table", "table1 has nothing on it", r"station_empty\(table1\) contradicts"),
        ("robot1 is holding nothing", "robot1 is holding bread1", "bread1 has two locations"),
        ("Item bread1:", "Item ghost1:\nItem bread1:", "ghost1 has no location"),
        ("Item bread1:", "Player robot2:\nItem bread1:", "2 players"),
        (":", "", "no heading"),
    ],
)
def test_invalid_observation_error_names_cause(old, new, cause):
    with pytest.raises(InvalidRequest, match=cause):
        parse_observation(build_robotouille_kitchen("fries", table1="bread1").observation.replace(old, new))


def test_oversized_observation_raises_too_large():
    with pytest.raises(TooLarge, match="501 objects"):
        parse_observation("\n".join(f"Station table{number}:" for number in range(501)))
    with pytest.raises(TooLarge, match="the name"):
        parse_observation([f"istable({'t' * 101})"])
    with pytest.raises(TooLarge, match="lines"):
        parse_observation(["istable(table1)"] * 20_000)
