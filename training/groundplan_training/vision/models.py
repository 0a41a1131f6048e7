"""Loads a vision-language model with everything frozen except its language model."""

from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.modeling_outputs import BaseModelOutputWithPooling

from groundplan.errors import create_field_error
from groundplan.io.atomic_writes import write_atomically


def load_processor(weights: str) -> Any:
    """Return the processor of `weights`, with image splitting disabled.

    Raise `InvalidRequest` if it has no image processor.
    """
    processor = AutoProcessor.from_pretrained(weights)
    if not hasattr(processor, "image_processor"):
        raise create_field_error("base", f"{weights} does not accept image input")
    if hasattr(processor.image_processor, "do_image_splitting"):
        processor.image_processor.do_image_splitting = False  # as in serving
    return processor


def load_model(weights: str, cache_directory: Path | None = None, **options: Any) -> Any:
    """Return the model loaded from `weights` with `options`, with only the decoder and output embeddings
    trainable.

    If `cache_directory` is given, the vision encoder's output is cached there, so each image is encoded once
    across stages and runs.
    """
    model: Any = AutoModelForImageTextToText.from_pretrained(weights, **options)
    trainable_ids = {
        id(p) for part in (model.get_decoder(), model.get_output_embeddings()) for p in part.parameters()
    }
    for parameter in model.parameters():
        if id(parameter) not in trainable_ids:
            parameter.requires_grad_(False)
    if cache_directory:
        model.model.vision_model.forward = _CachedEncoder(model.model.vision_model.forward, cache_directory)
    return model


class _CachedEncoder:
    def __init__(self, encode: Any, directory: Path) -> None:
        self._encode = encode
        self._directory = directory

    def __call__(self, pixel_values: torch.Tensor, patch_attention_mask: torch.Tensor, **_: Any) -> Any:
        features = torch.stack(list(map(self._encode_image, pixel_values, patch_attention_mask)))
        return BaseModelOutputWithPooling(last_hidden_state=features.to(pixel_values))

    @torch.no_grad()
    def _encode_image(self, pixels: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        name = blake2b(pixels.float().cpu().numpy().tobytes(), digest_size=12).hexdigest()
        path = self._directory / f"{name}.npy"
        if not path.exists():
            features = self._encode(pixels[None], mask[None]).last_hidden_state[0]
            # The processes of several GPUs may write the same frame concurrently.
            with (
                write_atomically(path, is_concurrent=True) as temporary_path,
                temporary_path.open("wb") as file,
            ):
                np.save(file, features.half().cpu().numpy())
        return torch.from_numpy(np.load(path))
