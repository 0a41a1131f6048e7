"""Vision-language models on the transformers engine, compared with a reference forward pass."""

import asyncio
import threading

import pytest

from groundplan.errors import Unavailable
from groundplan.hosting import HostedModel
from groundplan_services.engines import SamplingOptions
from groundplan_services.protocol import ApiError, ChatRequest
from groundplan_services.weights import fetch_weights
from support.vision_models import (
    build_multimodal_messages,
    build_reference_inputs,
    compute_reference_logprobs,
    create_random_image,
    make_tiny_idefics,
    make_tiny_qwen_vl,
    make_vision_adapter,
)

pytest.importorskip("PIL")
pytestmark = pytest.mark.usefixtures("hosting_extra")


def create_hosted_model(directory, **fields):
    return HostedModel(name="eyes", weights=str(directory), threads=1, **{"context": 4096} | fields)


@pytest.fixture(
    scope="module", params=["idefics3", "qwen3_vl", pytest.param("qwen3_vl_moe", marks=pytest.mark.slow)]
)
def model(request, hosting_extra, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    base = (
        make_tiny_idefics(directory)
        if request.param == "idefics3"
        else make_tiny_qwen_vl(directory, request.param)
    )
    return create_hosted_model(
        base, adapters={"tuned": make_vision_adapter(base, tmp_path_factory.mktemp("lora"))}
    )


def run_with_chat_model(model, run_requests):
    from groundplan_services.chat import ChatModel

    async def run_scenario():
        chat = await ChatModel.load(model)
        try:
            return await run_requests(chat)
        finally:
            chat.engine.close()

    return asyncio.run(run_scenario())


async def request_completion(chat, messages, model="eyes", **fields):
    """Return the completion for `messages`, or the ApiError if the request is rejected."""
    request = ChatRequest(model=model, messages=messages, **{"max_tokens": 3, "temperature": 0} | fields)
    try:
        return await anext(chat.create_completion(request))
    except ApiError as error:
        return error


def test_mixed_batch_matches_reference_forward_passes(model):
    tall = create_random_image(2, (40, 130))
    jobs = [
        ([create_random_image(0), "Open?"], None),
        ([create_random_image(1), "Open?"], None),
        ([create_random_image(1), "Shut?"], None),
        ([create_random_image(1), "Shut?"], "tuned"),
        (["Before", create_random_image(1), tall, "after", tall, "?"], "tuned"),
        (["x" * 1014, tall, "y" * 1100], None),  # The image spans a prefill chunk boundary.
        (["No image."], None),
    ]

    async def generate_and_score(chat, content, adapter):
        prompt = await chat._build_prompt(
            ChatRequest(model="eyes", messages=build_multimodal_messages(*content))
        )
        sampling = SamplingOptions(12, adapter, temperature=1, seed=0, top_logprobs=0)
        image_inputs, engine = prompt.image_inputs, chat.engine
        tokens = [token async for token in engine.generate_tokens(prompt.tokens, sampling, image_inputs)]
        scores = await engine.score_answers(prompt.tokens, [[t.id for t in tokens]], adapter, image_inputs)
        return prompt.tokens, tokens, scores

    results = run_with_chat_model(
        model, lambda chat: asyncio.gather(*(generate_and_score(chat, *job) for job in jobs))
    )
    for (content, adapter), (prompt, tokens, scores) in zip(jobs, results, strict=True):
        inputs, lora = (
            build_reference_inputs(model.weights, content),
            adapter and model.adapters[adapter].weights,
        )
        expected = compute_reference_logprobs(model.weights, inputs, [token.id for token in tokens], lora)
        assert prompt == inputs["input_ids"][0].tolist()
        assert [token.logprob for token in tokens] == pytest.approx(expected, abs=1e-3)
        assert scores == pytest.approx([sum(expected)], abs=5e-3)
    assert results[0][1][0].logprob != pytest.approx(results[1][1][0].logprob, abs=5e-3)


def test_image_is_encoded_once_and_preprocessed_off_event_loop(model):
    async def run_requests(chat):
        encoder_calls, threads, preprocessor = [], set(), chat.engine._image_preprocessor
        modules = chat.engine._runner._module.named_modules()
        encoder = next(module for name, module in modules if name.endswith(("vision_model", "visual")))
        encoder.register_forward_pre_hook(lambda *_: encoder_calls.append(1))
        process = preprocessor._process_frame
        preprocessor._process_frame = lambda frame: threads.add(threading.current_thread()) or process(frame)
        first = await request_completion(
            chat, build_multimodal_messages(create_random_image(0), "Open?"), n=4, temperature=1
        )
        await request_completion(chat, build_multimodal_messages(create_random_image(0), "Shut?"))
        return (
            len(first["choices"]),
            len(encoder_calls),
            threading.current_thread() in threads,
            len(threads) > 0,
        )

    assert run_with_chat_model(model, run_requests) == (4, 1, False, True)


def test_invalid_requests_are_rejected_without_affecting_batch(model):
    image_token = "<image>" if "idefics" in model.weights else "<|image_pad|>"
    damaged = build_multimodal_messages(create_random_image(0))
    damaged[0]["content"][0]["image_url"]["url"] = damaged[0]["content"][0]["image_url"]["url"][:2000]
    cases = [
        (build_multimodal_messages(f"What is {image_token}?"), {}, 400, "reserves for images"),
        (build_multimodal_messages(create_random_image(0), image_token), {}, 400, "reserves for images"),
        (
            build_multimodal_messages(create_random_image(0), "?"),
            {"continuations": [image_token]},
            400,
            "reserves for images",
        ),
        (
            build_multimodal_messages(create_random_image(0), role="system") + build_multimodal_messages("?"),
            {},
            400,
            "omits an image",
        ),
        (damaged, {}, 400, "corrupt or truncated"),
        (build_multimodal_messages(*[create_random_image(0)] * 9), {}, 413, "the limit is 8"),
        (
            build_multimodal_messages(*[create_random_image(0)] * 8, "x" * 4045),
            {},
            400,
            "the context length is 4096",
        ),
    ]

    def run_requests(chat):
        bad = [request_completion(chat, messages, **fields) for messages, fields, *_ in cases]
        return asyncio.gather(
            request_completion(
                chat, build_multimodal_messages(create_random_image(0), "?"), max_tokens=40, ignore_eos=True
            ),
            *bad,
        )

    good, *errors = run_with_chat_model(model, run_requests)
    assert good["usage"]["completion_tokens"] == 40
    for error, (*_, status, expected_message) in zip(errors, cases, strict=True):
        assert (error.status, expected_message in error.message) == (status, True), error


def test_processor_args_apply_and_context_defaults_to_text_config(model):
    small = {"size": {"shortest_edge": 32 * 32, "longest_edge": 48 * 48}}
    options = {"do_image_splitting": True} if "idefics" in model.weights else small
    model = model.model_copy(update={"processor_args": options, "context": None})
    completion = run_with_chat_model(
        model,
        lambda chat: request_completion(chat, build_multimodal_messages(create_random_image(0)), "tuned"),
    )
    expected, default_inputs = (
        build_reference_inputs(model.weights, [create_random_image(0)], **given) for given in (options, {})
    )
    assert (
        completion["usage"]["prompt_tokens"]
        == expected["input_ids"].shape[1]
        != default_inputs["input_ids"].shape[1]
    )


def test_unprocessable_image_fails_only_its_request(tmp_path):
    from PIL import Image

    async def run_requests(chat):
        # Without normalisation, Idefics3 takes a black frame for padding.
        return [
            await request_completion(chat, build_multimodal_messages(Image.new("RGB", (32, 32), color)))
            for color in ("black", "red")
        ]

    error, good = run_with_chat_model(
        create_hosted_model(make_tiny_idefics(tmp_path, do_normalize=False)), run_requests
    )
    assert "cannot process an image" in error.message
    assert good["choices"]


def test_startup_fails_for_incompatible_processor_or_adapter(tmp_path):
    incompatible_base = make_tiny_idefics(tmp_path / "unfit", max_image_size={"longest_edge": 64})
    with pytest.raises(Unavailable, match="failed the startup request"):
        run_with_chat_model(create_hosted_model(incompatible_base), None)
    adapter = make_vision_adapter(incompatible_base, tmp_path / "lora", targets=["q_proj"])
    with pytest.raises(Unavailable, match="only the language model"):
        run_with_chat_model(create_hosted_model(incompatible_base, adapters={"tuned": adapter}), None)


@pytest.mark.slow
def test_smolvlm_identifies_color_from_single_tile():
    from PIL import Image

    try:
        model = fetch_weights(create_hosted_model("HuggingFaceTB/SmolVLM-256M-Instruct"))
    except Unavailable as error:
        pytest.skip(f"needs a small model: {error}")

    async def run_requests(chat):
        for color in ("red", "blue"):
            messages = build_multimodal_messages(
                Image.new("RGB", (640, 480), color), "What color is this? One word."
            )
            completion = await request_completion(chat, messages, max_tokens=8)
            red, blue = (await request_completion(chat, messages, continuations=["Red.", "Blue."]))[
                "likelihoods"
            ]
            assert color in completion["choices"][0]["message"]["content"].lower()
            assert (completion["usage"]["prompt_tokens"] < 100, red > blue) == (True, color == "red")

    run_with_chat_model(model, run_requests)
