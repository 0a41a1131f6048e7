import json
import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from groundplan.errors import Unsure
from groundplan.language.example_index import ExampleIndex
from groundplan.pipeline.prompting.answers import parse_model_answer
from groundplan.pipeline.prompting.prompter import Prompter
from groundplan.pipeline.prompting.template_files import Templates
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, SubgoalsTask, TransitionsTask
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import parse_planning_problem
from groundplan.worlds.virtualhome.eai.prompt_adapter import VirtualHomePromptAdapter
from groundplan.worlds.virtualhome.scene import parse_scene
from support import build_house, create_test_deadline, format_without_ids, get_object_name

ADAPTER = VirtualHomePromptAdapter(None, None, ExampleIndex())
SCENE = parse_scene(build_house())
PROBLEM = parse_planning_problem(SCENE, ["ON(milk, table)"], ["TOUCH(cat)"])
ACTIONS, SUBGOALS = ActionsTask("virtualhome", PROBLEM), SubgoalsTask("virtualhome", PROBLEM)
GOALS = GoalsTask("virtualhome", SCENE, "Put the milk on the table for $5 <goal_str>")
TRANSITIONS = TransitionsTask("virtualhome", ("switch_on",))
CAT, BED = (get_object_name(class_name).split(".")[1] for class_name in ("cat", "bed"))


@pytest.fixture(scope="module")
def adapter(resources):
    return VirtualHomePromptAdapter(resources.wheel, resources.encoder, resources.example_index)


@pytest.mark.parametrize(
    "text",
    [
        f'{{"plan": ["WALK(cat.{CAT})", "STANDUP()", "WALK(bed.{BED})"]}}',
        '{"plan": ["WALK(cat)"], "plan": ["STANDUP()", "walk(Bed)"]}',
        'Say {"plan": ["RUN(cat)"]}? No:\n```json\n["WALK(cat)", "STANDUP()", "WALK(bed)"]\n```\nDone [1].',
        f'{{"WALK": ["cat", "{CAT}"], "STANDUP": [], "WALK": ["bed", "{BED}"]}}',
        f"Here: [{{'WALK': ['cat', {CAT}]}}, {{'STANDUP': [ ]}}, {{'WALK': ['bed', {BED}]}}]",
        f"[WALK] <cat> ({CAT})\n[STANDUP]\n[WALK] <bed> (1.{BED})",
        "To reach ON(cat, bed):\n- walk(cat)\n- standup()\n- walk(bed)",
        '{"plan": ["WALK(cat)", "STANDUP()", "WALK(bed)",],}\nNot this:\n```\nRUN(cat)\n```',
        '[{"action": "WALK", "args": ["cat"]}, {"action": "STANDUP", "args": []}, "WALK(bed)"]',
        "1. WALK(cat)\n2. STANDUP()\n3. Then WALK(bed).",
    ],
)
def test_plan_is_parsed_from_common_formats(text):
    assert format_without_ids(parse_model_answer(ADAPTER, ACTIONS, text)) == "WALK(cat) STANDUP() WALK(bed)"


def test_goals_and_subgoals_are_parsed_from_benchmark_format():
    goals = """{'node goals': [{'name': 'toaster', 'state': 'ON'}], 'action goals': [{'action': 'TOUCH'}],
        'edge goals': [{'from_name': 'milk', 'relation': 'ON', 'to_name': 'table'}]}"""
    interpretation = parse_model_answer(ADAPTER, GOALS, goals)
    assert (
        format_without_ids(interpretation.goals + interpretation.must_do)
        == "ON(toaster) ON(milk, table) TOUCH"
    )
    subgoals = (
        '{"actions_to_include": ["TOUCH"], "output": ["OPEN(freezer) and ONTOP(milk, table)", "TOUCH(cat)"]}'
    )
    assert (
        format_without_ids(parse_model_answer(ADAPTER, SUBGOALS, subgoals))
        == "OPEN(freezer) ON(milk, table) TOUCH(cat)"
    )


@pytest.mark.parametrize(
    ("task", "text", "cause"),
    [
        (ACTIONS, '{"plan": ["WALK(kat.9)"]}', "did you mean"),
        (ACTIONS, "__import__('os').system('true')", "holds no plan"),
        (GOALS, "Perhaps ON(toaster), perhaps not.", "holds no goals"),
        (GOALS, '{"goals": ["ON(television)"]}', "add the id"),
        (TRANSITIONS, "(:action switch_on :parameters (?x) :precondition () :effect ())", "left blank"),
        (
            TRANSITIONS,
            "(:action switch_on :parameters (?x) :precondition () :effect (or))",
            "cannot use `or`",
        ),
        (
            TRANSITIONS,
            "Here; (:action sit :parameters (?x) :precondition () :effect (on ?x))",
            "does not define switch_on",
        ),
        (
            TRANSITIONS,
            "(:action switch_on :parameters (?x) :precondition () :effect (on ?y))",
            "not a parameter",
        ),
        (
            TRANSITIONS,
            "(:action switch_on :parameters (?x) :precondition () :effect (lit ?x))",
            "unknown predicate",
        ),
        (
            TRANSITIONS,
            "(:action switch_on :parameters (?x) :precondition () :effect (on ?x)",
            "do not balance",
        ),
    ],
)
def test_unparsable_answer_error_names_cause(adapter, task, text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_model_answer(adapter, task, text)


def test_benchmark_operators_round_trip(adapter):
    for name, operator in adapter.operators.by_name.items():
        parsed = parse_model_answer(
            adapter, TransitionsTask("virtualhome", (name,)), json.dumps({"output": str(operator)})
        )
        assert "".join(str(parsed[name]).split()) == "".join(str(operator).split())


_FRAGMENTS = [
    '{"plan":',
    '"goals":',
    '"node goals":',
    "[",
    "]",
    "{",
    "}",
    '"',
    "'",
    ",",
    "(",
    ")",
    "```",
    "7",
]
_FRAGMENTS += [
    '"WALK(cat)"',
    '"WALK":',
    "(:action ",
    ":parameters ",
    ":precondition ",
    ":effect ",
    "null",
    " a",
]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(
    st.sampled_from([ACTIONS, SUBGOALS, GOALS, TRANSITIONS]),
    st.lists(st.sampled_from(_FRAGMENTS)).map("".join),
)
def test_arbitrary_text_is_parsed_or_rejected(task, text):
    with suppress(ValueError, Unsure):
        assert parse_model_answer(ADAPTER, task, text) is not None


@pytest.mark.parametrize("style", ["official", "compact", "rewritten"])
@pytest.mark.parametrize("task", [ACTIONS, SUBGOALS, GOALS])
def test_prompt_contains_only_relevant_objects(adapter, task, style):
    text = Prompter(adapter, Templates(), style, "---").build_prompt(task).text
    assert "milk" in text
    assert "freezer" in text
    assert not re.search(r"\btoilet(\.|, i)", text)
    assert task is not GOALS or GOALS.instruction in text


@pytest.mark.parametrize("task", [ACTIONS, SUBGOALS, GOALS, TRANSITIONS])
def test_official_prompt_parses_back_to_same_module(adapter, task):
    prompt = adapter.format_official_prompt(task)
    assert adapter.parse_prompt(prompt).module == task.module


def test_answer_pattern_accepts_valid_plan_and_rejects_unknown_object():
    answer, pattern = (
        ADAPTER.format_answer(ACTIONS, find_plan(PROBLEM, create_test_deadline())),
        ADAPTER.get_answer_pattern(ACTIONS),
    )
    assert re.fullmatch(pattern, answer)
    assert not re.fullmatch(pattern, answer.replace("milk", "juice"))
