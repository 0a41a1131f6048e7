"""Releases GPU memory between models."""

import gc

import torch


def free_memory() -> None:
    """Collect garbage and empty the CUDA cache.

    Trainers and engines keep their model in reference cycles, and a GPU may not fit two models.
    """
    gc.collect()
    torch.cuda.empty_cache()
