import asyncio
import json
import math

import pytest

from groundplan.config.profiles import load_effective_config
from groundplan.config.settings import Settings
from groundplan.errors import InvalidRequest
from groundplan.worlds.registry import WORLDS
from support.vision_distillation import distill_small_recipe, load_small_recipe
from support.vision_models import build_multimodal_messages, make_tiny_idefics

PRUNING = "shrink={layers: 1, vocabulary: 400, encoder_layers: 1}"


@pytest.fixture(scope="module")
def base_model_directory(tmp_path_factory):
    return make_tiny_idefics(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module", params=["cpu-vision", "gpu-vision"])
def completed_run(request, base_model_directory, tmp_path_factory):
    """The GPU recipe is a LoRA on the whole base, and the other trains a pruned copy."""
    directory = tmp_path_factory.mktemp("run")
    arguments = (
        request.param,
        base_model_directory,
        directory,
        *([PRUNING] if request.param == "cpu-vision" else []),
    )
    return directory, distill_small_recipe(*arguments), arguments


def test_report_scores_each_family_after_each_stage(completed_run):
    directory, report, _ = completed_run
    assert json.loads((directory / "report.json").read_text()) == report
    assert all(0 <= report[name] <= 100 for name in ("before", "blind", "after"))
    assert [stage["objective"] for stage in report["stages"]] == ["finetuning", "reasoning", "grpo"]
    for stage in report["stages"]:
        assert set(stage["families"]) == {"static", "spatial", "dynamics", "decision"}
        assert [math.isfinite(entry["loss"]) for entry in stage["log"]] == [True, True]
    assert not (directory / "training/encoded-by-base").exists()
    assert "cannot be compared" in (directory / "report.html").read_text()


def test_training_and_test_episodes_are_disjoint(completed_run):
    from groundplan_training.vision.samples import read_samples

    training_samples, test_samples = (
        read_samples(completed_run[0] / "datasets" / name) for name in ("train.jsonl", "test.jsonl")
    )
    assert {sample.episode for sample in training_samples}.isdisjoint(
        sample.episode for sample in test_samples
    )


def test_only_language_model_weights_change(completed_run):
    from safetensors.torch import load_file

    directory, *_ = completed_run
    if (adapter := directory / "weights" / "adapter_model.safetensors").exists():
        changed = list(load_file(adapter))
    else:
        old, new = (
            load_file(directory / part / "model.safetensors") for part in ("training/shrunken", "weights")
        )
        changed = [name for name in old if not old[name].equal(new[name])]
    assert changed
    assert all("text_model" in name or "lm_head" in name for name in changed)


def test_hosted_student_reproduces_evaluation_replies(completed_run):
    from groundplan_services.chat import ChatModel
    from groundplan_services.protocol import ChatRequest
    from groundplan_training.vision.frame_store import FrameStore
    from groundplan_training.vision.samples import read_samples

    directory, *_ = completed_run
    config = load_effective_config(Settings(config=directory / "serve.yaml"), WORLDS).config
    samples = read_samples(directory / "datasets" / "test.jsonl")

    async def generate_replies():
        cpu_settings = {"engine": "transformers", "gpu": 0, "context": None}
        chat = await ChatModel.load(config.hosted[0].model_copy(update=cpu_settings))
        try:
            for sample in samples:
                messages = build_multimodal_messages(
                    *map(FrameStore(directory).load_frame, sample.images), sample.format_prompt(reasoned=True)
                )
                request = ChatRequest(model="robodecision", messages=messages, max_tokens=6, temperature=0)
                yield (await anext(chat.create_completion(request)))["choices"][0]["message"]["content"]
        finally:
            chat.engine.close()

    def strip_partial_character(reply):
        """A random model may stop within a multibyte character, which the server withholds."""
        return reply.rstrip("\ufffd").strip()

    async def collect_replies():
        return [strip_partial_character(reply) async for reply in generate_replies()]

    test_samples = json.loads((directory / "answers-after.json").read_text())
    assert (config.vision.reasoned, config.vision.frame_size) == (True, 64)
    assert asyncio.run(collect_replies()) == [
        strip_partial_character(entry["reply"]) for entry in test_samples
    ]


def test_rerun_skips_training_and_changed_settings_preserve_weights(completed_run):
    directory, report, arguments = completed_run
    (weights,) = (directory / "weights").glob("*.safetensors")
    modified_time = weights.stat().st_mtime_ns
    assert distill_small_recipe(*arguments) == report
    with pytest.raises(InvalidRequest, match="--retrain"):
        distill_small_recipe(*arguments, "reward.form=1")
    assert weights.stat().st_mtime_ns == modified_time


def test_encoder_cache_encodes_each_frame_once(base_model_directory, tmp_path):
    import torch

    from groundplan_training.vision.models import load_model

    plain, caching = load_model(base_model_directory), load_model(base_model_directory, tmp_path)
    passes = []
    caching.model.vision_model.encoder.register_forward_hook(lambda *_: passes.append(1))
    pixels = torch.rand(2, 1, 3, 32, 32)
    for _ in range(2):
        actual, expected = (
            model.model.get_image_features(pixels).last_hidden_state for model in (caching, plain)
        )
        assert torch.allclose(actual, expected, atol=0.01)
    assert len(passes) == 2


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("sources.0.metaworld=[drawer-opne]", "drawer-open"),
        ("sources.0.episodes=null", "`episodes` is required"),
        ("stages.0.objective=adaptation", "finetuning, reasoning and grpo"),
        ("reward.anser=1", "did you mean"),
        ("zero=3", "drop `cache_frames`"),
        ("kind=vison", "vision"),
    ],
)
def test_invalid_recipe_is_rejected_with_cause(override, cause):
    with pytest.raises(InvalidRequest, match=cause):
        load_small_recipe("cpu-vision", "any/model", override)


def test_missing_embedder_is_reported_before_rendering(base_model_directory, tmp_path):
    with pytest.raises(InvalidRequest, match=r"reward\.embedder"):
        distill_small_recipe("cpu-vision", base_model_directory, tmp_path, f"reward.embedder={tmp_path}")
    assert not (tmp_path / "datasets").exists()


def test_missing_extra_is_reported(monkeypatch, tmp_path):
    from typer.testing import CliRunner

    from groundplan_cli.main import app

    monkeypatch.setattr("groundplan.config.profiles.vision.find_spec", lambda name: None)
    result = CliRunner().invoke(app, ["distill", "cpu-vision", "-o", str(tmp_path)])
    assert (result.exit_code, "[train,vision]" in result.output) == (1, True)
