"""Writes review.html, on which a user checks sample questions against their frames."""

from collections import Counter
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, get_args

import numpy as np
from PIL import Image, ImageOps

from groundplan.io.atomic_writes import write_atomically
from groundplan.pages import render_page
from groundplan.vision.depth import decode_depth
from groundplan.vision.frames import Frame
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.vision.balancing import group_by
from groundplan_training.vision.frame_store import FrameStore
from groundplan_training.vision.recipe import VisionRecipe
from groundplan_training.vision.samples import Family, Sample
from groundplan_training.vision.scoring import parse_reply_value

_CARDS_PER_TYPE, _MAX_IMAGE_SIDE = 4, 384
_NEAR_COLOUR, _MIDDLE_COLOUR, _FAR_COLOUR = "#ffe866", "#21918c", "#3b1470"


class CaptionedImage(NamedTuple):
    """An image as a data URL, with its caption."""

    url: str
    caption: str


class ReviewCard(NamedTuple):
    """One sample on the page, with its images and the point or box to draw on them."""

    sample: Sample
    pictures: list[CaptionedImage]
    point: Any
    box: Any
    """The answer's box, or the region within which a point is correct."""


class QuestionTypeSummary(NamedTuple):
    """Sample counts, outcome distribution and example cards of one question type."""

    name: str
    total: int
    model_labelled: int
    outcomes: list[tuple[str, int]]
    cards: list[ReviewCard]


def write_review(
    run_paths: RunPaths[VisionRecipe], samples: Sequence[Sample], dropped: Mapping[str, int] | None = None
) -> Path:
    """Write review.html for `samples` under `run_paths`, and return its path.

    `dropped` counts the discarded items by cause.
    """
    frame_store, families = (
        FrameStore(run_paths.root),
        {family: list[QuestionTypeSummary]() for family in get_args(Family)},
    )
    for group in group_by(sorted(samples, key=lambda s: s.kind), lambda s: (s.family, s.kind)):
        rng = Random(f"{run_paths.recipe.seed}/{group[0].kind}")
        families[group[0].family].append(
            QuestionTypeSummary(
                group[0].kind,
                len(group),
                sum(sample.origin == "model" for sample in group),
                Counter(sample.outcome for sample in group).most_common(),
                [_build_card(sample, frame_store) for sample in _select_diverse_samples(group, rng)],
            )
        )
    page = render_page(
        __package__,
        "review.html",
        name=run_paths.recipe.name,
        families=families,
        origins=Counter(sample.origin for sample in samples),
        episodes=len({sample.episode for sample in samples}),
        dropped=Counter(dropped).most_common(),
    )
    with write_atomically(path := run_paths.root / "review.html") as temporary_path:
        temporary_path.write_text(page, "utf-8")
    return path


def _select_diverse_samples(samples: list[Sample], rng: Random) -> list[Sample]:
    """Return up to `_CARDS_PER_TYPE` samples, preferring one of each origin, then one of each outcome."""
    shuffled = rng.sample(samples, len(samples))
    origins = [group[0] for group in group_by(shuffled, lambda sample: sample.origin)]
    outcomes = [group[0] for group in group_by(shuffled, lambda sample: sample.outcome)]
    return list({id(s): s for s in (*origins, *outcomes, *shuffled[:_CARDS_PER_TYPE])}.values())[
        :_CARDS_PER_TYPE
    ]


def _build_card(sample: Sample, frame_store: FrameStore) -> ReviewCard:
    captions = ["earlier"] * (len(sample.frames) - 1) + ["now" if len(sample.frames) > 1 else ""]
    images = [
        CaptionedImage(_encode_data_url(frame_store.load_frame(name)), text)
        for name, text in zip(sample.frames, captions, strict=True)
    ]
    images += [_render_depth(frame_store.load_frame(sample.depth))] if sample.depth else []
    value, answer_type = parse_reply_value(sample.answer, sample), sample.question.type
    return ReviewCard(
        sample,
        images,
        value if answer_type == "point" else None,
        value if answer_type == "box" else sample.region,
    )


def _render_depth(encoded: Image.Image) -> CaptionedImage:
    """Render the model's depth encoding with a colour map that a person can read."""
    metres = decode_depth(np.asarray(encoded))
    near, far = np.percentile(metres[metres > 0], (2, 90)) if metres.any() else (0, 0)
    shades = Image.fromarray(np.interp(metres, (near, far), (0, 255)).astype(np.uint8))
    colours = (
        np.asarray(ImageOps.colorize(shades, _NEAR_COLOUR, _FAR_COLOUR, _MIDDLE_COLOUR))
        * (metres > 0)[..., None]
    )
    return CaptionedImage(
        _encode_data_url(Image.fromarray(colours)), f"depth: yellow {near:.2f} m, violet {far:.2f} m"
    )


def _encode_data_url(image: Image.Image) -> str:
    image.thumbnail((_MAX_IMAGE_SIDE, _MAX_IMAGE_SIDE))
    image.save(file := BytesIO(), "JPEG", quality=90, subsampling=0)
    return str(Frame(file.getvalue(), "image/jpeg", *image.size).to_message_part()["image_url"]["url"])
