"""Infers a question's answer type from its wording."""

import re

from groundplan.vision.questions import AnswerType

_POLITE_PREFIX = re.compile(
    r"^((can|could|will|would) you (?!see (an?|any|the) )|do you know |please |tell me )+"
)
_UNITS = r"centi|milli|[cm]m\b|inch|feet|degrees|seconds|minutes|grams|kilo|lit(re|er)s|percent"
_AUXILIARY_VERBS = r"is|are|was|were|does|do (i|you|we|they|the|any|all|both)|did|has|have|can|will|should"
# The first matching pattern is used.
_TYPE_PATTERNS: dict[AnswerType, str] = {
    "yes_no": rf"^({_AUXILIARY_VERBS})\b(?!.* or (?!not\b))",
    "box": r"\bbounding[ -]box\b(?!es)|^draw a box around\b",
    "point": r"^(point (to|at|out)|where should (the robot|i) (take hold of|grasp|grip))\b",
    "progress": r"^(how far along|how much (progress|of the task)|what is the (task )?progress)\b",
    "metres": r"^(how far (is|are|away|apart|from)|how many met(re|er)s|what is the distance)\b",
    "count": rf"^(how many\b(?! ({_UNITS}))|count the )",
}


def infer_answer_type(question: str) -> AnswerType:
    """Return the answer type of `question`, or `text` if it has several parts or matches no pattern."""
    sentences = [
        _POLITE_PREFIX.sub("", s) for s in re.split(r"(?<=[.?!]) ", " ".join(question.casefold().split()))
    ]
    questions = [sentence for sentence in sentences if sentence.endswith("?")] or sentences[-1:]
    if len(questions) > 1 or re.search(r"\b(and|then) (why|what|where|which|how)\b", questions[0]):
        return "text"
    return next(
        (answer_type for answer_type, pattern in _TYPE_PATTERNS.items() if re.search(pattern, questions[0])),
        "text",
    )
