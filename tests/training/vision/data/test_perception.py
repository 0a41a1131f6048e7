import numpy as np
import pytest

from groundplan.errors import InvalidRequest
from groundplan_training.vision.recorded.objects import create_box_object
from groundplan_training.vision.recorded.settings import LeRobotConfig
from groundplan_training.vision.recording import View
from groundplan_training.vision.sources import collect_samples
from training.vision.data.support import build_recorded_episode, create_vision_run_paths, write_dataset

pytestmark = pytest.mark.slow


def create_perception(**models):
    from groundplan_training.vision.recorded.perception import Perception

    return Perception(LeRobotConfig(lerobot=".", **models), has_depth=False)


def save_tiny_detector(directory, certainty):
    """Save a tiny detector whose output is fixed to one cup at the centre, and return its path."""
    import torch
    import transformers

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.YolosConfig(
        **sizes, image_size=[64, 64], num_detection_tokens=1, id2label={0: "cup"}
    )
    model = transformers.YolosForObjectDetection(config).requires_grad_(False)
    for head, bias in ((model.class_labels_classifier, [certainty, 0.0]), (model.bbox_predictor, [0.0] * 4)):
        head.layers[-1].weight.zero_()
        head.layers[-1].bias.copy_(torch.tensor(bias))
    model.save_pretrained(directory)
    transformers.YolosImageProcessorPil(size={"height": 64, "width": 64}).save_pretrained(directory)
    return str(directory)


@pytest.mark.parametrize(("certainty", "boxes"), [(5.0, {("[250, 250, 750, 750]", "model")}), (0.0, set())])
def test_only_confident_detection_becomes_object(tmp_path, certainty, boxes):
    root = write_dataset(tmp_path / "dataset", [build_recorded_episode(0)])
    run_paths = create_vision_run_paths(
        tmp_path, {"lerobot": root, "detector": save_tiny_detector(tmp_path / "model", certainty)}
    )
    assert {(s.answer, s.origin) for s in collect_samples(run_paths).samples if s.kind == "box"} == boxes


def test_model_load_error_names_field(tmp_path):
    with pytest.raises(InvalidRequest, match="depth_model: cannot load"):
        create_perception(depth_model=str(tmp_path))


def test_sam_refines_box_and_zoedepth_predicts_metric_depth():
    episode = build_recorded_episode(0)
    view = View(episode.pixels[0], objects=[create_box_object("bowl", [0.36, 0.58, 0.66, 0.88], (96, 128))])
    view = create_perception(
        segmenter="facebook/sam-vit-base", depth_model="Intel/zoedepth-nyu-kitti"
    ).annotate_view(view)
    (bowl,), expected_mask = view.objects, episode.ids[0] == 2
    assert (bowl.is_boxed, view.origin, view.depth.shape) == (False, "model", (96, 128))
    assert (bowl.mask & expected_mask).sum() / (bowl.mask | expected_mask).sum() > 0.85
    assert 0.1 < np.median(view.depth) < 16
