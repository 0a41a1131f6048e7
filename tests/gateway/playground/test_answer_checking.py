"""The check of a model's answer to a benchmark prompt predicts the official scorer."""

import json

import pytest

from groundplan.config.settings import Settings
from groundplan.playground.presenter import AnswerRequest, Presenter
from support.mock_model import call_service
from support.prompts import ACTIONS, SUBGOAL_PROMPT, TRANSITION_PROMPT

PROMPT = (
    ACTIONS
    + """Node goals are:
cupboard is OPEN
-----------------
Edge goals are:
-----------------
Action goals are:
There is no action requirement.

Please output the list of action commands.
"""
)
ANSWER = '{"WALK": ["cupboard", "40"], "OPEN": ["cupboard", "40"]}'


def check_answer(prompt, output, resources=None):
    request = AnswerRequest(prompt=prompt, output=output)
    return call_service(Settings(), lambda service: Presenter(service).parse_answer(request), resources)


@pytest.mark.parametrize(
    "output", [ANSWER.lower(), ANSWER.replace(', "40"', ""), "WALK(cupboard)\nOPEN(cupboard)"]
)
def test_repaired_answer_is_rejected_and_its_repairs_are_listed(output):
    response = check_answer(PROMPT, output)
    assert (response.verdict.status, response.repaired_verdict.status) == ("rejected", "assumed")
    assert response.repairs[0] in response.verdict.reason


@pytest.mark.parametrize("suffix", ["", ', "OPEN": ["cupboard", "40"]', ', "GRAB": ["radio", "41"]'])
def test_redundant_or_failing_step_after_the_goal_is_accepted(suffix):
    response = check_answer(PROMPT, ANSWER[:-1] + suffix + "}")
    assert (response.verdict.status, response.repairs) == ("assumed", [])


def test_subgoal_without_id_is_reported():
    assert "'radio'" in check_answer(SUBGOAL_PROMPT, '{"output": ["ON(radio)"]}').repairs[0]


def test_operator_is_compared_with_own_answer(resources):
    operator = "(:action plug_in :parameters (?char - character ?obj - object)"
    operator += " :precondition (clean ?obj) :effect ())"
    response = check_answer(TRANSITION_PROMPT, operator, resources)
    assert response.extra == ["(clean ?obj) in the precondition of plug_in"]
    assert "(plugged_in ?obj) in the effect of plug_in" in response.missing


def test_reason_names_the_missing_and_extra_parts(resources):
    operator = "(:action plug_in :parameters (?obj - object) :precondition (clean ?obj) :effect ())"
    reason = check_answer(TRANSITION_PROMPT, operator, resources).verdict.reason
    assert reason.startswith("missing, compared with groundplan's own answer: (")
    assert reason.endswith("own answer: (clean ?obj) in the precondition of plug_in")


def test_step_that_the_scorer_drops_is_reported():
    verdict = check_answer(PROMPT, '{"STANDUP": [], ' + ANSWER[1:]).verdict
    assert "drops 'STANDUP'" in verdict.assumptions[0]


def test_subgoals_get_no_step_that_the_scorer_would_not_add():
    subgoals = ["OPEN(cupboard.40)", "INSIDE(mug.77, cupboard.40)"]
    prompt = """# Target Task: Task category is Tidy up
## Relevant Objects in the Scene
| character.65 | Characters | [] |
| cupboard.40 | Furniture | ['CAN_OPEN', 'CONTAINERS'] |
| mug.77 | Props | ['GRABBABLE'] |
## Initial States
CLOSED(cupboard.40)
## Goal States
[States]
INSIDE(mug.77, cupboard.40)
[Actions Must Include]
None
## Necessity to Use Actions
No
"""
    assert check_answer(prompt, json.dumps({"output": subgoals})).verdict.status == "assumed"
    verdict = check_answer(prompt, json.dumps({"output": subgoals[1:]})).verdict
    assert (verdict.status, verdict.step) == ("rejected", 0)


def test_answer_from_a_model_lists_its_repairs(mock_server):
    mock_server.set_script(ANSWER.lower(), ANSWER)
    settings = Settings(model_url=mock_server.url, model="mock")
    repaired, exact = (
        call_service(settings, lambda service: service.answer_prompt(PROMPT)) for _ in range(2)
    )
    assert (repaired.source, repaired.output, exact.repairs) == ("model", ANSWER, [])
    assert "'walk'" in repaired.repairs[0]
