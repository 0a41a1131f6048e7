"""The Scene tab."""

import json
from pathlib import Path

from playwright.sync_api import expect

from groundplan.worlds.virtualhome.demo import demo_scene
from support import build_house, build_virtualhome_request, get_object_name

APPLE, FREEZER, TABLE = get_object_name("food_apple"), get_object_name("freezer"), get_object_name("table")
BDDL = """; Tidy up.
(define (problem tidy) (:domain igibson)
  (:objects jar.n.01_1 - jar.n.01 table.n.02_1 - table.n.02 cabinet.n.01_1 - cabinet.n.01)
  (:init (ontop jar.n.01_1 table.n.02_1) (inroom table.n.02_1 pantry) (inroom cabinet.n.01_1 kitchen))
  (:goal (inside ?jar.n.01_1 ?cabinet.n.01_1)))"""


def get_object_selector(name):
    return f"[data-name={json.dumps(name)}]"


def test_page_opens_with_plan_and_renders_each_step(page):
    assert "Only the plan is verified" in page.inner_text("#verdict")
    assert page.get_steps()[:2] == [f"WALK({APPLE})", f"GRAB({APPLE})"]
    assert page.get_texts("#goal-list li")[0] == f"first INSIDE({APPLE}, {FREEZER})"
    assert f"OPEN({FREEZER})" in page.get_texts("#subgoal-list li")
    assert page.is_visible(f"{get_object_selector(TABLE)} > .on-top > {get_object_selector(APPLE)}")

    def get_bounding_boxes():
        return [
            page.locator(part).bounding_box()
            for part in ("#player", "#viewer-body", get_object_selector(FREEZER))
        ]

    initial_boxes = get_bounding_boxes()
    page.click("#forward", click_count=2)
    assert page.is_visible(f"[data-hand='right hand'] {get_object_selector(APPLE)}")
    page.click("#forward", click_count=3)
    assert page.is_visible(
        f"{get_object_selector(FREEZER)} .contents > {get_object_selector(APPLE)}[data-changed]"
    )
    assert page.is_visible(f"{get_object_selector(FREEZER)} #robot-marker")
    assert page.get_texts(f"{get_object_selector(FREEZER)} > .box > .label .states") == ["open"]
    assert f"INSIDE({APPLE}, {FREEZER})" in page.get_texts("#changes ins")
    assert page.locator("#goal-list [data-satisfied]").count() == 2
    assert get_bounding_boxes() == initial_boxes

    page.clock.install()
    page.click("#play")
    page.clock.run_for(5000)
    assert page.inner_text("#counter") == "8 / 8"
    assert page.is_visible("[data-room^=bedroom] [data-powered] #robot-marker")
    assert page.get_attribute("#play", "aria-label") == "Play"


def test_invalid_edit_shows_reason_at_failing_step(page):
    planned = page.get_steps()
    page.edit_step(4, f"LOOKAT({FREEZER}")
    assert page.get_verdict() == "rejected"
    assert "cannot read" in page.inner_text("#steps li:nth-child(4) .reason")
    page.edit_step(4, f"TURNTO({FREEZER})")
    assert page.get_texts("#steps .reason") == page.get_texts("#steps li:nth-child(5) .reason") != []
    assert "is closed" in page.inner_text("#changes .reason")
    assert page.is_visible(f"{get_object_selector(FREEZER)}[data-failed]")
    assert "/v1/verify" in page.inner_text("#snippet")

    page.edit_step(4, "TURNTO(freezer)\nopen(freezer)")
    assert (page.get_verdict(), len(page.get_steps())) == ("unchecked", 9)
    with page.expect_download() as download:
        page.get_by_role("button", name="Unity script").click()
    assert "[turnto]" in Path(download.value.path()).read_text().lower()
    page.edit_step(9, "")
    assert "ordered_goals[1] is not reached" in page.inner_text("#verdict")
    page.click("#undo-edits")
    assert (page.get_verdict(), page.get_steps()) == ("unchecked", planned)


def test_planning_and_editing_work_by_keyboard(page):
    def focus_with_tab_key(selector):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                assert page.locator(":focus").evaluate("e => getComputedStyle(e).outlineStyle") == "solid"
                return
        raise AssertionError(f"Tab does not reach {selector}")

    def press_keys(*keys):
        for key in keys:
            page.keyboard.press(key)

    focus_with_tab_key("#instruction")
    press_keys("Control+A")
    page.keyboard.insert_text("Turn on the toaster")
    with page.wait_for_result():
        press_keys("Enter")
    focus_with_tab_key("#steps textarea")
    press_keys("ArrowDown", "Alt+ArrowUp")
    expect(page.locator("#steps li:first-child .reason")).to_contain_text("out of reach")
    focus_with_tab_key("[aria-label='Move down']")
    press_keys("Enter")
    expect(page.locator("#verdict")).to_contain_text("verified")
    focus_with_tab_key("#add-step")
    press_keys("Enter")
    page.keyboard.insert_text("WALK(cat)")
    focus_with_tab_key("#viewer-body")
    expect(page.locator("#counter")).to_have_text("3 / 3")
    press_keys("ArrowLeft")
    assert page.inner_text("#changes h3") == f"SWITCHON({get_object_name('toaster')})"
    focus_with_tab_key("#copy")


def test_ambiguous_instruction_lists_interpretations(page):
    page.fill("#instruction", "Turn on the TV")
    page.submit_form()
    assert page.get_texts(".interpretation code") == [
        f"ON({get_object_name('television', n)})" for n in (0, 1)
    ]
    assert (page.get_verdict(), page.get_steps()) == (None, [])
    with page.wait_for_result():
        page.locator(".interpretation").last.click()
    assert page.get_steps()[-1] == f"SWITCHON({get_object_name('television', 1)})"
    assert not page.inner_text("#notice")

    page.select_segment("Goals")
    page.fill("#goals", "OPEN(freezer)\nCLOSED(freezer)")
    page.submit_form()
    assert "There is no plan" in page.inner_text("#notice")


def test_behavior_scenes_and_bddl_problems_render(page):
    with page.wait_for_result():
        page.select_option("#scene", index=1)
    page.fill("#position", page.get_attribute("#position", "max"))
    assert "Only the plan is verified" in page.inner_text("#verdict")
    assert page.locator(f"{get_object_selector('cabinet_1')} .contents [data-name^=apple]").count() == 2
    page.edit_step(1, "OPEN(fridge_1)\nRIGHT_GRASP(knife_1)\nSLICE(apple_1)")
    page.fill("#position", "3")
    assert (
        page.locator(f"{get_object_selector('fridge_1')} [data-name^=apple_1_part][data-relevant]").count()
        == 2
    )
    assert not page.locator(get_object_selector("apple_1")).count()
    page.select_segment("Operators")
    page.submit_form()
    assert "(:action grasp" in page.inner_text("#operators")

    page.drop_files({"problem0.txt": BDDL})
    assert page.is_visible(f"[data-room='room pantry'] {get_object_selector('jar.n.01_1')}")
    page.fill("#position", page.get_attribute("#position", "max"))
    assert page.is_visible(f"[data-room='room kitchen'] {get_object_selector('jar.n.01_1')}")


def test_large_scene_shows_relevant_objects_and_supports_search(page):
    scene = build_house(edges=["curtain INSIDE floor_lamp", "floor_lamp INSIDE curtain"])
    for number in range(1000, 2000):
        scene["nodes"].append({"id": number, "class_name": "box", "properties": ["GRABBABLE"], "states": []})
        scene["edges"].append({"from_id": number, "relation_type": "INSIDE", "to_id": 1 + number % 4})
    page.open_file({"init_graph": scene})
    assert "Type an instruction" in page.inner_text("#plan")
    page.select_segment("Goals")
    page.fill("#goals", "ON(box.1999, table)\nON(floor_lamp)")
    page.submit_form()
    assert page.locator("[data-name]").count() < 50
    assert page.is_visible(get_object_selector("box.1999"))
    assert f"in {get_object_name('curtain')}" in page.inner_text(
        get_object_selector(get_object_name("floor_lamp"))
    )
    page.fill("#find", "BOX.1500")
    expect(page.locator(get_object_selector("box.1500"))).to_be_in_viewport()
    page.locator(".show-more").first.click()
    assert 100 < page.locator("[data-name]").count() < 160


def test_html_in_object_names_is_escaped(page):
    hostile = ["<img src=x onerror=alert`1`>", '"><script>alert`2`</script>', "__proto__", "</textarea>&amp;"]
    scene = demo_scene()
    for class_name, name in zip(("kitchen", "table", "food_apple", "freezer"), hostile, strict=True):
        next(node for node in scene["nodes"] if node["class_name"] == class_name)["class_name"] = name
    tags = "new Set([...document.querySelectorAll('img, script, b')].map(e => e.outerHTML)).size"
    before = page.evaluate(tags)
    page.open_file(
        build_virtualhome_request(scene=scene, goals=[f"INSIDE(__proto__, {hostile[3]})"]), "<b>bold.json"
    )
    assert page.get_verdict() == "verified"
    assert all(name.replace(" ", "_") in page.text_content("#viewer-body") for name in hostile)
    assert f"OPEN({hostile[3]}.{FREEZER.partition('.')[2]})" in page.get_steps()
    page.edit_step(1, "WALK(<b>nobody)")
    assert "<b>nobody" in page.inner_text("#steps .reason")
    assert page.evaluate(tags) == before


def test_narrow_dark_viewport_has_no_horizontal_overflow(page_factory, site_url):
    page = page_factory(
        site_url, viewport={"width": 320, "height": 640}, color_scheme="dark", reduced_motion=None
    )
    overflows = """[document.documentElement, ...document.querySelectorAll(".panel, #viewer-body")]
        .filter(part => part.scrollWidth > part.clientWidth).map(part => part.id)"""
    page.edit_step(4, f"WALK({FREEZER})")
    for tab in ("scene", "prompt", "pddl"):
        with page.wait_for_result():
            page.click(f"#tab-{tab}")
        assert page.evaluate(overflows) == []
    dark = page.evaluate("getComputedStyle(document.body).color")
    page.click("#theme")
    assert page.evaluate("getComputedStyle(document.body).color") != dark


def test_api_reference_loads_without_external_hosts(page_factory, site_url):
    expect(
        page_factory(site_url, "/docs").locator(".opblock-summary-path", has_text="/v1/plan")
    ).to_be_visible()
