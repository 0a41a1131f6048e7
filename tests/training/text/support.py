"""Small recipes, and the distillation stages that need no model."""

import asyncio
import json
from pathlib import Path

import yaml

from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan_training.common.recipe_files import load_recipe
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.text.evaluation import Evaluation
from groundplan_training.text.examples import ExampleBuilder
from groundplan_training.text.labels import LabelStore
from groundplan_training.text.sources import TaskSources
from groundplan_training.text.training_context import TrainingContext
from support.model_fixtures import SMOL

RECIPES = Path(__file__).parents[3] / "training" / "recipes"
ROUTE = "virtualhome/actions"
VALID_ANSWER = '{"plan": ["WALK(food_apple)", "GRAB(food_apple)"]}'
INVALID_ANSWER = '{"plan": ["GRAB(food_apple)"]}'


def build_generated_source(count, route=ROUTE, **extra_fields):
    return {"route": route, "tasks": "generated", "count": count, "labels": "planner", **extra_fields}


def build_custom_task(*goals, **extra_fields):
    return {
        "scene": demo_scene(),
        "goals": list(goals or ["HOLDS_RH(character, food_apple)"]),
        **extra_fields,
    }


def write_custom_source(directory, lines, **extra_fields):
    (directory / "tasks.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return {"route": ROUTE, "tasks": "tasks.jsonl", **extra_fields}


def write_recipe_file(directory, *sources, **fields):
    content = {
        "version": 1,
        "name": "student",
        "base": SMOL,
        "prompt": "terse",
        "context": 256,
        "sources": list(sources),
        "stages": [{"objective": "finetuning", "learning_rate": 1e-3, "steps": 2}],
        "test": {"route": sources[0]["route"], "count": 2},
    }
    (directory / "recipe.yaml").write_text(yaml.safe_dump(content | fields))
    return directory / "recipe.yaml"


class PreparedRun:
    """The labels and training examples of the recipe at `path`."""

    def __init__(self, path, *overrides):
        self.context = TrainingContext(load_recipe(path, overrides), path.parent / "out")
        self.sources = TaskSources(self.context)
        self.labels = LabelStore(self.context, self.sources)
        asyncio.run(self.labels.create_labels())
        self._example_builder = ExampleBuilder(self.context, self.sources, self.labels)
        self.examples = list(self._example_builder.generate_training_examples())
        self.paths = RunPaths(self.context.directory, self.context.recipe)

    def create_evaluation(self):
        return Evaluation(self.context, self.sources, self.labels, self._example_builder)

    def get_labelled_tasks(self):
        return self.labels.get_labelled_tasks(self.context.recipe.sources[0])
