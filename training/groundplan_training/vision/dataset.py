"""Stage 2: balanced training and test sets, from disjoint episodes."""

import logging
from collections.abc import Sequence
from random import Random

from groundplan.errors import create_field_error
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.vision.balancing import select_balanced_samples
from groundplan_training.vision.frame_store import FrameStore
from groundplan_training.vision.models import load_processor
from groundplan_training.vision.recipe import VisionRecipe
from groundplan_training.vision.samples import TEACHER_QUESTION_PREFIX, Sample
from groundplan_training.vision.training_spec import count_sample_tokens

_MAX_REPEATS = 4  # An episode yields about ten scene questions per decision question.
_log = logging.getLogger(__name__)


def split_samples(recipe: VisionRecipe, samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Return the balanced training and test sets of `samples`, with the sizes and seed of `recipe`.

    An episode keeps its split when others are added, unless a split would otherwise be empty.

    Raises:
        InvalidRequest: Either set is empty.
    """
    random_values = {
        name: Random(f"{recipe.seed}/held out/{name}").random() for name in {s.episode for s in samples}
    }
    episodes = sorted(random_values, key=random_values.__getitem__)
    held_out_count = sum(value < recipe.held_out for value in random_values.values())
    held_out = set(episodes[: min(max(held_out_count, 1), len(episodes) - 1)])
    training_candidates = (s for s in samples if s.episode not in held_out)
    # A teacher-written question occurs once and may reveal its answer, which the blind baseline cannot
    # detect.
    test_candidates = (
        s for s in samples if s.episode in held_out and not s.kind.startswith(TEACHER_QUESTION_PREFIX)
    )
    training_samples = select_balanced_samples(
        training_candidates, recipe.questions, Random(recipe.seed), _MAX_REPEATS
    )
    test_samples = select_balanced_samples(test_candidates, recipe.test.count, Random(recipe.seed))
    if not training_samples or not test_samples:
        raise create_field_error(
            "sources",
            f"{len(episodes)} episodes ({len(held_out)} held out) yield no balanced "
            f"{'test' if training_samples else 'training'} questions; add episodes or change `held_out`",
        )
    return training_samples, test_samples


def filter_by_context_length(run_paths: RunPaths[VisionRecipe], samples: Sequence[Sample]) -> list[Sample]:
    """Return the `samples` whose images, question and reasoned reply fit the context length of the recipe in
    `run_paths`.

    Raises:
        InvalidRequest: No sample fits.
    """
    lengths = count_sample_tokens(
        load_processor(run_paths.initial_weights), FrameStore(run_paths.root), samples, reasoned=True
    )
    kept = [
        sample for sample, length in zip(samples, lengths, strict=True) if length <= run_paths.recipe.context
    ]
    if not kept:
        raise create_field_error(
            "context", "no question fits with its frames; increase it or decrease `frame_size`"
        )
    if len(kept) < len(samples):
        _log.warning("%d questions exceed the context length and are excluded.", len(samples) - len(kept))
    return kept
