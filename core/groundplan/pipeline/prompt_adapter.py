"""The capabilities of a world that concern text: instructions, model prompts and benchmark formats."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from groundplan.language.example_index import Example
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.interpretation import Interpretation
from groundplan.pipeline.tasks import GoalsTask, Module, Task
from groundplan.planning.operators import OperatorLibrary


class InstructionParser(ABC):
    """Capability: converts instructions to goals without a model."""

    @abstractmethod
    def interpret_instruction(self, task: GoalsTask) -> Interpretation:
        """Return the interpretation of the instruction of `task`.

        Raise Unsure rather than guess, unless `task` came from a benchmark prompt.
        """


class PromptAdapter(ABC):
    """Capability: describes the tasks of the world named `world` to a model."""

    world: str
    operators: OperatorLibrary | None = None
    """The world's operator library, or None if it has none or its download is missing."""

    @abstractmethod
    def get_template_fields(self, task: Task[Any]) -> Mapping[str, str]:
        """Return the template fields that describe the relevant part of the scene of `task`."""

    @staticmethod
    def decode_answer(task: Task[Any], text: str) -> Mapping[str, list[str]]:
        """Convert `text`, an answer to `task` in a format of the world's own, to response fields.

        The result is empty for any other format. It is static, so that it is cheap to send to a worker.
        """
        return {}


SubgoalTranslator = Callable[[Any, Sequence[Fact | Action]], tuple[int, list[list[Action]]]]
"""Takes a state and the next two subgoals. Returns how many it consumes, and alternative action sequences."""


class ScorerReading(NamedTuple):
    """An answer as the benchmark's scorer reads it."""

    steps: list[str]
    """For a plan or subgoals: the steps, in request syntax."""
    faults: list[str]
    """The errors of format and naming for which the scorer fails the answer without executing it."""
    dropped_entries: Sequence[str] = ()
    """A message for each entry that the scorer leaves out without failing the answer."""
    translate_subgoal: SubgoalTranslator | None = None
    """For subgoals: how the scorer turns them into actions."""


class BenchmarkAdapter(PromptAdapter):
    """Capability: also converts between the world's tasks and its benchmark's prompts and answers."""

    @abstractmethod
    def parse_prompt(self, prompt: str) -> Task[Any] | None:
        """Return the task that `prompt` states, or None if it is not a benchmark prompt of this world."""

    @abstractmethod
    def build_example_task(self, module: Module, example: Example) -> Task[Any]:
        """Return the `module` task that corresponds to the labelled `example`."""

    @abstractmethod
    def format_official_prompt(self, task: Task[Any]) -> str | None:
        """Return the benchmark's prompt for `task`, or None if its template is not downloaded."""

    @abstractmethod
    def format_answer(self, task: Task[Any], answer: Any) -> str:
        """Return `answer` to `task` in the benchmark's format."""

    @abstractmethod
    def get_answer_pattern(self, task: Task[Any]) -> str | None:
        """Return a regular expression for answers to `task` in the benchmark's format, or None."""

    def read_as_scorer(self, task: Task[Any], text: str) -> ScorerReading | None:
        """Return the answer `text` to `task` as the scorer reads it, or None if that is not modelled."""
        return None
