"""The Episodes tab."""

import re

from playwright.sync_api import expect

from groundplan import Client
from groundplan.worlds.pddl.demo import PROBLEM

STEP_ROWS_SELECTOR = "#episode-steps li"


def test_demo_episode_recovers_from_failures_and_supports_step_navigation(page, snippet_runner):
    with page.wait_for_result():
        page.click("#tab-episodes")
    assert (page.get_texts(STEP_ROWS_SELECTOR), page.get_texts("#policy option")) == ([], ["planner"])
    page.select_option("#failure-interval", label="Every fourth")
    page.submit_form()
    expect(page.locator("#verdict .badge")).to_have_text("succeeded", timeout=90_000)
    steps = snippet_runner(page, "Python")["steps"]
    assert snippet_runner(page, "curl")["steps"] == steps
    assert page.get_texts(f"{STEP_ROWS_SELECTOR} code") == [
        *(step["action"] for step in steps[:-1]),
        "The goal holds",
    ]
    assert page.locator(f"{STEP_ROWS_SELECTOR} .badge").count() == (len(steps) - 1) // 4 > 0

    page.click(f"{STEP_ROWS_SELECTOR}:nth-child(4) button")
    assert "did not work" in page.inner_text("#changes")
    page.keyboard.press("ArrowUp")
    expect(page.locator(f"{STEP_ROWS_SELECTOR}:nth-child(3) button")).to_be_focused()
    assert page.text_content("#observation") == steps[2]["observation"]
    assert page.get_texts("#decision code, #decision .badge") == [steps[2]["action"], "planner"]
    assert page.locator("#remaining-plan li").all_text_contents() == steps[2]["plan"] != []
    assert (page.get_texts("#changes ins"), page.get_texts("#changes del")) == (
        steps[3]["added"],
        steps[3]["removed"],
    )


def test_episode_link_shows_live_updates(authenticated_page_factory, authenticated_site):
    url, key, mock = authenticated_site
    markup = "<img src=x onerror=alert(1)>"
    mock.set_script(f"Thought: {markup}\nAction: wave", model="mock")
    with Client(url, api_key=key) as client, client.episode("custom", markup, policy="thinker") as episode:
        page = authenticated_page_factory(f"/#episode={episode.id}", viewport={"width": 360, "height": 700})
        assert (markup in page.inner_text("#goals-panel"), page.get_texts(STEP_ROWS_SELECTOR)) == (True, [])
        for observation in (markup, "second"):
            episode.step(observation, ["wave", "rest"])
            expect(page.locator("#observation")).to_have_text(observation)
        assert (page.inner_text("#answer-reason"), page.get_texts("#trace b")[0].endswith("model")) == (
            markup,
            True,
        )
        page.click("#back")
        episode.step("third", ["wave", "rest"])
        expect(page.locator("#counter")).to_have_text("1 / 3")
        assert page.inner_text("#observation") == markup
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    expect(page.locator("#verdict .badge")).to_have_text("ended")

    for text in ("0" * 32, "../../metrics"):
        page.fill("#episode-id", text)
        with page.wait_for_result():
            page.keyboard.press("Enter")
        assert (page.inner_text("#notice h2"), page.get_texts(STEP_ROWS_SELECTOR)) == ("No such episode", [])


def test_kitchen_route_rejects_invalid_action(client):
    reply = client.post("/playground/kitchen", json={"seed": 1, "actions": [None, "fly"]})
    assert (reply.status_code, reply.json()["field"]) == (422, "actions[1]")


def test_kitchen_option_labels_match_goals(client):
    options = re.search(r'<select id="kitchen">(.*?)</select>', client.get("/").text, re.DOTALL)[1]
    goals = {
        label: client.post("/playground/kitchen", json={"seed": seed}).json()["goal"]["description"]
        for seed, label in re.findall(r'value="(\d+)">([^<]+)', options)
    }
    assert goals.pop("Three dishes").count("table") == 3
    assert [label.split()[-1] in goal for label, goal in goals.items()] == [True] * 3


def test_failed_step_in_user_domain_gives_new_plan(page):
    page.open_tab("pddl")
    page.fill(
        "#problem",
        PROBLEM.replace("(aisle dock hall)", "(aisle dock hall) (aisle dock shelf) (aisle shelf dock)"),
    )
    page.open_tab("episodes")
    page.select_segment("Your PDDL problem")
    page.submit_form()
    actions = page.locator(f"{STEP_ROWS_SELECTOR} code")
    destination = actions.inner_text().rstrip(")").split()[-1]
    page.fill("#observed-changes", f"(not (aisle dock {destination}))")
    page.reload_page()
    page.click("#step-succeeded")
    assert "sent only with a failure" in page.inner_text("#notice")
    page.click("#step-failed")
    expect(actions).to_have_count(2)
    assert destination not in actions.last.inner_text()
    assert page.get_texts(f"{STEP_ROWS_SELECTOR} .badge") == ["failed"]
    while actions.last.inner_text() != "The goal holds":
        step_count = actions.count()
        page.click("#step-succeeded")
        expect(actions).to_have_count(step_count + 1)
    expect(page.locator("#verdict .badge")).to_have_text("succeeded")
    expect(page.locator("#episode-controls")).to_be_hidden()
