"""The PDDL tab."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from groundplan.worlds.pddl.demo import DOMAIN, PROBLEM, demo_requests

HOSPITAL_DIRECTORY = Path(__file__).parents[3] / "examples/hospital"
HOSPITAL_PROBLEM = """(define (problem delivery) (:domain hospital)
  (:objects r1 - robot meds - tray pharmacy hall ward - room)
  (:init (robot_at r1 hall) (gripper_free r1) (in meds pharmacy) (= (battery r1) 80)
         (corridor hall pharmacy) (corridor pharmacy hall) (corridor hall ward))
  (:goal (in meds ward)))"""

pytest.importorskip("unified_planning", reason="needs the extra `pddl`")


@pytest.fixture
def pddl_page(page):
    with page.wait_for_result():
        page.click("#tab-pddl")
    return page


def test_pddl_plan_supports_step_navigation_and_editing(pddl_page, snippet_runner):
    assert (pddl_page.get_verdict(), pddl_page.get_steps()[0]) == ("verified", "(drive rover dock hall)")
    assert "(at rover dock)" in pddl_page.get_texts(".chart [data-holds] code")
    pddl_page.click("#forward")
    assert (pddl_page.get_texts("#changes ins"), pddl_page.get_texts("#changes del")) == (
        ["(at rover hall)"],
        ["(at rover dock)"],
    )
    assert pddl_page.get_texts(".chart [data-holds][data-changed] code") == ["(at rover hall)"]

    pddl_page.edit_step(2, "(fly rover)")
    assert "unknown action 'fly'" in pddl_page.inner_text("#steps li:nth-child(2) .reason")
    pddl_page.edit_step(2, "(pick rover box1 hall)")
    assert "(stored box1 hall)" in (reason := pddl_page.inner_text("#steps li:nth-child(2) .reason"))
    assert snippet_runner(pddl_page, "Python")["verdict"]["reason"] == reason


def test_syntax_error_marks_line_and_traces_produce_domain(pddl_page):
    pddl_page.drop_files(
        {"p.pddl": PROBLEM, "d.pddl": DOMAIN.replace("(free ?r))", "(idle ?r))", 1).replace("\n", "\r\n")}
    )
    assert pddl_page.inner_text(".gutter mark").strip() == "13"
    pddl_page.get_by_role("button", name="Go to line 13 of the domain").click()
    rest = pddl_page.evaluate("document.activeElement.value.slice(document.activeElement.selectionStart)")
    assert "(idle ?r)" in rest.partition("\n")[0]

    pddl_page.select_segment("Traces")
    pddl_page.submit_form()
    assert "(:action drive" in pddl_page.inner_text("#operators")
    assert "no failed attempt" in pddl_page.inner_text("#notes")
    with pddl_page.wait_for_result():
        pddl_page.click(".follow-up")
    assert pddl_page.input_value("#domain") not in (DOMAIN, "")
    assert (pddl_page.get_verdict(), pddl_page.inner_text("#notice")) == ("verified", "")

    pddl_page.open_file("\n".join(map(json.dumps, demo_requests()["transitions"]["traces"][0])), "log.jsonl")
    assert "(:action pick" in pddl_page.inner_text("#operators")


def test_model_translates_description_to_problem(page_factory, authenticated_site):
    url, key, mock = authenticated_site
    mock.set_script(PROBLEM, model="translator")
    page = page_factory(url)
    page.keyboard.press("Escape")
    page.open_file(demo_requests()["plan"])
    page.fill("#key", key)
    with page.wait_for_result():
        page.keyboard.press("Enter")
    assert (page.get_verdict(), page.inner_text("[data-stage-name=goals] dd")) == ("unchecked", "model")
    assert "(define (problem order)" in page.text_content("#notes pre")
    assert "Unchecked" in page.inner_text("#notes")
    assert "Understood as: (stored box1 dock)" in page.inner_text("#verdict")


def test_temporal_plan_shows_schedule_fluents_and_exports(page):
    page.drop_files({"d.pddl": (HOSPITAL_DIRECTORY / "domain.pddl").read_text(), "p.pddl": HOSPITAL_PROBLEM})
    assert (page.get_verdict(), page.locator("#gantt i").count()) == ("verified", len(page.get_steps()))
    assert page.get_texts("#fluents code") == ["(battery r1) = 80"]
    page.fill("#position", page.get_attribute("#position", "max"))
    assert page.get_texts("#fluents code") == ["(battery r1) = 65"]
    with page.expect_download() as download:
        page.get_by_role("button", name="PlanSys2").click()
    assert "(pack meds)" in Path(download.value.path()).read_text()
    page.get_step_input(1).fill("(fly r1)")
    page.get_by_role("button", name="PlanSys2").dispatch_event("click")
    expect(page.locator("#notice")).to_contain_text("fly")
    page.edit_step(len(page.get_steps()), "")
    assert (page.get_verdict(), page.inner_text("#exports")) == ("rejected", "")


def test_failed_universal_goal_names_the_object(client):
    problem = PROBLEM.replace(
        "(and (stored box1 dock) (stored box2 shelf))", "(forall (?b - box) (stored ?b hall))"
    )
    body = {"world": "pddl", "domain": DOMAIN, "problem": problem, "plan": []}
    reason = client.post("/playground/verify", json=body).json()["verdict"]["reason"]
    assert reason == "at the end, (stored box1 hall) does not hold"
    assert (
        client.post("/playground/export", json=body | {"export_format": "plansys2"}).json()["code"]
        == "rejected"
    )
