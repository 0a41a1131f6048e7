"""Generates a model's replies to the held-out questions.

Replies are journaled, so an interrupted evaluation resumes.
"""

import shutil
from collections.abc import Sequence
from typing import Any

import torch
from peft import PeftModel

from groundplan.io.disk_cache import compute_digest
from groundplan_training.common.gpu_memory import free_memory
from groundplan_training.common.journal import Journal
from groundplan_training.common.progress import track_progress
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.vision.frame_store import FrameStore
from groundplan_training.vision.models import load_model, load_processor
from groundplan_training.vision.recipe import VisionRecipe
from groundplan_training.vision.samples import Sample
from groundplan_training.vision.training_spec import build_prompt_messages

_BATCH_SIZE = 16
_BASE_CACHE_DIRECTORY = "encoded-by-base"
_PLAIN_ANSWER_TOKENS = 24


def generate_replies(
    run_paths: RunPaths[VisionRecipe], stage: int | None, samples: Sequence[Sample]
) -> list[str]:
    """Return the replies to `samples` of the model after `stage` of the run at `run_paths`.

    If `stage` is None, the unpruned base model replies, at its own image size and without tags.
    """
    recipe = run_paths.recipe
    name = "base" if stage is None else f"stage-{stage + 1}"
    journal = Journal(run_paths.training_directory / "tests" / f"{name}.jsonl", str)
    if pending := [sample for sample in samples if compute_digest(sample) not in journal.entries]:
        reasoned = stage is not None and recipe.is_reasoned(stage)
        model, processor = _load_stage_model(run_paths, stage)
        pending.sort(key=lambda sample: (len(sample.images), sample.kind))  # minimizes padding
        batches = [pending[start : start + _BATCH_SIZE] for start in range(0, len(pending), _BATCH_SIZE)]
        frame_store, max_tokens = (
            FrameStore(run_paths.root),
            recipe.answer_tokens if reasoned else _PLAIN_ANSWER_TOKENS,
        )
        for batch in track_progress(batches, f"Testing {name}"):
            inputs = processor(
                text=processor.apply_chat_template(
                    [build_prompt_messages(sample, reasoned=reasoned) for sample in batch],
                    add_generation_prompt=True,
                ),
                images=[[frame_store.load_frame(image) for image in sample.images] for sample in batch],
                padding=True,
                padding_side="left",
                return_tensors="pt",
            ).to(model.device)
            output_ids = model.generate(**inputs, max_new_tokens=max_tokens, do_sample=False)
            texts = processor.batch_decode(
                output_ids[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True
            )
            for sample, text in zip(batch, texts, strict=True):
                journal.add(compute_digest(sample), text)
    if stage is None:  # This cache takes 1.5 MB per frame and is not used again.
        shutil.rmtree(run_paths.training_directory / _BASE_CACHE_DIRECTORY, ignore_errors=True)
    return [journal.entries[compute_digest(sample)] for sample in samples]


def _load_stage_model(run_paths: RunPaths[VisionRecipe], stage: int | None) -> tuple[Any, Any]:
    recipe, has_gpu = run_paths.recipe, torch.cuda.is_available()
    free_memory()
    trained = None if stage is None else str(run_paths.get_stage_weights_directory(stage))
    weights = trained if trained and not recipe.lora else recipe.base
    cache = (
        run_paths.training_directory / ("encoded" if trained else _BASE_CACHE_DIRECTORY)
        if recipe.cache_frames
        else None
    )
    model = load_model(
        weights, cache, dtype="bfloat16" if has_gpu else "float32", device_map="auto" if has_gpu else None
    )
    if trained and recipe.lora:
        model = PeftModel.from_pretrained(model, trained)
    return model.eval(), load_processor(weights)
