"""`/v1/ask` and images on the chat endpoint, on a real server with scripted models."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import openai
import pytest

from groundplan import AsyncClient, Client
from groundplan.errors import InvalidRequest, Unavailable
from groundplan.vision.api import EXAMPLE_REQUEST, AskRequest
from groundplan.vision.depth import decode_depth
from groundplan.vision.questions import Question, format_tagged_reply
from groundplan_benchmarks.harness.servers import serve_gateway
from support.images import (
    create_depth_image,
    create_test_image,
    encode_with_exif_rotation,
    extract_request_images,
    to_base64_image,
    to_image_bytes,
)
from support.mock_model import HttpReply, build_choice, call_service, start_mock_model, write_mock_config

REFERENCE_PIXELS = np.asarray(create_test_image())


@pytest.fixture(scope="module")
def vision_server(tmp_path_factory):
    """The server's URL, and the mock that serves its two vision models."""
    with start_mock_model() as mock:
        mock.scripts = {"mock": [], "spare": []}
        vision = {"model": ["mock", "spare"]}
        settings = write_mock_config(tmp_path_factory.mktemp("ask"), mock, {}, {"retries": 0}, vision=vision)
        keys = {"GROUNDPLAN_API_KEYS": "one,two"}
        with serve_gateway("--config", str(settings.config), "--offline", variables=keys) as url:
            yield url, mock


@pytest.fixture
def vision_mock(vision_server):
    vision_server[1].set_script(format_tagged_reply("It is red.", "yes"))
    vision_server[1].set_script(HttpReply(400), model="spare")
    return vision_server[1]


@pytest.fixture
def question_sender(vision_server):
    def post_question(question, key="one", headers=None, **fields):
        body = {"frames": [to_base64_image()], "question": question} | fields
        headers = {"Authorization": f"Bearer {key}"} | (headers or {})
        return client.post("/v1/ask", json=body, headers=headers)

    with httpx.Client(base_url=vision_server[0], timeout=30, trust_env=False) as client:
        yield post_question


def test_model_receives_frames_then_depth_then_prompt(question_sender, vision_mock):
    vision_mock.set_script(format_tagged_reply("It is at the top left.", "[0, 0, 500, 500]"))
    frames, question = (
        [to_base64_image(create_test_image(8, 8)), to_base64_image()],
        "What is the bounding box of the red part?",
    )
    reply = question_sender(
        question, frames=frames, depth=to_base64_image(create_depth_image([[1500]])), task="tidy up"
    ).json()
    assert [entry["stage"] for entry in reply.pop("trace")] == ["model", "reading"]
    assert reply == {
        "reason": "It is at the top left.",
        "answer": [0, 0, 0.5, 0.5],
        "type": "box",
        "verdict": {"status": "unchecked", "confidence": 0.5},
        "source": "model",
        "cached": False,
    }
    first, last, depth = extract_request_images(vision_mock.requests["mock"][0])
    assert (first.shape, last.tolist(), decode_depth(depth)) == ((8, 8, 3), REFERENCE_PIXELS.tolist(), 1.5)
    assert vision_mock.get_prompts()[0][-1]["text"] == Question(
        question, "box", task="tidy up"
    ).format_prompt(has_depth=True)


def test_answers_preserve_json_types(question_sender, vision_mock):
    vision_mock.set_script("1")
    answers = [question_sender("So?", type=kind).json()["answer"] for kind in ("count", "metres", "text")]
    assert list(map(repr, answers)) == ["1", "1.0", "'1'"]
    assert question_sender("So?", choices=["0", "1"]).json()["type"] == "choice"


def test_cache_key_includes_tenant_frames_and_question(question_sender, vision_mock):
    assert [question_sender("Is it kept?").json()["cached"] for _ in range(2)] == [False, True]
    others = [
        {"key": "two"},
        {"frames": [to_base64_image(create_test_image(8, 8))]},
        {"depth": to_base64_image(create_depth_image([[1]]))},
        {"task": "wait"},
        {"type": "text"},
        {"headers": {"Cache-Control": "no-store"}},
    ]
    assert not any(question_sender("Is it kept?", **other).json()["cached"] for other in others)
    assert question_sender("Is it kept?", key="three").status_code == 401


def test_concurrent_identical_requests_share_one_model_call(question_sender, vision_mock):
    vision_mock.set_script(lambda request: time.sleep(0.3) or "yes")
    with ThreadPoolExecutor(4) as pool:
        assert {reply.json()["answer"] for reply in pool.map(question_sender, ["Is it shared?"] * 4)} == {
            True
        }
    assert len(vision_mock.requests["mock"]) == 1


def test_unparsable_truncated_and_fallback_answers_are_not_cached(question_sender, vision_mock):
    vision_mock.set_script("Purple.", build_choice("<reason>Well, yes", "length"), HttpReply(500), "no")
    vision_mock.set_script(build_choice("yes", "length"), "yes", model="spare")
    replies = [question_sender("Is it broken?") for _ in range(4)]
    assert [(r.status_code, r.json()["reason"]) for r in replies[:2]] == [
        (502, "unreadable"),
        (502, "cut_off"),
    ]
    assert [(r.json()["answer"], r.json()["cached"]) for r in replies[2:]] == [(True, False), (False, False)]


@pytest.mark.parametrize(
    ("fields", "status", "field"),
    [
        ({"frames": []}, 422, "frames"),
        ({"frames": [to_base64_image()] * 8, "depth": to_base64_image()}, 413, "frames"),
        (
            {"frames": [to_base64_image(), to_base64_image(to_image_bytes(create_test_image())[:-30])]},
            422,
            "frames[1]",
        ),
        ({"depth": ""}, 422, "depth"),
        ({"type": "choice"}, 422, "choices"),
        ({"type": "count", "choices": ["1"]}, 422, "choices"),
        ({"type": "colour"}, 422, "type"),
        ({"scene": {}}, 422, "scene"),
    ],
)
def test_invalid_request_is_rejected_before_model_call(question_sender, vision_mock, fields, status, field):
    reply = question_sender("Is it?", **fields)
    assert (reply.status_code, reply.json()["field"], vision_mock.requests["mock"]) == (status, field, [])


def test_unparsable_sample_lowers_vote_confidence(tmp_path, mock_server):
    mock_server.set_script("4", "many", format_tagged_reply("I see two.", "2"), "2", "9")
    settings = write_mock_config(tmp_path, mock_server, {}, vision={"model": "mock", "vote": {"samples": 4}})
    reply = call_service(
        settings,
        lambda service: service.answer_question(AskRequest.from_fields(EXAMPLE_REQUEST | {"type": "count"})),
    )
    assert (reply.answer, reply.verdict.confidence, reply.trace[-1].votes) == (2, 0.5, {"2": 2, "4": 1})
    assert {(r["temperature"], "seed" in r) for r in mock_server.requests["mock"]} == {(1, False)}


def test_frames_are_resized_to_frame_size_without_depth_interpolation(tmp_path, mock_server):
    mock_server.set_script("yes")
    settings = write_mock_config(tmp_path, mock_server, {}, vision={"model": "mock", "frame_size": 24})
    depth = to_base64_image(create_depth_image(np.tile([1000, 2000, 2000], (32, 16))))
    request = AskRequest.from_fields(
        {
            "frames": [to_base64_image(create_test_image(8, 8)), to_base64_image()],
            "depth": depth,
            "question": "Is it?",
        }
    )
    call_service(settings, lambda service: service.answer_question(request))
    images = extract_request_images(mock_server.requests["mock"][0])
    assert [image.shape[:2] for image in images] == [(8, 8), (16, 24), (16, 24)]
    assert set(decode_depth(images[-1]).flat) == {1, 2}


def test_openai_client_can_send_images(vision_server, vision_mock):
    def send_chat(*parts, **options):
        messages = [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "What is it?"}, *parts]},
        ]
        return client.chat.completions.create(model="groundplan", messages=messages, **options)

    rotated_png = encode_with_exif_rotation(create_test_image(), "PNG")
    image = {
        "type": "image_url",
        "image_url": {"url": f"data:image/png;base64,{to_base64_image(rotated_png)}"},
    }
    vision_mock.set_script("A flag.")
    with openai.OpenAI(base_url=f"{vision_server[0]}/v1", api_key="one", max_retries=0) as client:
        completion = send_chat(image)
        assert (completion.choices[0].message.content, completion.usage.prompt_tokens) == ("A flag.", 100)
        assert (
            "".join(chunk.choices[0].delta.content or "" for chunk in send_chat(image, stream=True))
            == "A flag."
        )
        for kind in ("image_url", "video_url"):
            with pytest.raises(openai.BadRequestError, match=r"messages\[1\].content\[2\]"):
                send_chat(image, {"type": kind, kind: {"url": f"{vision_mock.url}/a.png"}})
        with pytest.raises(openai.APIStatusError, match="the limit is 8"):
            send_chat(*[image] * 9)
    (request,) = vision_mock.requests["mock"]
    assert (request["messages"][0]["content"], extract_request_images(request)[0].tolist()) == (
        "Be brief.",
        REFERENCE_PIXELS.tolist(),
    )


def test_client_accepts_paths_bytes_files_images_and_arrays(vision_server, vision_mock, tmp_path):
    (path := tmp_path / "frame.png").write_bytes(to_image_bytes(create_test_image()))
    arrays = (
        REFERENCE_PIXELS,
        REFERENCE_PIXELS / 255,
        REFERENCE_PIXELS.transpose(2, 0, 1),
        REFERENCE_PIXELS[None],
        REFERENCE_PIXELS.astype(np.uint16) * 257,
    )
    metres = np.array([[0.25, np.nan], [np.inf, 3]])
    depths = (metres, metres[..., None].astype(np.float32), np.array([[250, 0], [0, 3000]], np.uint16))
    with Client(vision_server[0], api_key="one") as client, path.open("rb") as file:
        for index, frames in enumerate(
            [path, [str(path)], to_image_bytes(create_test_image()), file, create_test_image(), *arrays]
        ):
            assert client.ask(frames, f"Is it {index}?", depth=depths[index % 3]).answer is True
            frame, depth = extract_request_images(vision_mock.requests["mock"][index])
            assert (frame.tolist(), decode_depth(depth).tolist()) == (
                REFERENCE_PIXELS.tolist(),
                [[0.25, 0], [0, 3]],
            )
        for frames, depth, cause in [
            (tmp_path / "gone.png", None, "cannot read"),
            (REFERENCE_PIXELS * 1.0, None, "from 0 to 1"),
            (None, None, "expected a path"),
            (REFERENCE_PIXELS, metres * 1000, "check its unit"),
        ]:
            with pytest.raises(InvalidRequest, match=cause):
                client.ask(frames, "Is it?", depth=depth)


def test_in_process_client_uses_model_url(mock_server):
    mock_server.set_script("<answer>60%</answer>")

    async def run_scenario():
        async with AsyncClient(
            settings={"model_url": mock_server.url, "model": "mock", "offline": True}
        ) as client:
            return await client.ask(REFERENCE_PIXELS, "How far along is it?", task="paint it")

    assert asyncio.run(run_scenario()).answer == 0.6


def test_missing_vision_model_error_explains_setup(gateway):
    for client in (Client(gateway), Client()):
        with client, pytest.raises(Unavailable, match="--model-url") as caught:
            client.ask(REFERENCE_PIXELS, "Is it?")
        assert caught.value.reason == "missing_model"
