"""API keys, answer sources, and copied request snippets, which are executed unchanged."""

import json

from playwright.sync_api import expect

from groundplan.worlds.behavior.demo import demo_scene as kitchen
from support import get_object_name
from support.prompts import ACTION_PROMPT

TOASTER = get_object_name("toaster")
WALK, SWITCH = f"WALK({TOASTER})", f"SWITCHON({TOASTER})"


def test_copied_snippets_escape_special_characters(page, snippet_runner, tmp_path):
    name = 'it\'s_"$HOME"_`touch_x`_\\n_!!_é_😀_\x1b[0m'
    scene = kitchen()
    scene["objects"].append({"name": name, "category": None, "properties": ["openable"]})
    page.open_file({"world": "behavior", "scene": scene, "goals": [f"open({name})"], "skills": ["OPEN"]})
    assert page.get_steps() == [f"OPEN({name})"]
    for language in ("curl", "Python"):
        assert snippet_runner(page, language)["plan"] == page.get_steps()
    page.edit_step(1, "OPEN(knife_1)")
    for language in ("curl", "Python"):
        assert snippet_runner(page, language)["verdict"]["reason"] == page.inner_text("#steps .reason")

    page.open_file(ACTION_PROMPT + "JSON\n\n  indented", "prompt.txt")
    shown = page.text_content("#notes pre")
    assert snippet_runner(page, "curl")["choices"][0]["message"]["content"] == shown
    assert snippet_runner(page, "Python")["output"] == shown
    assert not list(tmp_path.iterdir())


def test_api_key_is_requested_and_not_stored(page_factory, authenticated_site, snippet_runner):
    url, key, _ = authenticated_site
    page = page_factory(url)
    for attempt, reason in (("wrong", "needs a key"), (key, "does not accept")):
        expect(page.locator("#key-reason")).to_contain_text(reason)
        page.keyboard.insert_text(attempt)
        with page.wait_for_result():
            page.keyboard.press("Enter")
    assert page.get_verdict() == "unchecked"
    for language in ("curl", "Python"):
        assert "s3cret" not in page.copy_snippet(language)
        assert snippet_runner(page, language, key)["plan"] == page.get_steps()
    assert "s3cret" not in page.content() + page.url + page.input_value("#key")
    assert page.context.storage_state() == {"cookies": [], "origins": []}
    page.reload()
    assert "s3cret" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_votes_feedback_cache_and_timings_are_shown(page_factory, authenticated_site):
    url, key, mock = authenticated_site
    page = page_factory(url)
    goal_replies = [
        json.dumps({"goals": goals}) for goals in (["ON(toaster)"], ["ON(toaster)", "ON(computer)"])
    ]
    mock.set_script([goal_replies[0], *goal_replies], model="reader")
    plans = ([SWITCH], ["RUN(bed)", WALK, SWITCH], [WALK, SWITCH])
    mock.set_script(*(json.dumps({"plan": plan}) for plan in plans))
    mock.set_script("The <b>bed</b> is a detour.", "CORRECT", model="critic")
    page.evaluate("document.getElementById('instruction').value = 'Make toast'")
    page.fill("#key", key)
    with page.wait_for_result():
        page.keyboard.press("Enter")

    assert page.get_texts("#sources dd") == ["model", "planner", "model", "miss"]
    votes = [row.split() for row in page.get_texts(".votes li")]
    assert votes == [[f"ON({TOASTER})", "3"], [f"ON({get_object_name('computer')})", "1"]]
    assert "step 1 fails" in page.get_texts("[data-stage=rules] blockquote")[0]
    assert page.get_texts("[data-stage=evaluator] blockquote") == ["The <b>bed</b> is a detour."]
    timing_labels = set(page.get_texts("#timings li > :first-child"))
    assert timing_labels >= {
        "goals · vote",
        "actions · model",
        "subgoals · planner",
        "on the server",
        "round trip",
    }

    page.submit_form()
    assert page.inner_text("[data-stage-name=cache] dd") == "hit"
    page.check("#no-store")
    page.submit_form()
    assert page.inner_text("[data-stage-name=cache] dd") == "miss"
