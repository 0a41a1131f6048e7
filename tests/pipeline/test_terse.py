import pytest

from groundplan import api
from groundplan.errors import InvalidRequest, ModelFailed, Unsure
from groundplan.logic.atoms import Action, Fact
from groundplan.pipeline.prompting.terse import TerseNotation
from support import build_virtualhome_request, get_object_name
from support.mock_model import call_service, write_mock_config

ROUTE = {"virtualhome/actions": [{"model": "mock", "prompt": "terse"}]}
ACTIONS_REQUEST = api.ActionsRequest.from_fields(
    build_virtualhome_request(goals=["INSIDE(food_apple, freezer)"])
)


def test_objects_get_letters_in_goal_order(mock_server, tmp_path):
    mock_server.set_script("Walk a grab a\nwalk b open b putin a b")
    response = call_service(
        write_mock_config(tmp_path, mock_server, ROUTE), lambda service: service.find_actions(ACTIONS_REQUEST)
    )
    assert mock_server.get_prompts() == ["closed b\nwant: inside a b\ndo: none\nplan:"]
    assert (response.plan[-1], response.verdict.status) == ("PUTIN(food_apple.9, freezer.17)", "verified")


@pytest.mark.parametrize(
    ("text", "cause"), [("walk z", "no thing is called z"), ("Sure! walk a", "cannot read")]
)
def test_answer_in_other_notation_is_rejected(text, cause, mock_server, tmp_path):
    mock_server.set_script(text)
    with pytest.raises(ModelFailed, match=cause):
        call_service(
            write_mock_config(tmp_path, mock_server, ROUTE),
            lambda service: service.find_actions(ACTIONS_REQUEST),
        )


def test_notation_supports_more_than_26_objects():
    object_names = [f"cup.{number}" for number in range(60)]
    notation = TerseNotation("robot.1", object_names)
    steps = [
        Action("STANDUP"),
        Fact("ON", (object_names[59], object_names[26]), False),
        Fact("CLOSE", ("robot.1", object_names[0])),
    ]
    assert notation.format_steps(steps) == "standup not on h2 a1 close me a"
    assert notation.parse_steps(notation.format_steps(steps)) == list(map(str, steps))
    assert notation.parse_steps(notation.format_steps([])) == []


def test_world_without_terse_notation_rejects_style(mock_server, tmp_path):
    mock_server.set_script("")
    with pytest.raises(InvalidRequest, match="terse"):
        call_service(
            write_mock_config(tmp_path, mock_server, {"behavior/transitions": ROUTE["virtualhome/actions"]}),
            None,
        )


def request_terse_goals(mock_server, directory, instruction):
    request = api.GoalsRequest.from_fields(build_virtualhome_request(instruction=instruction))
    settings = write_mock_config(directory, mock_server, {"virtualhome/goals": ROUTE["virtualhome/actions"]})
    return call_service(settings, lambda service: service.interpret_instruction(request))


def test_goals_prompt_replaces_names_with_letters(mock_server, tmp_path):
    mock_server.set_script("on b close me a do: touch a")
    response = request_terse_goals(mock_server, tmp_path, "Pet the cat, and turn on the toaster")
    (prompt,) = mock_server.get_prompts()
    assert prompt.startswith("cat a ")
    assert prompt.endswith("\nsay: pet a turn on b\ntitle: none\ngoals:")
    toaster, cat, robot = map(get_object_name, ("toaster", "cat", "character"))
    assert list(response.goals) == [f"ON({toaster})", f"CLOSE({robot}, {cat})"]
    assert list(response.must_do) == [f"TOUCH({cat})"]


@pytest.mark.parametrize(
    ("instruction", "cause"),
    [
        ("Don't turn on the toaster", "the word 'not'"),
        ("Turn on the toaster, then pet the cat", "the word 'then'"),
        ("Frobnicate", "names no object"),
        ("Turn on the toaster" + " very quietly" * 30, "more than 40 words"),
    ],
)
def test_goals_prompt_refuses_what_its_notation_cannot_state(instruction, cause, mock_server, tmp_path):
    mock_server.set_script("on a")
    with pytest.raises(Unsure, match=cause):
        request_terse_goals(mock_server, tmp_path, instruction)
    assert not mock_server.get_prompts()
