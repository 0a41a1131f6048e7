"""Formats tasks as model prompts in a configured style."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

from groundplan.logic.goal import Goal
from groundplan.models.chain import ModelChain
from groundplan.pipeline.prompt_adapter import BenchmarkAdapter, PromptAdapter
from groundplan.pipeline.prompting.answers import (
    build_answer_schema,
    format_plain_answer,
    parse_answer_fields,
    parse_answer_steps,
    parse_model_answer,
)
from groundplan.pipeline.prompting.template_files import Templates
from groundplan.pipeline.prompting.terse import (
    InstructionSummarizer,
    RelevantFactsProvider,
    TerseFieldsProvider,
    TerseNotation,
)
from groundplan.pipeline.proposers.conversations import Conversation, DirectConversation
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, ProblemTask, SubgoalsTask, Task, TransitionsTask
from groundplan.planning.operators import get_canonical_action_name
from groundplan.planning.problem import parse_planning_problem
from groundplan.runtime.context import Context
from groundplan.runtime.offloading import run_offloaded

# Words that state an order, or a second action on the same object ("heat the milk and put it ...").
_ORDER_CUE = re.compile(
    r"\b(?:then|before\w*|after\w*|first|next(?! to)|later|last|lastly|finally|again|back|once|twice|until"
    r"|when|prior|followed|order|and \w+ (?:it|them))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Prompt:
    """A prompt's text, and the format that its answer must have."""

    text: str
    is_benchmark_format: bool
    """Whether the prompt requests the benchmark's answer format rather than the plain JSON format."""
    schema: dict[str, Any] | None = None
    pattern: str | None = None
    notation: TerseNotation | None = None
    """The notation of a terse prompt and its answer."""


class BasePrompter(ABC):
    """Builds prompts and chat messages from `templates` in one prompt `style`, and parses the answers."""

    templates: Templates
    style: str

    @abstractmethod
    def build_prompt(self, task: Task[Any]) -> Prompt:
        """Return the prompt for `task`."""

    @abstractmethod
    def format_answer(self, prompt: Prompt, task: Task[Any], answer: Any) -> str:
        """Return `answer` to `task` in the format that `prompt` requests."""

    @abstractmethod
    def parse_answer(self, prompt: Prompt, task: Task[Any], text: str) -> Any:
        """Parse `text`, a model's reply to `prompt`, into an answer to `task`, or raise ValueError."""

    async def parse_answer_async(self, prompt: Prompt, task: Task[Any], text: str, context: Context) -> Any:
        """Return the result of `parse_answer`.

        A world with slow parsing overrides this to use the worker pool of `context`.
        """
        return await run_offloaded(self.parse_answer, prompt, task, text)

    def build_review_messages(
        self, role: str, prompt: Prompt, task: Task[Any], answer: Any
    ) -> list[dict[str, Any]]:
        """Return the messages that ask the critic `role`, evaluator or judge, to review `answer` to
        `prompt`.
        """
        fields = {"task": prompt.text, "answer": self.format_answer(prompt, task, answer)}
        return [
            {
                "role": "user",
                "content": self.templates.render_template(self._resolve_template_name(role), fields),
            }
        ]

    def build_messages(
        self, prompt: Prompt, exchanges: Iterable[tuple[str, str]] = ()
    ) -> list[dict[str, Any]]:
        """Return the chat messages: `prompt`, then each previous answer and its feedback from `exchanges`."""
        messages = [{"role": "user", "content": prompt.text}]
        for answer, feedback in exchanges:
            retry = self.templates.render_template(
                self._resolve_template_name("feedback"), {"feedback": feedback}
            )
            messages += [{"role": "assistant", "content": answer}, {"role": "user", "content": retry}]
        return messages

    def _resolve_template_name(self, name: str) -> str:
        return styled_name if (styled_name := f"{name}.{self.style}") in self.templates.texts else name


@dataclass(frozen=True)
class Prompter(BasePrompter):
    """Builds prompts and parses answers for one world and one prompt style."""

    adapter: PromptAdapter
    templates: Templates
    style: str
    separator: str

    def check_module(self, module: str) -> None:
        """Raise InvalidRequest unless this style supports the tasks of `module`."""
        self.templates.check_style(self.adapter.world, module, self.style)

    def create_conversation(self, chain: ModelChain, module: str) -> Conversation:
        """Return the conversation in which the models of `chain` answer a task of `module`."""
        return DirectConversation(chain)

    def build_prompt(self, task: Task[Any]) -> Prompt:
        """Return the prompt for `task`.

        The `auto` style forwards a benchmark prompt unchanged. For a typed task it uses `rewritten`, which
        includes object ids and constraints. So does a style that cannot show the task's `ordered_goals`.
        """
        if isinstance(task, ProblemTask) and task.problem.goal.ordered_goals:
            return self._build_ordered_prompt(task)
        benchmark = self.adapter if isinstance(self.adapter, BenchmarkAdapter) else None
        if (
            self.style == "terse"
            and isinstance(self.adapter, TerseFieldsProvider)
            and task.module != "transitions"
        ):
            notation, fields = self.adapter.build_terse_fields(task)
            return Prompt(self._render_template(task, "terse", dict(fields)), False, notation=notation)
        if self.style == "terse" and isinstance(task, GoalsTask):
            if isinstance(self.adapter, InstructionSummarizer):
                return self._build_terse_goals_prompt(self.adapter, task)
        elif self.style == "terse" and isinstance(self.adapter, RelevantFactsProvider):
            return self._build_terse_prompt(self.adapter, cast(ActionsTask | SubgoalsTask, task))
        if self.style == "official" or (self.style == "auto" and task.prompt):
            official = task.prompt or (benchmark and benchmark.format_official_prompt(task))
            if benchmark and official:
                return Prompt(official, True, pattern=benchmark.get_answer_pattern(task))
        style = "rewritten" if self.style in ("auto", "official") else self.style
        text = self._render_template(task, style, self._get_scene_fields(task) | self._get_task_fields(task))
        if style == "compact" and benchmark:
            return Prompt(text, True, pattern=benchmark.get_answer_pattern(task))
        has_order_cue = (
            isinstance(task, GoalsTask) and task.prompt is None and bool(_ORDER_CUE.search(task.instruction))
        )
        if has_order_cue:
            text += "\n\n" + self.templates.render_template("order")
        return Prompt(text, False, schema=build_answer_schema(task, with_order=has_order_cue))

    def format_answer(self, prompt: Prompt, task: Task[Any], answer: Any) -> str:
        """Return `answer` to `task` in the format that `prompt` requests."""
        if prompt.notation and isinstance(task, GoalsTask):
            goal = parse_planning_problem(task.scene, answer.goals, answer.must_do).goal
            return prompt.notation.format_goal(goal)
        if prompt.notation:
            return prompt.notation.format_steps(answer)
        return (
            self.adapter.format_answer(task, answer)
            if prompt.is_benchmark_format and isinstance(self.adapter, BenchmarkAdapter)
            else format_plain_answer(task, answer)
        )

    def parse_answer(self, prompt: Prompt, task: Task[Any], text: str) -> Any:
        """Parse `text`, a model's reply to `prompt`, into an answer to `task`.

        Raises as `parse_model_answer` does.
        """
        if prompt.notation and isinstance(task, GoalsTask):
            return parse_answer_fields(task, prompt.notation.parse_goal(text))
        if prompt.notation:
            return parse_answer_steps(task, prompt.notation.parse_steps(text))
        return parse_model_answer(self.adapter, task, text)

    def _render_template(self, task: Task[Any], style: str, fields: dict[str, str]) -> str:
        return self.templates.render_template(
            self.templates.resolve_name(task.world, f"{task.module}.{style}"), fields
        )

    def _get_scene_fields(self, task: Task[Any]) -> dict[str, str]:
        return {"title": task.title, "separator": self.separator, **self.adapter.get_template_fields(task)}

    def _build_ordered_prompt(self, task: ProblemTask[Any]) -> Prompt:
        goal = task.problem.goal
        template = self.templates.resolve_name(task.world, f"{task.module}.{self.style}")
        shows_limits = self.style not in ("compact", "terse") and self.templates.has_field(template, "limits")
        # The scene fields show the objects that the final goal mentions, so merge the stages into it.
        formulas = (formula for stage in goal.ordered_goals for formula in stage.formulas)
        merged_task = task.replace_goal(
            facts=goal.all_facts, formulas=(*formulas, *goal.formulas), ordered_goals=()
        )
        fields = self._get_scene_fields(merged_task) | self._get_task_fields(task)
        text = self._render_template(task, self.style if shows_limits else "rewritten", fields)
        return Prompt(text, False, schema=build_answer_schema(task))

    def _build_terse_prompt(self, adapter: RelevantFactsProvider, task: ActionsTask | SubgoalsTask) -> Prompt:
        relevant_facts, goal = adapter.get_relevant_facts(task.problem), task.problem.goal
        notation = TerseNotation(task.problem.scene.robot, relevant_facts.objects)
        fields = {
            "state": notation.format_steps(relevant_facts.facts),
            "goals": notation.format_steps(goal.facts),
            "must_do": notation.format_steps(goal.must_do),
        }
        return Prompt(self._render_template(task, "terse", fields), False, notation=notation)

    def _build_terse_goals_prompt(self, adapter: InstructionSummarizer, task: GoalsTask) -> Prompt:
        summary = adapter.summarize_instruction(task)
        notation = TerseNotation(task.scene.robot, summary.relevant_facts.objects)
        fields = {
            "state": notation.format_steps(summary.relevant_facts.facts),
            "title": notation.format_words(summary.title),
            "instruction": notation.format_words(summary.instruction),
        }
        return Prompt(self._render_template(task, "terse", fields), False, notation=notation)

    def _get_task_fields(self, task: Task[Any]) -> dict[str, str]:
        match task:
            case GoalsTask():
                return {"instruction": task.instruction}
            case TransitionsTask():
                # A fine-tuned model was trained on one spelling of each action.
                names = (get_canonical_action_name(self.adapter.operators, name) for name in task.actions)
                return {"actions": "\n".join(names)}
            case ActionsTask() | SubgoalsTask():
                goal = task.problem.goal
                parts = {
                    "goals": goal.conditions,
                    "must_do": goal.must_do,
                    "limits": _format_constraints(goal),
                }
                return {name: "\n".join(map(str, lines)) or "None" for name, lines in parts.items()}
        return {}


def _format_constraints(goal: Goal) -> list[str]:
    constraints = [f"Stage {number}: {stage}" for number, stage in enumerate(goal.ordered_goals, start=1)]
    if constraints:
        constraints.insert(
            0,
            "Reach these stages in order. A stage's facts hold together, but need not hold at the end.",
        )
    constraints += [f"Do not handle {name}." for name in sorted(goal.avoid_objects)]
    constraints += [f"{fact} must never hold." for fact in goal.avoid_facts]
    return constraints + (
        [] if goal.skills is None else [f"Use only these verbs: {', '.join(sorted(goal.skills))}."]
    )
