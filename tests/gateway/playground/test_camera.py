"""The Camera tab."""

import numpy as np
import pytest
from playwright.sync_api import expect

from groundplan.vision.depth import decode_depth
from groundplan.vision.questions import format_tagged_reply
from support.images import (
    create_depth_image,
    create_test_image,
    encode_with_exif_rotation,
    extract_request_images,
    to_image_bytes,
)

_PASTE_IMAGE_SCRIPT = """bytes => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([new Uint8Array(bytes)], "image.png", {type: "image/png"}));
    document.body.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}));
}"""


@pytest.fixture
def vision_mock(authenticated_site):
    authenticated_site[2].set_script(format_tagged_reply("<img src=x onerror=alert(1)>", "3"), model="eyes")
    return authenticated_site[2]


def test_camera_tab_without_model_shows_setup_hint(page):
    page.open_file(to_image_bytes(create_test_image()), "frame.png")
    assert "--model-url" in page.inner_text("#notice")
    expect(page.get_by_role("img", name="frame.png")).to_have_count(2)
    page.open_file(to_image_bytes(create_test_image())[:40], "cut.png")
    assert "cut.png: the image is damaged" in page.inner_text("#notice")
    with page.wait_for_result():
        page.click("#tab-scene")
    assert (page.get_verdict(), page.locator("#frame").count()) == ("unchecked", 0)


def test_frame_questions_show_answers_and_bounding_boxes(
    authenticated_page_factory, authenticated_site, vision_mock, snippet_runner
):
    page = authenticated_page_factory(viewport={"width": 360, "height": 700}, color_scheme="dark")
    with page.wait_for_result():
        page.click("#tab-camera")
    assert not vision_mock.requests["eyes"]
    page.submit_form()
    assert page.get_texts("#vision-answer, #answer-reason") == ["3", "<img src=x onerror=alert(1)>"]

    vision_mock.set_script("[250, 500, 750, 1000]", model="eyes")
    page.fill("#question", "Give the bounding box of the floor")
    files = {
        "10.jpg": encode_with_exif_rotation(create_test_image(40, 80)),
        "9.png": to_image_bytes(create_test_image()),
        "d.png": to_image_bytes(create_depth_image([[750]])),
    }
    with page.wait_for_result():
        page.set_input_files("#file", [{"name": n, "mimeType": "", "buffer": b} for n, b in files.items()])
    assert not vision_mock.requests["eyes"]
    page.submit_form()
    first, last, depth = extract_request_images(vision_mock.requests["eyes"][0])
    assert (first.shape, last.shape, decode_depth(depth)) == ((32, 48, 3), (80, 40, 3), 0.75)
    frame, mark = (page.locator(name).bounding_box() for name in ("#frame canvas", "#annotation"))
    size = np.array([frame["width"], frame["height"]] * 2)
    drawn = np.array([mark["x"] - frame["x"], mark["y"] - frame["y"], mark["width"], mark["height"]])
    assert np.allclose([*drawn / size, size[0] / size[1]], [0.25, 0.5, 0.5, 0.5, 0.5], atol=0.01)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    for language in ("curl", "Python"):
        assert snippet_runner(page, language, authenticated_site[1])["answer"] == [0.25, 0.5, 0.75, 1]

    vision_mock.set_script("0.4", model="eyes")
    page.select_option("#answer-type", "progress")
    with page.wait_for_result():
        page.get_by_label("Remove d.png").press("Enter")
    page.submit_form()
    assert (page.inner_text("#vision-answer"), page.get_attribute("progress", "value")) == ("40%", "0.4")
    with page.wait_for_result():
        page.evaluate(_PASTE_IMAGE_SCRIPT, list(to_image_bytes(create_test_image(8, 8))))
    page.submit_form()
    assert [image.shape[0] for image in extract_request_images(vision_mock.requests["eyes"][-1])] == [
        32,
        80,
        8,
    ]
