"""The Trajectory tab."""

import json

import pytest
from playwright.sync_api import expect

pytest.importorskip("metaworld", reason="needs the control extra")
MARKUP = "<img src=x onerror=alert(1)>"


def test_trajectory_is_played_back_with_its_costs(page_factory, site_url):
    page = page_factory(site_url, viewport={"width": 360, "height": 700})
    page.open_tab("trajectory")
    page.fill("#metaworld-task", "reach-v3")
    page.context.set_offline(True)
    page.submit_form()
    page.context.set_offline(False)
    with page.wait_for_result():
        page.get_by_role("button", name="Try again").click()
    assert page.get_verdict() == "verified"

    page.click("#edit-program")
    assert "out of date" in page.inner_text("#verdict").lower()
    program = json.loads(page.input_value("#cost-program"))
    cost = {"name": MARKUP, "expression": "norm(hand - goal)", "weight": 2}
    program["stages"] = [program["stages"][-1] | {"name": MARKUP, "costs": [cost]}]
    page.fill("#cost-program", json.dumps(program))
    page.submit_form()
    assert page.get_texts("#changes h3, [data-stage-name=program] dd") == [MARKUP, "request"]

    def get_cost_and_hand_position():
        name, _, cost = page.get_texts("#costs code")[1].rpartition(" = ")
        assert name == MARKUP
        return float(cost), page.locator("[data-keypoint=hand] circle").first.get_attribute("cy")

    initial_cost, initial_position = get_cost_and_hand_position()
    page.click("#play")
    step_count = page.get_attribute("#position", "max")
    expect(page.locator("#counter")).to_have_text(f"{step_count} / {step_count}")
    final_cost, final_position = get_cost_and_hand_position()
    assert final_cost < initial_cost / 2
    assert final_position != initial_position
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    stage = {"name": "rise", "subgoal_constraints": [{"name": "high", "expression": "hand.z > 5"}]}
    page.open_file({"stages": [stage | {"max_steps": 2}]})
    assert "Replaced your cost program" in page.inner_text("#replaced-texts")
    page.submit_form()
    assert "stage 'rise': the constraint 'high'" in page.inner_text("#notice")
    assert (page.get_verdict(), page.locator("#costs").count()) == (None, 0)


def test_scene_file_selects_its_own_model(page):
    model = '<mujoco><include file="parts/arm.xml"/></mujoco>'
    page.open_file({"simulator": "mujoco", "mjcf": model, "includes": {"parts/arm.xml": "<mujoco/>"}})
    page.open_file('<mujoco model="new"/>', "arm.xml")
    page.context.set_offline(True)
    with page.expect_request("**/v1/trajectories") as request:
        page.submit_form()
    page.context.set_offline(False)
    scene = request.value.post_data_json["scene"]
    assert (scene["mjcf"], scene["includes"]) == (model, {"arm.xml": '<mujoco model="new"/>'})

    page.open_file({"scene": {"simulator": "mujoco", "mjcf": "other.xml"}, "solver": "rekep"})
    assert (page.input_value("#mjcf"), "rekep" in page.input_value("#other-fields")) == ("", True)


@pytest.mark.slow
def test_instruction_without_symbolic_goals_is_unchecked(authenticated_page_factory, authenticated_site):
    stage = {
        "name": "reach",
        "subgoal_constraints": [{"name": "near", "expression": "norm(hand - goal) <= 0.02"}],
    }
    authenticated_site[2].set_script(json.dumps({"stages": [stage]}), model="mock")
    page = authenticated_page_factory()
    page.open_tab("trajectory")
    page.fill("#metaworld-task", "reach-v3")
    page.fill("#motion-instruction", "stay away from the goal")
    page.submit_form()
    assert (page.get_verdict(), page.inner_text("[data-stage-name=program] dd")) == ("unchecked", "model")


@pytest.mark.slow
def test_dropped_model_files_form_one_scene(page):
    files = {
        "cell.xml": '<mujoco><include file="parts/robot.xml"/></mujoco>',
        "robot.xml": "<mujoco><oops></mujoco>",
    }
    page.drop_files(files)
    page.reload_page()
    assert page.input_value("#mjcf") == files["cell.xml"]
    page.submit_form()
    assert "'robot.xml' is not valid XML" in page.inner_text("#notice")
