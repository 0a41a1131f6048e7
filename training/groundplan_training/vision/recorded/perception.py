"""Perception models that supply what a dataset lacks: boxes, masks and metric depth."""

from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from groundplan.errors import create_field_error
from groundplan.vision.depth import FARTHEST_M
from groundplan_training.vision.geometry import compute_bounding_box
from groundplan_training.vision.recorded.objects import create_box_object
from groundplan_training.vision.recorded.settings import LeRobotConfig
from groundplan_training.vision.recording import View

_CONFIDENT_SCORE, _MIN_DETECTION_SCORE = 0.7, 0.2  # thresholds on a detection's score
_MIN_PREDICTED_IOU = 0.8  # SAM's estimate of the IoU with the true mask
_MIN_BOX_COVERAGE, _MIN_MASK_CONTAINMENT = 0.25, 0.8  # fractions of the box and of the mask
_METRIC_MODEL_TYPES = ("zoedepth", "glpn", "depth_pro")


class _PerceptionModel:
    def __init__(self, field: str, name: str, model_class: Any) -> None:
        try:
            self.processor = transformers.AutoProcessor.from_pretrained(name)
            self.model = (
                model_class.from_pretrained(name).to("cuda" if torch.cuda.is_available() else "cpu").eval()
            )
        except (OSError, ValueError, ImportError) as error:
            raise create_field_error(
                field, f"cannot load {name}: {' '.join(str(error).split())[:300]}"
            ) from None

    @torch.inference_mode()
    def run_inference(self, view: View, processor_options: dict[str, Any], **options: Any) -> tuple[Any, Any]:
        """Return the inputs and outputs of the model for `view`.

        `processor_options` go to the processor and `options` to the model.
        """
        inputs = self.processor(images=Image.fromarray(view.pixels), return_tensors="pt", **processor_options)
        return inputs, self.model(**inputs.to(self.model.device), **options)


class Perception:
    """The detector, segmenter and depth model that `settings` names. The depth model is skipped if
    `has_depth`.

    All models are loaded on construction, so that an invalid name fails before any work is done.
    """

    def __init__(self, settings: LeRobotConfig, *, has_depth: bool) -> None:
        def load_optional_model(field: str, model_class: Any) -> _PerceptionModel | None:
            return _PerceptionModel(field, name, model_class) if (name := getattr(settings, field)) else None

        self._detector = load_optional_model("detector", transformers.AutoModelForObjectDetection)
        self._segmenter = load_optional_model("segmenter", transformers.SamModel)
        self._depth_estimator = (
            None
            if has_depth
            else load_optional_model("depth_model", transformers.AutoModelForDepthEstimation)
        )
        config = self._depth_estimator.model.config if self._depth_estimator else None
        is_metric = getattr(config, "depth_estimation_type", None) == "metric"
        if config and not (is_metric or config.model_type in _METRIC_MODEL_TYPES):
            raise create_field_error(
                "depth_model", f"{settings.depth_model} predicts relative depth; metric depth is required"
            )
        self._seen_categories: set[str] = set()

    def annotate_view(self, view: View) -> View:
        """Return `view` with the objects, masks and depth that the configured models predict."""
        if self._detector:
            view = self._detect_objects(view, self._detector)
        if self._segmenter and view.objects:
            view = self._segment_objects(view, self._segmenter)
        if self._depth_estimator and view.objects:  # Every depth question refers to an object.
            view = self._estimate_depth(view, self._depth_estimator)
        return view

    def _detect_objects(self, view: View, network: _PerceptionModel) -> View:
        """Detect the objects in `view`.

        A category with an uncertain detection is neither present nor absent, since its count is unknown.
        """
        result = network.processor.post_process_object_detection(
            network.run_inference(view, {})[1], _MIN_DETECTION_SCORE
        )[0]
        categories = [network.model.config.id2label[label] for label in result["labels"].tolist()]
        uncertain_categories = {
            category
            for category, score in zip(categories, result["scores"], strict=True)
            if score < _CONFIDENT_SCORE
        }
        pairs = zip(categories, result["boxes"].tolist(), strict=True)
        objects = [
            create_box_object(category, box, view.pixels.shape)
            for category, box in pairs
            if category not in uncertain_categories
        ]
        self._seen_categories |= {scene_object.category for scene_object in objects}
        return view._replace(
            objects=objects, absent_categories=sorted(self._seen_categories - set(categories)), origin="model"
        )

    def _segment_objects(self, view: View, network: _PerceptionModel) -> View:
        """Replace boxes with predicted masks. An object whose mask is unreliable keeps its box."""
        if not all(scene_object.mask.any() for scene_object in view.objects):
            return view
        height, width = view.pixels.shape[:2]
        boxes = [
            np.multiply(compute_bounding_box(scene_object.mask), (width, height) * 2).tolist()
            for scene_object in view.objects
        ]
        inputs, outputs = network.run_inference(view, {"input_boxes": [boxes]}, multimask_output=False)
        sizes = inputs["original_sizes"].cpu(), inputs["reshaped_input_sizes"].cpu()
        masks = network.processor.post_process_masks(outputs.pred_masks.cpu(), *sizes)[0][:, 0].numpy()
        objects = []
        for scene_object, mask, score in zip(
            view.objects, masks, outputs.iou_scores.flatten().tolist(), strict=True
        ):
            intersection = (mask & scene_object.mask).sum()
            matches_box = intersection >= max(
                _MIN_BOX_COVERAGE * scene_object.mask.sum(), _MIN_MASK_CONTAINMENT * mask.sum()
            )
            objects.append(
                scene_object._replace(mask=mask, is_boxed=False)
                if matches_box and score >= _MIN_PREDICTED_IOU
                else scene_object
            )
        return view._replace(objects=objects)

    def _estimate_depth(self, view: View, network: _PerceptionModel) -> View:
        height, width = view.pixels.shape[:2]
        if (
            network.model.config.model_type == "zoedepth"
        ):  # Its own removal of the padding requires torchvision.
            predicted = network.run_inference(view, {"do_pad": False})[1].predicted_depth[0]
        else:
            result = network.processor.post_process_depth_estimation(
                network.run_inference(view, {})[1], [(height, width)]
            )
            predicted = result[0]["predicted_depth"]
        image = Image.fromarray(predicted.float().cpu().numpy())
        depth = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
        return view._replace(depth=np.where((depth > 0) & (depth < FARTHEST_M), depth, 0), origin="model")
