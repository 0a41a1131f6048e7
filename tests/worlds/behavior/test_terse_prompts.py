"""BEHAVIOR's terse notation."""

import pytest

from groundplan import api
from groundplan.errors import ModelFailed, Rejected
from groundplan.logic.atoms import Action
from groundplan.worlds.behavior.demo import demo_requests, demo_scene
from groundplan.worlds.behavior.eai.terse_prompts import BehaviorNotation
from groundplan.worlds.behavior.initial_state import ObjectDeclaration, build_initial_conditions
from groundplan.worlds.behavior.scene import BehaviorScene
from support.mock_model import call_service, write_mock_config

TERSE_STEP = {"model": "mock", "prompt": "terse"}


def find_actions(mock_server, directory, goals, **fields):
    request = {"world": "behavior", "scene": demo_scene(), "goals": goals, **fields}
    return call_service(
        write_mock_config(directory, mock_server, {"behavior/actions": [TERSE_STEP]}),
        lambda service: service.find_actions(api.ActionsRequest.from_fields(request)),
    )


def interpret_instruction(mock_server, directory, *steps):
    return call_service(
        write_mock_config(directory, mock_server, {"behavior/goals": list(steps)}),
        lambda service: service.interpret_instruction(api.GoalsRequest.from_fields(demo_requests()["goals"])),
    )


def create_apple_notation(count):
    apples = [ObjectDeclaration(f"apple_{n}", properties=frozenset({"sliceable"})) for n in range(count)]
    scene = BehaviorScene(build_initial_conditions(apples, [], None).state)
    return BehaviorNotation(scene, ()), list(scene.objects.by_name)


def test_state_follows_first_mention_and_answer_is_verified(mock_server, tmp_path):
    mock_server.set_script(
        "open C open A right_grasp B right_place_inside A right_grasp D right_place_inside A"
    )
    response = find_actions(mock_server, tmp_path, ["(forall (?a - apple) (inside ?a cabinet_1))"])
    (prompt,) = mock_server.get_prompts()
    assert prompt.startswith("inside A fixed closed : B in C fixed closed D in C ; with: E sink fixed ")
    assert (response.plan[-2], response.verdict.status) == ("RIGHT_GRASP(apple_2)", "verified")


def test_formulas_are_not_grounded_and_required_actions_are_shown(mock_server, tmp_path):
    mock_server.set_script("none")
    goals = ["(exists (?j - jar) (open ?j))", "(forpairs (?a - apple) (?j - jar) (inside ?a ?j))"]
    with pytest.raises(Rejected):
        find_actions(mock_server, tmp_path, goals, must_do=["CLEAN(table_1)"])
    assert mock_server.get_prompts()[0].startswith(
        "1 ?0 A closed B closed : open ?0 ; all pairs ?0 C in D fixed closed E in D ?2 A B : inside ?0 ?2 ;"
        " do: clean F with: F dusty "
    )


def test_unknown_letter_is_rejected(mock_server, tmp_path):
    mock_server.set_script("open Z")
    with pytest.raises(ModelFailed, match="no thing is called z"):
        find_actions(mock_server, tmp_path, ["open(fridge_1)"])


def test_goals_prompt_lists_objects_by_type(mock_server, tmp_path):
    mock_server.set_script("inside H E inside I E")
    response = interpret_instruction(mock_server, tmp_path, TERSE_STEP)
    (prompt,) = mock_server.get_prompts()
    assert " cabinet E sink F dishwasher G apple H I jar J K " in prompt
    assert prompt.endswith(" put the apples in the cabinet goals:")
    assert response.goals == ["inside(apple_1, cabinet_1)", "inside(apple_2, cabinet_1)"]


def test_typed_request_skips_benchmark_only_step(mock_server, tmp_path):
    mock_server.set_script("open D")
    step = TERSE_STEP | {"benchmark_only": True}
    response = interpret_instruction(mock_server, tmp_path, step, "interpreter")
    assert mock_server.get_prompts() == []
    assert "cabinet_1" in response.goals[0]


def test_every_object_and_half_has_distinct_letter():
    notation, names = create_apple_notation(300)
    steps = [Action("RIGHT_GRASP", (name,)) for name in names]
    assert notation.parse_steps(notation.format_steps(steps)) == list(map(str, steps))
