"""The prompt adapter of the PDDL world."""

import re
from collections.abc import Mapping
from typing import Any

from groundplan.pipeline.prompt_adapter import PromptAdapter
from groundplan.pipeline.tasks import Task
from groundplan.worlds.pddl import prompt_fields
from groundplan.worlds.pddl.task_builder import WORLD

_LIST_ITEM = re.compile(r"^[ \t\d.:)*`-]*+(\([^\n;]*\))", re.M)


class PddlPromptAdapter(PromptAdapter):
    """Supplies template fields and answer formats for PDDL tasks."""

    world = WORLD

    def get_template_fields(self, task: Task[Any]) -> Mapping[str, str]:
        """Return the template fields for `task`."""
        return prompt_fields.build_fields(task)

    @staticmethod
    def decode_answer(task: Task[Any], text: str) -> Mapping[str, list[str]]:
        """Return the steps or subgoals for `task` in `text`, one parenthesized entry per line, or an empty
        mapping if there are none.
        """
        lines = _LIST_ITEM.findall(text)
        return {"plan" if task.module == "actions" else "subgoals": lines} if lines else {}
