"""Each strategy, composed through a config file."""

import json

import pytest

from groundplan import api
from groundplan.errors import ModelFailed, Rejected
from support import build_virtualhome_request, format_without_ids, get_object_name
from support.mock_model import HttpReply, build_choice, call_service, write_mock_config
from support.prompts import SUBGOAL_PROMPT, TRANSITION_PROMPT

TOASTER, CAT, BED = get_object_name("toaster"), get_object_name("cat"), get_object_name("bed")
WALK, SWITCH = f"WALK({TOASTER})", f"SWITCHON({TOASTER})"


def format_plan_reply(*steps):
    return json.dumps({"plan": steps})


def format_goals_reply(*facts, must_do=()):
    return json.dumps({"goals": facts, "must_do": must_do, "avoid": []})


VALID_PLAN, LONGER_VALID_PLAN, INVALID_PLAN = (
    format_plan_reply(WALK, SWITCH),
    format_plan_reply(f"RUN({BED})", WALK, SWITCH),
    format_plan_reply(SWITCH),
)


@pytest.fixture
def actions_caller(mock_server, tmp_path):
    def request_actions(route, **extra_sections):
        request_body = api.ActionsRequest.from_fields(build_virtualhome_request(goals=["ON(toaster)"]))
        settings = write_mock_config(
            tmp_path, mock_server, {"virtualhome/actions": route}, {"retries": 0}, **extra_sections
        )
        return call_service(settings, lambda service: service.find_actions(request_body))

    return request_actions


@pytest.fixture
def goals_caller(mock_server, tmp_path):
    def request_goals(**step):
        request_body = api.GoalsRequest.from_fields(
            build_virtualhome_request(instruction="Turn on the floor lamp")
        )
        settings = write_mock_config(
            tmp_path, mock_server, {"virtualhome/goals": [{"model": "mock", **step}, "interpreter"]}
        )
        return call_service(settings, lambda service: service.interpret_instruction(request_body))

    return request_goals


def summarize_trace(response):
    return " ".join(
        f"{entry.stage}:{entry.outcome}"
        for entry in response.trace
        if entry.stage not in ("model", "reading")
    )


def test_chain_falls_back_to_next_model(mock_server, actions_caller):
    mock_server.set_script(HttpReply(500))
    mock_server.set_script(LONGER_VALID_PLAN, model="spare")
    response = actions_caller([{"model": ["mock", "spare"]}])
    assert [(e.model, e.outcome) for e in response.trace if e.model] == [("mock", "down"), ("spare", "ok")]
    assert len(response.plan) == 3


def test_refinement_feedback_names_failing_step_and_reason(mock_server, actions_caller):
    mock_server.set_script("No idea.", INVALID_PLAN, LONGER_VALID_PLAN)
    response = actions_caller([{"model": "mock", "refine": {"rounds": 2}}, "planner"])
    assert (response.source, response.trace[-1].round) == ("model", 2)
    assert "holds no plan" in mock_server.get_prompts()[1]
    assert f"step 1 fails: {TOASTER} is out of reach" in mock_server.get_prompts()[2]


def test_rejected_plan_falls_back_to_planner_without_repair(mock_server, actions_caller):
    mock_server.set_script(INVALID_PLAN)
    assert (
        summarize_trace(actions_caller([{"model": "mock"}, "planner"]))
        == "rules:rejected fallback:rejected planner:ok rules:verified"
    )


def test_repair_keeps_useful_model_steps(mock_server, actions_caller):
    mock_server.set_script(
        format_plan_reply(f"SIT({get_object_name('chair')})", f"RUN({TOASTER})", f"OPEN({TOASTER})")
    )
    response = actions_caller([{"model": "mock", "repair": True}])
    assert (format_without_ids(response.plan), response.source) == (
        "RUN(toaster) SWITCHON(toaster)",
        "repair",
    )


def test_rejected_plan_is_reported_but_not_served_with_rules_disabled(mock_server, actions_caller, tmp_path):
    mock_server.set_script(INVALID_PLAN)
    with pytest.raises(Rejected) as raised:
        actions_caller({"rules": False, "steps": [{"model": "mock", "refine": {}}, "planner"]})
    assert (raised.value.extra["verdict"]["step"], len(mock_server.requests["mock"])) == (0, 1)

    mock_server.set_script('{"output": ["PLUGGED_IN(radio.41)"]}')
    route = {"virtualhome/subgoals": {"rules": False, "steps": [{"model": "mock"}, "planner"]}}
    response = call_service(
        write_mock_config(tmp_path, mock_server, route), lambda service: service.answer_prompt(SUBGOAL_PROMPT)
    )
    assert (response.source, response.verdict.status) == ("model", "rejected")


def test_single_model_route_propagates_model_failure(mock_server, actions_caller):
    mock_server.set_script(HttpReply(500))
    with pytest.raises(ModelFailed, match="status 500"):
        actions_caller([{"model": "mock"}])


def test_goal_vote_uses_threshold_per_goal_type(mock_server, goals_caller):
    on, off, moved = f"ON({TOASTER})", f"OFF({get_object_name('phone')})", f"ON({CAT}, {BED})"
    mock_server.set_script(
        [
            format_goals_reply(on, moved, moved),
            format_goals_reply(on, off, must_do=["TOUCH"]),
            format_goals_reply(moved),
            "Sorry?",
        ]
    )
    response = goals_caller(vote={"samples": 4, "node": 2, "edge": 3, "action": 1})
    assert (response.goals, response.must_do, response.confidence) == ([on], ["TOUCH"], 0.375)
    assert next(e.votes for e in response.trace if e.stage == "vote") == {on: 2, moved: 2, off: 1, "TOUCH": 1}


def test_vote_samples_independently_when_endpoint_ignores_n(mock_server, goals_caller):
    mock_server.set_script(format_goals_reply(f"ON({TOASTER})"))
    assert goals_caller(vote={"samples": 3}).confidence == 1
    sent = mock_server.requests["mock"]
    assert [(one.get("n"), one["temperature"], "seed" in one) for one in sent] == [(3, 1, False)] + [
        (None, 1, False)
    ] * 2


def test_vote_without_agreement_falls_back_to_interpreter(mock_server, goals_caller):
    mock_server.set_script([format_goals_reply(f"ON({TOASTER})"), format_goals_reply(f"OFF({TOASTER})")])
    response = goals_caller(vote={"samples": 2})
    assert (response.source, format_without_ids(response.goals)) == ("interpreter", "ON(floor_lamp)")


def test_answer_vote_selects_most_frequent_valid_plan_and_ignores_truncated_ones(mock_server, actions_caller):
    mock_server.set_script(
        [
            INVALID_PLAN,
            INVALID_PLAN,
            INVALID_PLAN,
            LONGER_VALID_PLAN,
            LONGER_VALID_PLAN,
            VALID_PLAN,
            *[build_choice(VALID_PLAN, "length")] * 2,
        ]
    )
    response = actions_caller([{"model": "mock", "vote": {"samples": 8}}])
    assert (len(response.plan), response.is_cacheable) == (3, False)


def test_model_abstention_is_not_refined(mock_server, goals_caller):
    mock_server.set_script(format_goals_reply(), format_goals_reply(f"ON({TOASTER})"))
    assert (goals_caller(refine={}).source, len(mock_server.requests["mock"])) == ("interpreter", 1)


def test_unreachable_goals_trigger_feedback(mock_server, goals_caller):
    mock_server.set_script(format_goals_reply(f"ON({CAT})"))
    assert goals_caller(refine={}).source == "interpreter"
    assert "has no switch" in mock_server.get_prompts()[1]


def test_goal_vote_keeps_repeated_required_action(mock_server, goals_caller):
    mock_server.set_script(format_goals_reply(must_do=["TOUCH", "LOOKAT", "TOUCH"]))
    assert goals_caller(vote={"samples": 2}).must_do == ["TOUCH", "LOOKAT", "TOUCH"]


def test_two_step_conversation_describes_then_restates(mock_server, goals_caller):
    mock_server.set_script("The toaster glows.", format_goals_reply(f"ON({TOASTER})"))
    assert goals_caller(two_step=True).goals == [f"ON({TOASTER})"]
    first, second = mock_server.requests["mock"]
    assert ("response_format" in first, "response_format" in second) == (False, True)
    assert second["messages"][1] == {"role": "assistant", "content": "The toaster glows."}


@pytest.mark.parametrize("role", ["evaluator", "judge"])
def test_model_critic_triggers_refinement_of_valid_plan(mock_server, actions_caller, role):
    mock_server.set_script(LONGER_VALID_PLAN, VALID_PLAN)
    mock_server.set_script(
        "Correct, but the run is needless.", "**Verdict:** CORRECT - all is well", model="critic"
    )
    response = actions_caller([{"model": "mock", "refine": {"rounds": 3, role: "critic"}}])
    assert summarize_trace(response) == f"rules:verified {role}:flagged rules:verified {role}:ok"
    assert "the run is needless" in mock_server.get_prompts()[1]
    assert ("Rubric" in mock_server.get_prompts("critic")[0]) == (role == "judge")


@pytest.mark.parametrize(
    ("rewrite", "critic"),
    [(INVALID_PLAN, "Too long."), (HttpReply(500), "Too long."), (VALID_PLAN, HttpReply(500))],
)
def test_valid_plan_is_kept_after_invalid_revision_or_model_failure(
    mock_server, actions_caller, rewrite, critic
):
    mock_server.set_script(LONGER_VALID_PLAN, rewrite)
    mock_server.set_script(critic, model="critic")
    assert len(actions_caller([{"model": "mock", "refine": {"evaluator": "critic"}}]).plan) == 3


@pytest.mark.parametrize(("second", "steps"), [(f"```\n{LONGER_VALID_PLAN}\n```", 3), (VALID_PLAN, 2)])
def test_confidence_filter_refines_only_when_second_model_disagrees(
    mock_server, actions_caller, second, steps
):
    mock_server.set_script(LONGER_VALID_PLAN, VALID_PLAN)
    mock_server.set_script("Wrong.", "Correct.", model="critic")
    mock_server.set_script(second, model="second")
    assert (
        len(
            actions_caller(
                [{"model": "mock", "refine": {"evaluator": "critic", "second_opinion": "second"}}]
            ).plan
        )
        == steps
    )


def test_state_tool_returns_simulated_state(mock_server, actions_caller):
    def build_tool_call(arguments):
        return {"id": "1", "type": "function", "function": {"name": "world_state", "arguments": arguments}}

    mock_server.set_script(
        build_choice(
            None,
            "tool_calls",
            tool_calls=[build_tool_call("{"), build_tool_call(json.dumps({"steps": [WALK]}))],
        ),
        VALID_PLAN,
    )
    assert actions_caller([{"model": "mock", "state_tool": True}]).source == "model"
    garbled, state = (
        json.loads(message["content"]) for message in mock_server.requests["mock"][1]["messages"][-2:]
    )
    assert "error" in garbled
    assert state["outcome"] == f"ON({TOASTER}) does not hold at the end"
    assert "CLOSE(character, toaster)" in format_without_ids(state["now_true"])


def test_per_action_strategy_requests_each_operator_and_merges(mock_server, tmp_path):
    schema = "(:action {} :parameters (?obj - object) :precondition () :effect (on ?obj))"
    mock_server.set_script(
        lambda request_body: json.dumps({"output": schema.format(request_body["messages"][0]["content"])})
    )
    route = {"virtualhome/transitions": [{"model": "mock", "prompt": "compact", "per_action": True}]}
    response = call_service(
        write_mock_config(tmp_path, mock_server, route),
        lambda service: service.answer_prompt(TRANSITION_PROMPT),
    )
    assert sorted(mock_server.get_prompts()) == ["juggle", "plug_in"]
    assert json.loads(response.output)["output"].count("(:action") == 2


@pytest.mark.parametrize("leave_out", [False, True])
def test_few_shot_examples_are_appended_to_official_prompt(mock_server, tmp_path, resources, leave_out):
    title = next(
        example.title for example in resources.example_index.examples if example.world == "virtualhome"
    )
    prompt = SUBGOAL_PROMPT.replace("Unwind", title)
    mock_server.set_script("?")
    route = {"virtualhome/subgoals": [{"model": "mock", "prompt": "official", "examples": 5}, "planner"]}
    call_service(
        write_mock_config(tmp_path, mock_server, route),
        lambda s: s.answer_prompt(prompt, leave_out=leave_out),
        resources,
    )
    shots = mock_server.get_prompts()[0].removeprefix(prompt)
    assert shots.count('Answer: {"necessity_to_use_action"') == 5
    assert (f"Task: {title}\n" in shots) != leave_out


def test_user_template_overrides_builtin_template(mock_server, actions_caller, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/actions.compact.txt").write_bytes(b"\xef\xbb\xbfFor $$5:\r\n$separator\r\n$goals\r\n")
    mock_server.set_script(VALID_PLAN)
    actions_caller([{"model": "mock", "prompt": "compact"}], templates="mine", separator="--")
    assert mock_server.get_prompts() == [f"For $5:\n--\nON({TOASTER})"]


@pytest.fixture
def subgoals_caller(mock_server, tmp_path):
    def request_subgoals(**step):
        goals = ["ON(toaster)", "not SITTING(character)", "not LYING(character)"]
        request_body = api.ActionsRequest.from_fields(build_virtualhome_request(goals=goals))
        route = {"rules": False, "steps": [{"model": "mock", "prompt": "rewritten", **step}]}
        settings = write_mock_config(tmp_path, mock_server, {"virtualhome/subgoals": route})
        return call_service(settings, lambda service: service.find_subgoals(request_body)).subgoals

    return request_subgoals


SUBGOALS = [f"ON({TOASTER})", f"OPEN({get_object_name('freezer')})", f"GRAB({CAT})"]


def format_subgoals_reply(*indices):
    return json.dumps({"subgoals": [SUBGOALS[index] for index in indices]})


@pytest.mark.parametrize(("select", "expected_count"), [("frequency", 2), ("overlap", 3)])
def test_overlap_vote_prefers_answer_that_covers_the_others(
    select, expected_count, mock_server, subgoals_caller
):
    orders = [(0, 1), (0, 1), (0, 1, 2), (2, 1, 0), (1, 2)]
    mock_server.set_script([format_subgoals_reply(*order) for order in orders])
    assert subgoals_caller(vote={"samples": 5, "select": select}) == SUBGOALS[:expected_count]


def test_permuted_vote_sends_reordered_goals(mock_server, subgoals_caller):
    mock_server.set_script(format_subgoals_reply(0, 1, 2))
    assert subgoals_caller(vote={"samples": 5, "permute": True}) == SUBGOALS
    prompts = mock_server.get_prompts()
    assert (len(prompts), len(set(prompts)) > 1) == (5, True)
    assert len({frozenset(prompt.splitlines()) for prompt in prompts}) == 1


@pytest.mark.parametrize(("last_review", "expected_count"), [("CORRECT", 3), ("Incomplete.", 1)])
def test_permutation_retry_sends_no_feedback_and_keeps_first_answer_unless_approved(
    last_review, expected_count, mock_server, subgoals_caller
):
    mock_server.set_script(*(format_subgoals_reply(*range(count)) for count in (1, 2, 3)))
    mock_server.set_script("Incomplete.", "Incomplete.", last_review, model="critic")
    subgoals = subgoals_caller(refine={"evaluator": "critic", "retry": "permutation", "rounds": 2})
    assert subgoals == SUBGOALS[:expected_count]
    assert not any("Incomplete." in prompt for prompt in mock_server.get_prompts())
