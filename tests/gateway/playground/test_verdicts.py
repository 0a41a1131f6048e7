"""The page never shows a verdict that is false or out of date."""

from playwright.sync_api import expect

from groundplan.worlds.pddl.demo import PROBLEM, demo_requests
from support import build_virtualhome_request, get_object_name

APPLE_INSTRUCTION = "put the apple in the fridge"


def test_changed_problem_marks_plan_and_edits_out_of_date(page):
    page.open_tab("pddl")
    first_step = page.get_steps()[0]
    page.fill("#problem", PROBLEM.replace("(aisle dock hall)", ""))
    assert page.inner_text("#verdict .badge").lower() == "out of date"
    page.edit_step(1, first_step.upper())
    page.open_tab("scene")
    page.open_tab("pddl")
    assert (page.get_verdict(), page.inner_text("#verdict .badge").lower()) == ("unchecked", "out of date")
    page.click("#undo-edits")
    assert page.inner_text("#verdict .badge").lower() == "out of date"
    page.fill("#problem", PROBLEM)
    assert page.get_verdict() == "verified"


def test_selected_interpretation_does_not_affect_next_instruction(page):
    page.fill("#instruction", APPLE_INSTRUCTION)
    page.submit_form()
    expected_steps = page.get_steps()
    page.fill("#instruction", "watch TV")
    page.submit_form()
    descriptions = page.get_texts(".interpretation small")
    assert len({text.partition(": ")[2] for text in descriptions}) == 2
    page.fill("#instruction", "watch a film")
    assert page.inner_text("#verdict .badge").lower() == "out of date"
    expect(page.locator(".interpretation").first).to_be_hidden()
    page.fill("#instruction", "watch TV")
    with page.wait_for_result():
        page.locator(".interpretation").first.click()
    assert page.get_steps()[-1].startswith("WATCH")
    assert (page.get_verdict(), "Understood as" in page.inner_text("#verdict")) == ("unchecked", True)
    page.fill("#instruction", APPLE_INSTRUCTION)
    page.submit_form()
    assert page.get_steps() == expected_steps


def test_avoid_of_opened_pddl_request_can_be_removed(page):
    page.open_file(demo_requests()["actions"] | {"avoid": ["(at rover shelf)"]})
    assert (page.get_steps(), "avoid" in page.inner_text("#extra-fields")) == ([], True)
    page.get_by_label("Remove avoid").click()
    page.submit_form()
    assert page.get_verdict() == "verified"


def test_plan_file_is_checked_against_the_visible_task(page):
    toaster = get_object_name("toaster")
    page.fill("#instruction", "turn on the toaster")
    page.open_file(f"WALK({toaster})", "plan.txt")
    assert (page.get_verdict(), page.get_steps()) == ("rejected", [f"WALK({toaster})"])
    assert f"Understood as: ON({toaster})" in page.inner_text("#verdict")
    page.select_segment("Goals")
    page.fill("#goals", "")
    page.open_file(f"WALK({toaster})", "plan.txt")
    assert "There is no goal to check" in page.inner_text("#verdict")


def test_ordered_goals_are_shown_and_checked(page):
    toaster, computer = get_object_name("toaster"), get_object_name("computer")
    page.open_file(build_virtualhome_request(ordered_goals=[[f"ON({toaster})"], [f"OFF({toaster})"]]))
    assert page.get_texts("#goal-list li") == [f"first ON({toaster})", f"then OFF({toaster})"]
    page.fill("#position", "2")
    assert page.locator("#goal-list [data-satisfied]").count() == 1
    page.edit_step(3, f"WALK({computer})")
    assert "ordered_goals[1] is not reached" in page.inner_text("#verdict")


def test_clauses_and_suggestions_are_shown(page):
    page.fill("#instruction", f"{APPLE_INSTRUCTION} and turn on the toaster")
    page.submit_form()
    assert [text.split()[-1] for text in page.get_texts("#clauses dt")] == ["fridge", "toaster"]
    assert page.get_texts("#clauses dd")[-1] == f"ON({get_object_name('toaster')})"
    page.fill("#instruction", "tidy the table")
    page.submit_form()
    suggestion = page.get_texts(".suggestion")[0]
    with page.wait_for_result():
        page.locator(".suggestion").first.click()
    assert (page.input_value("#instruction"), bool(page.get_steps())) == (suggestion, True)


def test_demo_episode_survives_reload_and_network_loss(page_factory, site_url):
    page = page_factory(site_url, reduced_motion=None)
    page.open_tab("episodes")
    page.submit_form()
    expect(page.locator("#episode-steps li").nth(1)).to_be_visible()
    error = {"code": "forbidden", "detail": "denied"}
    with page.expect_response("**/end"):
        page.route("**/v1/episodes/*/*", lambda route: route.fulfill(status=403, json=error))
    expect(page.locator("#verdict .badge")).to_have_text("stopped")
    page.unroute_all()
    page.reload_page()
    page.context.set_offline(True)
    expect(page.locator("#verdict .badge")).to_have_text("disconnected")
    page.context.set_offline(False)
    expect(page.locator("#verdict .badge")).to_have_text("succeeded", timeout=90_000)
    assert page.inner_text("#notice") == ""
