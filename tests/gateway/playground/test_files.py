"""Opening benchmark prompts and request files, in various formats and encodings."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from groundplan.worlds.behavior.eai.official_prompts import OfficialPrompts
from groundplan.worlds.pddl.demo import DOMAIN, PROBLEM
from groundplan.worlds.virtualhome.demo import demo_requests
from support.prompts import ACTION_PROMPT, SUBGOAL_PROMPT, TRANSITION_PROMPT

WAREHOUSE_DIRECTORY = Path(__file__).parents[3] / "examples/warehouse"
ROWS = [{"identifier": "één", "llm_prompt": ACTION_PROMPT}, {"identifier": 2, "llm_prompt": SUBGOAL_PROMPT}]
COMBINED_PDDL = """(define (domain d) (:predicates (ok)) (:action go :effect (ok)))
(define (problem p) (:domain d) (:goal (ok)))"""
LINES = "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in ROWS)


def test_all_prompt_file_formats_give_same_plan(page):
    page.open_file(ACTION_PROMPT, "prompt.txt")
    plan = page.get_steps()
    assert (page.get_verdict(), plan[-1][:5]) == ("assumed", "RINSE")
    listed = json.dumps(ROWS, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    lists = [
        *(listed.encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        ("\ufeff" + LINES).encode("utf-16-be"),
        LINES.replace("\n", "\r\n\r\n"),
        LINES.replace("llm_prompt", "LLM_Prompt"),
    ]
    single = [
        ACTION_PROMPT.replace("\n", "\r\n").encode("utf-16"),
        {"model": "groundplan", "messages": [{"role": "user", "content": ACTION_PROMPT}]},
    ]
    for content in (*single, *lists):
        page.open_file(content)
        assert (page.get_steps(), page.inner_text("#notice")) == (plan, "")
        assert content in single or page.get_prompt_identifiers() == ["één", "2"]


def test_invalid_file_shows_error_reason(page):
    expected_messages = {
        b"": "it is empty",
        LINES.encode("latin-1"): "this is not UTF-8",
        LINES + "{oops}": "line 3 is not valid JSON",
        '{\n"nodes": [,]}': "not valid JSON",
        "```json\n{}\n```": "remove the comment or fence",
        "[1, 2]": "no llm_prompt",
        '{"rooms": []}': "neither nodes nor objects",
        '[{"identifier": "other", "llm_output": ""}]': "open the file of their prompts first",
        '{"world": "virtualhome", "scene": {}, "aviod": ["cat"]}': "aviod is no field",
        '{"nodes": [{"id": 1}], "edges": []}': "scene.nodes[0]",
        "Dear robot,": "none of the benchmark's prompts",
    }
    for content, expected_message in expected_messages.items():
        page.open_file(content)
        assert expected_message in page.inner_text("#notice")


def test_request_files_of_all_endpoints_open(page):
    requests = demo_requests()
    page.open_file(json.dumps(requests["plan"] | {"avoid": ["cat"]}).encode("utf-16"))
    assert (page.get_verdict(), page.get_texts("#goal-list li")[-1]) == ("unchecked", "avoid cat")
    page.open_file(requests["actions"])
    assert len(page.get_texts("#subgoal-list li")) == len(page.get_steps()) == 6
    page.open_file(requests["verify"])
    assert (page.get_steps(), page.inner_text("[data-stage-name=actions] dd")) == (
        requests["verify"]["plan"],
        "you",
    )
    assert "is closed" in page.inner_text("#steps li:nth-child(3) .reason")
    page.open_file(requests["transitions"])
    assert "(:action switch_on" in page.inner_text("#operators")


def test_combined_pddl_file_and_plan_file_open(page):
    page.drop_files({"sas_plan": "(go)\n; cost = 1 (unit cost)\n", "task.pddl": COMBINED_PDDL})
    assert (page.get_verdict(), page.get_steps()) == ("verified", ["(go)"])
    assert page.inner_text("[data-stage-name=actions] dd") == "you"
    page.open_file(demo_requests()["actions"])
    page.open_file("# too short\n1. STANDUP()\n", "plan.txt")
    assert (page.get_verdict(), page.get_steps()) == ("rejected", ["STANDUP()"])


def test_prompts_of_all_modules_and_worlds_render(page, wheel):
    selectors = {"actions": "#steps li", "subgoals": "#subgoal-list li", "goals": "#goal-list li"}
    with page.wait_for_result():
        page.click("#tab-prompt")
    examples = page.get_texts("#prompts option")
    assert len(examples) == 6
    for example in examples:
        with page.wait_for_result():
            page.select_option("#prompts", label=example)
        module = example.partition(": ")[2]
        assert page.get_verdict() == ("unchecked" if module == "goals" else "assumed")
        assert page.get_texts(selectors[module])
        assert page.get_texts("#viewer-body [data-relevant]")
    for prompt in (TRANSITION_PROMPT, next(iter(OfficialPrompts(wheel).load_stored_prompts("tm").values()))):
        page.open_file(prompt, "prompt.txt")
        assert (page.inner_text("#notice"), page.inner_text("#operators")[:8]) == ("", "(:action")


def test_model_answer_is_verified_and_editable(page):
    answers = [{"identifier": "één", "llm_output": '{"WALK": ["radio", 41], "SWITCHON": ["radio", 41]}'}]
    page.drop_files({"answers.json": json.dumps(answers), "prompts.jsonl": LINES})
    assert page.inner_text("[data-stage-name=actions] dd") == "your model"
    assert "plug" in page.inner_text("#steps li:nth-child(2) .reason")
    page.edit_step(2, "PLUGIN(radio)\nSWITCHON(radio)")
    assert "HOLDS_RH(character.162, mug.77) does not hold" in page.inner_text("#verdict")

    with page.wait_for_result():
        page.select_option("#prompts", index=1)
    assert page.inner_text("[data-stage-name=subgoals] dd") == "planner"
    page.click("#user-answer summary")
    page.fill("#output", '{"output": ["PLUGGED_IN(radio.41)", "OPEN(bed.9)"]}')
    page.submit_form()
    assert (page.get_verdict(), len(page.get_texts("#subgoal-list li:nth-child(2) .reason"))) == (
        "rejected",
        1,
    )


def test_problem_opened_after_log_uses_learned_domain(page):
    for name in ("logs.jsonl", "order.pddl"):
        page.open_file((WAREHOUSE_DIRECTORY / name).read_text(), name)
        assert page.inner_text("#notice") == ""
    assert (page.get_verdict(), "(mop hall bend)" in page.get_steps()) == ("verified", True)


def test_prompt_files_dropped_together_are_listed_with_titles(page):
    page.drop_files({"a.txt": ACTION_PROMPT, "b.txt": SUBGOAL_PROMPT})
    assert page.get_prompt_identifiers() == ["a.txt", "b.txt"]
    expect(page.locator("#prompts option")).to_contain_text(["ON(radio.41)", "Unwind"])


@pytest.mark.parametrize(
    ("text", "expected_fields"),
    [
        (DOMAIN.replace("(define", "(defin"), ["domain"]),
        (DOMAIN.replace("(define", "define"), ["domain"]),
        (DOMAIN.replace("(domain", "(domian"), ["domain"]),
        (PROBLEM.replace("(problem", "(problme"), ["problem"]),
        (PROBLEM.replace("warehouse", "behavior-tree"), ["problem"]),
        (COMBINED_PDDL, ["domain", "problem"]),
    ],
    ids=["define", "parenthesis", "domain", "problem", "behavior", "combined"],
)
def test_pddl_file_opens_in_its_field(client, text, expected_fields):
    content = client.post("/playground/file?name=file.txt", content=text).json()
    assert (content["tab"], list(content["body"])) == ("pddl", expected_fields)


def test_no_pddl_file_of_a_drop_is_lost(page):
    def format_log(action, fact):
        return json.dumps({"state": ["(ready)"], "action": action, "added": [fact], "removed": []})

    page.drop_files({"a.jsonl": format_log("(wash)", "(clean)"), "b.jsonl": format_log("(heat)", "(hot)")})
    assert page.inner_text("#operators").count("(:action") == 2
    page.drop_files({"p1.pddl": PROBLEM, "p2.pddl": PROBLEM})
    assert "p1.pddl and p2.pddl each have a problem" in page.inner_text("#notice")
