"""Converts vision samples to the trainer's datasets."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from datasets import Dataset, Image, List

from groundplan.models.wire import Message
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.vision.balancing import group_by
from groundplan_training.vision.frame_store import FrameStore
from groundplan_training.vision.models import load_model, load_processor
from groundplan_training.vision.recipe import VisionRecipe
from groundplan_training.vision.rewards import WeightedReward
from groundplan_training.vision.samples import Sample, read_samples


def build_prompt_messages(sample: Sample, *, reasoned: bool) -> list[Message]:
    """Return the user message for `sample`: image placeholders, then the question, which asks for a reason if
    `reasoned`.
    """
    parts = [
        *({"type": "image"} for _ in sample.images),
        {"type": "text", "text": sample.format_prompt(reasoned=reasoned)},
    ]
    return [{"role": "user", "content": parts}]


def count_sample_tokens(
    processor: Any, frame_store: FrameStore, samples: Sequence[Sample], *, reasoned: bool
) -> list[int]:
    """Return the token count under `processor` of each of `samples`, including its images and reply (with a
    reason if `reasoned`).

    The overhead of the images and the chat markup is measured once per source and image count, on frames from
    `frame_store`.
    """
    texts = [
        sample.format_prompt(reasoned=reasoned) + sample.format_reply(reasoned=reasoned) for sample in samples
    ]
    counts = list(map(len, processor.tokenizer(texts, add_special_tokens=False)["input_ids"]))
    for indices in group_by(
        range(len(samples)), lambda i: (len(samples[i].images), samples[i].episode.split("/")[0])
    ):
        first = samples[indices[0]]
        reply = {
            "role": "assistant",
            "content": [{"type": "text", "text": first.format_reply(reasoned=reasoned)}],
        }
        messages = [*build_prompt_messages(first, reasoned=reasoned), reply]
        encoded = processor(
            text=processor.apply_chat_template(messages),
            images=list(map(frame_store.load_frame, first.images)),
        )
        overhead = len(encoded["input_ids"][0]) - counts[indices[0]]
        for index in indices:
            counts[index] += overhead
    return counts


def _build_message(role: str, text: str) -> Message:
    return {"role": role, "content": text}


class VisionTrainingSpec:
    """`TrainingSpec` of the vision recipe in `run_paths`."""

    def __init__(self, run_paths: RunPaths[VisionRecipe]) -> None:
        self._run_paths = run_paths
        self._samples = read_samples(run_paths.examples_path)
        self.processor = load_processor(run_paths.initial_weights)
        self.template_options: dict[str, Any] = {}
        self._frame_store = FrameStore(run_paths.root)

    def load_model(self, weights: str, **options: Any) -> Any:
        """Return the vision-language model loaded from `weights` with `options`, with the encoder cache if
        the recipe enables it.
        """
        cache = (
            self._run_paths.training_directory / "encoded" if self._run_paths.recipe.cache_frames else None
        )
        return load_model(weights, cache, **options)

    def get_lora_target_modules(self, model: Any) -> list[str]:
        """Return the names of the linear layers in the language decoder of `model`."""
        decoder_modules = set(model.get_decoder().modules())
        return [
            name
            for name, part in model.named_modules()
            if part in decoder_modules and isinstance(part, torch.nn.Linear)
        ]

    def build_sft_dataset(self, objective: str) -> Dataset:
        """Return the supervised dataset. Replies include a reason if `objective` is "reasoning"."""
        reasoned = objective == "reasoning"
        replies = [[_build_message("assistant", s.format_reply(reasoned=reasoned))] for s in self._samples]
        lengths = count_sample_tokens(self.processor, self._frame_store, self._samples, reasoned=reasoned)
        return self._build_dataset(reasoned, completion=replies, length=lengths)

    def build_grpo_inputs(self) -> tuple[Dataset, Callable[..., Any], int]:
        """Return GRPO's prompt dataset, reward function and maximum completion length in tokens."""
        recipe, rows = (
            self._run_paths.recipe,
            self._build_dataset(True, number=list(range(len(self._samples)))),
        )
        return rows, WeightedReward(recipe.reward, self._samples), recipe.answer_tokens

    def _build_dataset(self, reasoned: bool, **columns: list[Any]) -> Dataset:
        """Return `columns` plus prompts and images.

        TRL puts the images before the text, as `build_prompt_messages` does.
        """
        columns["prompt"] = [
            [_build_message("user", s.format_prompt(reasoned=reasoned))] for s in self._samples
        ]
        columns["images"] = [
            [str(self._frame_store.directory / name) for name in s.images] for s in self._samples
        ]
        return Dataset.from_dict(columns).cast_column("images", List(Image()))


create_training_spec = VisionTrainingSpec
