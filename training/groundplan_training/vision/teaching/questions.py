"""Additional questions that the teacher writes about a frame.

Each is verified by a second, independent answer.
"""

import re
from collections import Counter
from random import Random
from typing import Annotated, Any, Literal

import msgspec

from groundplan.vision.answers import parse_vision_reply
from groundplan.vision.questions import COORDINATE_SCALE, Question
from groundplan_training.common.progress import run_concurrently
from groundplan_training.vision.balancing import group_by
from groundplan_training.vision.families.drafts import format_coordinates, format_grid_cell, format_yes_no
from groundplan_training.vision.samples import TEACHER_QUESTION_PREFIX, Family, Sample
from groundplan_training.vision.scoring import is_correct_answer, parse_reply_value
from groundplan_training.vision.tags import has_tags
from groundplan_training.vision.teaching.reasons import Reasoner
from groundplan_training.vision.teaching.teacher_client import RejectedOutputError, count_rejections

_QUESTIONS_PER_FRAME, _MAX_FACTS, _POINT_TOLERANCE = 4, 20, 0.06
_PROMPT = """\
This is a robot's camera frame.{task}
Write {count} questions that can be answered only by looking at it, with varied answers.
Reply with JSON alone:
{{"questions": [{{"family": "static", "type": "yes_no", "question": "...", "choices": [], \
"reason": "...", "answer": "..."}}]}}
Families: static (what is there), spatial (where), dynamics (how the task stands), decision (what to do now).
Types: yes_no, count, choice (give `choices`), text (three words at most), point ([x, y]), \
box ([left, top, right, bottom]). Places run from 0 to {grid}. A reason has {words} words at most.
These are known. Do not ask them again:
{facts}"""
# Questions that differ only in these words are duplicates.
_STOP_WORDS = re.compile(
    r"\b(?:an?|any|the|is|are|there|can|do|does|you|see|visible|in view|in (?:the|this) (?:frame|image|scene)"
    r"|now|currently|how many|count|what|which|have|has|point (?:to|at))\b|s\b"
)

_Text = Annotated[str, msgspec.Meta(max_length=300, pattern=r"\w")]


class _QuestionEntry(msgspec.Struct):
    family: Family
    type: Literal["yes_no", "count", "choice", "text", "point", "box"]
    question: _Text
    reason: str
    answer: _Text | bool | int | list[float]
    choices: Annotated[list[_Text], msgspec.Meta(max_length=12)] | None = None


async def generate_teacher_questions(
    reasoner: Reasoner, samples: list[Sample], count: int, rng: Random, dropped: Counter[str]
) -> list[Sample]:
    """Return up to `count` validated questions that `reasoner` writes about frames of `samples` chosen with
    `rng`. Rejections are counted in `dropped`.
    """
    frames = group_by((s for s in samples if len(s.frames) == 1), lambda s: (s.episode, s.frames))
    question_counts = [
        min(_QUESTIONS_PER_FRAME, remaining) for remaining in range(count, 0, -_QUESTIONS_PER_FRAME)
    ][: len(frames)]
    chosen = rng.sample(frames, len(question_counts))
    accepted: list[list[Sample]] = [[] for _ in chosen]

    async def process_frame(index: int) -> None:
        with count_rejections(dropped, "a list of questions"):
            for entry in await _request_questions(reasoner, chosen[index], question_counts[index]):
                with count_rejections(dropped, "a question"):
                    sample = _parse_sample(reasoner, entry, chosen[index])
                    _reject_duplicate(sample, [*chosen[index], *accepted[index]])
                    if not is_correct_answer((await reasoner.request_answer(sample)).value, sample):
                        raise RejectedOutputError("is answered otherwise the second time")
                    accepted[index].append(sample)

    await run_concurrently(
        range(len(chosen)),
        process_frame,
        "The teacher's questions",
        reasoner.teacher_client.settings.concurrency,
    )
    return [sample for frame_samples in accepted for sample in frame_samples]


async def _request_questions(reasoner: Reasoner, existing_samples: list[Sample], count: int) -> list[Any]:
    prompt = _PROMPT.format(
        task=f" Its task: {_get_task_text(existing_samples)}." if _get_task_text(existing_samples) else "",
        count=count,
        grid=COORDINATE_SCALE,
        words=reasoner.max_words,
        facts="\n".join(
            f"{s.question.text} {s.answer}"
            for s in existing_samples[:: len(existing_samples) // _MAX_FACTS + 1]
        ),
    )
    return (
        await reasoner.teacher_client.request_list(
            reasoner.frame_store.load_frame(existing_samples[0].frames[0]), prompt, "questions"
        )
    )[:count]


def _get_task_text(existing_samples: list[Sample]) -> str:
    return max(sample.question.task for sample in existing_samples)


def _parse_sample(reasoner: Reasoner, raw_entry: Any, existing_samples: list[Sample]) -> Sample:
    """Convert `raw_entry` to a sample.

    Its text is unique, so its topic for balancing is its family and answer type.
    """
    try:
        entry = msgspec.convert(raw_entry, _QuestionEntry)
    except msgspec.ValidationError:
        raise RejectedOutputError("is unreadable") from None
    if has_tags(str(raw_entry)):
        raise RejectedOutputError("carries tags")
    choices = sorted(
        {" ".join(choice.split()) for choice in entry.choices or ()} if entry.type == "choice" else ()
    )
    task = _get_task_text(existing_samples) if entry.family in ("dynamics", "decision") else ""
    question = Question(" ".join(entry.question.split()), entry.type, choices, task)
    try:
        value: Any = parse_vision_reply(str(entry.answer), question).value
    except ValueError:
        raise RejectedOutputError("gets an answer that is not of its type") from None
    answer = outcome = format_yes_no(value) if entry.type == "yes_no" else " ".join(str(value).split())
    region = None
    match entry.type:
        case "choice" if len(choices) < 2:
            raise RejectedOutputError("leaves no choice")
        case "choice":
            outcome = f"option {choices.index(value) + 1}"
        case "text":
            answer = outcome = answer.lower().rstrip(".")
        case "point":
            answer, outcome = format_coordinates(value), format_grid_cell(value, 4)
            region = [coordinate + sign * _POINT_TOLERANCE for sign in (-1, 1) for coordinate in value]
        case "box":
            answer, outcome = format_coordinates(value), format_grid_cell(value, 4)
    kind, reason = (
        f"{TEACHER_QUESTION_PREFIX} {entry.type.replace('_', ' or ')}",
        reasoner.validate_reason(entry.reason),
    )
    episode, frames, topic = existing_samples[0].episode, existing_samples[0].frames, f"{entry.family}/{kind}"
    return Sample(
        episode, entry.family, kind, question, answer, reason, frames, "model", topic, outcome, None, region
    )


def _reject_duplicate(sample: Sample, existing_samples: list[Sample]) -> None:
    for other in existing_samples:
        if _normalize_question(other.question) == _normalize_question(sample.question):
            agrees = other.origin == "model" or is_correct_answer(
                parse_reply_value(sample.answer, other), other
            )
            raise RejectedOutputError("is a duplicate" if agrees else "contradicts a true label")


def _normalize_question(question: Question) -> list[object]:
    text = question.text.lower().replace("colour", "color")
    return [question.type, *sorted(question.choices), *re.findall(r"\w+", _STOP_WORDS.sub("", text))]
