"""The bundled vision recipes, reduced to run in seconds."""

from pathlib import Path

from groundplan_training.common.recipe_files import load_recipe, run_pipeline

_SMALL_OVERRIDES = (
    "sources=[{metaworld: [drawer-open], episodes: 4, frames: 0}]",
    "held_out=0.5",
    "frame_size=64",
    "context=1024",
    "answer_tokens=6",
    "questions=24",
    "test.count=8",
    "stages.*.steps=2",
    "stages.*.batch=2",
    "stages.*.accumulate=1",
    "stages.*.samples=2",
    "zero=null",
)


def load_small_recipe(name, base, *overrides):
    return load_recipe(Path(name), [f"base={base}", *_SMALL_OVERRIDES, *overrides])


def distill_small_recipe(name, base, directory, *overrides):
    return run_pipeline(load_small_recipe(name, base, *overrides), directory)
