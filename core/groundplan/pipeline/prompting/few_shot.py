"""Selects the most similar solved tasks as few-shot examples."""

import re
from dataclasses import dataclass
from typing import Any, cast

from groundplan.errors import GroundplanError
from groundplan.language.example_index import Example, ExampleIndex
from groundplan.logic.interpretation import Interpretation
from groundplan.pipeline.prompt_adapter import BenchmarkAdapter
from groundplan.pipeline.prompting.prompter import Prompt, Prompter
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, SubgoalsTask, Task
from groundplan.planning.planner import find_plan
from groundplan.planning.subgoals import find_subgoals
from groundplan.runtime.deadline import Deadline


@dataclass(frozen=True)
class FewShotSelector:
    """Selects up to `count` examples.

    The index stores only goals, so the planner derives their subgoals and plans.
    """

    prompter: Prompter
    example_index: ExampleIndex
    count: int

    def format_examples(self, prompt: Prompt, task: Task[Any], deadline: Deadline) -> str:
        """Return the few-shot text to append to `prompt` for `task`, or an empty string if no example is
        usable.
        """
        excluded_title = task.title if task.leave_out else None
        nearest = self.example_index.find_nearest(
            task.world,
            _build_search_query(task),
            task.title,
            count=3 * self.count,
            excluded_title=excluded_title,
        )
        shots: list[str] = []
        for match in nearest:
            if len(shots) < self.count and (
                shot := self._format_solved_example(prompt, task, match.example, deadline)
            ):
                shots.append(shot)
        return (
            "\n\n" + self.prompter.templates.render_template("examples", {"examples": "\n\n".join(shots)})
            if shots
            else ""
        )

    def _format_solved_example(
        self, prompt: Prompt, target_task: Task[Any], example: Example, deadline: Deadline
    ) -> str | None:
        # Only a plain answer to a goals task can show an example's order.
        if example.ordered_goals and (prompt.is_benchmark_format or not isinstance(target_task, GoalsTask)):
            return None
        try:
            task = cast(BenchmarkAdapter, self.prompter.adapter).build_example_task(
                target_task.module, example
            )
            if isinstance(task, ActionsTask | SubgoalsTask):
                goal = task.problem.goal
                task_text = ", ".join(map(str, (*goal.conditions, *goal.must_do)))
                answer: Any = (find_plan if isinstance(task, ActionsTask) else find_subgoals)(
                    task.problem, deadline
                )
            else:
                task_text, answer = (
                    example.instruction,
                    Interpretation(
                        example.goals, example.must_do, example.avoid, ordered_goals=example.ordered_goals
                    ),
                )
        except GroundplanError:
            return None
        return (
            f"Task: {example.title}\n{task_text}\nAnswer: {self.prompter.format_answer(prompt, task, answer)}"
        )


def _build_search_query(task: Task[Any]) -> str:
    """Return the retrieval query for `task`: its instruction, else its title, else the words of its goals."""
    if isinstance(task, GoalsTask):
        return task.instruction
    if task.title or not isinstance(task, ActionsTask | SubgoalsTask):
        return task.title
    goal = task.problem.goal
    return " ".join(
        re.findall(r"[A-Za-z]+", " ".join(map(str, (*goal.ordered_goals, *goal.conditions, *goal.must_do))))
    ).lower()
