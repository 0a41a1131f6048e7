"""Ways to obtain a model's final answer: in one turn, in two turns, or with tool calls."""

import json
from dataclasses import dataclass, replace
from typing import Any, Protocol

from groundplan.errors import InvalidRequest, ModelFailed
from groundplan.logic.atoms import Action
from groundplan.models.chain import ModelChain
from groundplan.models.wire import Message, Query
from groundplan.pipeline.tasks import Task
from groundplan.planning.problem import Problem, parse_entries
from groundplan.planning.validation import validate_plan
from groundplan.runtime.concurrency import gather_successes
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline

_MAX_TOOL_TURNS = 8
_MAX_CALLS_PER_TURN = 8
_STATE_TOOL = {
    "type": "function",
    "function": {
        "name": "world_state",
        "description": "Simulates steps from the start. Tells what changed, and what fails or is unmet.",
        "parameters": {
            "type": "object",
            "properties": {
                "steps": {"type": "array", "items": {"type": "string"}, "description": "Like WALK(fan.7)"}
            },
            "required": ["steps"],
        },
    },
}


class Conversation(Protocol):
    """A sequence of model calls that ends in answer text."""

    async def generate_answers(self, query: Query, task: Any, context: Context) -> list[str]:
        """Return 1 to `query.count` final answer texts for `task`."""


@dataclass(frozen=True)
class DirectConversation:
    """The model answers in a single turn."""

    chain: ModelChain

    async def generate_answers(self, query: Query, task: Task[Any], context: Context) -> list[str]:
        """Send `query` once, and return the text of each reply."""
        return [reply.text for reply in await self.chain.generate_replies(query, task.module, context)]


@dataclass(frozen=True)
class TwoStepConversation:
    """The model answers `describe_prompt` in prose, then `restate_prompt` in the answer format."""

    chain: ModelChain
    describe_prompt: str
    restate_prompt: str

    async def generate_answers(self, query: Query, task: Task[Any], context: Context) -> list[str]:
        """Request descriptions for `query`, and return the restatement of each."""
        *earlier, last = query.messages
        describe_messages = [
            *earlier,
            last | {"content": f"{last['content']}\n\n{self.describe_prompt}"},
        ]

        async def restate_description(description: str) -> str:
            turns = [
                {"role": "assistant", "content": description},
                {"role": "user", "content": self.restate_prompt},
            ]
            restate_query = replace(query, messages=describe_messages + turns, count=1)
            return (await self.chain.generate_replies(restate_query, task.module, context))[0].text

        descriptions = await self.chain.generate_replies(
            replace(query, messages=describe_messages, schema=None, pattern=None), task.module, context
        )
        return await gather_successes(restate_description(reply.text) for reply in descriptions)


@dataclass(frozen=True)
class StateToolConversation:
    """The model can simulate steps with the `world_state` tool before it answers."""

    chain: ModelChain

    async def generate_answers(self, query: Query, task: Any, context: Context) -> list[str]:
        """Run `query.count` concurrent tool conversations, and return the final text of each that
        succeeds.
        """
        return await gather_successes(self._run_tool_loop(query, task, context) for _ in range(query.count))

    async def _run_tool_loop(self, query: Query, task: Any, context: Context) -> str:
        messages = list(query.messages)
        for _ in range(_MAX_TOOL_TURNS):
            (reply,) = await self.chain.generate_replies(
                replace(query, messages=messages, count=1, tools=[_STATE_TOOL]), task.module, context
            )
            if not (calls := (reply.tool_calls or [])[:_MAX_CALLS_PER_TURN]):
                return reply.text
            messages.append({"role": "assistant", "content": reply.text, "tool_calls": calls})
            messages += [await _execute_tool_call(call, task, context) for call in calls]
        raise ModelFailed(
            f"the model was still calling its tool after {_MAX_TOOL_TURNS} turns", reason="unreadable"
        )


async def _execute_tool_call(call: dict[str, Any], task: Any, context: Context) -> Message:
    with context.record_stage(task.module, "tool") as entry:
        try:
            texts = [str(step) for step in json.loads(call["function"]["arguments"])["steps"]]
            steps = parse_entries("steps", texts, task.problem.scene.parse_action)
            result = await context.worker_pool.run_job(
                _simulate_steps, task.problem, steps, deadline=context.deadline
            )
        except (InvalidRequest, ValueError, LookupError, TypeError, RecursionError) as error:
            entry.outcome, result = "unreadable", {"error": f"call world_state with a list `steps`: {error}"}
    return {"role": "tool", "tool_call_id": call.get("id", ""), "content": json.dumps(result)}


def _simulate_steps(problem: Problem[Any], steps: list[Action], deadline: Deadline) -> dict[str, Any]:
    verdict, node = validate_plan(problem, steps, deadline)
    added, removed = problem.scene.diff_states(problem.scene.initial_state, node.state)
    outcome = verdict.failure_message if verdict.reason else "every step runs and every goal holds"
    return {"outcome": outcome, "now_true": list(map(str, added)), "no_longer_true": list(map(str, removed))}
