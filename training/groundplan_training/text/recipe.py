"""The schema of a text recipe: task sources, labels and the test set."""

from pathlib import Path
from typing import Annotated, Literal, Self, cast, get_args

from pydantic import Field, model_validator

from groundplan.config.schema import TemplateName
from groundplan.config.section import Section
from groundplan.pipeline.tasks import Module
from groundplan_training.common.recipe import FinetuneRecipe, Teacher

RouteName = Annotated[str, Field(pattern=rf"^(virtualhome|behavior)/({'|'.join(get_args(Module))})$")]
ExampleType = Literal["answers", "verdicts", "corrections"]
VERIFIABLE_MODULES = ("actions", "subgoals")


class RouteSection(Section):
    """A recipe section that applies to one `route`, written as `world/module`."""

    route: RouteName

    @property
    def world(self) -> str:
        """The world part of `route`."""
        return self.route.partition("/")[0]

    @property
    def module(self) -> Module:
        """The module part of `route`."""
        return cast(Module, self.route.partition("/")[2])


class Source(RouteSection):
    """A source of training tasks for one route, with the origin of its labels and the example types
    to build.
    """

    tasks: str = Field(description="`benchmark`, `generated`, or a JSON Lines file of your own.")
    count: int | None = Field(None, ge=1, description="Maximum task count. Required for `generated`.")
    labels: Literal["gold", "planner", "teacher"] | None = None
    teaches: list[ExampleType] = Field(
        ["answers"], description="Example types to build. If empty, only domain adaptation uses the source."
    )
    distinct: bool = Field(False, description="Skip a task that has the prompt text of an earlier one.")
    omissions: float = Field(0, ge=0, le=1, description="Share of wrong answers that leave out one goal.")
    repeat: int = Field(1, ge=1, description="Copies of each example in an epoch.")

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        is_verifiable = self.module in VERIFIABLE_MODULES
        if self.tasks == "generated" and not (
            self.count and (is_verifiable or self.route == "virtualhome/goals")
        ):
            raise ValueError(
                "generated tasks need a count, and are for actions, subgoals and virtualhome/goals"
            )
        if self.teaches and not self.labels:
            raise ValueError("labels is required: gold, planner or teacher")
        if self.labels == "gold" and is_verifiable and not self.is_file:
            raise ValueError(f"these {self.module} have no gold labels; set labels to planner or teacher")
        if not is_verifiable and (self.labels == "planner" or set(self.teaches) - {"answers"}):
            raise ValueError(f"{self.module} support neither planner labels nor verdicts or corrections")
        return self

    @property
    def is_file(self) -> bool:
        """Whether `tasks` is the path of a user-supplied file."""
        return self.tasks not in ("benchmark", "generated")


class Test(RouteSection):
    """The test set: its route, its tasks, and whether answers or verdicts are scored."""

    tasks: Literal["held_out", "benchmark", "benchmark_held_out"] = "held_out"
    of: Literal["answers", "verdicts"] = "answers"
    count: int = Field(200, ge=1, description="Maximum held-out task count. Ignored for the benchmark.")
    before: bool = Field(True, description="Whether the unpruned base model is tested too.")


class Recipe(FinetuneRecipe):
    """A recipe of `kind: text`, which trains a student on the prompts of one or more routes."""

    kind: Literal["text"] = "text"
    prompt: TemplateName = "official"
    per_action: bool = Field(False, description="Transitions: one example per action.")
    templates: Path | None = None
    separator: str = "---"
    split_by: Literal["task", "title"] = Field("task", description="The unit that `held_out` excludes.")
    sources: list[Source] = Field(min_length=1)
    teacher: Teacher | None = None
    test: Test

    @model_validator(mode="after")
    def _validate_text_recipe(self) -> Self:
        if any(stage.objective == "reasoning" for stage in self.stages):
            raise ValueError("only a vision recipe has a `reasoning` stage")
        if not self.teacher and any(source.labels == "teacher" for source in self.sources):
            raise ValueError("a source sets labels: teacher, but `teacher` is not configured")
        if not self.teacher and set(self.get_routes("verdicts")) - set(self.get_routes("answers")):
            raise ValueError("an evaluator needs answers to judge: add `answers` to teaches, or a `teacher`")
        if self.test.route not in self.get_routes(self.test.of):
            raise ValueError(f"test.of is {self.test.of}, but no source teaches them on {self.test.route}")
        if self.test.tasks != "held_out" and self.test.of == "verdicts":
            raise ValueError("the benchmark scores answers only")
        if self.test.tasks != "benchmark" and not self.held_out:
            raise ValueError(f"test.tasks is {self.test.tasks}, but `held_out` is 0")
        return self

    def get_routes(self, example_type: ExampleType) -> list[str]:
        """Return the distinct routes whose sources teach `example_type`, in source order."""
        return list(dict.fromkeys(source.route for source in self.sources if example_type in source.teaches))
