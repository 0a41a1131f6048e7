"""Images through real Ray Serve, with the official client. scripts/test-vllm runs the same on vLLM."""

import openai
import pytest

from groundplan_services.local import hosting
from services.support import fetch_likelihoods
from support.model_fixtures import build_hosted_model
from support.vision_models import (
    build_multimodal_messages,
    build_reference_inputs,
    compute_reference_logprobs,
    create_random_image,
    make_tiny_idefics,
    make_vision_adapter,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model(hosting_extra, tmp_path_factory):
    base = make_tiny_idefics(tmp_path_factory.mktemp("idefics"))
    adapters = {"tuned": make_vision_adapter(base, tmp_path_factory.mktemp("lora"))}
    return build_hosted_model("eyes", base, adapters=adapters, context=256, dtype="float32")


@pytest.fixture(scope="module")
def url(model):
    with hosting([model]) as url:
        yield url


@pytest.fixture(scope="module")
def completion_factory(url):
    with openai.OpenAI(base_url=url, api_key="unused", max_retries=0, timeout=120) as client:
        yield lambda messages, **options: client.chat.completions.create(
            model="eyes", messages=messages, max_tokens=2, **options
        )


@pytest.mark.parametrize("name", ["eyes", "tuned"])
@pytest.mark.parametrize("seed", [0, 1])
def test_image_likelihoods_match_reference_forward_pass(model, url, name, seed):
    from transformers import AutoTokenizer

    content = [create_random_image(seed), "Then", create_random_image(2, (40, 130)), "Open?"]
    answer = AutoTokenizer.from_pretrained(model.weights).encode(" yes<end_of_utterance>")
    adapter = model.adapters[name].weights if name in model.adapters else None
    expected = sum(
        compute_reference_logprobs(
            model.weights, build_reference_inputs(model.weights, content), answer, adapter
        )
    )
    assert fetch_likelihoods(url, name, build_multimodal_messages(*content), ["yes"]) == pytest.approx(
        [expected], abs=0.01
    )


def test_image_tokens_count_toward_context_length(model, completion_factory):
    completion = completion_factory(build_multimodal_messages(create_random_image(0), "Open?"), n=3)
    expected = build_reference_inputs(model.weights, [create_random_image(0), "Open?"])["input_ids"].shape[1]
    assert (len(completion.choices), completion.usage.prompt_tokens) == (3, expected)
    with pytest.raises(openai.BadRequestError) as error:
        completion_factory(build_multimodal_messages(*map(create_random_image, range(10, 18)), "x" * 210))
    assert error.value.code == "context_length_exceeded"
    assert completion_factory(build_multimodal_messages(*map(create_random_image, range(10, 18)))).choices


def test_images_may_exceed_text_body_limit(completion_factory):
    assert completion_factory(
        build_multimodal_messages(create_random_image(0, (1280, 1280)), create_random_image(1, (1280, 1280)))
    ).choices
