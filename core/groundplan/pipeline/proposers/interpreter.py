"""The proposer that answers goals tasks with a world's built-in instruction parser."""

from dataclasses import dataclass
from typing import Any

import anyio.to_thread

from groundplan.errors import Unavailable
from groundplan.logic.interpretation import Interpretation
from groundplan.pipeline.prompt_adapter import InstructionParser
from groundplan.pipeline.proposers import Candidate
from groundplan.pipeline.tasks import GoalsTask, Task
from groundplan.runtime.context import Context


@dataclass(frozen=True)
class InterpreterProposer:
    """Runs `parser` in a thread."""

    parser: InstructionParser

    async def propose_answer(self, task: GoalsTask, context: Context) -> Candidate[Interpretation]:
        """Return the interpretation of the instruction of `task`."""
        with context.record_stage(task.module, "interpreter"):
            interpretation = await anyio.to_thread.run_sync(self.parser.interpret_instruction, task)
        return Candidate(interpretation, interpretation.source)


class MissingInterpreterProposer:
    """Placeholder on the goals route of a world that has no instruction parser and no configured model."""

    async def propose_answer(self, task: Task[Any], context: Context) -> Candidate[Interpretation]:
        """Raise Unavailable, explaining how to configure a model for the world of `task`."""
        raise Unavailable(
            f"in the {task.world} world only a language model can read an instruction, and there is none: "
            f"start with --model-url and --model, or name one on the route {task.world}/goals",
            reason="missing_model",
        )
