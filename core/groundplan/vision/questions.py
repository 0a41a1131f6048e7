"""Prompt format of visual questions. Training and serving must use identical wording."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

AnswerType = Literal["text", "yes_no", "choice", "count", "metres", "point", "box", "progress"]

COORDINATE_SCALE = 1000
"""Models write coordinates from 0 to this value, from the top left corner, as Qwen3-VL was trained to."""

_TYPE_HINTS: dict[AnswerType, str] = {
    "yes_no": "Answer yes or no.",
    "count": "Answer with a number.",
    "metres": "Answer in metres.",
    "point": f"Answer [x, y] from 0 to {COORDINATE_SCALE}.",
    "box": f"Answer [left, top, right, bottom] from 0 to {COORDINATE_SCALE}.",
    "progress": "Answer from 0 to 1.",
}
_FORMAT_INSTRUCTION = "Write <reason>why</reason><answer>what</answer>."


class Question(NamedTuple):
    """A question about frames, with its answer type, choices and task context."""

    text: str
    type: AnswerType = "text"
    choices: Sequence[str] = ()
    task: str = ""

    def format_prompt(self, *, has_depth: bool = False, reasoned: bool = True) -> str:
        """Return the prompt text, which follows the frames (oldest first) and any depth map.

        `has_depth` declares the last image a depth map. `reasoned` requests `<reason>` and `<answer>` tags.
        """
        lines = (
            "The last image is a depth map." if has_depth else "",
            f"Task: {self.task}" if self.task else "",
            self.text,
            f"Options: {' | '.join(self.choices)}" if self.choices else _TYPE_HINTS.get(self.type, ""),
            _FORMAT_INSTRUCTION if reasoned else "",
        )
        return "\n".join(filter(None, lines))


def build_success_question(task: str, step: str) -> Question:
    """Return the yes/no question of Inner Monologue's success detector, for `step` of `task`."""
    return Question(f"Is this step done: {step}", "yes_no", task=task)


def build_next_step_question(task: str, steps: Sequence[str]) -> Question:
    """Return PaLM-E's question: which of `steps` to execute next for `task`.

    The choices are sorted, as in training, so that their order carries no information.
    """
    return Question("Which step should the robot work on now?", "choice", sorted(set(steps)), task)


def format_tagged_reply(reason: str, answer: str) -> str:
    """Return `reason` and `answer` in the tagged reply format."""
    return f"<reason>{reason}</reason><answer>{answer}</answer>"
