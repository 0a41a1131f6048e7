"""Questions about the static scene: existence, state, count, location and attribute."""

from collections.abc import Iterator

from groundplan.vision.questions import Question
from groundplan_training.vision.families.drafts import (
    QuestionDraft,
    format_coordinates,
    format_name_list,
    format_yes_no,
)
from groundplan_training.vision.geometry import compute_centre
from groundplan_training.vision.recording import View, VisibleObject

_SIDES = ("left", "middle", "right")
_BORDER_MARGIN = 0.1  # as a fraction of one third of the frame width


def generate_static_questions(view: View) -> Iterator[QuestionDraft]:
    """Yield existence and count questions for each category in `view`, and state, colour and location
    questions for each object.
    """
    for category in dict.fromkeys(
        [*(scene_object.category for scene_object in view.objects), *view.absent_categories]
    ):
        names = [scene_object.name for scene_object in view.objects if scene_object.category == category]
        reason = f"I see {format_name_list(names)}." if names else f"I see no {category}."
        singular = f"{'an' if category[0] in 'aeiou' else 'a'} {category}"
        yield QuestionDraft(
            "existence",
            Question(f"Is there {singular} in view?", "yes_no"),
            format_yes_no(bool(names)),
            reason,
            [f"Can you see {singular}?", f"Is there {singular}?"],
        )
        plural = f"{category}es" if category.endswith(("s", "x", "ch", "sh")) else f"{category}s"
        yield QuestionDraft(
            "count",
            Question(f"How many {plural} are there?", "count"),
            str(len(names)),
            reason,
            [f"How many {plural} can you see?", f"Count the {plural}."],
        )
    for scene_object in view.objects:
        yield from _generate_object_questions(scene_object)


def _generate_object_questions(scene_object: VisibleObject) -> Iterator[QuestionDraft]:
    name, centre = scene_object.name, compute_centre(scene_object.mask)
    location_reason = f"The {name} is at {format_coordinates(centre)}."
    for state, holds in scene_object.states.items():
        yield QuestionDraft(
            "state",
            Question(f"Is the {name} {state}?", "yes_no"),
            format_yes_no(holds),
            location_reason,
            [f"Is the {name} {state} now?"],
        )
    if scene_object.colour:
        yield QuestionDraft(
            "attribute",
            Question(f"What colour is the {name}?"),
            scene_object.colour,
            location_reason,
            [f"What color is the {name}?", f"Which colour does the {name} have?"],
        )
    horizontal_position = centre[0] * len(_SIDES)
    if min(abs(horizontal_position - 1), abs(horizontal_position - 2)) > _BORDER_MARGIN:
        yield QuestionDraft(
            "location",
            Question(f"In which part of the frame is the {name}?", "choice", _SIDES),
            _SIDES[int(horizontal_position)],
            location_reason,
            [f"Where is the {name}?"],
        )
