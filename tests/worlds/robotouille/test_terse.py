"""The terse notation of kitchens and goals."""

import pickle

import pytest

from worlds.robotouille.support import build_facts_goal, build_robotouille_kitchen, observe_kitchen

SANDWICH = "Prepare a lettuce sandwich on a table"


def build_scene(goal=SANDWICH, **options):
    return observe_kitchen(build_robotouille_kitchen(goal, **options)).terse_scene


def test_stations_are_written_as_their_kind_and_stack():
    scene = build_scene(held="bread1", table1="", table2="bread2 lettuce1", board1="", fryer1="tomato1")
    assert scene.goal == "dish: bread lettuce_cut bread"
    assert scene.terms == ["hold/bread", "@table", "board", "spot/other", "table/bread +lettuce"]


def test_notation_is_independent_of_numbering_and_of_extra_empty_stations():
    first = build_scene(table1="bread1", table2="bread2", board1="lettuce1", sink1="")
    second = build_scene(table7="bread2", stove1="", board3="lettuce4", table1="bread9", sink1="")
    assert first[:2] == second[:2]


def test_item_that_cannot_be_prepared_is_unused():
    scene = build_scene(unable=["lettuce1"], table1="lettuce1", board1="lettuce2", table2="bread1 bread2")
    assert scene.terms[1:3] == ["@table/other", "board/lettuce"]


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("Move robot1 from table1 to table2", "table/bread +bread"),
        ("move  robot1 from table1 to BOARD1", "board"),
        ("Unstack bread2 from bread1 using robot1", "take"),
        ("Place lettuce1 on table1 using robot1", "put"),
        ("Cut lettuce1 on board1 using robot1", "cut"),
        ("Do nothing", "wait"),
        ("Move robot1 from table1 to cellar1", "Move robot1 from table1 to cellar1"),
        ("", ""),
    ],
)
def test_action_names_survive_pickling(action, expected):
    scene = pickle.loads(pickle.dumps(build_scene(table1="lettuce1", table2="bread1 bread2", board1="")))
    assert scene.format_action(action) == expected


def test_soups_and_goals_of_other_facts_are_shown():
    assert (
        "addedto: potato water_boiling"
        in build_scene(
            "Prepare a potato soup", table1="potato1", table2="bowl1", sink1="pot1", stove1=""
        ).goal
    )
    assert "have:" in build_scene(build_facts_goal("iscut lettuce1"), board1="lettuce1").goal
