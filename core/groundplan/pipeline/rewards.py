"""Computes the rewards of a batch of plans, each a list of steps or a model's raw text."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from typing import Any

import msgspec

from groundplan.api import MAX_PDDL_LENGTH
from groundplan.api.rewards import RewardResult, RewardsResponse
from groundplan.errors import TooLarge
from groundplan.io.plan_text import is_plain_step, normalize_plan, parse_plan_text
from groundplan.pipeline.plan_scoring import PlanScore, PlanScorer, StepFailure
from groundplan.pipeline.prompting.answers import AnswerDecoder, iter_candidate_fields
from groundplan.pipeline.tasks import ActionsTask
from groundplan.runtime.concurrency import gather_all
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline

_CHUNK_BYTES = 750_000  # Usually under a second of CPU time, so that a chunk is a short job.
_MAX_PARALLEL_CHUNKS = 4
_MAX_INLINE_BYTES = 20_000
_ANSWER_DECODER = msgspec.json.Decoder(list[str] | str)
_REASONING_END = "</think>"
_NO_PLAN_REASON = "it holds no plan"


class AnswerScorer:
    """Scores answers to `task` before `deadline`. `decode_answer` reads the world's own answer format."""

    def __init__(self, task: ActionsTask, decode_answer: AnswerDecoder, deadline: Deadline) -> None:
        self._task, self._decode_answer, self._deadline = task, decode_answer, deadline
        self._plain_steps: set[str] = set()  # Steps seen so far that need no normalization.
        self.plan_scorer = PlanScorer(task, deadline)
        self._is_malformed = cache(partial(_is_malformed, self.plan_scorer))

    def score_answer(self, answer: Any) -> PlanScore:
        """Return the score of `answer`, a list of steps or a text. Any other value is a parse error."""
        self._deadline.raise_if_expired()
        try:
            steps = self._extract_steps(answer)
        except (ValueError, TooLarge) as error:
            return self.plan_scorer.score_unparsed_answer(str(error))
        return self.plan_scorer.score_steps(steps)

    def score_json(self, content: bytes) -> PlanScore:
        """Return the score of the answer whose JSON text is `content`."""
        try:
            answer = _ANSWER_DECODER.decode(content)
        except (msgspec.DecodeError, ValueError):
            answer = None
        if isinstance(answer, list) and self._plain_steps.issuperset(answer):
            return self.plan_scorer.score_steps(answer)
        return self.score_answer(answer)

    def _extract_steps(self, answer: Any) -> list[str]:
        is_text = isinstance(answer, str)
        if not (is_text or (isinstance(answer, list) and all(isinstance(step, str) for step in answer))):
            raise ValueError("a plan is a list of strings or a text")
        text = answer if is_text else "\n".join(answer)
        if len(text) > MAX_PDDL_LENGTH:
            raise ValueError(f"it has {len(text)} characters; the limit is {MAX_PDDL_LENGTH}")
        if not is_text:
            return self._normalize_steps(answer)
        candidates = []
        for steps in self._iter_candidate_plans(text.rpartition(_REASONING_END)[2]):
            if not any(map(self._is_malformed, steps)):
                return steps
            candidates.append(steps)
        if not candidates:
            raise ValueError(_NO_PLAN_REASON)
        return min(candidates, key=lambda steps: sum(map(self._is_malformed, steps)) / len(steps))

    def _iter_candidate_plans(self, text: str) -> Iterator[list[str]]:
        """Yield the plan in `text` as `/v1/verify` reads it, then as a model proposer reads it."""
        with suppress(ValueError, RecursionError):
            steps = parse_plan_text(text)["plan"]
            if steps or "[" in text:  # A text of only comments or headings is not the empty plan.
                yield steps
        if fields := next(iter_candidate_fields(self._decode_answer, self._task, text), None):
            yield self._normalize_steps(fields["plan"])

    def _normalize_steps(self, steps: list[str]) -> list[str]:
        if self._plain_steps.issuperset(steps):
            return steps
        self._plain_steps.update(filter(is_plain_step, steps))
        return normalize_plan(steps)


def _is_malformed(plan_scorer: PlanScorer, step: str) -> bool:
    action = plan_scorer.parse_step(step)
    return isinstance(action, StepFailure) and (
        action.error_type == "parse_error" or " " in step.partition("(")[0].strip()
    )


async def score_plans(
    task: ActionsTask, decode_answer: AnswerDecoder, plans: Sequence[bytes], context: Context
) -> RewardsResponse:
    """Return the result for each of `plans`, which are JSON texts, computed in the workers of `context`."""
    distinct_plans = sorted(set(plans))  # Plans with a common prefix are then in the same chunk.
    byte_count = sum(map(len, distinct_plans))
    chunk_size = math.ceil(len(distinct_plans) / (1 + byte_count // _CHUNK_BYTES)) or 1
    chunks = [
        distinct_plans[start : start + chunk_size] for start in range(0, len(distinct_plans), chunk_size)
    ]
    pool, scores = context.worker_pool, list[PlanScore]()
    run_job = pool.run_job if byte_count <= _MAX_INLINE_BYTES else pool.run_in_process
    for start in range(0, len(chunks), _MAX_PARALLEL_CHUNKS):
        scores += chain.from_iterable(
            await gather_all(
                run_job(_score_chunk, task, decode_answer, chunk, deadline=context.deadline)
                for chunk in chunks[start : start + _MAX_PARALLEL_CHUNKS]
            )
        )
    # `_score_chunk` returns one object for equal scores.
    distinct_scores = {id(score): score for score in scores}
    results = {key: RewardResult(**score._asdict()) for key, score in distinct_scores.items()}
    result_by_plan = {plan: results[id(score)] for plan, score in zip(distinct_plans, scores, strict=True)}
    return RewardsResponse(results=[result_by_plan[plan] for plan in plans])


def _score_chunk(
    task: ActionsTask, decode_answer: AnswerDecoder, plans: Sequence[bytes], deadline: Deadline
) -> list[PlanScore]:
    scorer, interned = AnswerScorer(task, decode_answer, deadline), dict[tuple[Any, ...], PlanScore]()
    return [
        interned.setdefault(
            (score.reward, score.verdict.reason, *score.verdict.assumptions, *score[2:]), score
        )
        for score in map(scorer.score_json, plans)
    ]
