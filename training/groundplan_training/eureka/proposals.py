"""Asks the teacher for candidate rewards, with the reflection on the previous generation's best."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path
from string import Template

import numpy as np
from pydantic import Field, ValidationError

from groundplan.api import convert_validation_error
from groundplan.api.cost_programs import MAX_TERMS, PROGRAM_FIELD_NAMES, CostTerm, StrictModel
from groundplan.control.expressions import ExpressionError, Values
from groundplan.control.functions import FUNCTION_NAMES
from groundplan.errors import ModelFailed, Unavailable
from groundplan.io.json_extraction import iter_json_values
from groundplan.models.chain import Model
from groundplan.models.defaults import DEFAULT_QUERY
from groundplan.runtime.concurrency import gather_all
from groundplan.runtime.deadline import Deadline
from groundplan_training.common.recipe import Teacher
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.common.teacher import open_teacher, require_api_key
from groundplan_training.eureka.recipe import EurekaRecipe
from groundplan_training.eureka.reflection import Candidate, Trial
from groundplan_training.eureka.rewards import CompiledReward
from groundplan_training.eureka.scenes import SceneBatch

_DEFAULT_ROUNDS = 4
_ORIGIN = "teacher"


class _RewardAnswer(StrictModel):
    costs: list[CostTerm] = Field(min_length=1, max_length=MAX_TERMS)


async def request_rewards(
    run_paths: RunPaths[EurekaRecipe], batch: SceneBatch, generation: int, parent: Trial | None, count: int
) -> list[Candidate]:
    """Return `count` candidates for `generation` from the teacher in `run_paths`, or none without a teacher.

    They improve on `parent`, and use the variables of `batch`. One that stays invalid has an `error`.
    Raises Unavailable if the teacher fails or the budget is exhausted.
    """
    recipe, settings = run_paths.recipe, run_paths.recipe.teacher
    require_api_key(settings)
    async with open_teacher(settings, run_paths.root / "labels" / "calls.jsonl") as teacher:
        if not (teacher and settings):
            return []
        fields = _build_prompt_fields(recipe, batch, parent) | {"generation": str(generation)}
        semaphore = asyncio.Semaphore(settings.concurrency)

        async def request_candidate(number: int) -> Candidate:
            prompt = _render_template("prompt.txt", **fields, number=str(number))
            async with semaphore:
                return await _request_reward(teacher, settings, prompt, batch.example_values)

        try:
            return list(await gather_all(map(request_candidate, range(1, count + 1))))
        except ModelFailed as failure:
            raise Unavailable(f"{failure.detail}. Completed calls are cached: run again to resume") from None


def parse_reward(text: str, values: Values) -> Candidate:
    """Return the last reward in the reply `text`, with an `error` if it is invalid for `values`."""
    answers = (value for value in iter_json_values(text) if isinstance(value, dict) and "costs" in value)
    if (answer := next(answers, None)) is None:
        return Candidate(origin=_ORIGIN, error='the reply contains no JSON object with the key "costs"')
    try:
        costs = _RewardAnswer.model_validate({"costs": answer["costs"]}).costs
    except ValidationError as error:
        return Candidate(origin=_ORIGIN, error=convert_validation_error(error, PROGRAM_FIELD_NAMES).detail)
    try:
        CompiledReward(costs, values)
    except ExpressionError as error:
        return Candidate(origin=_ORIGIN, costs=costs, error=error.detail)
    return Candidate(origin=_ORIGIN, costs=costs)


async def _request_reward(teacher: Model, settings: Teacher, prompt: str, values: Values) -> Candidate:
    """Return the teacher's reward for `prompt`. An invalid one is returned to it with the error."""
    messages = [{"role": "user", "content": prompt}]
    for _ in range(settings.rounds or _DEFAULT_ROUNDS):
        query = replace(DEFAULT_QUERY, messages=messages, max_tokens=settings.max_tokens)
        completion = await teacher.create_completion(query, Deadline.from_timeout(settings.call_timeout_s))
        text = completion.choices[0].message.text if completion.choices else ""
        if not (candidate := parse_reward(text, values)).error:
            break
        feedback = f"The reward is invalid: {candidate.error}. Answer with a corrected JSON object."
        messages = [*messages, {"role": "assistant", "content": text}, {"role": "user", "content": feedback}]
    return candidate


def _build_prompt_fields(recipe: EurekaRecipe, batch: SceneBatch, parent: Trial | None) -> dict[str, str]:
    reflection = ""
    if parent:
        reward = json.dumps(parent.model_dump(include={"costs"}))
        reflection = _render_template("reflection.txt", reward=reward, curves=parent.format_reflection())
    variables = (
        f"{name}: {np.round(value, 3).tolist()} {batch.variable_descriptions.get(name, '')}".rstrip()
        for name, value in batch.example_values.items()
    )
    return {
        "task": recipe.instruction or f"Meta-World's {recipe.task}",
        "variables": "\n".join(variables),
        "functions": ", ".join(name for name in FUNCTION_NAMES if name != "initial"),
        "reflection": reflection,
    }


def _render_template(name: str, **fields: str) -> str:
    return Template(Path(__file__).with_name(name).read_text("utf-8")).substitute(fields)
