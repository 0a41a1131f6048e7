"""The step editor, and the messages of failures."""

import json

from playwright.sync_api import expect

from groundplan.worlds.behavior.demo import demo_scene
from groundplan.worlds.pddl.demo import DOMAIN
from support import get_object_name
from support.prompts import ACTION_PROMPT


def test_toolbar_stays_on_moved_step(page):
    planned = page.get_steps()
    page.get_step_input(1).click()
    page.get_by_label("Move down").click()
    expect(page.locator("#steps li:first-child .reason")).to_be_visible()
    page.get_by_label("Move up").click()
    expect(page.locator("#steps .reason")).to_have_count(0)
    assert page.get_steps() == planned


def test_failed_check_can_be_retried(page):
    page.context.set_offline(True)
    page.edit_step(1, "STANDUP()")
    assert page.inner_text("#verdict .badge").lower() == "not checked"
    page.context.set_offline(False)
    page.click("#retry-check")
    expect(page.locator("#steps li:first-child .reason")).to_be_visible()


def test_pasted_comments_do_not_shift_marked_step(page):
    first_step = page.get_steps()[0]
    page.edit_step(1, f"# first\n1. {first_step} ; go\n; then\n2. GRAB(unicorn)")
    assert page.get_steps()[:2] == [first_step, "GRAB(unicorn)"]
    assert "unicorn" in page.inner_text("#steps li:nth-child(2) .reason")


def test_invented_object_marks_its_step(page):
    page.open_file(ACTION_PROMPT, "prompt.txt")
    page.click("#user-answer summary")
    page.fill("#output", json.dumps({"WALK": ["radio", 41], "GRAB": ["unicorn", 999]}))
    page.submit_form()
    assert page.get_verdict() == "rejected"
    assert "unicorn" in page.inner_text("#steps li:nth-child(2) .reason")


def test_failed_quantified_goal_names_the_object(page):
    goal = "(forall (?a - apple) (or (inside ?a cabinet_1) (sliced ?a)))"
    page.open_file({"world": "behavior", "scene": demo_scene(), "goals": [goal], "plan": ["OPEN(cabinet_1)"]})
    assert "the goal fails for apple_1" in page.inner_text("#verdict")


def test_outcome_is_visible_on_phone_and_names_its_cause(page_factory, site_url):
    page = page_factory(site_url, viewport={"width": 360, "height": 640})
    page.submit_form()
    expect(page.locator("#verdict")).to_be_in_viewport()
    page.open_tab("pddl")
    page.fill("#domain", DOMAIN.replace(":predicates", ":predicats"))
    page.submit_form()
    expect(page.locator("#notice h2")).to_be_in_viewport()
    assert page.inner_text("#notes") == "Error in the domain, line 4."


def test_search_knows_synonyms_and_legend_is_shown(page):
    for query in ("fridge", "refrigerator"):
        page.fill("#find", query)
        assert page.get_attribute("[data-found]", "data-name") == get_object_name("freezer")
    assert "Changed" in page.inner_text("#legend")
