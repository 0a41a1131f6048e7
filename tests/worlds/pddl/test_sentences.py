"""The `sentences` prompt style of LLM+P translation, with a scripted model."""

import math
import random
from contextlib import suppress

import pytest

from groundplan.errors import InvalidRequest
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.demo import DOMAIN, PROBLEM, demo_requests
from groundplan.worlds.pddl.problem import get_scene, parse_pddl_problem
from groundplan.worlds.pddl.sentences.example import align_example, split_sentences
from groundplan.worlds.pddl.sentences.replies import assemble_problem, validate_last_reply
from groundplan.worlds.pddl.translation import parse_translation
from support.mock_model import write_mock_config
from worlds.pddl.support import LIFT, WAREHOUSE_SCENE, call_pddl_endpoint, get_pddl_error

NO_DEADLINE = Deadline(math.inf)
REQUEST = demo_requests()["plan"]
REPLIES = [
    "(:objects rover - robot) (:init (at rover hall) (free rover)) (:metric minimize (total-cost))",
    "```pddl\n(:objects dock hall - place)\n(:init (aisle hall dock) (aisle dock hall))\n```",
    "(:init (STORED box1 dock))",
    "Sure: (:goal (and (stored box1 hall)))",
]


@pytest.fixture
def configure_model(mock_server, tmp_path):
    def write_config(*script, **step):
        mock_server.set_script(*script)
        routes = {"pddl/goals": [{"model": "mock", "prompt": "sentences", **step}]}
        return write_mock_config(tmp_path, mock_server, routes)

    return write_config


def test_replies_are_assembled_planned_and_marked_unchecked(mock_server, configure_model):
    answer = call_pddl_endpoint("plan", configure_model(*REPLIES), **REQUEST)
    assert answer.plan == [
        "(drive rover hall dock)",
        "(pick rover box1 dock)",
        "(drive rover dock hall)",
        "(drop rover box1 hall)",
    ]
    assert (answer.verdict.status, answer.cost) == ("unchecked", 8)
    assert "translation itself is unchecked" in answer.notice
    assert "; box1 is at the dock.\n    (stored box1 dock)" in answer.problem
    assert "box1 - box" in answer.problem
    first, *_, last = (request["messages"] for request in mock_server.requests["mock"])
    assert last[: len(first)] == first
    assert "(aisle ?from ?to - place)" in first[0]["content"]
    assert first[0]["content"].endswith("New task: The rover is at the dock and holds nothing.")
    assert first[-1]["content"] == "New task: The rover is in the hall and holds nothing."
    assert last[-2:] == [
        {"role": "assistant", "content": REPLIES[2]},
        {"role": "user", "content": "Bring box1 to the hall."},
    ]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("(:init (stord box1 dock))", "did you mean 'stored'"),
        ("(:init (stored box1))", "takes 2 arguments"),
        ("(:init (stored rover dock))", "rover has the type robot, not box"),
        ("(:objects dock - box)", "declared both as place and as box"),
        ("(stored box1 dock)", "outside any section"),
        ("I cannot.", "expected `(:objects ...)`"),
    ],
)
def test_invalid_reply_gets_feedback_once(mock_server, configure_model, reply, cause):
    answer = call_pddl_endpoint("goals", configure_model(*REPLIES[:2], reply, *REPLIES[2:]), **REQUEST)
    assert answer.goals == ["(stored box1 hall)"]
    assert cause in mock_server.get_prompts()[3]
    assert reply not in [message["content"] for message in mock_server.requests["mock"][-1]["messages"]]

    error = get_pddl_error("goals", configure_model(*REPLIES[:2], reply), **REQUEST)
    assert (error.reason, len(mock_server.get_prompts())) == ("unreadable", 4)
    assert "box1 is at the dock." in error.detail


def test_sentence_without_facts_in_example_is_not_requested(mock_server, configure_model):
    example = REQUEST["example"] | {"instruction": f"{REQUEST['example']['instruction']} Thank you."}
    instruction = f"{REQUEST['instruction']} Thank you. Grüße: ``` (define (problem x) costs $5."
    fields = REQUEST | {"example": example, "instruction": instruction}
    answer = call_pddl_endpoint("plan", configure_model(*REPLIES, "None."), **fields)
    assert (len(answer.plan), len(mock_server.get_prompts())) == (4, 5)
    assert "; Not translated: Thank you.\n  ; Not translated: Grüße" in answer.problem
    assert "are not part of it: Thank you. Grüße" in answer.notice


def test_refinement_revises_whole_problem(mock_server, configure_model):
    settings = configure_model(*REPLIES[:3], "none", PROBLEM, refine={"rounds": 1})
    assert call_pddl_endpoint("goals", settings, **REQUEST | {"example": None}).problem == PROBLEM.strip()
    assert ":goal is empty" in mock_server.get_prompts()[-1]


def test_instruction_with_scene_requests_whole_problem(configure_model):
    fields = {"domain": DOMAIN, "scene": WAREHOUSE_SCENE, "instruction": "Swap. Be quick."}
    assert call_pddl_endpoint("goals", configure_model(PROBLEM), **fields).problem == PROBLEM.strip()


def test_each_vote_sample_is_one_conversation(mock_server, configure_model):
    settings = configure_model(
        lambda request: REPLIES[len(request["messages"]) // 2 - 4], vote={"samples": 2}
    )
    assert call_pddl_endpoint("goals", settings, **REQUEST).goals == ["(stored box1 hall)"]
    assert len(mock_server.get_prompts()) == 8


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("instruction", "Go. " * 201, "has 201 sentences"),
        ("example", {"instruction": "Go.", "problem": PROBLEM.replace("free", "idle")}, "line 3"),
    ],
    ids=["too_many_sentences", "invalid_example"],
)
def test_invalid_request_is_refused_before_any_model_call(mock_server, configure_model, field, value, cause):
    error = get_pddl_error("goals", configure_model("none"), **REQUEST | {field: value})
    assert (error.extra["field"], mock_server.get_prompts()) == (field, [])
    assert cause in error.detail


def test_sentences_survive_wrapping_numbers_and_lists():
    text = "The charge is\r\n2.5 units. Go!\r\n\r\nGoals\n- lift a\n- lift b.\n1. Stop."
    assert split_sentences(text, "instruction") == [
        *("The charge is 2.5 units.", "Go!", "Goals", "- lift a", "- lift b.", "1. Stop.")
    ]


def test_example_facts_go_to_their_sentences():
    problem = """(define (problem p) (:objects robot1 robot2 - robot b1 - box p1 p2 - place)
      (:init (free robot1) (free robot2) (stored b1 p1) (at robot1 p1) (at robot2 p2))
      (:goal (stored b1 p1)))"""
    expected = [
        ("You have 2 robots.", "(:objects robot1 robot2 - robot)"),
        ("There are boxes and places.", "(:objects p1 p2 - place)"),
        ("robot2 is in p2.", "(:init (at robot2 p2))"),
        ("robot1 is in p1.", "(:init (at robot1 p1))"),
        ("b1 is in p1.", "(:objects b1 - box) (:init (stored b1 p1))"),
        ("The robots' arms are free.", "(:init (free robot1) (free robot2))"),
        ("Now the order.", "none"),
        ("b1 should be in p1.", "(:goal (stored b1 p1))"),
    ]
    assert align_example(DOMAIN, " ".join(text for text, _ in expected), problem, NO_DEADLINE) == expected


def test_example_goal_without_names_goes_to_goal_sentence():
    pairs = align_example(DOMAIN, "The goal is to clear the boxes. The robot waits.", PROBLEM, NO_DEADLINE)
    assert [":goal" in reply for _, reply in pairs] == [True, False]


@pytest.mark.parametrize(
    ("domain", "problem"), [(DOMAIN, PROBLEM), tuple(LIFT.values())], ids=["depot", "lift"]
)
def test_aligned_example_assembles_to_same_problem(domain, problem):
    pairs = align_example(domain, REQUEST["example"]["instruction"], problem, NO_DEADLINE)
    texts = problem, assemble_problem(domain, *zip(*pairs, strict=True), NO_DEADLINE)
    assert len({parse_translation(domain, text, NO_DEADLINE).canonical_form for text in texts}) == 1
    assert len({get_scene(parse_pddl_problem(domain, text, NO_DEADLINE)).metric for text in texts}) == 1


def test_mutated_replies_raise_only_documented_errors():
    rng, accepted_count = random.Random(0), 0
    reply = (
        f"{REPLIES[0]} (:init (= (total-cost) 0) (at 5 (free r))) (:goal (forall (?b - box) (stored ?b x)))"
    )
    tokens = reply.replace("(", " ( ").replace(")", " ) ").split()
    for _ in range(1500):
        mutated = list(tokens)
        for _ in range(rng.randint(1, 2)):
            index = rng.randrange(len(mutated))
            mutated[index : index + rng.randint(0, 3)] = rng.choices(
                [*tokens, "()", "and", ";"], k=rng.randint(0, 2)
            )
        text = " ".join(mutated)
        with suppress(InvalidRequest):
            align_example(DOMAIN, "Go.", f"(define (problem p) {text})", NO_DEADLINE)
        try:
            validate_last_reply(DOMAIN, [text], NO_DEADLINE)
        except ValueError:
            continue
        accepted_count += 1
        problem = assemble_problem(DOMAIN, ["Go."], [text], NO_DEADLINE)
        with suppress(ValueError):
            parse_translation(DOMAIN, problem, NO_DEADLINE)
    assert accepted_count > 20
