import sys
from types import SimpleNamespace

import numpy as np
import pytest

from groundplan.errors import Unavailable
from groundplan.vision.answer_types import infer_answer_type
from groundplan_training.vision.frame_store import FrameStore
from groundplan_training.vision.scoring import parse_reply_value
from groundplan_training.vision.sources import collect_samples
from training.vision.data.support import create_vision_run_paths

ROLLOUTS_MODULE = "groundplan_training.vision.simulated.rollouts"


def test_rollout_labels_match_frames(tmp_path):
    run_paths = create_vision_run_paths(
        tmp_path, {"metaworld": ["drawer-open"], "episodes": 1}, frame_size=128
    )
    samples = collect_samples(run_paths).samples
    assert {s.family for s in samples} == {"static", "spatial", "dynamics", "decision"}
    assert {s.origin for s in samples} == {"simulator"}
    # A training question sent without an answer type must be inferred to have its training type.
    assert [
        q.text for s in samples if not (q := s.question).choices and infer_answer_type(q.text) != q.type
    ] == []

    def get_drawer_samples(kind):
        return [s for s in samples if s.kind == kind and "drawer" in s.question.text]

    states, progress = get_drawer_samples("state"), [float(s.answer) for s in samples if s.kind == "progress"]
    assert (states[0].answer, states[-1].answer) == ("no", "yes")
    assert (progress[0], progress[-1], progress) == (0, 1, sorted(progress))
    assert 0.6 < float(get_drawer_samples("distance")[0].answer) < 1.1
    x, y = parse_reply_value((first := get_drawer_samples("point")[0]).answer, first)
    red, green, blue = np.asarray(FrameStore(run_paths.root).load_frame(first.frames[0]), int)[
        int(y * 128), int(x * 128)
    ]
    assert green > max(red, blue) + 20  # The drawer is green.


def test_rendering_resumes_from_interrupted_task(tmp_path, monkeypatch):
    rendered_tasks = []

    def generate_fake_rollouts(name, *_):
        rendered_tasks.append(name)
        if len(rendered_tasks) == 2:
            raise InterruptedError
        return iter(())

    monkeypatch.setitem(
        sys.modules, ROLLOUTS_MODULE, SimpleNamespace(generate_rollouts=generate_fake_rollouts)
    )
    run_paths = create_vision_run_paths(tmp_path, {"metaworld": ["push", "door-open"], "episodes": 1})
    with pytest.raises(InterruptedError):
        collect_samples(run_paths)
    collect_samples(run_paths)
    assert rendered_tasks == ["push", "door-open", "door-open"]
    assert not list(run_paths.root.rglob("*.part"))


def test_simulator_import_error_names_required_packages(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, ROLLOUTS_MODULE, None)
    with pytest.raises(Unavailable, match="libegl1"):
        collect_samples(create_vision_run_paths(tmp_path, {"metaworld": ["push"], "episodes": 1}))


def test_rollouts_stop_if_the_expert_always_fails(monkeypatch):
    simulator = SimpleNamespace(record_episode=lambda _: None, close=lambda: None)
    monkeypatch.setattr(f"{ROLLOUTS_MODULE}._TaskSimulator", lambda *_: simulator)
    with pytest.raises(Unavailable, match="0 usable episodes in 140 attempts; 2 are required"):
        list(sys.modules[ROLLOUTS_MODULE].generate_rollouts("drawer-open", 2, 128, 0))
