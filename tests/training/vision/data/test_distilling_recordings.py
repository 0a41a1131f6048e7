import pytest

from training.vision.data.support import build_recorded_episode, write_dataset


@pytest.mark.slow
def test_student_is_distilled_from_recorded_episodes(tmp_path):
    from support.vision_distillation import distill_small_recipe
    from support.vision_models import make_tiny_idefics

    root = write_dataset(
        tmp_path / "dataset", list(map(build_recorded_episode, range(12))), "v3.0", "av1", subtasks="index"
    )
    (base := tmp_path / "base").mkdir()
    report = distill_small_recipe(
        "cpu-vision",
        make_tiny_idefics(base),
        tmp_path / "run",
        "shrink={layers: 1, vocabulary: 400, encoder_layers: 1}",
        f"sources=[{{lerobot: {root}, things: {{1: red block, 2: bowl, 3: cup}}}}]",
    )
    assert set(report["stages"][-1]["families"]) == {"static", "spatial", "dynamics", "decision"}
    assert "from the recording" in (tmp_path / "run" / "review.html").read_text()
