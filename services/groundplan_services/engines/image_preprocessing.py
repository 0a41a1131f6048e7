"""Converts frames to the inputs of a transformers model: pixel tensors and placeholder tokens."""

import hashlib
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from groundplan.vision.frames import Frame
from groundplan_services.protocol import create_request_error
from groundplan_services.vision import VisionConfig, load_rgb_image


class ImageSpan(NamedTuple):
    """One preprocessed image, which occupies the prompt tokens from `start` up to `end`."""

    start: int
    end: int
    content_id: int
    """Hash of the image content. Negative, so that it never equals a token id."""
    inputs: dict[str, torch.Tensor]
    """Model inputs for the forward pass that contains the image's tokens."""


class ImageInputs(NamedTuple):
    """The preprocessed images of one prompt, and the position ids that they imply."""

    images: Sequence[ImageSpan] = ()
    positions: torch.Tensor | None = None
    """Time, row and column of each token of the prompt, if the model has M-RoPE."""
    position_offset: int = 0
    """Position id minus token index, for tokens after the prompt."""

    def build_cache_key(self, prompt: list[int]) -> list[int]:
        """Return `prompt` with each image's tokens replaced by its `content_id`.

        All images share the same placeholder tokens, so prefixes must be compared by this key.
        """
        cache_key = list(prompt)
        for start, end, content_id, _ in self.images:
            cache_key[start:end] = [content_id] * (end - start)
        return cache_key


class ImagePreprocessor:
    """Wraps the image processor of the vision-language model in `directory`."""

    def __init__(self, directory: str, vision: VisionConfig) -> None:
        from transformers import AutoProcessor
        from transformers.models.auto.image_processing_auto import AutoImageProcessor

        self._vision = vision
        self._has_grid = vision.family != "idefics3"
        # Qwen's full processor requires torchvision, for videos.
        processor_class: Any = AutoImageProcessor if self._has_grid else AutoProcessor
        self._processor = processor_class.from_pretrained(directory, trust_remote_code=False)
        self._lock = threading.Lock()

    def preprocess_images(self, prompt: list[int], frames: Sequence[Frame]) -> tuple[list[int], ImageInputs]:
        """Return `prompt` with its image tokens expanded, and the model inputs for `frames`.

        `prompt` has one image token per frame. This call blocks.
        """
        tokens: list[int] = []
        images, remaining_frames = [], iter(frames)
        for token in prompt:
            if token != self._vision.image_token:
                tokens.append(token)
                continue
            frame = next(remaining_frames)
            image_tokens, inputs = self._process_frame(frame)
            content_id = -1 - int.from_bytes(hashlib.sha256(frame.content).digest()[:16])
            images.append(ImageSpan(len(tokens), len(tokens) + len(image_tokens), content_id, inputs))
            tokens += image_tokens
        return tokens, self._assign_grid_positions(len(tokens), images) if self._has_grid else ImageInputs(
            images
        )

    def _process_frame(self, frame: Frame) -> tuple[list[int], dict[str, torch.Tensor]]:
        text_arguments = (
            {} if self._has_grid else {"text": self._processor.image_token, "add_special_tokens": False}
        )
        try:
            with self._lock:
                processed = self._processor(
                    images=[load_rgb_image(frame)],
                    return_tensors="pt",
                    **text_arguments | self._vision.processor_args,
                )
        except ValueError as error:
            raise create_request_error(
                f"the model's processor rejected an image: {error}", "messages"
            ) from None
        inputs = {name: processed[name] for name in processed if name.startswith(("pixel_", "image_grid"))}
        if self._has_grid:
            rows, columns = self._get_grid_size(inputs)
            return [self._vision.image_token] * (rows * columns), inputs
        return processed["input_ids"][0].tolist(), inputs

    def _get_grid_size(self, inputs: dict[str, torch.Tensor]) -> list[int]:
        return [int(side) // self._processor.merge_size for side in inputs["image_grid_thw"][0, 1:]]

    def _assign_grid_positions(self, length: int, images: Sequence[ImageSpan]) -> ImageInputs:
        """Compute M-RoPE position ids.

        An image advances the position by the token count of its longer side.
        """
        positions, position_offset = torch.arange(length).repeat(3, 1), 0
        for start, end, _, inputs in images:
            rows, columns = self._get_grid_size(inputs)
            grid = torch.cartesian_prod(torch.arange(1), torch.arange(rows), torch.arange(columns))
            positions[:, start:end] = start + position_offset + grid.T
            position_offset += max(rows, columns) - (end - start)
            positions[:, end:] = torch.arange(end, length) + position_offset
        return ImageInputs(images, positions, position_offset)
