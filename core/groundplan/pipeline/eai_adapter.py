"""The dispatch by module that the adapters of the benchmark's worlds share."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from groundplan.eai import transitions
from groundplan.pipeline.prompt_adapter import BenchmarkAdapter, ScorerReading
from groundplan.pipeline.tasks import ActionsTask, Module, SubgoalsTask, Task, TransitionsTask


class PromptFormat(NamedTuple):
    """Recognizes and parses one module's prompts, and formats its answers for the scorer."""

    is_prompt: Callable[[str], bool]
    parse_prompt: Callable[[str], Task[Any]]
    format_answer: Callable[..., str]
    """Takes the answer, preceded by the task's problem if the module has one."""
    read_as_scorer: Callable[[Any, str], ScorerReading] | None = None
    """Takes the task and an answer's text."""


class EaiPromptAdapter(BenchmarkAdapter):
    """A `BenchmarkAdapter` for a world of the Embodied Agent Interface.

    Args:
        formats: The formats of goals, subgoals and actions, in the order in which a prompt is tested.
        pddl_domain: The domain's name in transition prompts, whose format is the same in every world.
    """

    def __init__(self, formats: Mapping[Module, PromptFormat], pddl_domain: str) -> None:
        transition_format = PromptFormat(
            lambda prompt: transitions.is_transition_prompt(prompt, pddl_domain),
            lambda prompt: TransitionsTask(self.world, tuple(transitions.parse_transition_prompt(prompt))),
            transitions.format_transition_answer,
        )
        self._formats: Mapping[Module, PromptFormat] = {**formats, "transitions": transition_format}

    def parse_prompt(self, prompt: str) -> Task[Any] | None:
        """Return the task that `prompt` states, or None if it is not a benchmark prompt of this world."""
        for prompt_format in self._formats.values():
            if prompt_format.is_prompt(prompt):
                return prompt_format.parse_prompt(prompt)
        return None

    def format_answer(self, task: Task[Any], answer: Any) -> str:
        """Return `answer` to `task` in the scorer's format."""
        prompt_format = self._formats[task.module]
        if isinstance(task, ActionsTask | SubgoalsTask):
            return prompt_format.format_answer(task.problem, answer)
        return prompt_format.format_answer(answer)

    def read_as_scorer(self, task: Task[Any], text: str) -> ScorerReading | None:
        """Return the answer `text` to `task` as the scorer reads it, or None if that is not modelled."""
        read_answer = self._formats[task.module].read_as_scorer
        return read_answer(task, text) if read_answer else None
