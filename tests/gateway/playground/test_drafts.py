"""Typed text survives navigation, and can be restored after the page replaces it."""

from playwright.sync_api import expect

from groundplan.worlds.pddl.demo import DOMAIN


def test_typed_text_and_edits_survive_reload_and_back(page):
    page.fill("#instruction", "turn on the toaster")
    page.open_tab("pddl")
    page.fill("#domain", f"; mine\n{DOMAIN}")
    page.submit_form()
    page.edit_step(2, "(fly rover)")
    page.reload_page()
    page.locator("#steps li:nth-child(2) .reason").wait_for()
    page.click("a[href=docs]")
    page.go_back()
    page.wait_until_idle()
    assert (page.input_value("#domain")[:6], page.get_steps()[1]) == ("; mine", "(fly rover)")
    assert page.input_value("#instruction") == "turn on the toaster"


def test_replaced_text_can_be_restored(page):
    def restore_text():
        page.get_by_role("button", name="Restore").click()

    page.fill("#instruction", "my instruction")
    with page.wait_for_result():
        page.select_option("#scene", index=1)
    restore_text()
    assert page.input_value("#instruction") == "my instruction"

    page.open_tab("prompt")
    page.fill("#prompt", "my prompt")
    with page.wait_for_result():
        page.select_option("#prompts", index=1)
    restore_text()
    assert page.input_value("#prompt") == "my prompt"

    page.open_tab("pddl")
    page.fill("#domain", "my domain")
    assert page.input_value("#example-problem") == ""
    page.select_segment("Traces")
    page.submit_form()
    with page.wait_for_result():
        page.click(".follow-up")
    restore_text()
    assert page.input_value("#domain") == "my domain"


def test_plan_edits_are_never_discarded(page):
    def restore_plan(expected_step):
        page.get_by_role("button", name="Restore").last.click()
        expect(page.locator("#steps li:first-child .reason")).to_contain_text(expected_step)

    page.get_step_input(1).fill("GRAB(unicorn)")
    page.open_tab("camera")
    page.open_tab("scene")
    expect(page.locator("#steps li:first-child .reason")).to_contain_text("unicorn")

    page.open_file("", "empty.txt")
    page.edit_step(1, "GRAB(dragon)")
    page.submit_form()
    assert page.get_steps()[0].startswith("WALK")
    restore_plan("dragon")

    page.fill("#instruction", "turn on the toaster")
    page.reload_page()
    assert page.get_steps()[-1].startswith("SWITCHON(toaster")
    restore_plan("dragon")
