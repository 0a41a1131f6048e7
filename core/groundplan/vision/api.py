"""The request and the response of `POST /v1/ask`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from groundplan import api
from groundplan.errors import create_field_error
from groundplan.vision.answer_types import infer_answer_type
from groundplan.vision.answers import AnswerValue
from groundplan.vision.frames import MAX_FRAMES
from groundplan.vision.questions import AnswerType, Question

_Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=4000)]
_Choice = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]

_RED_SQUARE = (
    "iVBORw0KGgoAAAANSUhEUgAAACAAAAAgAQMAAABJtOi3AAAABlBMVEX/////AADrWueTAAAAF0lEQVR4"
    "2mNgIBb8/8/AxMDAQCWCWAAA9BUCHTVYa/EAAAAASUVORK5CYII="
)
EXAMPLE_REQUEST = {"frames": [f"data:image/png;base64,{_RED_SQUARE}"], "question": "Is the square red?"}


def _normalize_answer_type(value: Any) -> Any:
    return value.strip().lower().replace("meters", "metres") if isinstance(value, str) else value


class AskRequest(api.Body):
    """A question about one or more camera frames."""

    frames: list[str] = Field(
        min_length=1,
        max_length=MAX_FRAMES,
        description="Oldest first. PNG, JPEG or WebP, each as a data URL or bare base64",
    )
    depth: str | None = Field(None, description="A PNG: 16 bits in millimetres, or the 24-bit encoding")
    task: _Text = Field("", description="What the robot is doing")
    question: _Text = Field(min_length=1)
    type: Annotated[AnswerType | None, BeforeValidator(_normalize_answer_type)] = Field(
        None, description="The answer type. By default, inferred from the question's wording"
    )
    choices: list[_Choice] = Field([], max_length=100, description="The allowed answers")

    def to_question(self) -> Question:
        """Return the `Question`, inferring its type if needed.

        Raises `InvalidRequest` if `choices` conflicts.
        """
        answer_type = self.type or ("choice" if self.choices else infer_answer_type(self.question))
        if (answer_type == "choice") != bool(self.choices):
            raise create_field_error(
                "choices", "required for type=choice, and not allowed for any other type"
            )
        return Question(self.question, answer_type, self.choices, self.task)


class AskResponse(api.SourcedResponse):
    """The vision model's typed answer and its reason."""

    reason: str = Field(description="The model's explanation; empty if it gave none")
    answer: AnswerValue = Field(
        description="By `type`: text or a choice; true or false; a count; metres; progress from 0 to 1; "
        "a point [x, y] or a box [left, top, right, bottom], as fractions from 0 to 1 of the last frame's "
        "width and height, from its top left corner"
    )
    type: AnswerType
