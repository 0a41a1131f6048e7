"""Prunes SmolVLM for CPU training: the first layers of its encoder and decoder, and a vocabulary learned from
the samples.
"""

import re
from collections.abc import Sequence
from random import Random
from typing import Any, get_args

import torch
from PIL.Image import Image

from groundplan.io.atomic_writes import write_atomically
from groundplan.vision.questions import AnswerType, Question
from groundplan_training.common.pruning import (
    EMBEDDING_SCALE,
    prune_language_model,
    train_tokenizer,
    truncate_layers,
)
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.vision.frame_store import FrameStore
from groundplan_training.vision.models import load_model, load_processor
from groundplan_training.vision.recipe import VisionPruningConfig, VisionRecipe
from groundplan_training.vision.samples import Sample

_CALIBRATION_FRAME_COUNT = 1000
_FIXED_LINES = {
    line
    for kind in get_args(AnswerType)
    for line in Question("", kind).format_prompt(has_depth=True).split("\n")
}
# A match of each may become one token: a constant line, a tag, or a word with its prefix.
_TOKEN_PATTERNS = (
    *(rf"\n?{re.escape(line)}" for line in sorted(_FIXED_LINES)),
    r"\.?</reason><answer>|</?(?:reason|answer)>",
    r"(?:\n| \| |,? ?\[?)(?:the |a |move )?\w+(?:\.\d+)?:?",
    r"\s|\S",
)
# A single-task student needs no system prompt or role names. The first token is an attention sink.
_CHAT_TEMPLATE = (
    "{{ eos_token }}{% for message in messages %}"
    "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}{% endif %}{{ eos_token }}{% endfor %}"
)


def prune_vision_model(
    run_paths: RunPaths[VisionRecipe], settings: VisionPruningConfig, samples: Sequence[Sample]
) -> None:
    """Prune the base model of `run_paths` according to `settings`, fit its tokenizer and connector to
    `samples`, and save it in the run directory.
    """
    recipe, frame_store = run_paths.recipe, FrameStore(run_paths.root)
    model, old_processor = load_model(recipe.base, dtype="float32"), load_processor(recipe.base)
    _prune_encoder(model, settings.encoder_layers, recipe.frame_size)

    texts = (
        format_text(reasoned=True)
        for sample in samples
        for format_text in (sample.format_prompt, sample.format_reply)
    )
    answers = (sample.answer for sample in samples)
    tokenizer = train_tokenizer([*texts, *answers], settings.vocabulary, "|".join(_TOKEN_PATTERNS))
    tokenizer.add_tokens([old_processor.global_image_tag], special_tokens=True)
    tokenizer.pad_token = tokenizer.eos_token
    old_processor.image_processor.size = old_processor.image_processor.max_image_size = {
        "longest_edge": recipe.frame_size
    }
    side = recipe.frame_size // model.config.vision_config.patch_size // model.config.scale_factor
    new_processor = type(old_processor)(
        old_processor.image_processor, tokenizer, image_seq_len=side**2, chat_template=_CHAT_TEMPLATE
    )
    prune_language_model(model, settings, old_processor.tokenizer, tokenizer)
    model.config.update({"image_token_id": new_processor.image_token_id, "pad_token_id": None})

    names = sorted({name for sample in samples for name in sample.images})
    calibration_names = Random(recipe.seed).sample(names, min(len(names), _CALIBRATION_FRAME_COUNT))
    torch.manual_seed(recipe.seed)
    _fit_connector(
        model.model,
        new_processor.image_processor,
        [frame_store.load_frame(name) for name in calibration_names],
    )
    with write_atomically(run_paths.pruned_model_directory) as temporary_path:
        model.save_pretrained(temporary_path)
        new_processor.save_pretrained(temporary_path)


def _prune_encoder(model: Any, layers: int, frame_size: int) -> None:
    """Keep the first `layers` and subsample the position embeddings.

    On small frames, early layers preserve object positions and late ones lose them.
    """
    encoder, config = model.model.vision_model, model.config.vision_config
    truncate_layers(encoder.encoder.layers, config, layers, "shrink.encoder_layers")
    encoder.post_layernorm.reset_parameters()
    embeddings, old_side = encoder.embeddings, encoder.embeddings.num_patches_per_side
    side = embeddings.num_patches_per_side = frame_size // config.patch_size
    kept = torch.arange(side) * old_side // side
    table = embeddings.position_embedding.weight.detach().unflatten(0, (old_side, old_side))[kept][:, kept]
    embeddings.position_embedding = torch.nn.Embedding.from_pretrained(table.flatten(0, 1))  # type: ignore[no-untyped-call]
    config.image_size, config.size = frame_size, {"longest_edge": frame_size}


@torch.no_grad()
def _fit_connector(model: Any, image_processor: Any, frames: list[Image]) -> None:
    """Initialize the connector to project onto the token position and the principal components of `frames`,
    discarding their mean.
    """
    connector, weight = model.connector, model.connector.modality_projection.proj.weight
    pixels = (image_processor([frame], return_tensors="pt")["pixel_values"][0] for frame in frames)
    tokens = torch.cat(
        [
            connector.pixel_shuffle(model.vision_model(p).last_hidden_state, connector.scale_factor)
            for p in pixels
        ]
    )
    means = tokens.mean(0)
    position_projection = torch.linalg.pinv(means)
    residuals = (tokens - tokens @ position_projection @ means).flatten(0, 1)
    _, singular_values, components = torch.svd_lowrank(
        residuals, min(len(weight) - len(means), *residuals.shape), niter=3
    )
    components = components[
        :, singular_values > singular_values[0] / 1000
    ]  # Drop components that are only rounding error.
    components = (
        components / singular_values[: components.shape[1]].sqrt()
    )  # half whitening: keeps small objects, not noise
    components /= (residuals @ components).norm(dim=1).mean()
    projection = torch.cat([components, position_projection / 2], dim=1)
    mixing = torch.linalg.qr(torch.randn(len(weight), len(weight))).Q[:, : projection.shape[1]]
    weight.copy_(EMBEDDING_SCALE * len(weight) ** 0.5 * mixing @ projection.T)
