import pytest

from groundplan.errors import InvalidRequest, TooLarge, Unsure
from groundplan.worlds.robotouille.generating import generated_kitchens
from groundplan.worlds.robotouille.goal_parser import parse_goal
from groundplan.worlds.robotouille.order_parser import parse_order
from worlds.robotouille.support import (
    build_facts_goal,
    build_robotouille_kitchen,
    observe_kitchen,
    run_kitchen_episode,
)


def format_dish(dish):
    parts = ("+".join([each.kind, *(state[2:] for state in each.states)]) for each in dish.ingredients)
    return f"{dish.form}: {(' < ' if dish.is_ordered else ' ').join(parts)}"


@pytest.mark.parametrize(
    ("text", "dishes"),
    [
        ("Please make me a TOMATO cheeseburger!", ["burger: patty+cooked cheese tomato+cut"]),
        ("a fried chicken burger with sliced onions", ["burger: chicken+fried onion+cut"]),
        ("2 cheese sandwiches and french fries", [*["sandwich: cheese"] * 2, "side: potato+cut+fried"]),
        ("a hamburger with fries", ["burger: patty+cooked", "side: potato+cut+fried"]),
        ("a triple hamburger", ["burger: patty+cooked patty+cooked patty+cooked"]),
        ("Cook tomato soup with two chopped tomatoes", ["soup: tomato+cut tomato+cut"]),
        ("a bowl of soup with diced onion and potato", ["soup: onion+cut potato+cut"]),
        ("soup with a cut onion and a potato, served in a bowl", ["soup: onion+cut potato"]),
        ("a sandwich with cheese and tomato from top to bottom", ["sandwich: tomato+cut < cheese"]),
        (
            "a sandwich with two tomatoes and two slices of cheese, alternating, starting with cheese",
            ["sandwich: cheese < tomato+cut < cheese < tomato+cut"],
        ),
        (
            "a sandwich with cheese and a lettuce and chicken sandwich, each on its own table",
            ["sandwich: cheese", "sandwich: lettuce+cut chicken+cooked"],
        ),
    ],
)
def test_order_is_parsed_into_dishes(text, dishes):
    assert list(map(format_dish, parse_order(text))) == dishes


@pytest.mark.parametrize(
    "text",
    [
        "a burger without onions",
        "do not make a hamburger",
        "a hamburger or a cheese sandwich",
        "a pickle sandwich",
        "a sandwich",
        "cheese sandwiches",
        "cook a potato",
        "fry a potato",
        "a hamburger on the stove",
        "a hamburger and fries on a table",
        "a burger with onion rings on separate tables",
        "a burger with cheese and lettuce and tomato sandwich",
        "a sandwich with a whole cut tomato",
        "0 hamburgers",
        "...",
    ],
)
def test_ambiguous_order_raises_unsure(text):
    with pytest.raises(Unsure):
        parse_goal(text)


def test_generated_descriptions_match_goal_templates():
    for simulator in generated_kitchens(100, 4):
        assert parse_goal(simulator.description).to_task_format(simulator.state) == simulator.goal


def test_listed_burger_omits_patty_only_if_kitchen_has_none():
    stacks = {"table1": "bottombun1", "table2": "topbun1", "table3": "cheese1"}
    meatless, with_patty = (
        build_robotouille_kitchen("a burger with cheese", **stacks, stove1=extra) for extra in ("", "patty1")
    )
    assert (
        len(observe_kitchen(meatless).goal.variables),
        len(observe_kitchen(with_patty).goal.variables),
    ) == (4, 5)
    assert len(observe_kitchen(build_robotouille_kitchen("a cheese burger", **stacks)).goal.variables) == 5


def test_environment_goal_list_is_parsed():
    entries = [
        {"predicate": "iscut", "args": ["lettuce"], "ids": [1]},
        {"predicate": "item_on", "args": ["lettuce", "table"], "ids": [1, "a"]},
    ]
    simulator = build_robotouille_kitchen(entries, board1="lettuce1", table1="")
    run_kitchen_episode(simulator)
    assert {("iscut", "lettuce1"), ("item_on", "lettuce1", "table1")} <= simulator.state.get_atoms()
    assert parse_goal({"goal": entries, "goal_description": "Salad", "width": 6}).text == "Salad"
    with pytest.raises(Unsure, match="table1, table2"):
        observe_kitchen(build_robotouille_kitchen(entries, board1="lettuce1", table1="", table2=""))


@pytest.mark.parametrize(
    ("goal", "cause"),
    [
        (None, "send a description"),
        (" ", "send a description"),
        ({"template": []}, "no facts"),
        ({"template": [[]]}, "unknown predicate"),
        ({"template": [["iscut", 3]]}, "Expected `str`"),
        (build_facts_goal("iscutt onion1"), "did you mean 'iscut'"),
        (build_facts_goal("atop bread1"), r"atop\(item, item\)"),
        (build_facts_goal("iscut ?1"), "in no group"),
        ([{"predicate": "iscut", "args": ["table"], "ids": [1]}], "of type station"),
        ([{"predicate": "iscut", "args": ["melon"], "ids": [1]}], "unknown kind"),
    ],
)
def test_malformed_goal_error_names_cause(goal, cause):
    with pytest.raises(InvalidRequest, match=cause):
        parse_goal(goal)


@pytest.mark.parametrize(
    "goal",
    [
        "999999999 hamburgers",
        "60 hamburgers",
        "soup with 999999999 onions",
        "a hamburger, " * 5000,
        build_facts_goal(*(f"iscut onion{number}" for number in range(1000))),
    ],
    ids=lambda goal: str(goal)[:20],
)
def test_oversized_goal_raises_too_large(goal):
    with pytest.raises(TooLarge):
        parse_goal(goal)
