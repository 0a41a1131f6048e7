"""LLM+P translation and the shared strategies in the PDDL world, with a scripted model."""

import pytest

from groundplan.config.settings import Settings
from groundplan.worlds.pddl.demo import DOMAIN, PROBLEM, demo_requests
from support.mock_model import write_mock_config
from worlds.pddl.support import WAREHOUSE, call_pddl_endpoint, get_pddl_error

INSTRUCTION_REQUEST, TRACES_REQUEST = demo_requests()["plan"], demo_requests()["transitions"]
PLAN = demo_requests()["verify"]["plan"]
OPERATORS = (
    DOMAIN[DOMAIN.index("(:action") :]
    .replace(" (increase (total-cost) 3)", "")
    .replace(" (increase (total-cost) 1)", "")
)


@pytest.fixture
def model_settings(mock_server):
    return Settings(model_url=mock_server.url, model="mock")


def test_translation_is_planned_and_marked_unchecked(mock_server, model_settings):
    mock_server.set_script(
        f"The example was {PROBLEM.replace('order', 'old')}\nHere:\n```pddl\n{PROBLEM}```\nEnjoy (do)."
    )
    answer = call_pddl_endpoint("plan", model_settings, **INSTRUCTION_REQUEST)
    assert (answer.problem, answer.plan) == (PROBLEM.strip(), PLAN)
    assert answer.goals == ["(stored box1 dock)", "(stored box2 shelf)"]
    assert (answer.verdict.status, answer.stages["actions"].verdict.status) == ("unchecked", "verified")
    assert "translation itself is unchecked" in answer.notice
    example_prompt, example_answer, instruction = (
        message["content"] for message in mock_server.requests["mock"][0]["messages"]
    )
    assert DOMAIN in example_prompt
    assert example_prompt.endswith(INSTRUCTION_REQUEST["example"]["instruction"])
    assert (example_answer, instruction) == (PROBLEM.strip(), INSTRUCTION_REQUEST["instruction"])
    assert "response_format" not in mock_server.requests["mock"][0]


def test_syntax_and_type_errors_are_sent_as_model_feedback(mock_server, tmp_path):
    mock_server.set_script(
        PROBLEM.replace("0))", "0)"), PROBLEM.replace("(free rover)", "(free box1)"), PROBLEM
    )
    settings = write_mock_config(
        tmp_path, mock_server, {"pddl/goals": [{"model": "mock", "refine": {"rounds": 2}}]}
    )
    assert call_pddl_endpoint("goals", settings, **INSTRUCTION_REQUEST).problem == PROBLEM.strip()
    assert "line 3: `(:init` is still open" in mock_server.get_prompts()[1]
    assert "box1 has the type box, not robot" in mock_server.get_prompts()[2]


def test_translation_failure_has_no_fallback(mock_server, model_settings):
    mock_server.set_script("I cannot.")
    assert get_pddl_error("goals", model_settings, **INSTRUCTION_REQUEST).reason == "unreadable"
    assert "--model-url" in get_pddl_error("goals", **INSTRUCTION_REQUEST).detail
    assert (
        get_pddl_error("goals", model_settings, **INSTRUCTION_REQUEST | {"domain": DOMAIN[:-5]}).extra[
            "field"
        ]
        == "domain"
    )
    assert len(mock_server.get_prompts()) == 2


def test_no_plan_error_includes_translated_problem(mock_server, tmp_path):
    mock_server.set_script(problem := PROBLEM.replace("(free rover)", ""))
    error = get_pddl_error(
        "plan",
        write_mock_config(tmp_path, mock_server, {"pddl/goals": [{"model": "mock"}]}),
        **INSTRUCTION_REQUEST,
    )
    assert (error.code, error.extra["problem"]) == ("no_plan", problem.strip())


def test_translations_are_voted_on_with_configured_example(mock_server, tmp_path):
    reordered = PROBLEM.replace("(at rover dock) (free rover)", "(free rover)  (AT rover dock)")
    mock_server.set_script([PROBLEM.replace("(at rover dock)", "(at rover hall)"), PROBLEM, reordered])
    for name, text in {"d.pddl": DOMAIN, "e.txt": "An old order.", "e.pddl": PROBLEM}.items():
        (tmp_path / name).write_text(text)
    domains = {"depot": {"file": "d.pddl", "example": {"instruction": "e.txt", "problem": "e.pddl"}}}
    settings = write_mock_config(
        tmp_path, mock_server, {"pddl/goals": [{"model": "mock", "vote": {"samples": 3}}]}, domains=domains
    )
    assert (
        call_pddl_endpoint("goals", settings, domain="depot", instruction="Costs $5.").problem
        == PROBLEM.strip()
    )
    assert "An old order." in mock_server.requests["mock"][0]["messages"][0]["content"]


def test_model_plan_is_refined_repaired_or_replaced(mock_server, model_settings):
    mock_server.set_script(
        "\n".join(f"{number}. {step}" for number, step in enumerate(PLAN[1:])), "\n".join(PLAN)
    )
    answer = call_pddl_endpoint("actions", model_settings, **WAREHOUSE)
    assert (answer.source, answer.plan, answer.cost) == ("model", PLAN, 16)
    assert "the precondition (at rover hall) does not hold" in mock_server.get_prompts()[1]

    mock_server.set_script(
        "\n".join(start := [PLAN[0], "(drive rover hall dock)"]) + "\n(pick rover box1 dock)"
    )
    answer = call_pddl_endpoint("actions", model_settings, **WAREHOUSE)
    assert (answer.source, answer.plan[:2], answer.verdict.status) == ("repair", start, "verified")

    mock_server.set_script("No idea.")
    assert call_pddl_endpoint("actions", model_settings, **WAREHOUSE).source == "planner"


def test_model_subgoals_are_validated_by_planning(mock_server, model_settings):
    subgoals = ["(stored box2 shelf)", "(pick rover box1 shelf)", "(stored box1 dock)"]
    mock_server.set_script("(blocked hall)", "\n".join(subgoals))
    answer = call_pddl_endpoint("subgoals", model_settings, **WAREHOUSE)
    assert (answer.source, answer.subgoals, answer.verdict.status) == ("model", subgoals, "verified")
    assert "no plan brings about (blocked hall)" in mock_server.get_prompts()[1]


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        (
            " (not (blocked ?to))",
            "",
            "traces[0][2], (drive rover hall shelf) failed, but the operator allows it",
        ),
        (" (not (free ?r))", "", "left (free rover) false, but the operator leaves it true"),
        ("(not (blocked ?to))", "(blocked ?to)", "worked, but the precondition (blocked hall) does not hold"),
    ],
)
def test_model_operators_are_validated_against_traces(mock_server, model_settings, old, new, fault):
    mock_server.set_script(OPERATORS.replace(old, new, 1), OPERATORS)
    answer = call_pddl_endpoint("transitions", model_settings, **TRACES_REQUEST)
    assert fault in mock_server.get_prompts()[1]
    assert (answer.source, answer.uncertain["drive"]) == ("model", ["(at ?r ?from)", "(aisle ?from ?to)"])
    assert "(aisle ?to ?from)" in answer.verdict.assumptions[1]

    mock_server.set_script(OPERATORS.replace(old, new, 1))
    assert call_pddl_endpoint("transitions", model_settings, **TRACES_REQUEST).source == "learner"


@pytest.mark.parametrize("option", [{"state_tool": True}, {"prompt": "compact"}])
def test_scene_only_options_are_rejected_at_startup(mock_server, tmp_path, option):
    mock_server.set_script("")
    settings = write_mock_config(tmp_path, mock_server, {"pddl/actions": [{"model": "mock", **option}]})
    assert next(iter(option)) in get_pddl_error("actions", settings, **WAREHOUSE).detail
