from collections import Counter
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import floats
from msgspec.structs import replace

from groundplan.vision.depth import FARTHEST_M, STEP_M, decode_depth, encode_depth
from groundplan.vision.questions import Question
from groundplan_training.vision.balancing import select_balanced_samples
from groundplan_training.vision.families.dynamics import (
    generate_decision_questions,
    generate_dynamics_questions,
)
from groundplan_training.vision.geometry import compute_bounding_box, compute_centre, compute_depth_statistics
from groundplan_training.vision.motion import segment_phases
from groundplan_training.vision.recorded.steps import segment_by_gripper, segment_by_labels
from groundplan_training.vision.recording import Recording, Step
from groundplan_training.vision.sample_generation import select_frames
from groundplan_training.vision.samples import Sample
from training.vision.data.support import build_recorded_episode

RECORDING = Recording("one", "tidy", 100, [Step("reach", 0), Step("lift", 40)], 80, list)


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(arrays(np.float32, (4, 5), elements=floats(2**-10, FARTHEST_M - 2**-10, width=32)))
def test_depth_encoding_round_trips(metres):
    decoded = decode_depth(pixels := encode_depth(metres))
    assert np.abs(decoded - metres).max() <= STEP_M / 2
    assert np.array_equal(encode_depth(decoded), pixels)


def test_invalid_depth_encodes_as_zero():
    assert not encode_depth(np.array([[0, -1, np.nan, np.inf, FARTHEST_M]])).any()


def test_depth_statistics_ignore_missing_values_and_outliers():
    depth, mask = np.tile(np.linspace(1, 2, 41, dtype=np.float32), (41, 1)), np.ones((41, 41), bool)
    depth[0], depth[40, 20] = 0, 9
    assert compute_depth_statistics(depth, mask) == pytest.approx((1.5, 1.05, 1.5, 1.95), abs=0.01)
    assert compute_depth_statistics(0 * depth, mask) is None


def test_sparse_mask_or_box_uses_only_centre_depth():
    depth = np.tile(np.linspace(1, 2, 41, dtype=np.float32), (41, 1))
    assert compute_depth_statistics(depth, np.eye(41, dtype=bool)) == (1.5,) * 4
    assert compute_depth_statistics(depth, np.ones((41, 41), bool), is_boxed=True) == (1.5,) * 4


def test_centre_of_ring_mask_lies_on_mask():
    ring = np.zeros((10, 20), bool)
    ring[2:8, 4:16], ring[3:7, 5:15] = True, False
    x, y = compute_centre(ring)
    assert (ring[int(y * 10), int(x * 20)], compute_bounding_box(ring)) == (True, [0.2, 0.2, 0.8, 0.8])


def test_phase_segmentation_tolerates_noise():
    state = build_recorded_episode(0).state + np.random.default_rng(0).normal(0, 0.0005, (40, 4))
    phases = segment_phases(state[:, :3], state[:, 3] / 0.08, RECORDING.directions)
    assert [phase.move for phase in phases] == [
        "move forward",
        "close the gripper",
        "move left",
        "keep still",
    ]
    assert [phase.start for phase in phases] == pytest.approx([0, 10, 20, 30], abs=1)
    assert [phase.end for phase in phases] == [*(phase.start for phase in phases[1:]), 40]
    assert [draft.answer for draft in generate_decision_questions(RECORDING, 25, phases)] == ["move left"]


@pytest.mark.parametrize(
    ("frame", "progress", "done", "upcoming"),
    [
        (0, "0", ["no", "no"], ["reach"]),
        (39, "0.5", [], []),
        (48, "0.6", ["yes", "no"], ["lift"]),
        (99, "1", ["yes", "yes"], []),
    ],
)
def test_step_questions_are_omitted_near_boundary(frame, progress, done, upcoming):
    drafts = list(generate_dynamics_questions(RECORDING, frame, [], []))
    answers = [
        [draft.answer for draft in drafts if draft.kind == kind] for kind in ("progress", "done", "next")
    ]
    assert answers == [[progress], done, upcoming]


def test_frames_are_selected_on_both_sides_of_boundary():
    first, before, boundary, after, last = select_frames(RECORDING, 0, Random(0))
    assert (first, boundary, last) == (0, 40, 99)
    assert 32 <= before <= 36 < 44 <= after <= 48


def test_unlabelled_frames_belong_to_next_step():
    assert segment_by_labels(["", "a", "", "a", "", "b", "b", ""]) == ([("a", 0), ("b", 4)], 7)


def test_gripper_noise_creates_no_steps():
    assert segment_by_gripper(0.9 + 0.05 * np.random.default_rng(0).random(100), 99) == []
    assert [step.start for step in segment_by_gripper(np.repeat([1, 0.6, 1], 30), 89)] == [0, 30, 60]


def test_balancing_equalizes_outcomes_and_families_and_drops_single_outcome_topics():
    sample = Sample("one", "static", "kind", Question(""), "", "", (), "simulator", "", "")
    counts = {("static", "a", "yes"): 90, ("static", "a", "no"): 30, ("static", "b", "yes"): 50}
    counts |= {("decision", "c", "up"): 200, ("decision", "c", "down"): 200}
    samples = [replace(sample, family=f, topic=t, outcome=o) for f, t, o in Counter(counts).elements()]
    chosen = Counter((s.topic, s.outcome) for s in select_balanced_samples(samples, 40, Random(0)))
    assert chosen == {("a", "yes"): 10, ("a", "no"): 10, ("c", "up"): 10, ("c", "down"): 10}
