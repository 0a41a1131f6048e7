"""Shared context of the pipeline stages: the recipe, the run directory and the service's components."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, cast

from groundplan.config.schema import Config, Route
from groundplan.config.settings import Settings
from groundplan.eai.wheel import Wheel
from groundplan.logic.verdict import Verdict
from groundplan.pipeline.prompt_adapter import BenchmarkAdapter
from groundplan.pipeline.prompting.prompter import Prompter
from groundplan.pipeline.prompting.template_files import Templates
from groundplan.pipeline.proposers import Proposer
from groundplan.pipeline.routing import StrategyBuilder
from groundplan.pipeline.tasks import Task, ValidationResult
from groundplan.pipeline.world_pipeline import get_pipeline
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.resources import Resources, load_resources
from groundplan.runtime.trace import Trace
from groundplan.runtime.worker_pool import WorkerPool
from groundplan.worlds.protocol import require_capability
from groundplan.worlds.registry import WORLDS
from groundplan_training.text.recipe import Recipe, RouteSection

_TASK_TIMEOUT_S = 3600
_VALIDATION_TIMEOUT_S = 60


class TaskItem(NamedTuple):
    """A named task from a recipe's source."""

    name: str
    task: Task[Any]
    gold: str | None = None
    """The user-supplied answer, in the format of a model's output."""
    content_digest: str = ""
    """Digest of a user-supplied entry, so that a changed entry is labelled again."""

    @property
    def split_key(self) -> str:
        """Key that is the same for this task in every module, so that the held-out split never separates
        them.
        """
        return self.name.removeprefix("scene_1_")  # Some modules prefix the task id with the scene.


@dataclass(frozen=True)
class RecordingContext(Context):
    """A context that records every validated answer, that is, the rounds of a refinement loop."""

    validated_answers: list[Any] = field(default_factory=list)

    async def validate_answer(self, task: Task[Any], answer: Any) -> ValidationResult:
        """Record `answer`, and return the result of validating it against `task`."""
        self.validated_answers.append(answer)
        return await super().validate_answer(task, answer)


class TrainingContext:
    """The `recipe`, its run `directory`, and a prompt adapter and prompter for each world that it uses."""

    def __init__(self, recipe: Recipe, directory: Path) -> None:
        self.recipe = recipe
        self.directory = directory
        templates = Templates(recipe.templates)
        for source in recipe.sources:
            templates.check_style(source.world, source.module, recipe.prompt)
        resources = _load_recipe_resources(recipe)
        self.wheel = cast(Wheel, resources.wheel)
        self._example_index = resources.example_index
        self.worlds = {
            name: WORLDS[name].create_world(resources=resources)
            for name in {source.world for source in recipe.sources}
        }
        self.adapters = {
            name: require_capability(world, BenchmarkAdapter) for name, world in self.worlds.items()
        }
        self.prompters = {
            name: Prompter(adapter, templates, recipe.prompt, recipe.separator)
            for name, adapter in self.adapters.items()
        }
        self._workers = WorkerPool()

    def build_strategy(self, section: RouteSection, route: Route, models: Mapping[str, Any] = {}) -> Proposer:
        """Return the proposer that the gateway would build from `route` and `models`, for the world and
        module of `section`.
        """
        config = Config(version=1, templates=self.recipe.templates, separator=self.recipe.separator)
        return StrategyBuilder(config, models, self._example_index).build_strategy(
            get_pipeline(self.worlds[section.world]), section.module, route
        )

    def create_request_context(self) -> RecordingContext:
        """Return a new `RecordingContext` with the deadline of one task."""
        return RecordingContext(Deadline.from_timeout(_TASK_TIMEOUT_S), self._workers, Trace())


def _load_recipe_resources(recipe: Recipe) -> Resources:
    """Return the downloads that `recipe` needs. Raise Unavailable if one is missing.

    Offline, the sentence encoder is required only for goals and for a teacher's few-shot examples.
    """
    settings = Settings.from_options()
    has_goals = any(source.module == "goals" for source in recipe.sources)
    needs_encoder = has_goals or bool(recipe.teacher and recipe.teacher.examples)
    resources = load_resources(settings, required=needs_encoder or not settings.offline)
    return resources if resources.wheel and resources.bddl else load_resources(settings, required=True)


def compute_verdict(task: Task[Any], answer: Any) -> Verdict:
    """Return the world model's verdict on `answer` to `task`."""
    return task.validate_answer(answer, Deadline.from_timeout(_VALIDATION_TIMEOUT_S)).verdict
